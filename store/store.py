"""The store's public interface."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import Self

from kithrec.community.changes import Change
from kithrec.community.snapshot import LogPosition, Snapshot
from kithrec.settings import Settings
from kithrec.store.backends import schema
from kithrec.store.backends.database import HEAD, Database, Session
from kithrec.store.change_log import log
from kithrec.store.errors import StoreUnavailable, TrainerBusy, WriteRefused
from kithrec.store.queries import lookups
from kithrec.store.queries.snapshots import read_snapshot
from kithrec.store.queries.statistics import Statistics, read_statistics
from kithrec.store.queries.user_record import UserRecord, read_user_record
from kithrec.store.restrictions.guard import RestrictionGuard
from kithrec.store.restrictions.pending import add_pending_restrictions
from kithrec.store.writes import loading
from kithrec.store.writes.rating_conflicts import MAX_SECONDS_AHEAD
from kithrec.store.writes.writer import Writer

IMPORT_LOCK = "import"
LOCK_POLL_SECONDS = 0.2


class Store:
    """Synchronous and thread-safe. A write is durable when it returns. Any call may raise StoreUnavailable."""

    def __init__(
        self, database: Database, settings: Settings, fallback_directory: Path | None, *, is_reader: bool
    ) -> None:
        self.database = database
        self.configured_top = settings.rating_scale  # overrides the stored scale
        self._guard = RestrictionGuard(database, settings, fallback_directory, is_reader=is_reader)
        self._has_models = False
        self.refused_write_head: LogPosition | None = None  # the log's head at the last write that raised WriteRefused

    @classmethod
    def open(cls, settings: Settings, *, create: bool = True, fallback_directory: Path | None = None) -> Self:
        """The restriction record goes to `fallback_directory` if its own directory is read-only."""
        database = schema.open_database(settings, create=create)
        try:
            schema.prepare_schema(database, create=create)
            return cls(database, settings, fallback_directory, is_reader=not create)
        except BaseException:
            database.close()
            raise

    @classmethod
    def open_existing(cls, settings: Settings) -> Self:
        """Open a store for a command that only reads. If there is none, raise StoreMissing and create nothing."""
        return cls.open(settings, create=False)

    def close(self) -> None:
        with suppress(StoreUnavailable):
            self.database.purge_erased_data()
        self._guard.record.close()
        self.database.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def store_id(self) -> int:
        return self._guard.record.store_id

    def reading(self) -> AbstractContextManager[Session]:
        """A read transaction, in which the restrictions that a restore undid have been reapplied."""
        return self._guard.begin_read()

    def require_restrictions(self) -> None:
        """Reapply the restrictions if a restore has undone them."""
        with self.reading():
            pass

    def synchronize_restrictions(self) -> None:
        """Also record those that other replicas wrote. Processes that keep running call this regularly."""
        self._guard.synchronize()

    def get_restriction_position(self) -> int:
        """Return the log position of the last recorded restriction. Only a restore puts the head before it."""
        return self._guard.record.get_latest()[1]

    def read_snapshot(self) -> Snapshot:
        """Read all records in one transaction. Users and items are sorted by id."""
        with self.reading() as session:
            return read_snapshot(session, self.database.parse_head(session.execute(HEAD)))

    def read_snapshot_between_imports(self, on_wait: Callable[[], None]) -> Snapshot:
        """Read a snapshot that holds no partial import. Imports wait only until its transaction has begun."""
        with ExitStack() as transaction:
            with self.lock_imports(on_wait):
                session = transaction.enter_context(self.reading())
                log_position = self.database.parse_head(session.execute(HEAD))
            return read_snapshot(session, log_position)

    def contains_position(self, log_position: LogPosition) -> bool:
        return bool(self.database.run_query(log.HAS_POSITION, *log_position))

    def has_models(self) -> bool:
        """Whether a model has ever been live for this store."""
        return self._has_models or any(
            flag for (flag,) in self.database.run_query("SELECT has_models FROM kithrec_identity")
        )

    def record_has_models(self) -> None:
        if not self.has_models():
            with self.database.writing() as (session, _, _):
                session.execute("UPDATE kithrec_identity SET has_models = true")
        self._has_models = True

    def read_head(self) -> LogPosition:
        return self.database.read_head()

    def read_changes(self, log_position: LogPosition, limit_rows: int = 100_000) -> tuple[list[Change], LogPosition]:
        """Return whole changes, up to the one that reaches `limit_rows`, and the next position. May raise LogGap."""
        return log.read_changes(self.database, log_position, limit_rows)

    def trim_log(self, log_position: LogPosition) -> None:
        """Delete the entries before `log_position`. Reading from an earlier position then raises LogGap."""
        log.trim_entries(self.database, log_position)

    @contextmanager
    def writing(self, *, commit: bool = True) -> Iterator[Writer]:
        """Group writes into one transaction, and so into one disk sync."""
        try:
            with self._guard.begin_write(commit=commit) as writer:
                yield writer
        except WriteRefused:
            self.refused_write_head = self.read_head()
            raise

    def load_snapshot(self, snapshot: Snapshot, titles: Sequence[str] = ()) -> None:
        """Add a whole community, in batches. Each user's ratings and edges keep their order."""
        loading.load_snapshot(self.writing, snapshot, titles)

    def read_user_record(self, user_id: str) -> UserRecord:
        with self.reading() as session:
            return add_pending_restrictions(session, read_user_record(session, user_id))

    def read_titles(self, item_ids: Sequence[str]) -> dict[str, str]:
        """Return the titles of those items that have one."""
        with self.database.reading() as session:
            return lookups.read_titles(session, item_ids)

    def list_unignored_users(self) -> list[str]:
        """Return the sorted ids of all users who are not ignored."""
        with self.reading() as session:
            return lookups.list_unignored_users(session)

    def find_users(self, prefix: str, limit: int = 20) -> list[str]:
        with self.reading() as session:
            return lookups.find_users(session, prefix, limit)

    def read_statistics(self) -> Statistics:
        """Count everything. It reads every rating, so cache the result while the log's head is unchanged."""
        with self.reading() as session:
            return read_statistics(session)

    def find_first_erasure(self, position: int, since_time: float) -> float | None:
        """Return the time of the earliest erasure after the log `position` or the time `since_time`.

        The position allows for clock skew, but only for so much: a reapplied erasure has a new one and its old time.
        """
        query = "SELECT min(erased_at) FROM kithrec_erasure_times WHERE erased_at > ? OR position > ? AND erased_at > ?"
        with self.reading() as session:
            earliest: float | None = session.execute(query, since_time, position, since_time - MAX_SECONDS_AHEAD)[0][0]
        return earliest

    @contextmanager
    def lock_trainer(self) -> Iterator[None]:
        """Hold the trainer lock, or raise TrainerBusy at once. It is released if its process is killed."""
        with self.database.try_lock("trainer") as is_acquired:
            if not is_acquired:
                raise TrainerBusy
            yield

    @contextmanager
    def lock_imports(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Wait until no import is running, and keep others from starting. `on_wait` is called once if one is."""
        for attempt in count():
            with self.database.try_lock(IMPORT_LOCK) as is_acquired:
                if is_acquired:
                    yield
                    return
            if attempt == 0:
                on_wait()
            time.sleep(LOCK_POLL_SECONDS)

    def is_importing(self) -> bool:
        return self.database.is_locked(IMPORT_LOCK)
