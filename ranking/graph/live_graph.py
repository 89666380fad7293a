"""The graph's parts, and what spans them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kithrec.community.arrays import Flags, Indices, Longs
from kithrec.community.compiled import kernel
from kithrec.community.scale import RatingScale
from kithrec.community.snapshot import Snapshot
from kithrec.model.bundle import Arrays, load_arrays
from kithrec.ranking.graph.adjacency import START, STOP
from kithrec.ranking.graph.catalogue import Catalogue
from kithrec.ranking.graph.category_index import CategoryIndex
from kithrec.ranking.graph.entries import Entries
from kithrec.ranking.graph.id_map import IdMap
from kithrec.ranking.graph.interactions import InteractionGraph
from kithrec.ranking.graph.popularity import ItemPopularity
from kithrec.ranking.graph.social import SocialGraph
from kithrec.ranking.graph.storage import list_arrays, load_part, save_part
from kithrec.ranking.graph.users import UserTable

# The parts that a bundle stores, by attribute and directory name
PART_TYPES = {"users": UserTable, "items": Catalogue, "interactions": InteractionGraph, "social": SocialGraph}


class LiveGraph:
    """`updates.apply_change` changes it. Afterwards, call `refresh_popularity` before reading `popularity`.

    Every array has a row for each id and one more: row -1, which stands for an unknown id.
    """

    def __init__(
        self,
        users: UserTable,
        items: Catalogue,
        interactions: InteractionGraph,
        social: SocialGraph,
        configured_top: float | None = None,
    ) -> None:
        """`configured_top` is the top of a rating scale that overrides the store's."""
        self.users, self.items, self.interactions, self.social = users, items, interactions, social
        self.popularity = ItemPopularity()
        self.changed_users: set[int] = set()  # whose interactions, settings or blocks changed; its reader empties it
        self._configured_top, self._capacity = configured_top, (0, 0)
        self.ensure_capacity()
        self.set_stored_scale(interactions.stored_scale)
        self.refresh_popularity()

    @classmethod
    def from_snapshot(
        cls, snapshot: Snapshot, user_ids: IdMap, item_ids: IdMap, configured_top: float | None = None
    ) -> LiveGraph:
        """The ids in `user_ids` and `item_ids` keep their indices, and the snapshot's other ids are added."""
        users = user_ids.add_ids(snapshot.users.ids, snapshot.users.id_hashes)
        items = item_ids.add_ids(snapshot.items.ids, snapshot.items.id_hashes)
        user_table, scales = (
            UserTable.from_snapshot(snapshot, user_ids, users),
            map(snapshot.get_scale, (None, configured_top)),
        )
        graph = cls(
            user_table,
            Catalogue.from_snapshot(snapshot.items, item_ids, items),
            InteractionGraph.from_ratings(snapshot.ratings, users, items, *scales),
            SocialGraph.from_snapshot(snapshot, users, user_table.ignored),
            configured_top,
        )
        graph.items.update_availability(items, graph.popularity.counts)
        return graph

    @classmethod
    def rebuild(cls, directory: Path, snapshot: Snapshot, configured_top: float | None = None) -> LiveGraph:
        """Build from a snapshot, with the indices of the graph that is saved in `directory`."""
        return cls.from_snapshot(snapshot, load_ids(directory, "users"), load_ids(directory, "items"), configured_top)

    @classmethod
    def load(cls, directory: Path, configured_top: float | None = None) -> LiveGraph:
        parts: dict[str, Any] = {name: load_part(part_type, directory / name) for name, part_type in PART_TYPES.items()}
        return cls(**parts, configured_top=configured_top)

    def save(self, directory: Path) -> None:
        """Save a graph whose id maps held every id from the start."""
        for name in PART_TYPES:
            save_part(getattr(self, name), directory / name)

    def list_arrays(self) -> Iterator[Arrays]:
        return (arrays for name in PART_TYPES for _, arrays in list_arrays(getattr(self, name)))

    def ensure_capacity(self) -> None:
        user_count, item_count = capacity = len(self.users.ids) + 1, len(self.items.ids) + 1
        if capacity != self._capacity:
            self.users.ensure_capacity(user_count)
            self.items.ensure_capacity(item_count)
            self.social.ensure_capacity(user_count)
            self.interactions.edges.ensure_capacity(user_count, item_count)
            self.popularity.ensure_capacity(user_count, item_count)
            self._capacity = capacity

    def set_stored_scale(self, stored_scale: RatingScale) -> None:
        scale = stored_scale if self._configured_top is None else RatingScale(self._configured_top)
        if self.interactions.set_scales(stored_scale, scale):
            self.popularity.needs_recount = True
            self.changed_users.update(range(len(self.users.ids)))

    def count_interactions(self, users: Indices, interactions: Entries, sign: int) -> None:
        """Account for interactions that were added (`sign` 1) or removed (-1)."""
        if len(users):
            items = self.popularity.count_interactions(users, interactions, self.users.ignored, sign)
            self.items.update_availability(items, self.popularity.counts)
            self.changed_users.update(users.tolist())

    def refresh_popularity(self) -> None:
        self.popularity.refresh_counts(self.interactions.edges.forward, self.users.ignored)

    def get_category_index(self, categories: Indices) -> CategoryIndex:
        items = self.items
        return items.category_indices.get_index(
            categories,
            items.item_categories.backward,
            len(items.available),
            items.ids.id_hashes,
            self.popularity.dirty_items,
        )

    def is_active(self, users: Indices) -> Flags:
        """Tell which users interact, trust or are trusted now. Others may keep an index from before."""
        trust = self.social.trust
        return _has_edges(users, (self.interactions.edges.forward.spans, trust.forward.spans, trust.backward.spans))


def load_ids(directory: Path, part_name: str) -> IdMap:
    """Load the "users" or the "items" id map of the graph that is saved in `directory`."""
    return IdMap(load_arrays(directory / part_name / "ids"))


@kernel
def _has_edges(nodes: Indices, all_spans: tuple[Longs, ...]) -> Flags:
    has_edges = np.zeros(len(nodes), np.bool_)
    for position, node in enumerate(nodes):
        for spans in all_spans:
            has_edges[position] = has_edges[position] or spans[node, START] < spans[node, STOP]
    return has_edges
