"""The network's training loop, with tuning and early stopping on validation data."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from kithrec.errors import KithrecError
from kithrec.model.network import Network
from kithrec.model.presets import Hyperparameters
from kithrec.training.network import checkpoint, data_parallel
from kithrec.training.network.contract import Interactions, ValidationLikes
from kithrec.training.network.epoch import flush_denormals, run_epoch
from kithrec.training.network.full_graph import FullGraphModel
from kithrec.training.network.graph import Graph
from kithrec.training.network.loss_sample import LossSample
from kithrec.training.network.optimiser import Optimiser
from kithrec.training.network.popularity import PopularityPenalty, PopularityPrior
from kithrec.training.network.sampling import Sampler
from kithrec.training.network.validation import evaluate_priors, list_priors, update_temperature

WARM_START_EPOCHS = 3  # each covers only the new entries and a sample of the old ones
# with fewer likes, an epoch makes two passes, since one has too few steps to measure progress
SMALL_DATA_LIKE_COUNT = 100_000
MIN_IMPROVEMENT_FACTOR = 1.01  # a smaller improvement counts towards the early-stopping patience


@dataclass(frozen=True)
class EpochMetrics:
    loss: float  # on the fit's `LossSample`
    ndcg: float | None


@dataclass(frozen=True)
class TrainingResult:
    model: FullGraphModel
    optimiser: Optimiser
    tuned: checkpoint.TunedSettings
    incremental_like_count: int
    epoch_metrics: list[EpochMetrics]
    divergence: str | None  # description of the final weights' divergence, if any

    def create_checkpoint(self) -> dict[str, NDArray[Any]]:
        return checkpoint.create_checkpoint(self.optimiser, self.model.graph, self.tuned, self.incremental_like_count)


@flush_denormals()
def train_network(
    interactions: Interactions,
    hyperparameters: Hyperparameters,
    *,
    seed: int = 0,
    validation: ValidationLikes | None = None,
    previous: checkpoint.PreviousFit | None = None,
    device: str | None = None,
    report_progress: Callable[[str], None] = print,
) -> TrainingResult:
    """Train the network in this process. Settings that `previous` does not supply are tuned on `validation`."""
    torch.manual_seed(seed)
    initialisation_rng, rng = np.random.default_rng(seed).spawn(2)
    graph = Graph.from_interactions(interactions, trust=hyperparameters.trust)
    network = Network(graph.user_count, graph.item_count, hyperparameters).to(device or data_parallel.get_device())
    optimiser, popularity = Optimiser(network), PopularityPenalty(graph)

    initial_state = data_parallel.broadcast_object(
        checkpoint.initialise_weights(optimiser, graph, previous, initialisation_rng)
        if data_parallel.is_leader()
        else None
    )
    assert initial_state
    data_parallel.broadcast_tensors([*network.state_dict().values(), optimiser.adagrad_sums])
    temperature = hyperparameters.temperature if hyperparameters.objective == "softmax" else 0.0
    tuned = initial_state.tuned or checkpoint.TunedSettings(
        temperature, list_priors(temperature)[0], hyperparameters.epochs
    )
    epochs, pass_count = tuned.epochs, 2 if len(graph.liked.nodes) < SMALL_DATA_LIKE_COUNT else 1
    if initial_state.trained_counts.any():
        epochs, pass_count = WARM_START_EPOCHS, 1

    def set_temperature(temperature: float) -> None:
        network.hyperparameters = replace(hyperparameters, temperature=temperature)
        network.popularity_penalties.copy_(torch.from_numpy(popularity.compute_penalties(PopularityPrior(temperature))))

    set_temperature(tuned.temperature)
    sample = LossSample(network, graph)
    epoch_metrics, early_stopping, temperature = [], _EarlyStopping(optimiser), tuned.temperature
    for epoch in range(1, epochs + 1):
        set_temperature(temperature)
        run_epoch(
            optimiser,
            (
                Sampler(graph, initial_state.trained_counts, hyperparameters, pass_rng)
                for pass_rng in rng.spawn(pass_count)
            ),
        )
        loss = sample.compute_loss()
        if not math.isfinite(loss):
            raise KithrecError(f"training diverged in epoch {epoch}: the loss is {loss}")
        score = None
        if validation and len(validation[0]) and graph.item_count and data_parallel.is_leader():
            priors = [tuned.prior] if initial_state.tuned else list_priors(temperature)
            score = evaluate_priors(FullGraphModel(network, graph), validation, popularity, priors)
        score = data_parallel.broadcast_object(score)
        epoch_metrics.append(EpochMetrics(loss, score.ndcg if score else None))
        report_progress(
            f"  epoch {epoch} of {epochs}: loss {loss:.3f}" + (f", NDCG@10 {score.ndcg:.4f}" if score else "")
        )
        if score and not initial_state.tuned:
            # A refit has more data, so it gets one epoch more than the best.
            if early_stopping.record_epoch(score.full_ndcg):
                tuned = checkpoint.TunedSettings(temperature, score.prior, min(epoch + 1, epochs))
            if early_stopping.stalled_epoch_count >= hyperparameters.patience:
                break
            temperature = temperature and update_temperature(temperature, score.prior)

    early_stopping.restore_best()
    network.popularity_penalties.copy_(torch.from_numpy(popularity.compute_penalties(tuned.prior)))
    return TrainingResult(
        FullGraphModel(network, graph),
        optimiser,
        tuned,
        initial_state.incremental_like_count,
        epoch_metrics,
        sample.describe_divergence(),
    )


class _EarlyStopping:
    """Keeps a copy of the best epoch's weights, and counts the epochs since the last improvement."""

    def __init__(self, optimiser: Optimiser) -> None:
        self.weights = [*optimiser.network.state_dict().values(), optimiser.adagrad_sums]
        self.best_weights: list[torch.Tensor] = []
        self.best_ndcg, self.improvement_threshold, self.stalled_epoch_count = 0.0, 0.0, 0

    def record_epoch(self, ndcg: float) -> bool:
        """Return whether `ndcg` is the best so far."""
        self.improvement_threshold, self.stalled_epoch_count = (
            (MIN_IMPROVEMENT_FACTOR * ndcg, 0)
            if ndcg >= self.improvement_threshold
            else (self.improvement_threshold, self.stalled_epoch_count + 1)
        )
        if ndcg < self.best_ndcg:
            return False
        self.best_weights.clear()  # frees the old copy before the new one is allocated
        self.best_ndcg, self.best_weights = ndcg, [weight.clone() for weight in self.weights]
        return True

    def restore_best(self) -> None:
        for weight, best_weight in zip(self.weights, self.best_weights, strict=False):
            weight.copy_(best_weight)
