"""The training graph as adjacency lists, and the windows of those lists that form neighbourhoods."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.sparse

from kithrec.community.arrays import Doubles, Flags, Longs
from kithrec.community.compiled import kernel
from kithrec.model.neighbourhoods import CENTRE, UNDATED, Neighbourhoods, get_age_roles
from kithrec.training.network.contract import Interactions


def expand_lengths(lengths: Longs) -> tuple[Longs, Longs]:
    """For concatenated lists of the given `lengths`, return each entry's list index and its position in that list."""
    owners = np.repeat(np.arange(len(lengths)), lengths)
    return owners, np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]


@dataclass(frozen=True)
class AdjacencyLists:
    """A list of neighbour nodes per node, in CSR layout."""

    starts: Longs
    nodes: Longs

    @cached_property
    def lengths(self) -> Longs:
        return np.diff(self.starts)

    @cached_property
    def in_degrees(self) -> Longs:
        """The number of lists that contain each node."""
        return np.bincount(self.nodes, minlength=len(self.lengths))

    @cached_property
    def matrix(self) -> scipy.sparse.csr_array:
        shape = (len(self.lengths),) * 2
        return scipy.sparse.csr_array((np.ones(len(self.nodes), np.float32), self.nodes, self.starts), shape, copy=True)

    def shuffle(self, mask: Flags, rng: np.random.Generator) -> AdjacencyLists:
        return AdjacencyLists(self.starts, _shuffle_lists(self.starts, self.nodes, mask, rng.random(len(self.nodes))))

    def read_windows(self, indices: Longs, ends: Longs, sizes: Longs) -> tuple[Longs, Longs, Longs]:
        """Read `sizes` entries of each list backwards from `ends`, cyclically.

        Return each entry's owner, age and node.
        """
        return _read_windows(self.starts, self.nodes, indices, ends, sizes)


@dataclass(frozen=True)
class Graph:
    user_count: int
    item_count: int
    liked: AdjacencyLists  # C(u)
    trusted: AdjacencyLists  # N(u)
    raters: AdjacencyLists  # N(i)

    @classmethod
    def from_interactions(cls, interactions: Interactions, *, trust: bool = True) -> Graph:
        def create_lists(starts: Longs, nodes: Longs) -> AdjacencyLists:
            return AdjacencyLists(np.pad(starts.astype(np.int64), (0, interactions.item_count + 1), mode="edge"), nodes)

        liked = create_lists(
            interactions.like_starts, interactions.liked_items.astype(np.int64) + interactions.user_count
        )
        edges = interactions.trusted_users if trust else interactions.trusted_users[:0]
        raters = liked.matrix.T.tocsr()
        return cls(
            interactions.user_count,
            interactions.item_count,
            liked,
            create_lists(interactions.trust_starts * trust, edges.astype(np.int64)),
            AdjacencyLists(raters.indptr.astype(np.int64), raters.indices.astype(np.int64)),
        )

    @property
    def unseen_user_node(self) -> int:
        """The node that represents any user who is absent from the training data."""
        return self.user_count + self.item_count


def build_neighbourhoods(centres: Longs, owners: Longs, roles: Longs, nodes: Longs) -> Neighbourhoods:
    """Prepend each centre to its members, and assign local indices to the distinct nodes."""
    return Neighbourhoods(*_index_members(centres, owners, roles, nodes, np.empty(nodes.max(initial=0) + 1, np.int64)))


def build_latest_neighbourhoods(
    lists: AdjacencyLists, indices: Longs, limit: int, *, dated: bool = False
) -> Neighbourhoods:
    """Return the last `limit` members of each list, as used in serving."""
    lengths = lists.lengths[indices]
    owners, ages, nodes = lists.read_windows(indices, lengths, np.minimum(lengths, limit))
    return build_neighbourhoods(indices, owners, get_age_roles(ages) if dated else np.full_like(ages, UNDATED), nodes)


@kernel
def _shuffle_lists(starts: Longs, nodes: Longs, mask: Flags, draws: Doubles) -> Longs:
    nodes = nodes.copy()
    for row in np.flatnonzero(mask):
        for offset in range(starts[row] + 1, starts[row + 1]):
            other = starts[row] + int(draws[offset] * (offset - starts[row] + 1))
            nodes[offset], nodes[other] = nodes[other], nodes[offset]
    return nodes


@kernel
def _read_windows(starts: Longs, nodes: Longs, indices: Longs, ends: Longs, sizes: Longs) -> tuple[Longs, Longs, Longs]:
    entries, offset = np.empty((3, sizes.sum()), np.int64), 0
    for owner, row in enumerate(indices):
        first, length = starts[row], starts[row + 1] - starts[row]
        for age in range(sizes[owner]):
            position = ends[owner] - 1 - age
            entries[0, offset] = owner
            entries[1, offset] = age
            entries[2, offset] = nodes[first + position + length * (position < 0)]
            offset += 1
    return entries[0], entries[1], entries[2]


@kernel
def _index_members(
    centres: Longs, owners: Longs, roles: Longs, nodes: Longs, local_indices: Longs
) -> tuple[Longs, Longs, Longs, Longs]:
    size = len(centres) + len(nodes)
    distinct, members, all_roles = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size, np.int64)
    starts, count, entry = np.full(len(centres) + 1, size), len(centres), 0
    for node in nodes:
        local_indices[node] = -1
    for owner, centre in enumerate(centres):
        starts[owner], distinct[owner] = owner + entry, centre
        members[owner + entry], all_roles[owner + entry] = owner, CENTRE
        while entry < len(nodes) and owners[entry] == owner:
            node = nodes[entry]
            if local_indices[node] < 0:
                local_indices[node], distinct[count] = count, node
                count += 1
            members[owner + entry + 1], all_roles[owner + entry + 1] = local_indices[node], roles[entry]
            entry += 1
    return distinct[:count], starts, members, all_roles
