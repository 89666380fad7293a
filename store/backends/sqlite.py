"""The store in one SQLite file."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from sqlalchemy import URL, Column, Connection, create_engine
from sqlalchemy.exc import DBAPIError

from kithrec.community.snapshot import LogPosition
from kithrec.errors import KithrecError
from kithrec.store.backends.database import (
    HEAD_AND_VERSION,
    LOCK_TIMEOUT_SECONDS,
    STREAM_ROWS,
    Columns,
    Database,
    Row,
    Session,
    names_store_table,
)
from kithrec.store.errors import StoreMissing

MIN_VERSION = (3, 35)  # the first with RETURNING
ROWS_PER_STATEMENT = 500  # twice as fast as one, and far from the limit of 32,766 parameters
# SQLite's busy handler backs off to 100 ms between attempts, and would miss the gaps between an import's batches.
POLL_SECONDS = 0.001
PRAGMAS = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA journal_size_limit = 67108864"
DRIVER_ERRORS = (sqlite3.DatabaseError, DBAPIError, OSError)
TRUNCATE_TIMEOUT_MS = 100  # how long writers can be blocked by readers that keep the log from being truncated
MAX_VACUUM_BYTES = 256 * 2**20  # rewriting a file blocks writers for about a second for each 50 MB
# Changes with each erasure, with each restore, which can repeat one at the same position, and with each vacuum.
LAST_ERASURE = """
    SELECT (SELECT max(position) FROM kithrec_erasure_times) || ' ' || reapplied_version || ' ' || user_version
    FROM kithrec_identity, pragma_user_version
