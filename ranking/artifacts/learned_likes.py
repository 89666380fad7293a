"""The likes that a model learned from, which tell what its weights could give away."""

from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Indices, Longs


class LearnedLikes(NamedTuple):
    """Compressed sparse rows in both directions, over the model's users and items."""

    like_starts: Longs  # [users + 1]
    liked_items: Indices
    liker_starts: Longs  # [items + 1]
    likers: Indices

    @classmethod
    def from_csr(cls, like_starts: Longs, liked_items: Indices, item_count: int) -> LearnedLikes:
        users = np.repeat(np.arange(len(like_starts) - 1, dtype=np.int32), np.diff(like_starts))
        liker_starts = np.cumsum(np.append(0, np.bincount(liked_items, minlength=item_count)))
        return cls(like_starts, liked_items, liker_starts, users[np.argsort(liked_items, kind="stable")])

    @classmethod
    def create_empty(cls) -> LearnedLikes:
        return cls.from_csr(np.zeros(1, np.int64), np.zeros(0, np.int32), 0)
