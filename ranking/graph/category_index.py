"""The parts of the catalogue to which a request can be restricted."""

import numpy as np

from kithrec.community.arrays import Indices, Longs
from kithrec.ranking.graph.adjacency import AdjacencyList
from kithrec.ranking.graph.popularity import LIKES, TRENDING
from kithrec.ranking.graph.top_k_index import DirtyIndexLog, Subset, TopK

MAX_SMALL_SIZE = 800  # every item of an index up to this size is scored
MAX_CACHE_BYTES, MAX_CACHE_SIZE = 128 << 20, 512


class CategoryIndex:
    """The items that are in any of some categories, with their own top lists."""

    def __init__(self, items: Indices, capacity: int, id_hashes: Longs, dirty_items: DirtyIndexLog) -> None:
        self.is_small = len(items) <= MAX_SMALL_SIZE
        if self.is_small:  # a score's rounding depends on the item's position, which must not depend on arrival order
            items = items[np.argsort(id_hashes[items])]
        self.items, self.mask = subset = Subset(items, np.zeros(capacity, bool))
        self.mask[items] = True
        self.byte_count = self.mask.nbytes + items.nbytes
        self.most_liked, self.trending = TopK(dirty_items, LIKES, 0, subset), TopK(dirty_items, TRENDING, 1, subset)


class CategoryIndexCache:
    """Keeps the most recently used indices, since building one takes a pass over its items."""

    def __init__(self) -> None:
        self._indices: dict[frozenset[int], CategoryIndex] = {}  # the most recently used is last

    def get_index(
        self,
        categories: Indices,
        category_items: AdjacencyList,
        capacity: int,
        id_hashes: Longs,
        dirty_items: DirtyIndexLog,
    ) -> CategoryIndex:
        """`capacity` is the length of the catalogue's arrays."""
        index = self._indices.pop(key := frozenset(categories.tolist()), None)
        if index is None or len(index.mask) != capacity:
            index = CategoryIndex(category_items.gather_neighbours(categories), capacity, id_hashes, dirty_items)
            byte_count = index.byte_count + sum(cached.byte_count for cached in self._indices.values())
            while self._indices and (byte_count > MAX_CACHE_BYTES or len(self._indices) >= MAX_CACHE_SIZE):
                byte_count -= self._indices.pop(next(iter(self._indices))).byte_count
        self._indices[key] = index
        return index

    def invalidate_categories(self, categories: set[int]) -> None:
        self._indices = {key: index for key, index in self._indices.items() if key.isdisjoint(categories)}
