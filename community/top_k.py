"""Top-k selection: by descending value, and among equal values by descending tie-breaker."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import Floats, Indices, Longs
from kithrec.community.compiled import kernel, leaf_kernel

Values = NDArray[Any]


@leaf_kernel
def outranks(values: Values, tie_breakers: Longs, first: int, second: int) -> bool:
    """Compare two indices. With empty `tie_breakers`, the lower index wins a tie."""
    wins_tie = tie_breakers[first] > tie_breakers[second] if len(tie_breakers) else first < second
    return bool((values[first] > values[second]) | ((values[first] == values[second]) & wins_tie))  # without a branch


@leaf_kernel
def insert_top_k(top: Indices, size: int, values: Values, tie_breakers: Longs, index: int) -> int:
    """Insert `index` into the sorted `top[:size]` unless it is there, and return the new size.

    If `top` is full, whichever index then ranks last drops out.
    """
    if size == len(top) and not (size and outranks(values, tie_breakers, index, top[size - 1])):
        return size
    low, remaining = 0, size
    while remaining:  # a binary search whose steps the processor need not predict
        half = remaining // 2
        is_lower = outranks(values, tie_breakers, top[np.uint64(low + half)], index)
        low, remaining = low + is_lower * (half + 1), half - (is_lower & (remaining % 2 == 0))
    if low < size and top[low] == index:
        return size
    size = min(size + 1, len(top))
    for position in range(size - 1, low, -1):
        top[np.uint64(position)] = top[np.uint64(position - 1)]
    top[low] = index
    return size


@kernel
def select_top_k(indices: Indices, values: Values, tie_breakers: Longs, count: int) -> Indices:
    """Return up to `count` distinct `indices`, best first. They index `values` and `tie_breakers`."""
    top, size = np.empty(count, np.int32), 0
    for index in indices:
        size = insert_top_k(top, size, values, tie_breakers, index)
    return top[:size]


@kernel
def rank_positions(scores: Floats, indices: Indices, tie_breakers: Longs, count: int) -> Indices:
    """Given a score for each of `indices`, return the positions of the `count` best. `tie_breakers` go by index."""
    own_tie_breakers, positions = np.empty(len(indices), np.int64), np.empty(len(indices), np.int32)
    for position, index in enumerate(indices):
        own_tie_breakers[position], positions[position] = tie_breakers[index], position
    return select_top_k(positions, scores, own_tie_breakers, count)
