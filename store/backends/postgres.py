"""The store in PostgreSQL."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import orjson
import psycopg
from psycopg import errors
from psycopg.abc import RV, PQGen
from psycopg.pq import TransactionStatus
from sqlalchemy import URL, Column, Connection, create_engine
from sqlalchemy.exc import DBAPIError

from kithrec.community.ids import hash_id
from kithrec.community.snapshot import LogPosition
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

# An unreachable server is detected in seconds. The URL's options override these.
CONNECTION_DEFAULTS = {
    "application_name": "kithrec",
    "client_encoding": "utf8",
    "connect_timeout": "3",
    "keepalives_idle": "5",
    "keepalives_interval": "1",
    "keepalives_count": "5",
    "tcp_user_timeout": "10000",
}
QUERY_TIMEOUT_SECONDS = 2  # longer tolerates a busy server; shorter falls back to stale responses sooner
WRITERS_LOCK = f"SELECT pg_advisory_xact_lock({hash_id('kithrec writers')})"
# Short statements must use indexes: a plan is cached, and one made while a table was tiny would scan it as it grew.
DISABLED_PLANNER_OPTIONS = ["enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"]
BEGIN_READING = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"
# The second timeout releases the lock of a writer that hangs.
WRITE_SETTINGS = dict.fromkeys(["lock_timeout", "idle_in_transaction_session_timeout"], f"{LOCK_TIMEOUT_SECONDS}s")
WRITE_SETTINGS |= dict.fromkeys(DISABLED_PLANNER_OPTIONS, "off")
# One round trip. One clock serves all replicas.
BEGIN_WRITING = f"""
    BEGIN ISOLATION LEVEL READ COMMITTED;
    SELECT {", ".join(f"set_config('{name}', '{value}', true)" for name, value in WRITE_SETTINGS.items())};
    {WRITERS_LOCK};
    SELECT *, date_part('epoch', clock_timestamp()) FROM ({HEAD_AND_VERSION}) AS head
"""
LOCKED = """
    SELECT 1 FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE locktype = 'advisory' AND datname = current_database() AND (classid::int8 << 32 | objid::int8) = ?
"""
TYPES = {str: "text", float: "float8", int: "int8", bool: "bool"}
DRIVER_ERRORS = (psycopg.Error, DBAPIError)
QUERY_ERRORS = (psycopg.ProgrammingError, psycopg.IntegrityError, psycopg.DataError)
STORAGE_ERRORS = (errors.DiskFull, errors.IoError, errors.ReadOnlySqlTransaction)
# A restore creates primary keys, which ON CONFLICT needs, and grants privileges only after it has loaded the rows.
RESTORE_ERRORS = (errors.InvalidColumnReference, errors.InsufficientPrivilege)


@cache
def _number_placeholders(statement: str) -> str:
    first, *rest = statement.split("?")
    return first + "".join(f"${number}{part}" for number, part in enumerate(rest, 1))


@cache
def _format_json_batch(statement: str, types: tuple[Column[Any], ...]) -> str:
    """Each column is sent as one JSON array, which is many times faster to write than the driver's arrays."""
    casts = ", ".join(f"{column.name}::{TYPES[column.type.python_type]}" for column in types)
    arrays = ", ".join(["json_array_elements_text(?::json)"] * len(types))
    names = ", ".join(column.name for column in types)
    return statement.format(rows=f"SELECT {casts} FROM ROWS FROM ({arrays}) AS given ({names})")


class TimeoutConnection(psycopg.Connection[Row]):
    """A connection with a client-side timeout, because neither the server's timeouts nor TCP's detect a hung server."""

    timeout_seconds: float | None = None

    def wait(self, gen: PQGen[RV], interval: float = 0.1, timeout: float | None = None) -> RV:
        try:
            return super().wait(gen, interval, timeout or self.timeout_seconds)
        except Exception as error:
            if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
                raise
            self.pgconn.finish()
            raise psycopg.OperationalError(f"it gave no answer ({error})") from error


class PostgresSession(Session):
    def __init__(self, connection: TimeoutConnection) -> None:
        self.connection = connection
        self._cursor = psycopg.RawCursor(connection)

    def execute(self, statement: str, *parameters: object) -> list[Row]:
        cursor = self._cursor.execute(_number_placeholders(statement), parameters or None)
        cursor.set_result(-1)
        return [] if cursor.rownumber is None else cursor.fetchall()

    def execute_batch(
        self, statement: str, types: Sequence[Column[Any]], columns: Columns, *parameters: object
    ) -> list[Row]:
        arrays = (orjson.dumps(list(column)).decode() for column in columns)
        return self.execute(_format_json_batch(statement, tuple(types)), *arrays, *parameters)

    def stream_rows(self, query: str) -> Iterator[list[Row]]:
        with self.connection.cursor("kithrec_stream", binary=True) as cursor:
            cursor.execute(query.encode())
            while rows := cursor.fetchmany(STREAM_ROWS):
                yield rows


