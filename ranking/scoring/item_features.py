"""The features of a candidate item, besides its evidence."""

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Floats, Indices
from kithrec.community.compiled import leaf_kernel, prefetch
from kithrec.model.inference import UserEncoding
from kithrec.ranking.artifacts.concealment import apply_mask
from kithrec.ranking.artifacts.neighbours import ORDER_STATISTICS
from kithrec.ranking.graph.id_map import UNKNOWN
from kithrec.ranking.graph.popularity import HALF_LIVES, LIKES, TRENDS
from kithrec.ranking.request import RankingRequest, per_request
from kithrec.ranking.scoring.features import FeatureGroup, compress_magnitudes
from kithrec.ranking.scoring.ranking_model import FeatureSpec

MAX_LIKE_COUNT, MAX_TRUSTEE_COUNT = 200, 64  # higher counts say no more of a user


def measure_distances(request: RankingRequest, encoding: UserEncoding | None, items: Indices) -> Floats:
    if request.model.network is None or encoding is None:
        return np.full(len(items), np.nan, np.float32)
    return request.model.network.compute_item_distances(encoding, apply_mask(items, request.user.concealed.candidates))


def measure_candidate_distances(request: RankingRequest) -> Floats:
    return measure_distances(request, request.encoding, request.indices)


def measure_cosines(request: RankingRequest, item: int, others: Indices) -> Floats:
    """Return the cosine of an item's point and each other's, or 0 where the model lacks one."""
    network, concealed = request.model.network, request.user.concealed
    if network is None or not concealed.shows_item(item):
        return np.zeros(len(others), np.float32)
    return network.compute_cosines(item, apply_mask(others, concealed.items))


@per_request
def _compute_popularity(request: RankingRequest, rows: slice) -> None:
    popularity = request.graph.popularity
    _copy_counts(request.features[rows], request.indices, popularity.counts, popularity.current_weights)


@per_request
def _compute_order(request: RankingRequest, rows: slice) -> None:
    statistics = request.model.neighbours.order_statistics
    _copy_statistics(request.features[rows], request.indices, statistics, request.user.concealed.candidates)


@per_request
def _compute_context(request: RankingRequest, rows: slice) -> None:
    user = request.user
    counts = min(len(user.liked_items), MAX_LIKE_COUNT), min(len(user.trustees), MAX_TRUSTEE_COUNT)
    _fill_context(request.features[rows], request.distances, *counts, user.model_index == UNKNOWN)


@per_request
def _compute_seed_similarity(request: RankingRequest, rows: slice) -> None:
    seed, categories = int(request.user.liked_items[0]), request.graph.items.item_categories.forward
    cosines, shares_category = request.features[rows]
    cosines[:], shares_category[:] = measure_cosines(request, seed, request.indices), 0
    positions, entries = categories.gather_newest(request.indices, len(categories.pool))
    shares_category[positions[(entries["index"][:, None] == categories.get_list(seed)["index"]).any(axis=1)]] = 1


POPULARITY = FeatureGroup(
    (
        FeatureSpec("like_count", "popularity", 0.2, is_monotonic=False),
        *(FeatureSpec(f"trend_{days}d", "trends", needs_dates=True) for days in HALF_LIVES),
    ),
    _compute_popularity,
)
# Held-out dates reach further past the model than a nightly run ever does, so with dates these would only tell of that.
ORDER = FeatureGroup(
    tuple(FeatureSpec(name, "order", is_monotonic=False, needs_dates=False) for name in ORDER_STATISTICS),
    _compute_order,
)
CONTEXT = FeatureGroup(
    (
        FeatureSpec("is_outside_model", "context", is_monotonic=False, needs_dates=False),
        FeatureSpec("user_like_count", "context", is_monotonic=False),
        FeatureSpec("user_trustee_count", "context", is_monotonic=False),
        FeatureSpec("is_new_user", "context", is_monotonic=False),
    ),
    _compute_context,
)
# For a user whose one like is the seed item
SEED_SIMILARITY = FeatureGroup(
    (FeatureSpec("seed_cosine", "seed_similarity"), FeatureSpec("shares_category", "seed_similarity")),
    _compute_seed_similarity,
)


@leaf_kernel
def _copy_counts(features: Floats, items: Indices, counts: Doubles, current_weights: Doubles) -> None:
    for item in items:
        prefetch(counts, item)
    for k, item in enumerate(items):
        features[0, k] = counts[item, LIKES]
        for column, current_weight in enumerate(current_weights):
            features[1 + column, k] = counts[item, TRENDS + column] / current_weight
    compress_magnitudes(features)


@leaf_kernel
def _copy_statistics(features: Floats, items: Indices, statistics: Floats, concealed: Flags) -> None:
    for item in items:
        prefetch(statistics, item)
    for k, item in enumerate(items):
        is_known = item < len(statistics) and not concealed[item]
        for column in range(len(features)):
            features[column, k] = statistics[item, column] if is_known else 0
    compress_magnitudes(features)


@leaf_kernel
def _fill_context(features: Floats, distances: Floats, like_count: int, trustee_count: int, is_new_user: bool) -> None:
    for k, distance in enumerate(distances):
        features[0, k], features[1, k] = np.isnan(distance), like_count
        features[2, k], features[3, k] = trustee_count, is_new_user
    compress_magnitudes(features)
