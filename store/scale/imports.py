"""The rating scale during an import: the whole file is checked, or decides the scale, before a row is stored."""

import math
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

import numpy as np

from kithrec.community.arrays import Longs
from kithrec.community.scale import RatingScale, count_value_classes, select_scale, summarize_counts
from kithrec.errors import KithrecError
from kithrec.store.backends.database import Columns, Session
from kithrec.store.queries.snapshots import IdEncoder
from kithrec.store.scale.state import RatingLimit, decode_counts, get_rating_limit, read_scale_state
from kithrec.store.store import Store

# Yields the file's ratings above a value, in batches of four columns: line numbers, user ids, item ids and values.
RatingReader = Callable[[float], Iterable[Columns]]


@contextmanager
def hold_import_scale(store: Store, read_ratings: RatingReader, *, dry_run: bool = False) -> Iterator[RatingScale]:
    """Yield the scale for an import whose rows the block stores. Raise KithrecError if a value is above a fixed one."""
    with store.database.reading() as session:
        state = read_scale_state(session)
        _check_values(session, read_ratings, get_rating_limit(state, store.configured_top))
        totals = None if state.is_fixed else _summarize_ratings(session, read_ratings)
    scale = state.scale if totals is None else select_scale(totals)
    if store.configured_top is not None:
        scale = RatingScale(store.configured_top)
    if totals is None or dry_run:
        yield scale
        return
    with store.writing() as writer:
        writer.pin_scale(totals)
    yield scale
    with store.writing() as writer:
        writer.unpin_scale()


def _check_values(session: Session, read_ratings: RatingReader, limit: RatingLimit) -> None:
    if limit.max_value == math.inf:
        return
    for lines, *columns in read_ratings(limit.max_value):
        if (index := limit.find_violation(session, columns)) is not None:
            cause = limit.describe_violation(columns[2][index])
            raise KithrecError(f"Nothing was stored. The rating in row {lines[index]} {cause}")


def _summarize_ratings(session: Session, read_ratings: RatingReader) -> Longs:
    """Return the totals of the stored ratings and the file's together."""
    encoder, users, values = IdEncoder(), [np.zeros(0, np.int32)], [np.zeros(0)]
    for _, user_ids, _, batch_values in read_ratings(-math.inf):
        users.append(encoder(np.array(user_ids, dtype=object)))
        values.append(np.array(batch_values, np.float64))
    stored = [
        (encoder(np.array([row[0] for row in rows], dtype=object)), decode_counts([row[1] for row in rows]))
        for rows in session.stream_rows("SELECT user_id, counts FROM kithrec_scale_counts")
    ]
    ignored_ids = [user_id for (user_id,) in session.execute("SELECT user_id FROM kithrec_users WHERE ignored")]
    ignored = encoder(np.array(ignored_ids, dtype=object))
    counts = count_value_classes(np.concatenate(users), np.concatenate(values), len(encoder))
    for stored_users, stored_counts in stored:
        # Not the sum, because a file often repeats the stored ratings.
        counts[stored_users] = np.maximum(counts[stored_users], stored_counts)
    counts[ignored] = 0
    return summarize_counts(counts)
