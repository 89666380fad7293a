"""Evidence for whom to trust: the trustees, followers and likes that two users have in common."""

import numpy as np

from kithrec.community.arrays import Indices
from kithrec.community.compiled import kernel
from kithrec.ranking.graph.adjacency import START, STOP, AdjacencyList, get_newest
from kithrec.ranking.graph.entries import is_positive
from kithrec.ranking.request import RankingRequest, per_request
from kithrec.ranking.retrieval.accumulator import NEXT_SLOT, ScoreAccumulator, assign_slot
from kithrec.ranking.retrieval.evidence import Evidence
from kithrec.ranking.scoring.ranking_model import FeatureSpec

MAX_NODES, MAX_EDGES = 128, 4000  # read for each column; they trade quality against the time of a request


def find_followers(request: RankingRequest) -> Indices:
    """Return the public users who trust this one, oldest edge first."""
    edges = request.graph.social.trust.backward.get_list(request.user.user_index)
    followers: Indices = edges["index"][is_positive(edges) & request.graph.users.public[edges["index"]]]
    return followers


@per_request
def _accumulate(request: RankingRequest, first_column: int) -> None:
    user, trust, followers = request.user, request.graph.social.trust, find_followers(request)
    paths = [(nodes, lists) for nodes in (user.trustees, followers) for lists in (trust.forward, trust.backward)]
    paths.append((user.liked_items, request.graph.interactions.edges.backward))
    for column, (nodes, lists) in enumerate(paths, first_column):
        _add_neighbours(request.accumulator, column, nodes[-MAX_NODES:], lists)
    _mark_users(request.accumulator, first_column + len(paths), followers[::-1].copy())


COMMON_NEIGHBOURS = Evidence(
    (
        FeatureSpec("trusted_by_trustees", "trusted", 1),
        FeatureSpec("trusts_trustees", "acquaintances", 0.3),
        FeatureSpec("trusted_by_followers", "acquaintances", 0.3),
        FeatureSpec("trusts_followers", "acquaintances", 0.3),
        FeatureSpec("shared_likes", "shared_taste", 0.5),
        # Anyone can give this feature to anyone, so its weight is fixed: it about doubles the odds.
        FeatureSpec("trusts_user", "trusts_you", 0.3, is_fixed=True),
    ),
    _accumulate,
)


@kernel
def _add_neighbours(accumulator: ScoreAccumulator, column: int, nodes: Indices, lists: AdjacencyList) -> None:
    """Credit the users adjacent to each node. As in Adamic-Adar, a node with many edges says less of each."""
    slots, indices, sums, counters, _ = accumulator
    next_slot = int(counters[NEXT_SLOT])
    for node in nodes:
        weight = np.float32((lists.spans[node, STOP] - lists.spans[node, START] + 1) ** -0.5)
        for edge in get_newest(lists, node, MAX_EDGES // len(nodes)):
            if is_positive(edge):
                slot, next_slot = assign_slot(slots, indices, next_slot, edge["index"])
                sums[slot, np.uint64(column)] += weight
    counters[NEXT_SLOT] = next_slot


@kernel
def _mark_users(accumulator: ScoreAccumulator, column: int, users: Indices) -> None:
    slots, indices, sums, counters, _ = accumulator
    for user in users:
        slot, counters[NEXT_SLOT] = assign_slot(slots, indices, int(counters[NEXT_SLOT]), user)
        sums[slot, column] = 1
