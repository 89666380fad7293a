"""Transactions that never see a store whose restrictions a restore has undone.

Each write to the restrictions advances a version in the database, and is then copied to the record. A database whose
version is behind the record's has been restored, so the record is reapplied to it.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from kithrec.community.changes import Blocked, Erased, Unblocked, UsersSet
from kithrec.migrations import REVISION
from kithrec.settings import Settings
from kithrec.store.backends.database import VERSION_TABLE, Database, Row, Session
from kithrec.store.change_log import entries, log
from kithrec.store.errors import OutdatedCopy, WriteRefused
from kithrec.store.restrictions.files import open_record
from kithrec.store.restrictions.identity import (
    NO_VERSION,
    VERSION_STEP,
    Identity,
    Origin,
    advance_version,
    read_identity,
)
from kithrec.store.restrictions.record import RecordState, RestrictionRecord
from kithrec.store.restrictions.writer import RestrictionWriter, read_erasures, read_missing_hashes, read_restrictions

VERSIONS = f"SELECT store_id, version, version_num FROM kithrec_identity, {VERSION_TABLE}"
RESTRICTION_KINDS = tuple(entries.FORMATS_BY_TYPE[type_].kind for type_ in (Blocked, Unblocked, UsersSet, Erased))
RESTRICTION_ENTRIES = f"""
    SELECT kind, body FROM kithrec_changes WHERE position > ? AND position <= ?
    AND kind IN {RESTRICTION_KINDS} AND body IS NOT NULL ORDER BY position
"""


class RestrictionGuard:
    def __init__(
        self, database: Database, settings: Settings, fallback_directory: Path | None, *, is_reader: bool
    ) -> None:
        self._database, self._configured_top = database, settings.rating_scale
        self._open_record = partial(open_record, database, settings.home, fallback_directory, is_reader=is_reader)
        self._opening = threading.Lock()
        self._missing_hashes: tuple[Row, set[int]] = ((), set())  # with the store id and version that they were read at
        self.record = self._open_record()
        self.synchronize()

    @contextmanager
    def begin_read(self) -> Iterator[Session]:
        is_synchronized = False
        while True:
            version, _ = self.record.get_latest()
            with self._database.reading() as session:
                if self._is_usable(self._check_schema(session.execute(VERSIONS)), version, is_synchronized):
                    yield session
                    return
            try:
                self.synchronize()
            except WriteRefused:
                if is_synchronized:  # the first failure may only have left the record behind, which reads can ignore
                    raise
            is_synchronized = True

    @contextmanager
    def begin_write(self, *, commit: bool) -> Iterator[RestrictionWriter]:
        """Restrictions that the transaction changes are in the record when the block ends."""
        is_synchronized = False
        while True:
            with self._database.writing(commit=commit) as (session, head, now):
                version, _ = self.record.get_latest()
                if self._is_usable(session.store_version, version, is_synchronized):
                    writer = RestrictionWriter(session, head, now, self._configured_top)
                    if self._missing_hashes[0] != session.store_version:
                        self._missing_hashes = session.store_version, read_missing_hashes(session)
                    writer.missing_hashes = self._missing_hashes[1]
                    yield writer
                    is_recorded = session.store_version[1] == version
                    if must_record := self._changes_restrictions(writer, is_recorded):
                        _finish_write(session, writer, now)
                    else:
                        writer.write_log()
                    break
            self.synchronize()
            is_synchronized = True
        if must_record and commit:
            self.synchronize()

    def synchronize(self) -> None:
        """Copy new restrictions to the record, or reapply the record if the database was restored."""
        while True:
            store_version = self._check_schema(self._database.run_query(VERSIONS))
            with self._opening:
                if store_version[0] != self.record.store_id or not self.record.path.exists():
                    self.record = self._open_record()
                    continue
                record = self.record
            with record.lock() as state:
                if store_version[1] == state.version:
                    return
            with self._database.reading() as session, record.lock() as state:
                if _update_record(session, record, state):
                    return
            self._reapply_record(record)

    def _reapply_record(self, record: RestrictionRecord) -> None:
        if record.is_detached:
            raise OutdatedCopy(self._database.name)
        with self._database.writing() as (session, head, now):
            with record.lock() as state:
                identity = read_identity(session)
                if not identity or identity.store_id != record.store_id or _update_record(session, record, state):
                    return  # another process came first
                erasures, restrictions = record.read_erasures(), record.read_restrictions()
            # The writes get the time of the record's last one, so that they do not overrule a newer file.
            writer = RestrictionWriter(session, head, min(now, state.version), self._configured_top)
            writer.missing_hashes = read_missing_hashes(session)
            writer.reapply_erasures(erasures)
            writer.delete_pending([each.id_hash for each in read_erasures(session) if not each.returned])
            writer.reapply_restrictions(restrictions, lift_others=_is_ancestor(identity, state))
            session.execute("UPDATE kithrec_identity SET reapplied_version = ?", max(state.version, identity.version))
            writer.write_log()
            advance_version(session, head, writer.log_position, max(now, state.version + VERSION_STEP))

    def _is_usable(self, store_version: Row, record_version: float, is_synchronized: bool) -> bool:
        """Once synchronized, a newer database is one that other replicas keep writing to."""
        store_id, version = store_version
        return store_id == self.record.store_id and bool(
            version >= record_version if is_synchronized else version == record_version
        )

    def _check_schema(self, rows: list[Row]) -> Row:
        """Return the store id and version from the `rows` of VERSIONS."""
        if not rows:
            raise self._database.create_unavailable_error(
                "it has no identity: if no restore is running, run `kithrec migrate`"
            )
        if (revision := rows[0][2]) != REVISION:
            raise self._database.create_unavailable_error(
                f"it now has schema {revision}, not {REVISION}: run `kithrec migrate`"
            )
        return rows[0][:2]

    def _changes_restrictions(self, writer: RestrictionWriter, is_recorded: bool) -> bool:
        """`is_recorded` says whether the record holds the state at the transaction's start."""
        return writer.has_resolved_pending or any(
            isinstance(change, Blocked | Unblocked | Erased)
            or (
                isinstance(change, UsersSet)
                and (
                    any(change.private)
                    or any(change.ignored)
                    or not is_recorded
                    or self.record.lifts_any(change.user_ids)
                )
            )
            for change in writer.changes
        )


