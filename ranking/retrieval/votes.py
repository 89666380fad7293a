"""Evidence from what trusted users liked, and from what the users whom they trust liked."""

import numpy as np

from kithrec.community.arrays import Floats, Indices
from kithrec.community.compiled import kernel, prefetch
from kithrec.ranking.graph.adjacency import AdjacencyList, get_newest, prefetch_newest
from kithrec.ranking.graph.clock import Hours, to_hour
from kithrec.ranking.graph.entries import UNDATED, is_positive
from kithrec.ranking.graph.interactions import get_newest_likes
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
from kithrec.ranking.user_context import FEW_LIKES

# Each budget trades quality for users with long lists against the time of every request.
MAX_TRUSTEES, MAX_VOTES = 32, 512
FEW_LIKES_FACTOR = 3  # multiplies MAX_VOTES for a user with few likes
MAX_HOP_TRUSTEES, MAX_HOP_USERS, MAX_HOP_VOTES = 16, 128, 4096  # the last is divided by one more than the user's likes
# A vote of this age counts a quarter among the recent ones: in clock time, or if undated in likes since then.
RECENCY_HOURS, RECENCY_LIKES = 10 * 24, 8


@per_request
def _accumulate_votes(request: RankingRequest, first_column: int) -> None:
    trustees, graph = request.user.trustees, request.graph
    if len(trustees):
        attention = request.encoding.attention if request.encoding else np.zeros(len(trustees), np.float32)
        clock, like_count = graph.popularity.clock, len(request.user.liked_items)
        interactions = graph.interactions.edges.forward
        _add_votes(
            request.accumulator,
            first_column,
            (trustees, attention),
            like_count,
            interactions,
            (clock.elapsed, clock.now),
        )


@per_request
def _accumulate_two_hop_votes(request: RankingRequest, column: int) -> None:
    user, graph = request.user, request.graph
    if len(user.liked_items) < FEW_LIKES and len(user.trustees):
        voters = _find_two_hop_users(
            user.trustees[-MAX_HOP_TRUSTEES:], graph.social.trust.forward, get_visibility(request)
        )
        budget = MAX_HOP_VOTES // (1 + len(user.liked_items))
        _add_two_hop_votes(request.accumulator, column, voters, budget, graph.interactions.edges.forward)


VOTES = Evidence(
    (
        FeatureSpec("votes", "votes", 0.1),
        FeatureSpec("weighted_votes", "votes", 0.3),  # by the friend-level attention, and by how well tastes agree
        FeatureSpec("recent_votes", "votes"),
    ),
    _accumulate_votes,
    FEW_LIKES_FACTOR * MAX_VOTES,
)
TWO_HOP_VOTES = Evidence((FeatureSpec("two_hop_votes", "two_hop_votes", 0.2),), _accumulate_two_hop_votes)


@kernel
def _add_votes(
    accumulator: ScoreAccumulator,
    column: int,
    voters: tuple[Indices, Floats],
    like_count: int,
    interactions: AdjacencyList,
    clock: tuple[Hours, int],
) -> None:
    """`voters` are the trustees and the attention to each. `clock` is `Clock.elapsed` and `Clock.now`."""
    (slots, indices, sums, counters, _), (elapsed, now) = accumulator, clock
    trustees, attention = voters[0][-MAX_TRUSTEES:], voters[1][-MAX_TRUSTEES:]
    next_slot, traced_slots = int(counters[NEXT_SLOT]), counters[TRACED_SLOTS]
    budget = MAX_VOTES * (FEW_LIKES_FACTOR if like_count < FEW_LIKES else 1) // len(trustees)
    for trustee in trustees:
        prefetch(interactions.spans, trustee)
    for trustee in trustees:
        prefetch_newest(interactions, trustee, budget)
    for k, trustee in enumerate(trustees):
        likes, shared_count = get_newest_likes(interactions, trustee, budget), 0
        for like in likes:
            slot = slots[np.uint32(like["index"])]
            shared_count += (slot > 0) & (slot <= like_count)  # the user's own likes have the first slots
        agreement = shared_count / np.sqrt((like_count + 5) * (len(likes) + 5))
        weight = np.float32((attention[k] + 0.5 / len(trustees)) * (1 + 8 * agreement))
        for position, like in enumerate(likes):
            hours = elapsed[now] - elapsed[min(to_hour(like["time"]), now)]
            age = hours / RECENCY_HOURS if like["time"] > UNDATED else (len(likes) - 1 - position) / RECENCY_LIKES
            slot, next_slot = assign_slot(slots, indices, next_slot, like["index"])
            sums[slot, np.uint64(column)] += np.float32(1)
            sums[slot, np.uint64(column + 1)] += weight
            sums[slot, np.uint64(column + 2)] += np.float32(1) / np.float32((1 + age) * (1 + age))
            if slot < traced_slots:
                record_contribution(accumulator, like["index"], True, trustee, weight)
    counters[NEXT_SLOT] = next_slot


@kernel
def _find_two_hop_users(trustees: Indices, trust: AdjacencyList, visibility: Visibility) -> tuple[Indices, Floats]:
    """Return the users whom `trustees` trust, and a weight for each."""
    users, weights, count = np.empty(MAX_HOP_USERS, np.int32), np.empty(MAX_HOP_USERS, np.float32), 0
    for trustee in trustees:
        edges = get_newest(trust, trustee, MAX_HOP_USERS // len(trustees))
        for edge in edges:
            if is_positive(edge) and is_visible(visibility, edge["index"]):
                users[count], weights[count] = edge["index"], 1 / np.sqrt(len(edges))
                count += 1
    return users[:count], weights[:count]


@kernel
def _add_two_hop_votes(
    accumulator: ScoreAccumulator, column: int, voters: tuple[Indices, Floats], budget: int, interactions: AdjacencyList
) -> None:
    (slots, indices, sums, counters, _), (users, weights) = accumulator, voters
    for user in users:
        prefetch(interactions.spans, user)
    for user in users:
        prefetch_newest(interactions, user, budget // len(users))
    next_slot, total = int(counters[NEXT_SLOT]), weights.sum()
    for k, user in enumerate(users):
        weight = np.float32(weights[k] / total)
        for like in get_newest_likes(interactions, user, budget // len(users)):
            slot, next_slot = assign_slot(slots, indices, next_slot, like["index"])
            sums[slot, np.uint64(column)] += weight
    counters[NEXT_SLOT] = next_slot
