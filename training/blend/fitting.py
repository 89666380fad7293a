"""Gradient descent for the blend: a listwise softmax loss, minimised by projected Adam with early stopping.

The tensors are so small that torch's per-call overhead dominates, so all folds train together, as a batch dimension.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from kithrec.community.arrays import Longs, split_range
from kithrec.training.blend.contract import FOLD_COUNT, BlendJob, BlendWeights
from kithrec.training.network.epoch import flush_denormals

HIDDEN_SIZE = 6  # per fold; the served blend concatenates the hidden layers of all folds
MAX_EPOCHS, PATIENCE, BATCH_SIZE, MIN_STEP_COUNT, LEARNING_RATE = 30, 3, 32, 8, 0.01
MAX_LOSS_RATIO = 0.9997  # to the lowest validation loss so far, for an epoch to count as an improvement
PRIOR_STRENGTH = 2.0  # L2 penalty towards the initial weights, in requests
MIN_WEIGHT_FRACTION = 0.01  # of a monotonic feature's initial weight, so that trust always affects the score
PADDING_SCORE = -1e9


class PaddedRequests:
    """A job's requests, standardised and padded to C candidates. Index -1 is an empty request, for padding batches."""

    def __init__(self, job: BlendJob) -> None:
        feature_count, sizes = len(job.initial_weights), np.diff(job.candidate_offsets)
        shape = (len(sizes) + 1, sizes.max())
        features, targets = np.zeros((*shape, feature_count + 1), np.float32), np.zeros(shape, np.float32)
        base_scores = np.full(shape, PADDING_SCORE, np.float32)
        frozen_weights = job.initial_weights * (job.feature_scales == 0)
        for request, (start, stop) in enumerate(pairwise(job.candidate_offsets.tolist())):
            values = job.features[start * feature_count : stop * feature_count].reshape(feature_count, -1).T
            features[request, : stop - start, :-1] = (values - job.feature_means) * job.feature_scales
            base_scores[request, : stop - start] = values @ frozen_weights
            targets[request, : stop - start] = job.labels[start:stop] / job.ideal_dcg[request] ** 1.5
        features[..., -1] = 1
        self.features = torch.from_numpy(features)  # [R + 1, C, F + 1]; the last feature is the bias input
        self.base_scores = torch.from_numpy(base_scores)  # [R + 1, C] from the features that are not trained
        self.targets = torch.from_numpy(targets)  # [R + 1, C] each candidate's weight in the loss

    def compute_scores(self, weights: Tensor, requests: Longs) -> Tensor:
        """weights [folds, 1 + units, F + 2], request indices [folds, B] → scores [folds, B, C]

        Row 0 of a fold's weights is the linear term. Each other row is a unit's weights, bias and output weight.
        """
        input_weights, output_weights = weights.tensor_split([-1], dim=2)
        activations = input_weights @ _select(self.features, requests).flatten(1, 2).mT
        linear, hidden = activations.split_with_sizes([1, HIDDEN_SIZE], dim=1)
        scores = torch.baddbmm(linear, output_weights[:, 1:].mT, hidden.relu())
        return scores.view(*requests.shape, -1) + _select(self.base_scores, requests)

    def compute_losses(self, weights: Tensor, requests: Longs) -> Tensor:
        """Return each fold's softmax cross-entropy, summed over its `requests` [folds, B]."""
        return -(self.compute_scores(weights, requests).log_softmax(-1) * _select(self.targets, requests)).sum((1, 2))


def fit_blend(job: BlendJob) -> BlendWeights:
    with _use_one_thread(), flush_denormals():
        return export_weights(job, train_folds(job, PaddedRequests(job)))


