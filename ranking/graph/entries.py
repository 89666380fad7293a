"""An entry of an adjacency list: the index at the edge's other end, and the edge's type, weight and time."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from numpy.typing import ArrayLike, NDArray

from kithrec.community.arrays import Indices

ENTRY = np.dtype([("time", np.float64), ("index", np.int32), ("weight", np.float32), ("type", np.int32)])
Entries = NDArray[Any]

# The types. A rating's weight is its value, and the rating scale decides between the two rating types.
NEUTRAL = 0  # an item that was only seen, or a trust edge across a block
NEGATIVE_RATING = 1
POSITIVE_RATING = 2
POSITIVE = 3  # a like with no value, or a plain edge

UNDATED = -np.inf  # older than any time


def create_entries(
    indices: Indices, types: ArrayLike = POSITIVE, weights: ArrayLike = 1, times: ArrayLike = UNDATED
) -> Entries:
    entries = np.empty(len(indices), ENTRY)
    entries["index"], entries["type"], entries["weight"], entries["time"] = indices, types, weights, times
    return entries


@register_jitable(forceinline=True)  # type: ignore[untyped-decorator]
def is_positive(entries: Entries) -> Any:
    """Tell whether an entry is a like or an active edge. It takes one entry in a kernel, and an array anywhere."""
    return entries["type"] >= POSITIVE_RATING