class Postgres(Database):
    def __init__(self, url: URL) -> None:
        self.name = URL.create("postgresql", host=url.host, port=url.port, database=url.database).render_as_string()
        url = url.set(drivername="postgresql+psycopg", query={**CONNECTION_DEFAULTS, **url.query})
        self.engine = create_engine(url, creator=self._connect, isolation_level="AUTOCOMMIT", max_overflow=-1)
        self._query_lock = threading.Lock()
        self._query_session: PostgresSession | None = None

    def _connect(self) -> TimeoutConnection:
        _, options = self.engine.dialect.create_connect_args(self.engine.url)
        return TimeoutConnection.connect(
            autocommit=True, **{name: value for name, value in options.items() if name != "context"}
        )

    def run_query(self, query: str, *parameters: object) -> list[Row]:
        with self._query_lock:
            try:
                if self._query_session is not None and not self._query_session.connection.closed:
                    try:
                        return self._query_session.execute(query, *parameters)
                    except psycopg.OperationalError as error:
                        if (
                            error.__cause__ or not self._query_session.connection.closed
                        ):  # otherwise it was closed while idle
                            raise
                self._query_session = PostgresSession(self._connect())
                self._query_session.connection.timeout_seconds = QUERY_TIMEOUT_SECONDS
                self._query_session.execute(" ".join(f"SET {setting} = off;" for setting in DISABLED_PLANNER_OPTIONS))
                return self._query_session.execute(query, *parameters)
            except DRIVER_ERRORS as error:
                self.raise_translated(error)

    @contextmanager
    def _borrow_session(
        self, first_statement: str, timeout_seconds: float | None = None
    ) -> Iterator[tuple[Session, list[Row]]]:
        """Yield a pooled session and the result of `first_statement`. A broken pooled connection is replaced."""
        try:
            for is_last_attempt in (False, True):
                pooled = self.engine.raw_connection()
                connection: Any = pooled.driver_connection
                connection.timeout_seconds, result = timeout_seconds, None
                try:
                    session = PostgresSession(connection)
                    result = session.execute(first_statement)
                    yield session, result
                    return
                except psycopg.Error:
                    if result is not None or is_last_attempt or not connection.closed:
                        raise
                finally:
                    connection.timeout_seconds = None
                    if connection.closed:
                        pooled.invalidate()
                        self.engine.dispose()
                    pooled.close()
        except DRIVER_ERRORS as error:
            self.raise_translated(error)

    @contextmanager
    def reading(self) -> Iterator[Session]:
        with self._borrow_session(BEGIN_READING) as (session, _):
            yield session
            session.execute("COMMIT")  # a rollback would make the driver forget its prepared statements

    @contextmanager
    def writing(self, *, commit: bool = True) -> Iterator[tuple[Session, LogPosition, float]]:
        with self._borrow_session(BEGIN_WRITING, LOCK_TIMEOUT_SECONDS + QUERY_TIMEOUT_SECONDS) as (session, result):
            head, session.store_version = self.parse_head(result), result[0][2:4]
            yield session, head, result[0][4]
            if commit:
                session.execute("COMMIT")

    @contextmanager
    def migrating(self) -> Iterator[Connection]:
        try:
            with self.engine.execution_options(isolation_level="READ COMMITTED").begin() as connection:
                connection.exec_driver_sql(WRITERS_LOCK)
                yield connection
        except DRIVER_ERRORS as error:
            self.raise_translated(error)

    @contextmanager
    def try_lock(self, name: str) -> Iterator[bool]:
        with self._borrow_session(f"SELECT pg_try_advisory_lock({hash_id(f'kithrec {name}')})") as (session, result):
            try:
                yield result[0][0]
            finally:
                with suppress(psycopg.Error):  # a lost connection has released its locks
                    session.execute("SELECT pg_advisory_unlock_all()")

    def is_locked(self, name: str) -> bool:
        return bool(self.run_query(LOCKED, hash_id(f"kithrec {name}")))

    def has_table(self, name: str) -> bool:
        return bool(self.run_query("SELECT to_regclass(?) IS NOT NULL", name)[0][0])

    def is_query_error(self, driver_error: BaseException) -> bool:
        if isinstance(driver_error, errors.UndefinedTable):
            return not names_store_table(str(driver_error))
        return isinstance(driver_error, QUERY_ERRORS) and not isinstance(driver_error, RESTORE_ERRORS)

    def is_storage_error(self, driver_error: BaseException) -> bool:
        return isinstance(driver_error, STORAGE_ERRORS)

    def purge_erased_data(self) -> None:
        """The server recycles its own log."""

    def vacuum_erased_data(self) -> None:
        """The server's autovacuum frees dead tuples."""

    def close(self) -> None:
        super().close()
        with self._query_lock:
            if self._query_session is not None:
                self._query_session.connection.close()
