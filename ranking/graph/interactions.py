"""The edges from users to items, each with its type and weight."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import Doubles, Floats, Indices, split_range
from kithrec.community.compiled import kernel
from kithrec.community.scale import RatingScale
from kithrec.community.snapshot import Ratings
from kithrec.ranking.graph.adjacency import Adjacency, AdjacencyList, get_newest
from kithrec.ranking.graph.entries import (
    NEGATIVE_RATING,
    NEUTRAL,
    POSITIVE,
    POSITIVE_RATING,
    UNDATED,
    Entries,
    create_entries,
    is_positive,
)

SCAN_FACTOR = 16  # entries that are scanned for each like that is needed, so that a run of other types hides none
BLOCK_SIZE = 1 << 16  # entries that are reclassified at a time, which bounds the temporary arrays


@dataclass
class InteractionGraph:
    edges: Adjacency  # user → item
    scale_tops: Doubles  # [2]: the top of the store's rating scale, and of the one by which the types were assigned

    @classmethod
    def from_ratings(
        cls, ratings: Ratings, users: Indices, items: Indices, stored_scale: RatingScale, scale: RatingScale
    ) -> InteractionGraph:
        """`users` and `items` are the graph's indices of those that `ratings` names."""
        ratings = ratings.sort_by_time()
        entries = create_interactions(items[ratings.items], ratings.values, ratings.times, scale)
        return cls(
            Adjacency.from_entries(users[ratings.users], entries), np.array([stored_scale.top, scale.top], np.float64)
        )

    @property
    def stored_scale(self) -> RatingScale:
        return RatingScale(float(self.scale_tops[0]))

    @property
    def scale(self) -> RatingScale:
        return RatingScale(float(self.scale_tops[1]))

    def set_scales(self, stored_scale: RatingScale, scale: RatingScale) -> bool:
        """Assign the types again if `scale` is new, and return whether it was."""
        is_new = scale != self.scale
        self.scale_tops = np.array([stored_scale.top, scale.top], np.float64)
        for pool in (self.edges.forward.pool, self.edges.backward.pool) if is_new else ():
            for entries in map(pool.__getitem__, split_range(len(pool), BLOCK_SIZE)):
                types = _classify_ratings(entries["weight"], scale)
                changed = (entries["type"] != POSITIVE) & (entries["type"] != types)  # other pages stay shared
                entries["type"][changed] = types[changed]
        return is_new


def create_interactions(
    items: Indices, values: Iterable[float | None], times: Iterable[float | None], scale: RatingScale
) -> Entries:
    """Convert stored ratings. None or NaN is a like with no value, or a rating with no time; a value of 0 is "seen"."""
    weights = np.array(values, np.float32)
    types, has_no_value = _classify_ratings(weights, scale), np.isnan(weights)
    types[has_no_value], weights[has_no_value] = POSITIVE, 1
    return create_entries(items, types, weights, np.fmax(np.asarray(times, np.float64), UNDATED))


def _classify_ratings(values: Floats, scale: RatingScale) -> NDArray[np.int8]:
    return np.where(scale.is_like(values), POSITIVE_RATING, np.where(values, np.int8(NEGATIVE_RATING), NEUTRAL))


@kernel
def get_newest_likes(interactions: AdjacencyList, node: int, max_count: int) -> Entries:
    """Return a copy of a user's or an item's last `max_count` likes, oldest first."""
    scanned = get_newest(interactions, node, SCAN_FACTOR * max_count)
    likes = np.empty(min(max_count, len(scanned)), scanned.dtype)
    first = len(likes)
    for position in range(len(scanned) - 1, -1, -1):
        if not first:
            break
        likes[first - 1] = scanned[position]
        first -= is_positive(scanned[position])
    return likes[first:]
