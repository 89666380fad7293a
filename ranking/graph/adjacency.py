"""Sparse edges that can be read from either end and changed in place."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kithrec.community.arrays import Flags, Indices, Longs
from kithrec.community.compiled import kernel, leaf_kernel, prefetch
from kithrec.model.bundle import Arrays
from kithrec.ranking.graph.capacity import grow_array
from kithrec.ranking.graph.entries import ENTRY, Entries

START, STOP, END = range(3)  # columns of the spans: a node's list is pool[START:STOP], and may grow up to END
DELETED = -1  # the index of an entry until its list is compacted


class AdjacencyList(NamedTuple):
    """A list of entries for each node, ordered by time and then by arrival. The last span marks the pool's free end."""

    spans: Longs  # [nodes + 1, 3]
    pool: Entries

    @classmethod
    def from_entries(cls, nodes: Indices, entries: Entries) -> AdjacencyList:
        """Group entries that are already oldest first."""
        degrees = np.bincount(nodes)
        stops = np.cumsum(degrees)
        spans = grow_array(np.stack([stops - degrees, stops, stops], axis=1), len(stops) + 1)
        spans[-1, END] = len(nodes)
        return cls(spans, grow_array(entries[np.argsort(nodes, kind="stable")], len(nodes) + 1))

    def get_list(self, node: int) -> Entries:
        return self.pool[self.spans[node, START] : self.spans[node, STOP]]

    def get_degrees(self, nodes: Indices) -> Longs:
        degrees: Longs = self.spans[nodes, STOP] - self.spans[nodes, START]
        return degrees

    def gather_newest(self, nodes: Indices, max_count: int) -> tuple[Indices, Entries]:
        """Return up to `max_count` entries of each node, and for each entry its node's position in `nodes`."""
        return _gather_newest(self, nodes, max_count)

    def gather_entries(self, nodes: Indices) -> tuple[Indices, Entries]:
        """Return all entries of the nodes, and for each entry its node."""
        positions, entries = self.gather_newest(nodes, len(self.pool))
        return nodes[positions], entries

    def gather_neighbours(self, nodes: Indices) -> Indices:
        return self.gather_entries(nodes)[1]["index"].copy()

    def to_csr(self, node_count: int, select: Callable[[Indices, Entries], Flags]) -> tuple[Longs, Indices]:
        """Return the first nodes' neighbours as compressed sparse rows, keeping the entries that `select` marks."""
        nodes, entries = self.gather_entries(np.arange(node_count, dtype=np.int32))
        selected = select(nodes, entries)
        return np.searchsorted(nodes[selected], np.arange(node_count + 1)), entries["index"][selected]

    def find_offsets(self, nodes: Indices, neighbours: Indices) -> Longs:
        """Return each pair's offset in the pool, or -1."""
        return _find_offsets(self, nodes, neighbours, np.lexsort((neighbours, nodes)))

    def insert_entries(self, nodes: Indices, entries: Entries) -> AdjacencyList:
        """Insert pairs that are not in the lists. The result replaces this object, whose pool may be outgrown."""
        return AdjacencyList(self.spans, _merge_entries(self, nodes, entries, np.lexsort((entries["time"], nodes))))

    def delete_entries(self, nodes: Indices, offsets: Longs) -> None:
        self.pool["index"][offsets] = DELETED
        _compact_lists(self, np.unique(nodes))

    def grow_spans(self, node_count: int) -> AdjacencyList:
        if node_count < len(self.spans):
            return self
        spans = grow_array(self.spans[:-1], node_count + 1)
        spans[-1] = self.spans[-1]
        return AdjacencyList(spans, self.pool)


class Adjacency:
    """`forward` lists the targets of each source, and `backward` the sources of each target.

    A method takes distinct pairs, and makes one pass over each list that they touch, however many of them do.
    """

    def __init__(self, arrays: Arrays) -> None:
        # Numba recognises the identical dtype sooner than an equal one.
        self.forward = AdjacencyList(arrays["forward_spans"], arrays["forward_pool"].view(ENTRY))
        self.backward = AdjacencyList(arrays["backward_spans"], arrays["backward_pool"].view(ENTRY))

    @classmethod
    def from_entries(cls, sources: Indices, entries: Entries) -> Adjacency:
        forward = AdjacencyList.from_entries(sources, entries)
        return cls(_name_arrays(forward, AdjacencyList.from_entries(entries["index"], _reverse(sources, entries))))

    @property
    def arrays(self) -> Arrays:
        return _name_arrays(self.forward, self.backward)

    def ensure_capacity(self, source_count: int, target_count: int) -> None:
        self.forward, self.backward = self.forward.grow_spans(source_count), self.backward.grow_spans(target_count)

    def has_edges(self, sources: Indices, targets: Indices) -> Flags:
        return self.forward.find_offsets(sources, targets) >= 0

    def put_edges(self, sources: Indices, entries: Entries) -> tuple[Indices, Entries]:
        """Add edges in order. Return the sources and entries of those that they replaced."""
        targets = entries["index"].copy()
        replaced = self.remove_edges(sources, targets)
        self.forward = self.forward.insert_entries(sources, entries)
        self.backward = self.backward.insert_entries(targets, _reverse(sources, entries))
        return replaced

    def remove_edges(self, sources: Indices, targets: Indices) -> tuple[Indices, Entries]:
        """Remove the edges that exist, and return their sources and entries."""
        offsets = self.forward.find_offsets(sources, targets)
        found = (offsets >= 0).nonzero()[0]
        sources, removed = sources[found], self.forward.pool.take(offsets[found])
        if len(found):
            self.forward.delete_entries(sources, offsets[found])
            self.backward.delete_entries(targets[found], self.backward.find_offsets(targets[found], sources))
        return sources, removed

    def remove_sources(self, sources: Indices) -> tuple[Indices, Entries]:
        sources, entries = self.forward.gather_entries(sources)
        return self.remove_edges(sources, entries["index"].copy())

    def remove_targets(self, targets: Indices) -> None:
        targets, entries = self.backward.gather_entries(targets)
        self.remove_edges(entries["index"].copy(), targets)

    def set_types(self, sources: Indices, targets: Indices, types: ArrayLike) -> None:
        """Change the types of the edges that exist, and keep their order."""
        for lists, nodes, neighbours in ((self.forward, sources, targets), (self.backward, targets, sources)):
            offsets = lists.find_offsets(nodes, neighbours)
            lists.pool["type"][offsets[offsets >= 0]] = np.asarray(types)[offsets >= 0]


