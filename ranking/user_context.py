"""What is known of the user or visitor who requests a list."""

from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import NO_INDICES, Flags, Indices
from kithrec.community.compiled import kernel
from kithrec.ranking.artifacts.concealment import MEMBERS, VISITORS, Concealment, Mask
from kithrec.ranking.graph.adjacency import AdjacencyList, get_all
from kithrec.ranking.graph.entries import is_positive
from kithrec.ranking.graph.id_map import UNKNOWN
from kithrec.ranking.graph.live_graph import LiveGraph
from kithrec.ranking.pages import PersonalisationLevel

FEW_LIKES = 6  # below this, trust is most of what is known of a user


class UserContext(NamedTuple):
    user_index: int  # UNKNOWN for a visitor
    liked_items: Indices  # oldest first
    non_liked_items: Indices  # disliked, or only seen
    trustees: Indices  # the trusted users whose votes count, oldest edge first
    blocked_users: Indices  # blocked by this user, or blocking them
    concealed: Mask  # the parts of the model that must not shape this user's lists

    @property
    def personalisation_level(self) -> PersonalisationLevel:
        return "personal" if len(self.liked_items) else "trust" if len(self.trustees) else "popular"

    @property
    def model_index(self) -> int:
        """The index of the user's embedding, or UNKNOWN. It holds only likes and trust, and never outlasts them."""
        has_history = len(self.liked_items) or len(self.trustees)
        return self.user_index if has_history and self.concealed.shows_user(self.user_index) else UNKNOWN


def read_member(graph: LiveGraph, concealment: Concealment, user_index: int) -> UserContext:
    social, blocked_users = graph.social, NO_INDICES
    if social.in_block.item(user_index):
        directions = social.blocks.forward, social.blocks.backward
        blocked_users = np.concatenate([lists.get_list(user_index)["index"] for lists in directions])
    edges = _read_edges(user_index, graph.interactions.edges.forward, social.trust.forward, graph.users.public)
    return UserContext(user_index, *edges, blocked_users, concealment.get_mask(MEMBERS, blocked_users))


def create_visitor(graph: LiveGraph, concealment: Concealment, items: Indices, trustees: Indices) -> UserContext:
    liked_items = items[graph.items.available[items] | graph.items.hidden[items]]
    visitor = UserContext(UNKNOWN, liked_items, NO_INDICES, NO_INDICES, NO_INDICES, concealment.get_mask(VISITORS))
    return add_trustees(graph, visitor, trustees)


def add_trustees(graph: LiveGraph, user: UserContext, trustees: Indices) -> UserContext:
    """Return the context as it would be if the user also trusted `trustees`."""
    eligible = trustees[graph.is_active(trustees) & graph.users.public[trustees]]
    skipped = {*user.trustees.tolist(), *user.blocked_users.tolist(), user.user_index}
    added = np.array([trustee for trustee in eligible.tolist() if trustee not in skipped], np.int32)
    return user._replace(trustees=np.concatenate([user.trustees, added]))


@kernel
def _read_edges(
    user: int, interactions: AdjacencyList, trust: AdjacencyList, public: Flags
) -> tuple[Indices, Indices, Indices]:
    """Return the liked items, the non-liked items and the trustees."""
    items, like_count, non_like_count = np.empty(len(get_all(interactions, user)), np.int32), 0, 0
    for interaction in get_all(interactions, user):
        if is_positive(interaction):
            items[like_count] = interaction["index"]
            like_count += 1
        else:
            non_like_count += 1
            items[-non_like_count] = interaction["index"]
    trustees, trustee_count = np.empty(len(get_all(trust, user)), np.int32), 0
    for edge in get_all(trust, user):
        if is_positive(edge) and public[edge["index"]]:
            trustees[trustee_count] = edge["index"]
            trustee_count += 1
    return items[:like_count], items[like_count:], trustees[:trustee_count]