"""
STORAGE_ERRORS = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_READONLY")


class SqliteSession(Session):
    def __init__(self, connection: sqlite3.Connection) -> None:
        self._connection = connection

    def execute(self, statement: str, *parameters: object) -> list[Row]:
        return self._connection.execute(statement, parameters).fetchall()

    def execute_batch(
        self, statement: str, types: Sequence[Column[Any]], columns: Columns, *parameters: object
    ) -> list[Row]:
        result, row = [], f"({','.join('?' * len(types))})"
        for start in range(0, len(columns[0]), ROWS_PER_STATEMENT):
            part = [column[start : start + ROWS_PER_STATEMENT] for column in columns]
            rows = "VALUES " + ",".join([row] * len(part[0]))
            values = chain.from_iterable(zip(*part, strict=True))
            result += self.execute(statement.format(rows=rows), *values, *parameters)
        return result

    def stream_rows(self, query: str) -> Iterator[list[Row]]:
        cursor = self._connection.execute(query)
        while rows := cursor.fetchmany(STREAM_ROWS):
            yield rows


class Sqlite(Database):
    def __init__(self, path: Path, *, create: bool = True) -> None:
        if sqlite3.sqlite_version_info < MIN_VERSION:
            raise KithrecError(
                f"This Python has SQLite {sqlite3.sqlite_version}, and kithrec needs {'.'.join(map(str, MIN_VERSION))} "
                "or later. Use a Python with a newer SQLite, or set KITHREC_DATABASE_URL to a PostgreSQL database."
            )
        self._path = self.name = str(path.resolve())
        if not (create or (path.is_file() and path.stat().st_size)):
            raise StoreMissing(self.name)
        self._query_lock, self._write_lock = threading.Lock(), threading.Lock()
        self._purged_erasure: list[Row] | None = [(None,)]
        self._file_lock = FileLock(f"{self._path}.lock")
        self.engine = create_engine(URL.create("sqlite", database=self._path), creator=self._connect, max_overflow=-1)
        try:
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            with self._file_lock:
                self._open_connections()
        except DRIVER_ERRORS as error:
            self.raise_translated(error)

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False
        )
        connection.executescript(PRAGMAS)
        return connection

    def _open_connections(self) -> None:
        """Short queries and writes each keep a connection, because even a pool's cost shows in theirs."""
        self._query_connection, self._write_connection = self._connect(), self._connect()
        self._query_connection.executescript("PRAGMA journal_mode = WAL; SELECT 1 FROM sqlite_schema")
        self._write_connection.executescript(
            "SELECT 1 FROM sqlite_schema; PRAGMA busy_timeout = 0; PRAGMA cache_size = -65536"
        )
        self._inodes = {suffix: self._get_inode(suffix) for suffix in ("", "-wal", "-shm")}

    def _get_inode(self, suffix: str = "") -> int:
        return os.stat(self._path + suffix).st_ino  # noqa: PTH116 - before every read, so the cheapest call

    def _reopen_if_replaced(self) -> None:
        """Reconnect if a backup was moved over the file, because open connections would keep using the old inode."""
        if self._get_inode() == self._inodes[""]:
            return
        with self._write_lock, self._query_lock, self._file_lock:
            if self._get_inode() == self._inodes[""]:
                return
            # The old file's write-ahead log would corrupt the new file. The first process to notice removes it.
            for suffix in ("-wal", "-shm"):
                with suppress(FileNotFoundError):
                    if self._get_inode(suffix) == self._inodes[suffix]:
                        Path(self._path + suffix).unlink()
            self.engine.dispose()
            self._open_connections()

    def run_query(self, query: str, *parameters: object) -> list[Row]:
        try:
            self._reopen_if_replaced()
            with self._query_lock:
                return self._query_connection.execute(query, parameters).fetchall()
        except DRIVER_ERRORS as error:
            self.raise_translated(error)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        try:
            self._reopen_if_replaced()
            pooled = self.engine.raw_connection()
        except DRIVER_ERRORS as error:
            self.raise_translated(error)
        try:
            connection: Any = pooled.driver_connection
            connection.execute("BEGIN")
            yield SqliteSession(connection)
        except sqlite3.DatabaseError as error:
            self.raise_translated(error)
        finally:
            pooled.close()

    @contextmanager
    def writing(self, *, commit: bool = True) -> Iterator[tuple[Session, LogPosition, float]]:
        try:
            self._reopen_if_replaced()
            deadline = time.monotonic() + LOCK_TIMEOUT_SECONDS
            with self._write_lock:
                self._begin_write(deadline)
                try:
                    session = SqliteSession(self._write_connection)
                    result = session.execute(HEAD_AND_VERSION)
                    head, session.store_version = self.parse_head(result), result[0][2:]
                    yield session, head, time.time()
                    if commit:
                        self._write_connection.commit()
                finally:
                    self._write_connection.rollback()
        except DRIVER_ERRORS as error:
            self.raise_translated(error)

    def _begin_write(self, deadline: float) -> None:
        while True:
            try:
                self._write_connection.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                    raise
                time.sleep(POLL_SECONDS)

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        try:
            with self.engine.begin() as connection:
                connection.exec_driver_sql("BEGIN IMMEDIATE")
                yield connection
        except DRIVER_ERRORS as error:
            self.raise_translated(error)

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        lock = FileLock(f"{self._path}.{name}.lock", blocking=False)
        with self._file_lock, suppress(Timeout):
            lock.acquire()
        try:
            yield lock.is_locked
        finally:
            lock.release()

    def is_locked(self, name: str) -> bool:
        # Probes are serialized, or one would mistake another for the lock's holder.
        with self._file_lock, self.try_lock(name) as is_acquired:
            return not is_acquired

    def has_table(self, name: str) -> bool:
        return bool(self.run_query("SELECT 1 FROM sqlite_schema WHERE name = ?", name))

    def vacuum_erased_data(self) -> None:
        """`secure_delete` misses the copies that a page split leaves. `user_version` counts the vacuumed erasures."""
        [(erasure_count,)] = self.run_query("SELECT count(*) FROM kithrec_erasure_times")
        if (
            self.run_query("PRAGMA user_version") == [(erasure_count,)]
            or Path(self._path).stat().st_size > MAX_VACUUM_BYTES
        ):
            return
        try:
            with closing(self._connect()) as connection:
                connection.executescript(f"VACUUM; PRAGMA user_version = {erasure_count}")
        except DRIVER_ERRORS as error:
            self.raise_translated(error)

    def is_query_error(self, driver_error: BaseException) -> bool:
        if getattr(driver_error, "sqlite_errorname", None) == "SQLITE_ERROR":
            return not (str(driver_error).startswith("no such table") and names_store_table(str(driver_error)))
        if isinstance(driver_error, sqlite3.ProgrammingError):
            return "closed database" not in str(driver_error)
        return isinstance(driver_error, sqlite3.IntegrityError | sqlite3.DataError)

    def is_storage_error(self, driver_error: BaseException) -> bool:
        return str(getattr(driver_error, "sqlite_errorname", "")).startswith(STORAGE_ERRORS)

    def purge_erased_data(self) -> None:
        if (last_erasure := self.run_query(LAST_ERASURE)) == self._purged_erasure:
            return
        try:
            with closing(self._connect()) as connection:
                connection.execute(f"PRAGMA busy_timeout = {TRUNCATE_TIMEOUT_MS}")
                # TRUNCATE locks out writers, so it is tried only once no long read blocks the checkpoint.
                [(_, frame_count, _)] = connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
                [(_, _, copied_count)] = connection.execute("PRAGMA wal_checkpoint(PASSIVE)")
                if copied_count >= frame_count >= 0:
                    [(is_busy, _, _)] = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
                    self._purged_erasure = None if is_busy else last_erasure
        except DRIVER_ERRORS as error:
            self.raise_translated(error)

    def close(self) -> None:
        super().close()
        with self._write_lock, self._query_lock:
            self._query_connection.close()
            self._write_connection.close()
