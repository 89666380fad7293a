"""The sources of items."""

from kithrec.community.arrays import NO_INDICES, Indices
from kithrec.community.top_k import select_top_k
from kithrec.ranking.graph.popularity import LIKES
from kithrec.ranking.request import RankingRequest, per_request

MAX_SKIPPED = 12  # the prefilter looks past up to this many excluded items
MAX_SEARCH_COUNT = 400  # and returns at most this many for the sake of a category


@per_request
def propose_small_category(request: RankingRequest, _quota: int) -> Indices:
    """Propose all of a small category. The sources below then have nothing to add."""
    index = request.category_index
    return request.filter.select_first(index.items, len(index.items)) if index and index.is_small else NO_INDICES


def propose_nearest(request: RankingRequest, quota: int, is_exhaustive: bool = False) -> Indices:
    """Search the FAISS prefilter; if `is_exhaustive`, past all that the filter may reject."""
    network, index = request.model.network, request.category_index
    if network is None or request.encoding is None or (index and index.is_small):
        return NO_INDICES
    quota, skipped = quota + request.extra_quota, request.filter.first_open_slot
    count = quota + (skipped if is_exhaustive else min(skipped, MAX_SKIPPED))
    if index:
        count *= len(request.graph.items.ids) // len(index.items) + 1
        count = count if is_exhaustive else min(count, max(MAX_SEARCH_COUNT, quota))
    return request.filter.select_first(
        network.search_items(request.encoding, count), quota, request.user.concealed.candidates
    )


@per_request
def propose_most_liked(request: RankingRequest, quota: int) -> Indices:
    popularity, index = request.graph.popularity, request.category_index
    if index and index.is_small:
        return NO_INDICES
    items = (index or popularity).most_liked.get_indices(popularity.counts, request.graph.items.ids.id_hashes)
    return request.filter.select_first(items, quota + request.extra_quota)


@per_request
def propose_trending(request: RankingRequest, quota: int) -> Indices:
    popularity, index, id_hashes = request.graph.popularity, request.category_index, request.graph.items.ids.id_hashes
    if index and index.is_small:
        return NO_INDICES
    items = (index or popularity).trending.get_indices(popularity.counts, id_hashes, popularity.trending_cutoff)
    return request.filter.select_first(items, quota + request.extra_quota)


@per_request
def propose_remaining_items(request: RankingRequest) -> Indices:
    """The fallback: the rest of the catalogue, most liked first."""
    graph, remaining = request.graph, request.filter.list_remaining(request.indices)
    return select_top_k(remaining, graph.popularity.counts[:, LIKES], graph.items.ids.id_hashes, request.min_count)