def train_folds(job: BlendJob, requests: PaddedRequests) -> Tensor:
    """Return each fold's moving average of weights, from the epoch with its lowest validation loss."""
    rng = np.random.default_rng(job.seed)
    prior, weights, lower_bounds, upper_bounds = _initialise_weights(job, rng)
    training = [np.flatnonzero(job.folds != fold) for fold in range(FOLD_COUNT)]
    validation = _pad([np.flatnonzero(job.folds == fold) for fold in range(FOLD_COUNT)])
    step_count = max(sum(map(len, training)) // (FOLD_COUNT * BATCH_SIZE), MIN_STEP_COUNT)
    training_sizes = torch.tensor([max(len(indices), 1) for indices in training])
    optimiser = torch.optim.Adam([weights], LEARNING_RATE, betas=(0.9, 0.99), fused=True)
    average, best_weights = weights.detach().clone(), prior.expand_as(weights).clone()
    lowest_losses, stalled_epochs = torch.full((FOLD_COUNT,), torch.inf), torch.zeros(FOLD_COUNT)
    for epoch in range(MAX_EPOCHS):
        shuffled = _pad([rng.permutation(indices) for indices in training])
        for step in range(step_count):
            losses = step_count * requests.compute_losses(weights, shuffled[:, step::step_count])
            penalties = PRIOR_STRENGTH / 2 * (weights - prior).square().sum((1, 2))
            [weights.grad] = torch.autograd.grad(((losses + penalties) / training_sizes).sum(), weights)
            optimiser.step()
            weights.data.clamp_(lower_bounds, upper_bounds)
            average.lerp_(weights.data, max(0.02, 4 / (epoch * step_count + step + 5)))
        batches = [validation[:, batch] for batch in split_range(validation.shape[1], BATCH_SIZE)]
        losses = torch.stack([requests.compute_losses(average, batch) for batch in batches]).sum(0)
        improved = (losses < MAX_LOSS_RATIO * lowest_losses) & (stalled_epochs < PATIENCE)
        best_weights[improved], lowest_losses = average[improved], losses.minimum(lowest_losses)
        stalled_epochs = (stalled_epochs + 1) * ~improved
        if (stalled_epochs >= PATIENCE).all():
            break
    return best_weights


def export_weights(job: BlendJob, weights: Tensor) -> BlendWeights:
    """Absorb the standardisation into `weights`. Each fold's scores change only by a constant."""
    array = weights.numpy(force=True)
    unscaled = array[..., :-2] * job.feature_scales
    linear = np.where(job.feature_scales > 0, unscaled[:, 0], job.initial_weights)
    bias = array[:, 1:, -2] - (unscaled[:, 1:] * job.feature_means).sum(-1)
    return BlendWeights(*(part.astype(np.float32) for part in (linear, unscaled[:, 1:], bias, array[:, 1:, -1])))


def _initialise_weights(job: BlendJob, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the prior, each fold's initial weights, and the lower and upper bounds.

    A unit's output weight and its weights on monotonic features have one fixed sign, which makes the score monotonic.
    """
    unit_signs = np.resize([1.0, -1.0], HIDDEN_SIZE)
    prior = np.zeros((1 + HIDDEN_SIZE, len(job.initial_weights) + 2))
    np.divide(job.initial_weights, job.feature_scales, out=prior[0, :-2], where=job.feature_scales > 0)
    signs = np.zeros_like(prior)
    signs[:, :-2], signs[1:, -1] = np.outer([1, *unit_signs], job.monotonic), unit_signs
    weights = np.stack([prior] * FOLD_COUNT)
    weights[:, 1:, :-2], weights[:, 1:, -1] = rng.normal(0, 0.15, weights[:, 1:, :-2].shape), 0.1 * unit_signs
    weights[weights * signs < 0] *= -1
    lower_bounds = np.where(signs > 0, MIN_WEIGHT_FRACTION * prior.clip(min=0), -np.inf)
    arrays = prior, weights, lower_bounds, np.where(signs < 0, 0, np.inf)
    prior_tensor, initial, lower, upper = (torch.tensor(array, dtype=torch.float32) for array in arrays)
    return prior_tensor, initial.requires_grad_(), lower, upper


def _pad(lists: list[Longs]) -> Longs:
    width = max(MIN_STEP_COUNT, *map(len, lists))
    return np.stack([np.pad(indices, (0, width - len(indices)), constant_values=-1) for indices in lists])


def _select(table: Tensor, indices: Longs) -> Tensor:
    """`table[indices]`, with a faster copy."""
    return table.index_select(0, torch.from_numpy(indices.ravel() % len(table))).view(*indices.shape, *table.shape[1:])


@contextmanager
def _use_one_thread() -> Iterator[None]:
    """Parallel reductions round differently for each thread count."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)
