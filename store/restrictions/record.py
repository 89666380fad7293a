"""A copy of a store's restrictions in an SQLite file of its own, which a restore does not touch. It holds no ids."""

import mmap
import sqlite3
import struct
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from kithrec.community.changes import Blocked, Change, Unblocked, UsersSet
from kithrec.community.ids import hash_id
from kithrec.community.snapshot import LogPosition
from kithrec.store.backends.database import LOCK_TIMEOUT_SECONDS
from kithrec.store.errors import WriteRefused
from kithrec.store.restrictions.identity import NO_VERSION, Identity
from kithrec.store.restrictions.writer import BLOCK, FLAGS, Erasure, Restriction

# Not WAL, which is faster but unsafe in a home that several machines share.
SCHEMA = """
    PRAGMA journal_mode = PERSIST;
    PRAGMA journal_size_limit = 1048576;
    PRAGMA synchronous = FULL;
    BEGIN;
    CREATE TABLE IF NOT EXISTS state (store_id INTEGER, origin TEXT, version REAL, position INTEGER, token INTEGER);
    CREATE TABLE IF NOT EXISTS erasures (id_hash INTEGER PRIMARY KEY, erased_at REAL, returned INTEGER);
    CREATE TABLE IF NOT EXISTS restrictions (
        kind TEXT, first_hash INTEGER, second_hash INTEGER, PRIMARY KEY (first_hash, second_hash, kind)
    ) WITHOUT ROWID;
    CREATE INDEX IF NOT EXISTS restrictions_by_second_hash ON restrictions (second_hash);
    COMMIT;
"""
INSERT = "INSERT OR IGNORE INTO restrictions VALUES (?, ?, ?)"
DELETE = "DELETE FROM restrictions WHERE (kind, first_hash, second_hash) = (?, ?, ?)"
MERGE_ERASURE = """
    INSERT INTO erasures VALUES (?, ?, ?) ON CONFLICT DO UPDATE
    SET erased_at = excluded.erased_at, returned = excluded.returned
    WHERE (excluded.erased_at, excluded.returned) > (erased_at, returned)
"""
MERGE_STATE = "UPDATE state SET version = :version, position = :position, token = :token WHERE version < :version"
IS_RESTRICTED = """
    SELECT 1 FROM restrictions WHERE first_hash = :id_hash AND second_hash = :id_hash
    UNION ALL SELECT 1 FROM erasures WHERE id_hash = :id_hash AND NOT returned
"""
LATEST = struct.Struct("dq")  # the version and the log position
LOCK_POLL_SECONDS = 0.001


class RecordState(NamedTuple):
    """The fields of the store's Identity at the version that the record holds."""

    store_id: int = 0
    origin: str = "[0, {}]"
    version: float = NO_VERSION
    position: int = 0
    token: int = 0

    @property
    def log_position(self) -> LogPosition:
        return LogPosition(self.position, self.token)


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise WriteRefused(f"The restriction record {path} is unusable: {error}") from error


def _connect_read_only(path: Path) -> closing[sqlite3.Connection]:
    return closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", timeout=LOCK_TIMEOUT_SECONDS, uri=True))


def _read_state(connection: sqlite3.Connection) -> RecordState:
    has_table = connection.execute("SELECT 1 FROM sqlite_schema WHERE name = 'state'").fetchall()
    return RecordState(*(has_table and connection.execute("SELECT * FROM state").fetchone()) or ())


def read_record_state(path: Path) -> RecordState:
    with translate_errors(path), _connect_read_only(path) as connection:
        return _read_state(connection)


