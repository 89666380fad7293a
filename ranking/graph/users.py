"""The users' ids and settings."""

from dataclasses import dataclass

import numpy as np

from kithrec.community.arrays import Flags, Indices
from kithrec.community.snapshot import Snapshot
from kithrec.ranking.graph.capacity import grow_array
from kithrec.ranking.graph.id_map import IdMap


@dataclass
class UserTable:
    ids: IdMap
    private: Flags
    ignored: Flags
    ever_erased: Flags  # so never again encoded by an embedding of their own, which some model may hold

    def __post_init__(self) -> None:
        self.public: Flags = ~(self.private | self.ignored)  # may be named, suggested and counted as a vote

    @classmethod
    def from_snapshot(cls, snapshot: Snapshot, ids: IdMap, indices: Indices) -> UserTable:
        """`indices` are those of the snapshot's users in `ids`."""
        table = cls(ids, *np.zeros((3, 0), bool))
        table.ensure_capacity(len(ids) + 1)
        table.set_flags(indices, snapshot.users.private, snapshot.users.ignored)
        table.ever_erased[ids.find_hashes(snapshot.erasures)] = True
        return table

    def ensure_capacity(self, user_count: int) -> None:
        for name in ("private", "ignored", "ever_erased"):
            setattr(self, name, grow_array(getattr(self, name), user_count))
        if len(self.public) != len(self.private):
            self.__post_init__()

    def set_flags(self, users: Indices, private: Flags | bool, ignored: Flags | bool) -> None:
        self.private[users], self.ignored[users] = private, ignored
        self.public[users] = ~(self.private[users] | self.ignored[users])
