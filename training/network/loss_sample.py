"""The training loss on one fixed sample, which is comparable between epochs.

An epoch's own loss is not: a warm start samples few batches, and the temperature changes between epochs.
"""

from itertools import chain, islice

import numpy as np
import torch

from kithrec.model.losses import compute_domain_loss
from kithrec.model.network import Network
from kithrec.training.network.checkpoint import stack_degrees
from kithrec.training.network.graph import Graph
from kithrec.training.network.sampling import Sampler

SAMPLE_STEPS = 8  # more reduce the sampling error, and each costs a forward pass after every epoch
# A fit has diverged if its loss exceeds the initial one by both tolerances together. Smaller ones reject sound fits.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE = 0.05, 0.1
NOISY_SAMPLE_SIZE = 1000  # positives; the absolute tolerance of a smaller sample grows in inverse proportion


class LossSample:
    """The first batches of a full epoch, scored with the temperature and popularity penalties at construction."""

    def __init__(self, network: Network, graph: Graph) -> None:
        self._network = network
        self._hyperparameters = network.hyperparameters
        self._popularity_penalties = network.popularity_penalties.clone()
        sampler = Sampler(graph, 0 * stack_degrees(graph), network.hyperparameters, np.random.default_rng(0))
        self._batches = list(chain.from_iterable(islice(sampler.generate_steps(), SAMPLE_STEPS)))
        self._initial_loss = self.compute_loss()

    def describe_divergence(self) -> str | None:
        """Return how the network's current weights have diverged from its initial ones, or None if they have not."""
        positive_count = sum(len(batch.owners) for batch in self._batches)
        tolerance = ABSOLUTE_TOLERANCE * max(NOISY_SAMPLE_SIZE / max(positive_count, 1), 1)
        loss = self.compute_loss()
        if loss <= (1 + RELATIVE_TOLERANCE) * self._initial_loss + tolerance:
            return None
        return f"training diverged: the loss rose from {self._initial_loss:.3f} to {loss:.3f}"

    @torch.no_grad()
    def compute_loss(self) -> float:
        """Return L_I per like + γ L_S per trust edge, under the network's current weights."""
        network, loss = self._network, 0.0
        original_state = network.hyperparameters, network.popularity_penalties
        network.hyperparameters, network.popularity_penalties = self._hyperparameters, self._popularity_penalties
        for social, weight in (False, 1.0), (True, self._hyperparameters.social_weight):
            batches = [batch for batch in self._batches if batch.social == social]
            positive_count = sum(len(batch.owners) for batch in batches)
            loss += weight * sum(compute_domain_loss(network, batch).item() / positive_count for batch in batches)
        network.hyperparameters, network.popularity_penalties = original_state
        return loss