class RestrictionRecord:
    """Thread-safe and shared between processes. All methods but `get_latest` and `lifts_any` need `lock`."""

    def __init__(self, path: Path, store_id: int, *, is_detached: bool = False) -> None:
        self.path, self.store_id = path, store_id
        self.is_detached = is_detached  # a temporary record of a database that must not be written to
        self._file_lock, self._thread_lock = FileLock(f"{path}.lock"), threading.Lock()
        with translate_errors(path), self._file_lock.acquire(LOCK_TIMEOUT_SECONDS, LOCK_POLL_SECONDS):
            self._connection = sqlite3.connect(path, timeout=LOCK_TIMEOUT_SECONDS, check_same_thread=False)
            self._connection.executescript(SCHEMA)
            with Path(f"{path}.latest").open("a+b", buffering=0) as file:
                file.write(bytes(max(0, LATEST.size - file.tell())))
                self._latest = mmap.mmap(file.fileno(), LATEST.size)

    def get_latest(self) -> tuple[float, int]:
        """Return the record's version and log position from shared memory, without a system call."""
        version, position = LATEST.unpack_from(self._latest)
        return version, position

    @contextmanager
    def lock(self) -> Iterator[RecordState]:
        """An exclusive transaction. It is on disk, and shows in `get_latest`, when the block ends."""
        with (
            translate_errors(self.path),
            self._file_lock.acquire(LOCK_TIMEOUT_SECONDS, LOCK_POLL_SECONDS),
            self._thread_lock,
        ):
            with self._connection:
                yield _read_state(self._connection)
            state = _read_state(self._connection)
            if (state.version, state.position) != self.get_latest():
                self._latest[:] = LATEST.pack(state.version, state.position)

    def lifts_any(self, user_ids: Iterable[str]) -> bool:
        """Whether storing `user_ids` with no flags would lift a flag or revive an erased id."""
        with translate_errors(self.path), self._thread_lock, self._connection:
            self._connection.execute("BEGIN")
            parameters = ({"id_hash": hash_id(user_id)} for user_id in user_ids)
            return any(self._connection.execute(IS_RESTRICTED, each).fetchall() for each in parameters)

    def read_restrictions(self) -> set[Restriction]:
        return set(map(Restriction._make, self._connection.execute("SELECT * FROM restrictions")))

    def read_erasures(self) -> list[Erasure]:
        return list(map(Erasure._make, self._connection.execute("SELECT * FROM erasures")))

    def copy_from(self, path: Path) -> None:
        with _connect_read_only(path) as source:
            source.backup(self._connection)

    def merge_from(self, path: Path) -> None:
        """Add another record's restrictions and later erasures, and take its state if that is later."""
        with _connect_read_only(path) as source:
            source.execute("BEGIN")
            self._connection.executemany(INSERT, source.execute("SELECT * FROM restrictions"))
            self._connection.executemany(MERGE_ERASURE, source.execute("SELECT * FROM erasures"))
            self._connection.execute(MERGE_STATE, _read_state(source)._asdict())

    def replace_contents(self, restrictions: set[Restriction], erasures: Sequence[Erasure]) -> None:
        self._connection.execute("DELETE FROM restrictions")
        self._connection.execute("DELETE FROM erasures")
        self._connection.executemany(INSERT, restrictions)
        self._connection.executemany("INSERT INTO erasures VALUES (?, ?, ?)", erasures)

    def add_erasures(self, erasures: Sequence[Erasure]) -> None:
        self._connection.executemany("INSERT OR REPLACE INTO erasures VALUES (?, ?, ?)", erasures)
        statement = "DELETE FROM restrictions WHERE first_hash = :id_hash OR second_hash = :id_hash"
        self._connection.executemany(statement, (each._asdict() for each in erasures))

    def apply_change(self, change: Change) -> None:
        run = self._connection.executemany
        if isinstance(change, Blocked | Unblocked):
            pairs = zip(map(hash_id, change.blocker_ids), map(hash_id, change.blocked_ids), strict=True)
            run(INSERT if isinstance(change, Blocked) else DELETE, ((BLOCK, *pair) for pair in pairs))
        elif isinstance(change, UsersSet):
            id_hashes = list(map(hash_id, change.user_ids))
            run("UPDATE erasures SET returned = true WHERE id_hash = ?", zip(id_hashes))
            for flag in FLAGS:
                for id_hash, is_set in zip(id_hashes, getattr(change, flag), strict=True):
                    self._connection.execute(INSERT if is_set else DELETE, (flag, id_hash, id_hash))

    def write_state(self, identity: Identity, origin: str) -> None:
        self._connection.execute("DELETE FROM state")
        state = RecordState(identity.store_id, origin, identity.version, *identity.log_position)
        self._connection.execute("INSERT INTO state VALUES (?, ?, ?, ?, ?)", state)

    def close(self) -> None:
        with self._thread_lock:
            self._connection.close()
