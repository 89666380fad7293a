"""The filter stages."""

import numpy as np

from kithrec.ranking.graph.id_map import UNKNOWN
from kithrec.ranking.request import RankingRequest, per_request
from kithrec.ranking.retrieval.candidate_filter import FilterRule


@per_request
def filter_items(request: RankingRequest) -> FilterRule:
    """Allow the available items of the requested categories that the user has no interaction with."""
    available, user, category_index = request.graph.items.available, request.user, request.category_index
    # `votes.py` relies on the likes having the first slots.
    excluded = np.concatenate((user.liked_items, user.non_liked_items, request.excluded))
    return FilterRule(available, category_index.mask if category_index else available, excluded)


@per_request
def filter_users(request: RankingRequest) -> FilterRule:
    """Allow the public users whom this one does not trust, has not stopped trusting and is not in a block with."""
    graph, user = request.graph, request.user
    edges = [
        kind.forward.get_list(user.user_index)["index"] for kind in (graph.social.trust, graph.social.removed_trust)
    ]
    own_index = np.array([] if user.user_index == UNKNOWN else [user.user_index], np.int32)
    excluded = np.concatenate((own_index, *edges, user.blocked_users, request.excluded))
    return FilterRule(graph.users.public, graph.users.public, excluded)
