"""The state that all writes of one transaction share: its connection, its time, its log entries and the scale."""

from collections.abc import Iterable, Sequence

from kithrec.community.changes import Change, ScaleSet
from kithrec.community.snapshot import LogPosition
from kithrec.store.backends.database import Row, Session
from kithrec.store.change_log import entries, log
from kithrec.store.records.declaration import RecordKind
from kithrec.store.scale.state import ScaleTracker


class Transaction:
    def __init__(self, session: Session, head: LogPosition, now: float) -> None:
        self.session, self.log_position, self.now = session, head, now
        self.scale = ScaleTracker(session, now)
        self.changes: list[Change] = []
        self._unlogged: list[tuple[LogPosition, Change]] = []
        self._references: set[tuple[str, int]] = set()

    def get_next_positions(self, row_count: int) -> range:
        return range(self.log_position.position + 1, self.log_position.position + 1 + row_count)

    def log_change(self, change: Change, positions: Sequence[int]) -> None:
        """Log rows that are stored with the ascending `positions`."""
        for self.log_position, entry in log.split_entries(change, positions):
            self.changes.append(entry)
            self._unlogged.append((self.log_position, entry))

    def log_removal(self, change: Change, positions: Sequence[int]) -> None:
        """Log a change that leaves no row behind, so that only references lead from its users to its entries."""
        entry_count = len(self._unlogged)
        self.log_change(change, positions)
        for log_position, entry in self._unlogged[entry_count:]:
            self.add_references((user_id, log_position.position) for user_id in entries.get_user_ids(entry))

    def log_scale_change(self) -> bool:
        """Log the scale if its top changed, and tell whether it did."""
        if scale := self.scale.pop_changed_scale():
            self.log_change(ScaleSet([scale.top]), self.get_next_positions(1))
        return scale is not None

    def add_references(self, references: Iterable[tuple[str, int]]) -> None:
        """Keep the user id and the position of rows that are being replaced or deleted, for `log.erase_users`."""
        self._references.update(references)

    def add_row_references(self, kind: RecordKind, rows: Iterable[Row]) -> None:
        """The same for `rows` of `kind`, each of which starts with its key and ends with its position."""
        if indices := kind.user_indices:
            self.add_references((row[index], row[-1]) for row in rows for index in indices)

    def write_log(self) -> None:
        log.append_entries(self.session, self._unlogged)
        log.add_references(self.session, self._references)
        self._unlogged.clear()
        self._references.clear()
