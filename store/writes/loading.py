"""Storing a whole snapshot, such as a generated community."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from kithrec.community.arrays import Doubles, Floats, Indices, Longs
from kithrec.community.scale import count_value_classes, summarize_counts
from kithrec.community.snapshot import Snapshot
from kithrec.store.backends.database import Columns
from kithrec.store.backends.statements import transpose_rows
from kithrec.store.records import BLOCKS, ITEMS, RATINGS, TRUST, USERS
from kithrec.store.records.declaration import RecordKind
from kithrec.store.records.items import Item
from kithrec.store.records.users import User
from kithrec.store.writes.writer import Writer

BATCH_ROWS = 20_000  # more are a little faster; fewer make other writers wait less


def _split_batches(sort_keys: Indices | Longs) -> Iterator[Longs]:
    """Yield batches of row indices. A stable sort keeps each user's rows in order, and adjacent as in the table."""
    order = np.argsort(sort_keys, kind="stable")
    return (order[start : start + BATCH_ROWS] for start in range(0, len(order), BATCH_ROWS))


def _replace_nan(values: Floats | Doubles) -> Any:
    return np.where(np.isnan(values), np.array(None), values).tolist()


def load_snapshot(
    writing: Callable[[], AbstractContextManager[Writer]], snapshot: Snapshot, titles: Sequence[str]
) -> None:
    def import_batch(kind: RecordKind, columns: Columns) -> None:
        with writing() as writer:
            writer.import_columns(kind, columns)

    users, items = snapshot.users, snapshot.items
    user_ids, item_ids = np.array(users.ids, dtype=object), np.array(items.ids, dtype=object)
    for batch in _split_batches(np.arange(len(user_ids))):
        user_rows = list(
            map(User, user_ids[batch], users.private[batch].tolist(), users.ignored[batch].tolist(), strict=True)
        )
        import_batch(USERS, transpose_rows(user_rows, len(USERS.fields)))
    for batch in _split_batches(np.arange(len(item_ids))):
        item_rows = [
            Item(items.ids[i], titles[i] if titles else None, items.categories[i], bool(items.hidden[i]))
            for i in batch[items.listed[batch]].tolist()
        ]
        import_batch(ITEMS, transpose_rows(item_rows, len(ITEMS.fields)))
    counts = count_value_classes(snapshot.ratings.users, snapshot.ratings.values, len(user_ids))
    with writing() as writer:
        writer.pin_scale(summarize_counts(counts[~users.ignored]))
    for batch in _split_batches(snapshot.ratings.users):
        ratings = snapshot.ratings[batch]
        ids = user_ids[ratings.users].tolist(), item_ids[ratings.items].tolist()
        import_batch(RATINGS, [*ids, _replace_nan(ratings.values), _replace_nan(ratings.times)])
    with writing() as writer:
        writer.unpin_scale()
    for kind, edges in ((TRUST, snapshot.trust), (BLOCKS, snapshot.blocks)):
        for batch in _split_batches(edges.sources):
            import_batch(kind, [user_ids[edges.sources[batch]].tolist(), user_ids[edges.targets[batch]].tolist()])