def _name_arrays(forward: AdjacencyList, backward: AdjacencyList) -> Arrays:
    directions = {"forward": forward, "backward": backward}
    return {f"{name}_{part}": array for name, lists in directions.items() for part, array in lists._asdict().items()}


def _reverse(sources: Indices, entries: Entries) -> Entries:
    reversed_entries = entries.copy()
    reversed_entries["index"] = sources
    return reversed_entries


@kernel
def get_newest(lists: AdjacencyList, node: int, max_count: int) -> Entries:
    """Return a view of a node's last `max_count` entries."""
    return lists.pool[max(lists.spans[node, START], lists.spans[node, STOP] - max_count) : lists.spans[node, STOP]]


@kernel
def get_all(lists: AdjacencyList, node: int) -> Entries:
    return lists.pool[lists.spans[node, START] : lists.spans[node, STOP]]


@leaf_kernel
def prefetch_newest(lists: AdjacencyList, node: int, max_count: int) -> None:
    for offset in range(max(lists.spans[node, START], lists.spans[node, STOP] - max_count), lists.spans[node, STOP], 3):
        prefetch(lists.pool, offset)


@kernel
def _gather_newest(lists: AdjacencyList, nodes: Indices, max_count: int) -> tuple[Indices, Entries]:
    count = 0
    for node in nodes:
        count += min(lists.spans[node, STOP] - lists.spans[node, START], max_count)
    positions, entries = np.empty(count, np.int32), np.empty(count, lists.pool.dtype)
    count = 0
    for position, node in enumerate(nodes):
        for entry in get_newest(lists, node, max_count):
            positions[count], entries[count] = position, entry
            count += 1
    return positions, entries


@kernel
def _find_group_end(nodes: Indices, order: Longs, first: int) -> int:
    """Return where the run of equal `nodes[order]` that starts at `first` ends."""
    end = first + 1
    while end < len(order) and nodes[order[end]] == nodes[order[first]]:
        end += 1
    return end


@kernel
def _find_offsets(lists: AdjacencyList, nodes: Indices, neighbours: Indices, order: Longs) -> Longs:
    """`order` sorts the pairs by node, then by neighbour."""
    (spans, pool), offsets, first = lists, np.full(len(nodes), -1, np.int64), 0
    while first < len(order):
        node, end = nodes[order[first]], _find_group_end(nodes, order, first)
        lowest, highest = neighbours[order[first]], neighbours[order[end - 1]]
        for offset in range(spans[node, START], spans[node, STOP]):
            neighbour = pool[offset]["index"]
            if lowest <= neighbour <= highest:
                low, high = first, end - 1
                while low < high:
                    middle = (low + high) // 2
                    low, high = (middle + 1, high) if neighbours[order[middle]] < neighbour else (low, middle)
                if neighbours[order[low]] == neighbour:
                    offsets[order[low]] = offset
        first = end
    return offsets


@kernel
def _compact_lists(lists: AdjacencyList, nodes: Indices) -> None:
    """Close the gaps that DELETED entries leave in these nodes' lists."""
    spans, pool = lists
    for node in nodes:
        stop = spans[node, START]
        for offset in range(spans[node, START], spans[node, STOP]):
            if pool[offset]["index"] != DELETED:
                if stop < offset:
                    pool[stop] = pool[offset]
                stop += 1
        spans[node, STOP] = stop


@kernel
def _reserve_capacity(spans: Longs, pool: Entries, node: int, count: int) -> Entries:
    """Give a list capacity for `count` more entries. Return the pool, which is a new array if it had to grow."""
    start, degree, free = spans[node, START], spans[node, STOP] - spans[node, START], spans[-1, END]
    if start + degree + count <= spans[node, END]:
        return pool
    end = free + degree + degree // 2 + count + 1
    if end > len(pool):
        grown = np.zeros(end + end // 2, pool.dtype)
        for offset in range(free):
            grown[offset] = pool[offset]
        pool = grown
    for offset in range(degree):
        pool[free + offset] = pool[start + offset]
    spans[node, START], spans[node, STOP], spans[node, END], spans[-1, END] = free, free + degree, end, end
    return pool


@kernel
def _merge_entries(lists: AdjacencyList, nodes: Indices, entries: Entries, order: Longs) -> Entries:
    """Merge entries into their lists, newest first. `order` sorts them by node, then by time. Return the pool."""
    (spans, pool), first = lists, 0
    while first < len(order):
        node, end = nodes[order[first]], _find_group_end(nodes, order, first)
        pool = _reserve_capacity(spans, pool, node, end - first)
        unmoved_stop = spans[node, STOP]
        spans[node, STOP] += end - first
        for k in range(end - first - 1, -1, -1):
            entry = entries[order[first + k]]
            while unmoved_stop > spans[node, START] and pool[unmoved_stop - 1]["time"] > entry["time"]:
                pool[unmoved_stop + k] = pool[unmoved_stop - 1]
                unmoved_stop -= 1
            pool[unmoved_stop + k] = entry
        first = end
    return pool
