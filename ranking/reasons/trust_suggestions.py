"""Why a user is suggested."""

from collections.abc import Callable, Sequence

import numpy as np

from kithrec.community.arrays import Indices
from kithrec.ranking.graph.adjacency import AdjacencyList
from kithrec.ranking.graph.entries import is_positive
from kithrec.ranking.graph.id_map import UNKNOWN
from kithrec.ranking.pages import Reason
from kithrec.ranking.reasons.contributors import MAX_NAMED
from kithrec.ranking.request import CandidateSet, RankingRequest
from kithrec.ranking.retrieval.common_neighbours import MAX_EDGES, MAX_NODES
from kithrec.ranking.scoring.ranking_model import FeatureSpec, RankingModel, create_ablations

KINDS = ("trusted", "shared_taste", "trusts_you")  # each is also a group of features


class TrustExplainer:
    def __init__(self, model: RankingModel, specs: Sequence[FeatureSpec]) -> None:
        self._model, self._ablations = model, create_ablations(specs, ([kind] for kind in KINDS))

    def __call__(self, request: RankingRequest, page: CandidateSet) -> list[list[Reason]]:
        """Return the reasons for each user, strongest first."""
        graph = request.graph
        gains = dict(zip(KINDS, self._model.compute_gains(page.features, self._ablations).tolist(), strict=True))
        find_trusters = _index_paths(graph.social.trust.forward, request.user.trustees)
        find_shared_likes = _index_paths(graph.interactions.edges.backward, request.user.liked_items)
        all_reasons = []
        for k, user in enumerate(page.indices.tolist()):
            reasons: list[Reason] = []
            if gains["trusted"][k] > 0:
                reasons.append({"kind": "trusted", "user_ids": graph.users.ids.get_ids(find_trusters(user))})
            if gains["shared_taste"][k] > 0:
                reasons.append({"kind": "shared_taste", "item_ids": graph.items.ids.get_ids(find_shared_likes(user))})
            if gains["trusts_you"][k] > 0:
                reasons.append({"kind": "trusts_you"})
            reasons.sort(key=lambda reason: -gains[reason["kind"]][k])
            all_reasons.append(reasons or ([{"kind": "popular"}] if graph.social.follower_counts[user, 0] else []))
        return all_reasons


def _index_paths(lists: AdjacencyList, nodes: Indices) -> Callable[[int], Indices]:
    """Return a function that finds the newest few `nodes` from which the evidence reached a user."""
    nodes = nodes[::-1][:MAX_NODES].copy()
    positions, entries = lists.gather_newest(nodes, MAX_EDGES // max(len(nodes), 1))
    users = np.where(is_positive(entries), entries["index"], UNKNOWN)
    return lambda user: nodes[positions[users == user][:MAX_NAMED]]
