"""Spare capacity in arrays, so that live changes seldom force a worker to copy one that it shares with others."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def grow_array(array: NDArray[Any], min_row_count: int) -> NDArray[Any]:
    """Return `array` if it has at least `min_row_count` rows, else a zero-padded copy with spare capacity."""
    if len(array) >= min_row_count:
        return array
    grown = np.zeros((min_row_count + min_row_count // 4 + 1024, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
