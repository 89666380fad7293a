"""Which of a model's users and items must be treated as unknown to it, so that it gives nobody's likes away.

A rare item takes its embedding and its item-to-item weights from its few likers' other likes. It is concealed while
one of them is private, has withdrawn the like or is gone, and from anyone across a block from one of them. So is the
rest of its cluster. A user's embedding is concealed if it learned from a concealed item, or from a like that the store
now lacks.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import NO_INDICES, Flags, Indices
from kithrec.community.compiled import kernel
from kithrec.ranking.artifacts.learned_likes import LearnedLikes
from kithrec.ranking.graph.adjacency import AdjacencyList, get_all
from kithrec.ranking.graph.entries import is_positive
from kithrec.ranking.graph.live_graph import LiveGraph

MIN_LIKERS = 5  # an item with fewer is rare
MIN_LIKES = 5  # a user with fewer carries what one rare item learned into their other rare items, which form a cluster
OUTSIDE_MODEL = np.iinfo(np.int32).max  # an index past every model's

MEMBERS, VISITORS = range(2)  # the audiences; a visitor may be anyone, and so is across every block
WITHDRAWN, PRIVATE, IN_BLOCK = 1, 2, 4  # bits of a learned like's state
REMAINING, PROTECTED, BLOCKED = range(3)  # columns of an item's counts of likers

Counts = NDArray[np.int32]


class Mask(NamedTuple):
    """What is concealed from one reader, over the model's items and users."""

    items: Flags  # as likes from which to recommend
    candidates: Flags  # as items to recommend; a superset of `items`
    users: Flags

    def shows_item(self, item: int) -> bool:
        return 0 <= item < len(self.items) and not self.items.item(item)

    def shows_user(self, user: int) -> bool:
        return 0 <= user < len(self.users) and not self.users.item(user)


class _Clusters(NamedTuple):
    roots: Indices  # by item: the item that stands for its cluster
    successors: Indices  # by item: the next one in a cycle through its cluster


class _State(NamedTuple):
    like_states: NDArray[np.uint8]  # by learned like
    liker_counts: Counts  # [items, 3]
    erased: Flags  # [users]: whether an erasure is counted among their causes
    is_liked: Flags  # [items], scratch space
    cluster_causes: Counts  # [audiences, items], at each cluster's root
    user_causes: Counts  # [audiences, users]
    items: Flags  # [audiences, items]
    users: Flags  # [audiences, users]
    is_rare: Flags  # [items]


class Concealment:
    """Follows a graph. The result depends on its present state alone."""

    def __init__(self, graph: LiveGraph, likes: LearnedLikes) -> None:
        self._graph, self._likes = graph, likes
        user_count, item_count = len(likes.like_starts) - 1, len(likes.liker_starts) - 1
        liker_counts = np.zeros((item_count, 3), np.int32)
        liker_counts[:, REMAINING] = np.diff(likes.liker_starts)
        state = self._state = _State(
            like_states=np.zeros(len(likes.liked_items), np.uint8),
            liker_counts=liker_counts,
            erased=np.zeros(user_count, bool),
            is_liked=np.zeros(item_count, bool),
            cluster_causes=np.zeros((2, item_count), np.int32),
            user_causes=np.zeros((2, user_count), np.int32),
            items=np.zeros((2, item_count), bool),
            users=np.zeros((2, user_count), bool),
            is_rare=liker_counts[:, REMAINING] < MIN_LIKERS,
        )
        self._clusters = _Clusters(*_find_clusters(likes, state.is_rare))
        self._masks = list(map(Mask, state.items, state.items, state.users, strict=True))
        self._update_users(np.arange(user_count, dtype=np.int32))

    def get_mask(self, audience: int, blocked_users: Indices = NO_INDICES) -> Mask:
        """Return what is concealed from a visitor, or from a member who blocks or is blocked by `blocked_users`.

        All rare candidates are concealed from such a member, since the choice of some would list the others' likes.
        """
        if self._graph.changed_users:
            self._update_users(np.fromiter(self._graph.changed_users, np.int32))
        mask = self._masks[audience]
        if len(blocked_users):
            mask = Mask(mask.items.copy(), self._state.is_rare, mask.users.copy())
            _conceal_rare_likes(mask, blocked_users, self._likes, self._clusters)
        return mask

    def _update_users(self, users: Indices) -> None:
        graph, users = self._graph, users[users < len(self._state.erased)]
        graph.changed_users.clear()
        user_flags = graph.users.private, graph.users.ignored, graph.social.in_block, graph.users.ever_erased
        _update_states(users, user_flags, graph.interactions.edges.forward, self._likes, self._clusters, self._state)


@kernel
def apply_mask(indices: Indices, concealed: Flags) -> Indices:
    """Return the indices, with OUTSIDE_MODEL for those that are concealed."""
    masked = indices.copy()
    for position, index in enumerate(indices):
        if 0 <= index < len(concealed) and concealed[index]:
            masked[position] = OUTSIDE_MODEL
    return masked


