"""The edges between users, and the counts that follow from them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import Flags, Indices
from kithrec.community.compiled import kernel
from kithrec.community.snapshot import Snapshot
from kithrec.ranking.graph.adjacency import START, STOP, Adjacency, AdjacencyList, get_all
from kithrec.ranking.graph.capacity import grow_array
from kithrec.ranking.graph.entries import NEUTRAL, POSITIVE, create_entries, is_positive
from kithrec.ranking.graph.top_k_index import DirtyIndexLog, TopK


@dataclass
class SocialGraph:
    """A method that changes follower counts takes the users' `ignored` flags."""

    trust: Adjacency  # truster → trustee; NEUTRAL while a block separates the two
    removed_trust: Adjacency  # former truster → trustee
    blocks: Adjacency  # blocker → blocked
    follower_counts: NDArray[np.int32]  # [users, 1], without the ignored and the blocked

    def __post_init__(self) -> None:
        self._dirty_users = DirtyIndexLog()
        self.most_followed = TopK(self._dirty_users, 0)
        self.in_block = np.zeros(len(self.follower_counts), bool)  # blocks someone, or is blocked
        for spans, _ in (self.blocks.forward, self.blocks.backward):
            self.in_block[np.flatnonzero(spans[:, STOP] > spans[:, START])] = True

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, indices: Indices, ignored: Flags) -> SocialGraph:
        """`indices` are the graph's indices of the snapshot's users."""
        trust, removed_trust, blocks = (
            Adjacency.from_entries(indices[edges.sources], create_entries(indices[edges.targets]))
            for edges in (snapshot.trust, snapshot.removed_trust, snapshot.blocks)
        )
        graph = cls(trust, removed_trust, blocks, np.zeros((len(ignored), 1), np.int32))
        graph.ensure_capacity(int(indices.max(initial=0)) + 1)
        graph._apply_blocks(indices[snapshot.blocks.sources], indices[snapshot.blocks.targets], ignored)
        graph.count_followers(indices, ignored)
        return graph

    def ensure_capacity(self, user_count: int) -> None:
        for edges in (self.trust, self.removed_trust, self.blocks):
            edges.ensure_capacity(user_count, user_count)
        self.follower_counts = grow_array(self.follower_counts, user_count)
        self.in_block = grow_array(self.in_block, user_count)

    def add_trust(self, trusters: Indices, trustees: Indices, ignored: Flags) -> None:
        self.trust.put_edges(trusters, create_entries(trustees, self._get_trust_types(trusters, trustees)))
        self.removed_trust.remove_edges(trusters, trustees)
        self.count_followers(trustees, ignored)

    def remove_trust(self, trusters: Indices, trustees: Indices, ignored: Flags) -> None:
        self.trust.remove_edges(trusters, trustees)
        self.removed_trust.put_edges(trusters, create_entries(trustees))
        self.count_followers(trustees, ignored)

    def add_blocks(self, blockers: Indices, blocked: Indices, ignored: Flags) -> None:
        self.blocks.put_edges(blockers, create_entries(blocked))
        self._apply_blocks(blockers, blocked, ignored)

    def remove_blocks(self, blockers: Indices, blocked: Indices, ignored: Flags) -> None:
        self.blocks.remove_edges(blockers, blocked)
        self._apply_blocks(blockers, blocked, ignored)

    def remove_users(self, users: Indices, ignored: Flags) -> Indices:
        """Remove every edge of these users. Return those who were in a block with them."""
        trustees = self.trust.forward.gather_neighbours(users)
        partners = np.concatenate(
            [lists.gather_neighbours(users) for lists in (self.blocks.forward, self.blocks.backward)]
        )
        for edges in (self.trust, self.removed_trust, self.blocks):
            edges.remove_sources(users)
            edges.remove_targets(users)
        self.count_followers(np.concatenate([users, trustees]), ignored)
        self._mark_blocks(np.concatenate([users, partners]))
        return partners

    def count_followers(self, users: Indices, ignored: Flags) -> None:
        users = np.unique(users)  # each takes time in proportion to their followers
        _count_followers(self.follower_counts, users, self.trust.backward, ignored)
        self._dirty_users.add_indices(users)

    def _get_trust_types(self, first: Indices, second: Indices) -> NDArray[np.int64]:
        return np.where(self.blocks.has_edges(first, second) | self.blocks.has_edges(second, first), NEUTRAL, POSITIVE)

    def _apply_blocks(self, first: Indices, second: Indices, ignored: Flags) -> None:
        """Switch the trust between each pair off or on, according to their blocks."""
        types, users = self._get_trust_types(first, second), np.concatenate([first, second])
        self.trust.set_types(first, second, types)
        self.trust.set_types(second, first, types)
        self.count_followers(users, ignored)
        self._mark_blocks(users)

    def _mark_blocks(self, users: Indices) -> None:
        self.in_block[users] = self.blocks.forward.get_degrees(users) + self.blocks.backward.get_degrees(users) > 0


@kernel
def _count_followers(counts: NDArray[np.int32], users: Indices, followers: AdjacencyList, ignored: Flags) -> None:
    for user in users:
        count = 0
        for edge in get_all(followers, user):
            count += is_positive(edge) and not ignored[edge["index"]]
        counts[user, 0] = count
