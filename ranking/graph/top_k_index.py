"""The indices with the highest counts, kept up to date without a pass over all of them at each change."""

from bisect import bisect_right
from collections import deque
from itertools import islice
from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Flags, Indices, Longs
from kithrec.community.compiled import kernel
from kithrec.community.top_k import Values, insert_top_k, outranks
from kithrec.ranking.pages import MAX_DEPTH

DEPTH = MAX_DEPTH + 256  # all pages, after a usual exclusion set; a request that runs out scans every index
SPARE = 256  # further indices that are kept, so that one whose count falls seldom forces a full pass
MAX_DIRTY = 4096  # beyond this many changed indices, a full pass is about as fast as an incremental update


class Subset(NamedTuple):
    indices: Indices  # may hold repeats
    mask: Flags


class DirtyIndexLog:
    """The indices whose counts changed lately. A write only appends, and each `TopK` updates when it is next read."""

    def __init__(self) -> None:
        self.length = 0
        self._latest: deque[int] = deque(maxlen=MAX_DIRTY)

    def add_indices(self, indices: Indices) -> None:
        self._latest.extend(indices[-MAX_DIRTY:].tolist())
        self.length += len(indices)

    def invalidate_all(self) -> None:
        self._latest.clear()
        self.length += 1

    def get_indices_since(self, length: int) -> Indices | None:
        """Return the indices added since the log had this `length`, or None if it no longer has them all."""
        count = self.length - length
        return np.fromiter(islice(reversed(self._latest), count), np.int32) if count <= len(self._latest) else None


class TopK:
    """The indices with the highest values in one column of a count matrix, among those of at least `min_count`."""

    def __init__(self, dirty_log: DirtyIndexLog, column: int, min_count: int = 1, subset: Subset | None = None) -> None:
        self._dirty_log, self._column, self._min_count, self._subset = dirty_log, column, float(min_count), subset
        self._top, self._size = np.empty(DEPTH + SPARE, np.int32), 0
        self._is_complete = False  # `_top` holds every index that reaches `min_count`
        self._log_length, self._cutoff = -1, 0.0  # at the last read
        self._result = self._top[:0]

    def get_indices(self, counts: Values, tie_breakers: Longs, cutoff: float = 0) -> Indices:
        """Return up to DEPTH indices that reach `cutoff`, best first. The array is valid until the counts change."""
        if self._log_length != self._dirty_log.length or cutoff != self._cutoff:
            values = counts[:, self._column]
            self._update_top(values, tie_breakers)
            size = min(self._size, DEPTH)
            if cutoff:
                size = bisect_right(self._top, -cutoff, hi=size, key=lambda index: -values[index])
            self._log_length, self._cutoff, self._result = self._dirty_log.length, cutoff, self._top[:size]
        return self._result

    def _update_top(self, values: Values, tie_breakers: Longs) -> None:
        dirty, order = self._dirty_log.get_indices_since(self._log_length), (values, tie_breakers)
        if dirty is not None:
            dirty = dirty if self._subset is None else dirty[self._subset.mask[dirty]]
            state = _remove_indices(self._top, self._size, dirty), self._is_complete
            self._size, self._is_complete = _insert_indices(self._top, state, order, dirty, self._min_count)
        if dirty is None or not (self._is_complete or self._size >= DEPTH):
            indices = self._subset.indices if self._subset else np.flatnonzero(values).astype(np.int32)
            self._size, self._is_complete = _insert_indices(self._top, (0, True), order, indices, self._min_count)


@kernel
def _remove_indices(top: Indices, size: int, indices: Indices) -> int:
    """Return the new size of `top`."""
    for index in indices:
        found = 0  # 1 + the position, as a sum, since a loop with a break would not vectorise
        for position in range(size):
            found += (top[position] == index) * (position + 1)
        if found:
            size -= 1
            for position in range(np.uint64(found - 1), np.uint64(size)):
                top[position] = top[position + np.uint64(1)]
    return size


@kernel
def _insert_indices(
    top: Indices, state: tuple[int, bool], order: tuple[Values, Longs], indices: Indices, min_count: float
) -> tuple[int, bool]:
    """Take and return the size of `top` and whether it is complete.

    An incomplete `top` takes no index at its end, since one that it lacks may rank higher.
    """
    (size, is_complete), (values, tie_breakers) = state, order
    for index in indices:
        if values[index] >= min_count and (
            is_complete or (size and outranks(values, tie_breakers, index, top[size - 1]))
        ):
            is_complete &= size < len(top)
            size = insert_top_k(top, size, values, tie_breakers, index)
    return size, is_complete
