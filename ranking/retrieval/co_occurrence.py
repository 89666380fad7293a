"""Evidence from what a liked item's latest likers also liked. It needs no model, so it covers items that one lacks."""

import numpy as np

from kithrec.community.arrays import Indices
from kithrec.community.compiled import kernel
from kithrec.ranking.graph.adjacency import AdjacencyList, get_newest
from kithrec.ranking.graph.entries import is_positive
from kithrec.ranking.graph.interactions import SCAN_FACTOR, get_newest_likes
from kithrec.ranking.request import RankingRequest, per_request
from kithrec.ranking.retrieval.accumulator import (
    NEXT_SLOT,
    TRACED_SLOTS,
    ScoreAccumulator,
    assign_slot,
    record_contribution,
)
from kithrec.ranking.retrieval.evidence import Evidence
from kithrec.ranking.retrieval.visibility import Visibility, get_visibility, is_visible
from kithrec.ranking.scoring.ranking_model import FeatureSpec

MAX_SEEDS, MAX_LIKERS, MAX_ITEMS = 3, 12, 16  # likes of the user, likers of each, and likes of each of those


@per_request
def _accumulate(request: RankingRequest, column: int) -> None:
    user, edges = request.user, request.graph.interactions.edges
    seeds = user.liked_items[-MAX_SEEDS:].tolist()
    if seeds := [seed for seed in seeds if len(seeds) == 1 or not user.concealed.shows_item(seed)]:
        lists = edges.forward, edges.backward
        _add_all_co_likes(request.accumulator, column, np.array(seeds, np.int32), get_visibility(request), *lists)


CO_OCCURRENCE = Evidence(
    (FeatureSpec("co_occurrence", "co_occurrence", 0.3),), _accumulate, MAX_SEEDS * MAX_LIKERS * MAX_ITEMS
)


@kernel
def _add_all_co_likes(
    accumulator: ScoreAccumulator,
    column: int,
    seeds: Indices,
    visibility: Visibility,
    by_user: AdjacencyList,
    by_item: AdjacencyList,
) -> None:
    for seed in seeds:
        _add_co_likes(accumulator, column, seed, visibility, by_user, by_item)


@kernel
def _add_co_likes(
    accumulator: ScoreAccumulator,
    column: int,
    seed: int,
    visibility: Visibility,
    by_user: AdjacencyList,
    by_item: AdjacencyList,
) -> None:
    slots, indices, sums, counters, _ = accumulator
    next_slot, liker_count = int(counters[NEXT_SLOT]), 0
    for liker in get_newest(by_item, seed, SCAN_FACTOR * MAX_LIKERS)[::-1]:
        if liker_count < MAX_LIKERS and is_positive(liker) and is_visible(visibility, liker["index"]):
            likes, liker_count = get_newest_likes(by_user, liker["index"], MAX_ITEMS), liker_count + 1
            for like in likes:
                weight = np.float32(1 / np.sqrt(len(likes)))
                slot, next_slot = assign_slot(slots, indices, next_slot, like["index"])
                sums[slot, column] += weight
                if slot < counters[TRACED_SLOTS]:
                    record_contribution(accumulator, like["index"], False, seed, weight)
    counters[NEXT_SLOT] = next_slot
