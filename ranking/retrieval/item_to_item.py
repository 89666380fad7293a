"""Evidence from the learned item-to-item weights of a user's likes."""

import numpy as np

from kithrec.community.arrays import Flags, Indices
from kithrec.community.compiled import kernel, prefetch
from kithrec.ranking.artifacts.concealment import apply_mask
from kithrec.ranking.artifacts.neighbours import KIND_COUNT, REGRESSION, WALK, Neighbours
from kithrec.ranking.request import RankingRequest, per_request
from kithrec.ranking.retrieval.accumulator import (
    NEXT_SLOT,
    TRACED_SLOTS,
    ScoreAccumulator,
    assign_slot,
    record_contribution,
)
from kithrec.ranking.retrieval.evidence import Evidence
from kithrec.ranking.scoring.ranking_model import FeatureSpec

# Each budget trades quality for users with long lists against the time of every request.
MAX_LIKES, MAX_WEIGHTS = 128, 2048
MAX_WALK_LIKES, MAX_WALK_WEIGHTS = 12, 256
RECENCY_SCALE = 4  # a like this many positions from the newest counts half where the latest are favoured


@per_request
def _accumulate(request: RankingRequest, first_column: int) -> None:
    user = request.user
    masks = user.concealed.items, user.concealed.candidates
    _add_all_weights(request.accumulator, first_column, user.liked_items, masks, request.model.neighbours)


ITEM_TO_ITEM = Evidence(
    (
        FeatureSpec("regression", "item_to_item", 0.5),
        FeatureSpec("recent_regression", "item_to_item", is_monotonic=False),
        FeatureSpec("random_walk", "item_to_item", 0.1, is_monotonic=False),
    ),
    _accumulate,
    MAX_WEIGHTS + MAX_WALK_WEIGHTS,
)


@kernel
def _add_all_weights(
    accumulator: ScoreAccumulator, column: int, likes: Indices, masks: tuple[Flags, Flags], neighbours: Neighbours
) -> None:
    seeds = apply_mask(likes[-MAX_LIKES:], masks[0])
    for seed in seeds:
        prefetch(neighbours.starts, seed * KIND_COUNT)
    _add_weights(accumulator, column, seeds, masks[1], neighbours, REGRESSION)
    _add_weights(accumulator, column, seeds[-MAX_WALK_LIKES:], masks[1], neighbours, WALK)


@kernel
def _add_weights(
    accumulator: ScoreAccumulator, column: int, seeds: Indices, concealed: Flags, neighbours: Neighbours, kind: int
) -> None:
    (slots, indices, sums, counters, _), (starts, weights, _) = accumulator, neighbours
    next_slot, traced_slots = int(counters[NEXT_SLOT]), counters[TRACED_SLOTS]
    spans, budget = np.zeros((len(seeds), 2), np.int64), MAX_WEIGHTS if kind == REGRESSION else MAX_WALK_WEIGHTS
    for k, seed in enumerate(seeds):
        if seed * KIND_COUNT + 1 < len(starts):
            start = starts[seed * KIND_COUNT + kind]
            spans[k, 0], spans[k, 1] = start, min(starts[seed * KIND_COUNT + kind + 1], start + budget // len(seeds))
            for offset in range(start, spans[k, 1], 8):
                prefetch(weights, offset)
    plain_column, recent_column = np.uint64(column), np.uint64(column + (1 if kind == REGRESSION else 2))
    plain_factor = np.float32(kind == REGRESSION)
    for k, seed in enumerate(seeds):
        recent_factor = np.float32(RECENCY_SCALE / (RECENCY_SCALE + len(seeds) - 1 - k))
        for offset in range(np.uint64(spans[k, 0]), np.uint64(spans[k, 1])):
            item, weight = weights[offset]["item"], weights[offset]["weight"]
            if not concealed[np.uint32(item)]:
                slot, next_slot = assign_slot(slots, indices, next_slot, item)
                sums[slot, plain_column] += weight * plain_factor
                sums[slot, recent_column] += weight * recent_factor
                if slot < traced_slots:
                    record_contribution(accumulator, item, False, seed, weight)
    counters[NEXT_SLOT] = next_slot
