"""The sources of users."""

from kithrec.community.arrays import NO_INDICES, Indices
from kithrec.community.top_k import select_top_k
from kithrec.ranking.request import RankingRequest, per_request

MAX_SKIPPED = 128  # the prefilter looks past up to this many excluded users


@per_request
def propose_nearest_users(request: RankingRequest, quota: int) -> Indices:
    if request.model.network is None or request.encoding is None:
        return NO_INDICES
    quota += request.extra_quota
    users = request.model.network.search_users(
        request.encoding, quota + min(request.filter.first_open_slot, MAX_SKIPPED)
    )
    return request.filter.select_first(
        users[request.graph.is_active(users) & ~request.user.concealed.users[users]], quota
    )


@per_request
def propose_most_followed(request: RankingRequest, quota: int) -> Indices:
    social = request.graph.social
    users = social.most_followed.get_indices(social.follower_counts, request.graph.users.ids.id_hashes)
    return request.filter.select_first(users, quota + request.extra_quota)


@per_request
def propose_remaining_users(request: RankingRequest) -> Indices:
    """The fallback: all other active users, most followed first."""
    graph, users = request.graph, request.filter.list_remaining(request.indices)
    users = users[users < len(graph.users.ids)]
    follower_counts = graph.social.follower_counts[:, 0]
    return select_top_k(users[graph.is_active(users)], follower_counts, graph.users.ids.id_hashes, request.min_count)