@kernel
def _get_likes(likes: LearnedLikes, user: int) -> Indices:
    return likes.liked_items[likes.like_starts[user] : likes.like_starts[user + 1]]


@kernel
def _get_likers(likes: LearnedLikes, item: int) -> Indices:
    return likes.likers[likes.liker_starts[item] : likes.liker_starts[item + 1]]


@kernel
def _find_clusters(likes: LearnedLikes, is_rare: Flags) -> tuple[Indices, Indices]:
    """Return the fields of `_Clusters`, by a breadth-first search from each item."""
    roots, successors = np.full(len(is_rare), -1, np.int32), np.empty(len(is_rare), np.int32)
    for root in range(len(is_rare)):
        if roots[root] >= 0:
            continue
        roots[root], successors[root], item, last = root, root, root, root
        while is_rare[root]:
            for liker in _get_likers(likes, item):
                if len(_get_likes(likes, liker)) < MIN_LIKES:
                    for other in _get_likes(likes, liker):
                        if is_rare[other] and roots[other] < 0:
                            roots[other], successors[other] = root, root
                            successors[last] = other
                            last = int(other)
            item = int(successors[item])
            if item == root:
                break
    return roots, successors


@kernel
def _update_states(
    users: Indices,
    user_flags: tuple[Flags, Flags, Flags, Flags],
    interactions: AdjacencyList,
    likes: LearnedLikes,
    clusters: _Clusters,
    state: _State,
) -> None:
    """Compare each user's learned likes with the graph."""
    (private, ignored, in_block, erased), is_liked = user_flags, state.is_liked
    for user in users:
        for item in _get_likes(likes, user):
            is_liked[item] = False
        for interaction in get_all(interactions, user):
            if interaction["index"] < len(is_liked):
                is_liked[interaction["index"]] = is_positive(interaction) and not ignored[user]
        cause_count, state.erased[user] = int(erased[user]) - int(state.erased[user]), erased[user]
        for offset in range(likes.like_starts[user], likes.like_starts[user + 1]):
            item, old = likes.liked_items[offset], int(state.like_states[offset])
            new = WITHDRAWN * int(not is_liked[item]) + PRIVATE * int(private[user]) + IN_BLOCK * int(in_block[user])
            if new != old:
                state.like_states[offset] = new
                cause_count += (new & WITHDRAWN) - (old & WITHDRAWN)
                _update_item(item, old, new, likes, clusters, state)
        for audience in (MEMBERS, VISITORS):
            _add_user_causes(state, audience, user, cause_count)


@kernel
def _is_cause(counts: Counts, audience: int) -> int:
    """Tell from an item's counts of likers whether it conceals its cluster."""
    return int(counts[REMAINING] < MIN_LIKERS and counts[PROTECTED] + (audience == VISITORS) * counts[BLOCKED] > 0)


@kernel
def _update_item(item: int, old: int, new: int, likes: LearnedLikes, clusters: _Clusters, state: _State) -> None:
    """Account for one of the item's likes, whose state changed from `old` to `new`."""
    counts, root = state.liker_counts[item], clusters.roots[item]
    for sign in (-1, 1):
        like_state = old if sign < 0 else new
        for audience in (MEMBERS, VISITORS):
            state.cluster_causes[audience, root] -= _is_cause(counts, audience)
        counts[REMAINING] += sign * (like_state & WITHDRAWN == 0)
        counts[PROTECTED] += sign * (like_state & (WITHDRAWN | PRIVATE) != 0)
        counts[BLOCKED] += sign * (like_state & IN_BLOCK != 0)
        for audience in (MEMBERS, VISITORS):
            state.cluster_causes[audience, root] += _is_cause(counts, audience)
    state.is_rare[item] = counts[REMAINING] < MIN_LIKERS
    for audience in (MEMBERS, VISITORS):
        is_concealed, member = state.cluster_causes[audience, root] > 0, root
        while state.items[audience, member] != is_concealed:
            state.items[audience, member] = is_concealed
            for liker in _get_likers(likes, member):
                _add_user_causes(state, audience, liker, 1 if is_concealed else -1)
            member = clusters.successors[member]


@kernel
def _add_user_causes(state: _State, audience: int, user: int, count: int) -> None:
    state.user_causes[audience, user] += count
    state.users[audience, user] = state.user_causes[audience, user] > 0


@kernel
def _conceal_rare_likes(mask: Mask, blocked_users: Indices, likes: LearnedLikes, clusters: _Clusters) -> None:
    """`mask.candidates` marks the rare items."""
    for user in blocked_users:
        if user < len(mask.users):
            for item in _get_likes(likes, user):
                member = item
                while mask.candidates[member] and not mask.items[member]:
                    mask.items[member] = True
                    for liker in _get_likers(likes, member):
                        mask.users[liker] = True
                    member = clusters.successors[member]
