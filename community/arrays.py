"""Aliases of the array types that modules exchange, and the splitting of a long array into blocks."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int32]  # internal indices of users or items, as opposed to their ids
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]
Flags = NDArray[np.bool_]

NO_INDICES: Indices = np.zeros(0, np.int32)


def split_range(length: int, size: int) -> list[slice]:
    """Split `range(length)` into slices of up to `size`."""
    return [slice(first, min(first + size, length)) for first in range(0, length, size)]
