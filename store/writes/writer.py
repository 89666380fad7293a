"""Writes: each one resolves retries and conflicts, changes its table and logs what took effect.

A write with a `snapshot_time` is an import of data as of that time, in epoch seconds. A write without one is a live
write. An import loses to every live write since its `snapshot_time`.
"""

import math
from collections.abc import Collection, Sequence
from typing import Any

from kithrec.community.arrays import Longs
from kithrec.community.scale import RatingScale
from kithrec.community.snapshot import LogPosition
from kithrec.store.backends.database import Columns, Row, Session
from kithrec.store.backends.statements import transpose_rows
from kithrec.store.change_log import entries
from kithrec.store.errors import InvalidRow
from kithrec.store.records import RATINGS, USERS
from kithrec.store.records.declaration import RecordKind
from kithrec.store.scale.state import get_rating_limit
from kithrec.store.writes import erasure, field_writes, pair_writes
from kithrec.store.writes.rating_conflicts import MAX_SECONDS_AHEAD
from kithrec.store.writes.results import Removed, Written
from kithrec.store.writes.transaction import Transaction


class Writer:
    """One transaction, at the database's time `now`. Its `changes` advance the log from `start` to `log_position`."""

    def __init__(self, session: Session, head: LogPosition, now: float, configured_top: float | None = None) -> None:
        self._session, self._configured_top = session, configured_top
        self._transaction = Transaction(session, head, now)
        self.start, self.now, self.changes = head, now, self._transaction.changes

    @property
    def log_position(self) -> LogPosition:
        return self._transaction.log_position

    def put_rows(self, kind: RecordKind, rows: Sequence[Row], *, revive: bool = True) -> Written:
        """Store `rows` as a live write. InvalidRow is raised before anything is written.

        A rating with no timestamp gets the time `now`. A row of USERS revives an erased id, unless `revive` is False.
        """
        if kind is RATINGS:
            self._validate_ratings(rows)
        if kind is USERS and revive:
            erasure.revive_users(self._session, self.find_erased_users({row[0] for row in rows}))
            accepted = rows
        else:
            accepted = self._filter_rows(kind, rows)
        match kind.merge_rule:
            case "latest_timestamp":
                changed_count = pair_writes.put_live_ratings(self._transaction, accepted)
            case "set":
                changed_count = pair_writes.put_live_pairs(self._transaction, kind, accepted)
            case "by_field":
                changed_count, _ = field_writes.put_fields(self._transaction, kind, accepted, None)
        return Written(len(accepted), len(rows) - len(accepted), changed_count)

    def import_columns(self, kind: RecordKind, columns: Columns, snapshot_time: float = math.inf) -> Written:
        """Import validated rows with distinct keys, as one column for each field. Undated ratings stay undated."""
        if kind.merge_rule == "by_field":
            rows = self._filter_rows(kind, list(zip(*columns, strict=True)), snapshot_time)
            accepted_count = len(rows)
            counts = field_writes.put_fields(self._transaction, kind, rows, snapshot_time)
        else:
            change = kind.put_change(*columns)
            if erased_ids := self.find_erased_users(entries.get_user_ids(change), snapshot_time):
                change = entries.exclude_users(change, erased_ids)
            accepted_count = entries.count_rows(change)
            counts = pair_writes.import_pairs(self._transaction, kind, change, snapshot_time)
        return Written(accepted_count, len(columns[0]) - accepted_count, *counts)

    def delete_rows(self, kind: RecordKind, keys: Columns) -> int:
        """Delete rows of a kind that `has_removals`, as a live write. Return how many were stored."""
        pairs = self._filter_rows(kind, list(dict.fromkeys(zip(*keys, strict=True))))
        return pair_writes.delete_live_pairs(self._transaction, kind, pairs)

    def remove_absent(self, kind: RecordKind, keys: Columns, snapshot_time: float) -> Removed:
        """Remove the rows that an imported file lacks. Fields with `is_control` stay set."""
        remove = pair_writes.remove_absent_pairs if kind.has_removals else field_writes.remove_absent_records
        return remove(self._transaction, kind, keys, snapshot_time)

    def _validate_ratings(self, rows: Sequence[Row]) -> None:
        user_ids, item_ids, values, timestamps = transpose_rows(rows, 4)
        for index, timestamp in enumerate(timestamps):
            if timestamp is not None and timestamp > self.now + MAX_SECONDS_AHEAD:
                raise InvalidRow(index, "timestamp", "is more than a day ahead")
        if any(values):
            limit = get_rating_limit(self._transaction.scale.state, self._configured_top)
            if (invalid := limit.find_violation(self._session, [user_ids, item_ids, values])) is not None:
                raise InvalidRow(invalid, "rating", limit.describe_violation(values[invalid]))

    def _filter_rows(self, kind: RecordKind, rows: Sequence[Row], since: float | None = None) -> Sequence[Any]:
        """Return the `rows` that name neither an erased user nor one user twice."""
        if not (indices := kind.user_indices):
            return rows
        if erased_ids := self.find_erased_users({row[index] for index in indices for row in rows}, since):
            rows = [row for row in rows if erased_ids.isdisjoint(row[index] for index in indices)]
        return rows if len(indices) == 1 else [row for row in rows if row[indices[0]] != row[indices[1]]]

    def erase_users(self, user_ids: Collection[str], snapshot_time: float | None = None) -> Written:
        """An import does not erase a user again who was revived since `snapshot_time`."""
        revived = set() if snapshot_time is None else erasure.find_revived_users(self._session, user_ids, snapshot_time)
        return Written(len(user_ids), 0, erasure.erase_users(self._transaction, set(user_ids) - revived), len(revived))

    def erase_id_hashes(self, id_hashes: set[int]) -> None:
        """Erase users by the hashes of their ids, which are known only if some row still names them."""
        self.write_log()
        erasure.erase_users(self._transaction, erasure.find_user_ids(self._session, id_hashes), id_hashes)

    def find_erased_users(self, user_ids: set[str], since: float | None = None) -> set[str]:
        """Return those of `user_ids` that are erased, or were erased at or after the time `since`."""
        return erasure.find_erased_users(self._session, user_ids, since)

    def fix_scale(self, scale: RatingScale) -> None:
        self._transaction.scale.fix_scale(scale)
        self._transaction.log_scale_change()

    def pin_scale(self, totals: Longs) -> None:
        """Hold a provisional scale at the one that `totals` show, until `unpin_scale`."""
        self._transaction.scale.pin_scale(totals)
        self._transaction.log_scale_change()

    def unpin_scale(self) -> None:
        self._transaction.scale.unpin_scale()
        self._transaction.log_scale_change()

    def write_log(self) -> None:
        """Call this before the commit. Entries are buffered until then, so that they share a round trip."""
        self._transaction.write_log()
