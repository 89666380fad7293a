"""A store's contents as plain values, and a reference implementation of each change."""

import math
from dataclasses import dataclass, field

import numpy as np

from kithrec.community import changes
from kithrec.community.ids import hash_id
from kithrec.community.scale import RatingScale
from kithrec.store import tables


def clear_store(store):
    store.trim_log(store.read_head())
    with store.database.writing() as (session, _, _):
        for name in tables.metadata.tables.keys() - {tables.changes.name, tables.identity.name}:
            session.execute(f"DELETE FROM {name}")


def dump_tables(store):
    with store.database.reading() as session:
        return repr([session.execute(f"SELECT * FROM {name}") for name in tables.metadata.tables])


def replace_nan(number):
    return None if math.isnan(number) else number


@dataclass
class Contents:
    """Dicts keep the order of arrival."""

    ratings: dict = field(default_factory=dict)
    trust: dict = field(default_factory=dict)
    blocks: dict = field(default_factory=dict)
    users: dict = field(default_factory=dict)  # those with a setting on
    items: dict = field(default_factory=dict)
    removed_trust: dict = field(default_factory=dict, compare=False)
    scale: RatingScale | None = field(default=RatingScale(0), compare=False)

    @classmethod
    def from_snapshot(cls, snapshot):
        users, items, rated = snapshot.users, snapshot.items, snapshot.ratings
        removed = snapshot.removed_trust
        columns = (column.tolist() for column in (rated.users, rated.items, rated.values, rated.times))
        return cls(
            {
                (users.ids[u], items.ids[i]): (replace_nan(v), replace_nan(t))
                for u, i, v, t in zip(*columns, strict=True)
            },
            *(
                {(users.ids[a], users.ids[b]): () for a, b in zip(edges.sources, edges.targets, strict=True)}
                for edges in (snapshot.trust, snapshot.blocks)
            ),
            {
                (users.ids[u],): (users.private[u], users.ignored[u])
                for u in np.flatnonzero(users.private | users.ignored)
            },
            {(items.ids[i],): (list(items.categories[i]), items.hidden[i]) for i in np.flatnonzero(items.listed)},
            {(users.ids[a], users.ids[b]): () for a, b in zip(removed.sources, removed.targets, strict=True)},
            snapshot.stored_scale,
        )

    def list_in_order(self):
        edges = [list(self.trust), list(self.blocks), list(self.removed_trust)]
        return [list(self.ratings.items()), *edges, self.users, self.items, self.scale]

    def apply_change(self, change):
        if isinstance(change, changes.ScaleSet):
            self.scale = RatingScale(*change.tops)
            return
        if isinstance(change, changes.Erased):
            edge_tables = [(table, 2) for table in (self.trust, self.blocks, self.removed_trust)]
            for table, user_id_count in ((self.ratings, 1), (self.users, 1), *edge_tables):
                for key in [key for key in table if set(map(hash_id, key[:user_id_count])) & set(change.id_hashes)]:
                    del table[key]
            return
        table, key_length, is_put = {
            changes.Rated: (self.ratings, 2, True),
            changes.Unrated: (self.ratings, 2, False),
            changes.Trusted: (self.trust, 2, True),
            changes.Untrusted: (self.trust, 2, False),
            changes.Blocked: (self.blocks, 2, True),
            changes.Unblocked: (self.blocks, 2, False),
            changes.ItemsSet: (self.items, 1, True),
            changes.ItemsUnlisted: (self.items, 1, False),
            changes.UsersSet: (self.users, 1, True),
        }[type(change)]
        for row in zip(*vars(change).values(), strict=True):
            table.pop(row[:key_length], None)
            if table is self.trust:
                self.removed_trust.pop(row, None)
                if not is_put:
                    self.removed_trust[row] = ()
            if is_put and (table is not self.users or any(row[1:])):
                table[row[:key_length]] = row[key_length:]
