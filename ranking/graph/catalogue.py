"""The items' ids and fields."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Indices, Longs
from kithrec.community.compiled import kernel
from kithrec.community.snapshot import Items
from kithrec.ranking.graph.adjacency import Adjacency
from kithrec.ranking.graph.capacity import grow_array
from kithrec.ranking.graph.category_index import CategoryIndexCache
from kithrec.ranking.graph.entries import create_entries
from kithrec.ranking.graph.id_map import IdMap
from kithrec.ranking.graph.popularity import INTERACTIONS


@dataclass
class Catalogue:
    ids: IdMap
    category_ids: IdMap
    item_categories: Adjacency
    listed: Flags  # stored as an item, and not only named by interactions
    hidden: Flags
    available: Flags  # listed, or has an interaction by a user who is not ignored; and not hidden

    def __post_init__(self) -> None:
        self.category_indices = CategoryIndexCache()

    @classmethod
    def from_snapshot(cls, items: Items, ids: IdMap, indices: Indices) -> Catalogue:
        """`indices` are those of the snapshot's items in `ids`. Call `update_availability` once they are counted."""
        category_ids = IdMap.from_ids(sorted(set(chain.from_iterable(items.categories))))
        pair_items, categories = _index_categories(category_ids, indices, items.categories)
        catalogue = cls(
            ids, category_ids, Adjacency.from_entries(pair_items, create_entries(categories)), *np.zeros((3, 0), bool)
        )
        catalogue.ensure_capacity(len(ids) + 1)
        catalogue.listed[indices], catalogue.hidden[indices] = items.listed, items.hidden
        return catalogue

    def ensure_capacity(self, item_count: int) -> None:
        self.item_categories.ensure_capacity(item_count, len(self.category_ids) + 1)
        for name in ("listed", "hidden", "available"):
            setattr(self, name, grow_array(getattr(self, name), item_count))

    def set_items(self, indices: Indices, items: Items) -> None:
        """Replace the fields of these items. Call `update_availability` afterwards."""
        self.listed[indices], self.hidden[indices] = items.listed, items.hidden
        new_items, new_categories = _index_categories(self.category_ids, indices, items.categories)
        self.ensure_capacity(len(self.ids) + 1)
        old_items, old_entries = self.item_categories.forward.gather_entries(indices)
        old_categories, is_added = old_entries["index"], ~self.item_categories.has_edges(new_items, new_categories)
        kept_pairs = _pack_pairs(new_items[~is_added], new_categories[~is_added])
        is_removed = ~np.isin(_pack_pairs(old_items, old_categories), kept_pairs, assume_unique=True)
        self.item_categories.remove_edges(old_items[is_removed], old_categories[is_removed])
        self.item_categories.put_edges(new_items[is_added], create_entries(new_categories[is_added]))
        changed = np.union1d(old_categories[is_removed], new_categories[is_added])
        self.category_indices.invalidate_categories(set(changed.tolist()))

    def update_availability(self, items: Indices, counts: Doubles) -> None:
        _update_availability(self.available, items, self.listed, self.hidden, counts)


def _index_categories(
    category_ids: IdMap, items: Indices, categories: Sequence[Sequence[str]]
) -> tuple[Indices, Indices]:
    """Return the distinct pairs of an item and a category index. A new category is added to `category_ids`."""
    distinct = [dict.fromkeys(names) for names in categories]
    names = list(chain.from_iterable(distinct))
    unique_names = list(dict.fromkeys(names))
    indices = dict(zip(unique_names, category_ids.add_ids(unique_names).tolist(), strict=True))
    counts = np.fromiter(map(len, distinct), np.int64)
    return np.repeat(items, counts), np.fromiter(map(indices.__getitem__, names), np.int32)


def _pack_pairs(items: Indices, categories: Indices) -> Longs:
    return items.astype(np.int64) << 32 | categories


@kernel
def _update_availability(available: Flags, items: Indices, listed: Flags, hidden: Flags, counts: Doubles) -> None:
    for item in items:
        available[item] = not hidden[item] and (listed[item] or counts[item, INTERACTIONS] > 0)
