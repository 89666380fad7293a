"""The stages that derive what several later ones share."""

import numpy as np

from kithrec.community.arrays import NO_INDICES
from kithrec.community.top_k import select_top_k
from kithrec.model.inference import InferenceModel, UserEncoding
from kithrec.ranking.artifacts.concealment import apply_mask
from kithrec.ranking.graph.popularity import LIKES
from kithrec.ranking.request import RankingRequest, per_request
from kithrec.ranking.user_context import UserContext

SEED_NEIGHBOUR_COUNT = 20  # beyond those that the page needs


def compute_encoding(network: InferenceModel | None, user: UserContext) -> UserEncoding | None:
    if network is None:
        return None
    liked_items = apply_mask(user.liked_items, user.concealed.items)
    return network.encode_user(user.model_index, liked_items, apply_mask(user.trustees, user.concealed.users))


@per_request
def encode_user(request: RankingRequest) -> None:
    request.encoding = compute_encoding(request.model.network, request.user)


@per_request
def find_seed_neighbours(request: RankingRequest) -> None:
    """Set `given` to the items nearest the user's one like; if the model lacks it, to its categories' most liked."""
    graph, network, concealed, seed = (
        request.graph,
        request.model.network,
        request.user.concealed,
        int(request.user.liked_items[0]),
    )
    count = SEED_NEIGHBOUR_COUNT + request.min_count + len(request.excluded)
    if network is not None and concealed.shows_item(seed):
        nearest = network.search_similar_items(seed, count)
        request.given = nearest[~concealed.items[nearest]]
    else:
        counts, id_hashes = graph.popularity.counts, graph.items.ids.id_hashes
        indices = map(graph.get_category_index, graph.items.item_categories.forward.get_list(seed)["index"][:, None])
        items = np.concatenate(
            [NO_INDICES, *(index.most_liked.get_indices(counts, id_hashes)[:count] for index in indices)]
        )
        request.given = select_top_k(items, counts[:, LIKES], id_hashes, count)