def _finish_write(session: Session, writer: RestrictionWriter, now: float) -> None:
    writer.delete_pending(
        [each for change in writer.changes if isinstance(change, Erased) for each in change.id_hashes]
    )
    writer.write_log()
    advance_version(session, writer.start, writer.log_position, now)


def _is_ancestor(identity: Identity, state: RecordState) -> bool:
    """Whether the record knows all that the database does. A store at schema 1 may have been written to meanwhile."""
    if identity.previous_version == NO_VERSION and identity.position > Origin.parse(state.origin).position:
        return False
    return identity.version < state.version


def _update_record(session: Session, record: RestrictionRecord, state: RecordState) -> bool:
    """Bring the record to the database's version. Return False, and change nothing, if the database has lost some."""
    identity = read_identity(session)
    if identity is None or identity.store_id != record.store_id or identity.version < state.version:
        return False
    if identity.version == state.version:
        return True
    is_next_version = state.version == identity.previous_version
    start_position = identity.start_position if is_next_version else state.position
    [(oldest_position,)] = session.execute("SELECT min(position) FROM kithrec_changes")
    if state.version <= identity.reapplied_version or start_position < oldest_position:
        erasures = read_erasures(session)
        erasure_times = {each.id_hash: each.erased_at for each in erasures}
        if any(each.erased_at > erasure_times.get(each.id_hash, -math.inf) for each in record.read_erasures()):
            return False  # a copy that diverged, and whose log no longer shows it
        record.replace_contents(read_restrictions(session), erasures)
    elif is_next_version or session.execute(log.HAS_POSITION, *state.log_position):
        for kind, body in session.execute(RESTRICTION_ENTRIES, start_position, identity.position):
            if isinstance(change := entries.decode_change(kind, body), Erased):
                record.add_erasures(read_erasures(session, change.id_hashes))
            else:
                record.apply_change(change)
    else:  # restored, and then written to by a process that lacks this record
        return False
    record.write_state(identity, identity.origin if state.version == NO_VERSION else state.origin)
    return True
