"""The input of ranking and training: all records of a community at one log position, as arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Doubles, Flags, Floats, Indices, Longs
from kithrec.community.ids import hash_ids
from kithrec.community.scale import RatingScale, infer_scale


class LogPosition(NamedTuple):
    """A position in the change log. The random token distinguishes it from the same position in a restored backup."""

    position: int
    token: int


@dataclass(frozen=True)
class EntityTable:
    ids: Sequence[str]

    @cached_property
    def id_hashes(self) -> Longs:
        return hash_ids(self.ids)


@dataclass(frozen=True)
class Users(EntityTable):
    private: Flags
    ignored: Flags


@dataclass(frozen=True)
class Items(EntityTable):
    listed: Flags  # stored as an item, and not only named by ratings
    hidden: Flags
    categories: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Ratings:
    """One entry for each user and item, in order of arrival. A replacement counts as a new arrival."""

    users: Indices
    items: Indices
    values: Floats  # NaN is a like with no value; 0 is "seen"
    times: Doubles  # epoch seconds; NaN is undated
    positions: Longs  # each rating's position in the change log

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, selection: Flags | Longs) -> Ratings:
        return Ratings(*(column[selection] for column in vars(self).values()))

    def argsort_by_time(self) -> Longs:
        """Order by time, then by arrival. Undated ratings come before all others."""
        return np.argsort(np.fmax(self.times, -np.inf), kind="stable")

    def sort_by_time(self) -> Ratings:
        return self[self.argsort_by_time()]


@dataclass(frozen=True)
class Edges:
    """Distinct pairs of different users, in order of arrival."""

    sources: Indices
    targets: Indices

    def __len__(self) -> int:
        return len(self.sources)

    def __getitem__(self, selection: Flags | Longs) -> Edges:
        return Edges(self.sources[selection], self.targets[selection])

    @classmethod
    def create_empty(cls) -> Edges:
        return cls(np.zeros(0, np.int32), np.zeros(0, np.int32))


@dataclass(frozen=True)
class Snapshot:
    """Ratings and edges name users and items by their index in `users` and `items`."""

    users: Users
    items: Items
    ratings: Ratings
    trust: Edges
    blocks: Edges
    log_position: LogPosition = field(default=LogPosition(0, 0))
    erasures: frozenset[int] = frozenset()  # the id hashes of all erased users, even those written again since
    removed_trust: Edges = field(default_factory=Edges.create_empty)  # edges that were removed and not stored again
    stored_scale: RatingScale | None = None  # None where the data did not come from a store
    unknown_user_count: int = 0  # the ids in `users` that only `removed_trust` names, which do not count as users

    def get_scale(self, configured_top: float | None = None) -> RatingScale:
        """Return the configured scale, else the stored one, else the one that the ratings show."""
        if configured_top is not None:
            return RatingScale(configured_top)
        return self.stored_scale or infer_scale(self.ratings.users, self.ratings.values)

    @classmethod
    def create_empty(cls) -> Snapshot:
        indices, flags = np.zeros(0, np.int32), np.zeros(0, bool)
        ratings = Ratings(indices, indices, np.zeros(0, np.float32), np.zeros(0), np.zeros(0, np.int64))
        return cls(
            Users([], flags, flags), Items([], flags, flags, []), ratings, Edges.create_empty(), Edges.create_empty()
        )
