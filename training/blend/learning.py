"""Training a blend on replayed requests, with cross-validation.

Users are split into folds. Each fold's model trains on the other folds and stops early on its own. The blend is their
mean, and each request is scored by the one model that did not train on it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Floats, Longs
from kithrec.community.compiled import kernel
from kithrec.ranking.scoring.ranking_model import FeatureSpec, RankingModel
from kithrec.training.blend.contract import FOLD_COUNT, BlendJob
from kithrec.training.blend.examples import Examples, get_request_features
from kithrec.training.torch_process.client import fit_blend

MIN_FIT_REQUESTS = 40  # with fewer trainable requests, the initial weights are kept
MIN_COMPARISON_REQUESTS = 15  # with fewer, the blend is not compared with single features either
# Standardised weights added to the best single feature, tried in order until the blend is no worse than that feature.
BEST_FEATURE_BOOSTS = (0, 0.25, 0.5, 1, 2, 4, 8, 16, 64, 1024)
INITIAL_DISTANCE_WEIGHT = 0.7  # per standard deviation
MIN_DEVIATION = 1e-4  # a feature with a lower standard deviation is treated as constant


@dataclass(frozen=True)
class BlendResult:
    blend: RankingModel
    ndcg: Doubles  # cross-validated, per request
    feature_ndcg: dict[str, Doubles]  # per request, when ranking by one feature


def train_blend(examples: Examples, specs: Sequence[FeatureSpec], usable: Flags, seed: int) -> BlendResult:
    """Train the weights of the `usable` features. On `examples`, the result is no worse than the best single one."""
    distances = examples.distances[~np.isnan(examples.distances)]
    reference_distance = float(np.quantile(distances, 0.9)) if len(distances) else 0.0
    means, deviations = _prepare_features(
        examples.features, examples.candidate_offsets, examples.distances, reference_distance, len(specs)
    )
    usable = usable & (deviations > MIN_DEVIATION) & np.array([not spec.is_fixed for spec in specs])
    scales = usable / np.maximum(deviations, MIN_DEVIATION)
    one_hot = np.eye(len(specs), dtype=np.float32) * usable
    feature_ndcg = {
        spec.name: examples.compute_ndcg(RankingModel.from_weights(one_hot[k])) for k, spec in enumerate(specs)
    }
    folds = np.random.default_rng(seed).integers(FOLD_COUNT, size=examples.users.max(initial=0) + 1)[examples.users]
    models = _fit_folds(examples, specs, folds, means, scales, seed)

    totals = [-1 if spec.group == "context" else feature_ndcg[spec.name].sum() for spec in specs]
    best = int(np.argmax(totals))
    ndcg = np.zeros(len(examples))
    for boost in BEST_FEATURE_BOOSTS:
        offset = np.float32(boost * scales[best]) * one_hot[best]
        boosted = [model._replace(linear=model.linear + offset) for model in models]
        for fold, model in enumerate(boosted):
            ndcg[folds == fold] = examples.compute_ndcg(model, np.flatnonzero(folds == fold))
        if ndcg.sum() >= totals[best] or len(examples.trainable_requests) < MIN_COMPARISON_REQUESTS:
            return BlendResult(_average_models(boosted, reference_distance), ndcg, feature_ndcg)
    return BlendResult(
        RankingModel.from_weights(one_hot[best], reference_distance), feature_ndcg[specs[best].name], feature_ndcg
    )


def _fit_folds(
    examples: Examples, specs: Sequence[FeatureSpec], folds: Longs, means: Doubles, scales: Doubles, seed: int
) -> list[RankingModel]:
    initial, requests = RankingModel.from_initial_weights(specs), examples.trainable_requests
    initial.linear[0] = INITIAL_DISTANCE_WEIGHT * scales[0]
    if len(requests) < MIN_FIT_REQUESTS:
        return [initial] * FOLD_COUNT
    job = BlendJob(
        candidate_offsets=np.unique(examples.candidate_offsets),
        features=examples.features,
        labels=examples.labels,
        ideal_dcg=examples.ideal_dcg[requests],
        folds=folds[requests],
        feature_means=means,
        feature_scales=scales,
        initial_weights=initial.linear,
        monotonic=np.array([spec.is_monotonic for spec in specs]),
        seed=seed,
    )
    return [
        initial._replace(linear=linear, hidden=hidden, bias=bias, output=output)
        for linear, hidden, bias, output in zip(*fit_blend(job), strict=True)
    ]


def _average_models(models: Sequence[RankingModel], reference_distance: float) -> RankingModel:
    """Return one model whose score is the mean of the scores of `models`."""
    return RankingModel.from_weights(np.mean([model.linear for model in models], axis=0), reference_distance)._replace(
        hidden=np.concatenate([model.hidden for model in models]),
        bias=np.concatenate([model.bias for model in models]),
        output=np.concatenate([model.output for model in models]) / len(models),
    )


@kernel
def _prepare_features(
    features: Floats, candidate_offsets: Longs, distances: Floats, reference_distance: float, feature_count: int
) -> tuple[Doubles, Doubles]:
    """Set feature 0 to `reference_distance` − distance, in place. Return each feature's mean and standard deviation."""
    sums, squares = np.zeros(feature_count), np.zeros(feature_count)
    for request in range(len(candidate_offsets) - 1):
        start, stop = candidate_offsets[request], candidate_offsets[request + 1]
        if start < stop:
            values = get_request_features(features, candidate_offsets, request)
            for k, distance in enumerate(distances[start:stop]):
                values[0, k] = 0 if np.isnan(distance) else reference_distance - distance
            for feature in range(feature_count):
                for value in values[feature]:
                    sums[feature] += value
                    squares[feature] += np.float64(value) ** 2
    candidate_count = max(candidate_offsets[-1], 1)
    means = sums / candidate_count
    return means, np.sqrt(np.maximum(squares / candidate_count - means**2, 0))
