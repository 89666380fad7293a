"""Sparse item-to-item weights, and per-item statistics of the order of users' likes."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import Floats, Longs

WEIGHT = np.dtype([("item", np.int32), ("weight", np.float32)])

# The kinds of weight from a liked item to another
REGRESSION = 0  # its coefficient in a ridge regression of the other on its closest items; may be negative
WALK = 1  # how likely a random walk through a liker leads there, the more so the closer the two likes are
KIND_COUNT = 2

# These need no dates.
ORDER_STATISTICS = (
    "mean_position",  # in its likers' lists, from -1 at the start to 1 at the end
    "final_like_count",  # how many lists it is among the last few of
    "liker_activity",  # how much longer its likers' lists are than usual, as a logarithm
)


class Neighbours(NamedTuple):
    """The weights of item `i` and one kind start at `starts[i * KIND_COUNT + kind]`, strongest first."""

    starts: Longs
    weights: NDArray[Any]
    order_statistics: Floats  # [items, ORDER_STATISTICS]

    @classmethod
    def create_empty(cls) -> Neighbours:
        return cls(np.zeros(1, np.int64), np.zeros(0, WEIGHT), np.zeros((0, len(ORDER_STATISTICS)), np.float32))
