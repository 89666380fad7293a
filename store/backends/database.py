"""The interface of a database backend.

SQLAlchemy describes the tables, pools the connections and runs the migrations. Statements go straight to the
driver, because compiling one costs more than the rest of a small write.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any, NoReturn

from sqlalchemy import Column, Connection, Engine

from kithrec.community.snapshot import LogPosition
from kithrec.store.errors import StoreUnavailable, WriteRefused
from kithrec.store.tables import metadata

Row = tuple[Any, ...]
Columns = Sequence[Sequence[Any]]

VERSION_TABLE = "kithrec_alembic_version"
HEAD = "SELECT position, token FROM kithrec_changes ORDER BY position DESC LIMIT 1"
# Writers read these in the same statement, so that checking for a restore costs them no round trip.
HEAD_AND_VERSION = f"SELECT head.*, store_id, version FROM ({HEAD}) AS head LEFT JOIN kithrec_identity ON true"
STREAM_ROWS = 20_000
LOCK_TIMEOUT_SECONDS = 30


class Session(ABC):
    """One connection. The parameter placeholder is `?`."""

    store_version: Row = ()  # in a write transaction, the store's id and the version of its restrictions at the start

    @abstractmethod
    def execute(self, statement: str, *parameters: object) -> list[Row]: ...

    @abstractmethod
    def execute_batch(
        self, statement: str, types: Sequence[Column[Any]], columns: Columns, *parameters: object
    ) -> list[Row]:
        """Run a statement in which `{rows}` stands for a query that returns `columns`, with the types of `types`."""

    @abstractmethod
    def stream_rows(self, query: str) -> Iterator[list[Row]]:
        """Read a large result in batches, inside a transaction."""


class Database(ABC):
    engine: Engine
    name: str  # for messages, so it holds no secret

    @abstractmethod
    def run_query(self, query: str, *parameters: object) -> list[Row]:
        """Run a short query on a dedicated connection. It never waits for writers, and has a short timeout."""

    @abstractmethod
    def reading(self) -> AbstractContextManager[Session]:
        """A read transaction with snapshot isolation, which blocks no other transaction."""

    @abstractmethod
    def writing(self, *, commit: bool = True) -> AbstractContextManager[tuple[Session, LogPosition, float]]:
        """A transaction, with the head of the log and the database's time.

        Writers are serialized, so they cannot deadlock and the log is in the order of their commits.
        """

    @abstractmethod
    def migrating(self) -> AbstractContextManager[Connection]:
        """An exclusive transaction, which works even before there are tables."""

    @abstractmethod
    def try_lock(self, name: str) -> AbstractContextManager[bool]:
        """Yield whether the lock was acquired, without waiting. It is held until the block or the process ends."""

    @abstractmethod
    def is_locked(self, name: str) -> bool: ...

    @abstractmethod
    def has_table(self, name: str) -> bool: ...

    @abstractmethod
    def is_query_error(self, driver_error: BaseException) -> bool:
        """Whether the statement is at fault. One that fails only because a restore is in progress is not."""

    @abstractmethod
    def is_storage_error(self, driver_error: BaseException) -> bool:
        """Whether the database's disk is full, failing or read-only."""

    @abstractmethod
    def purge_erased_data(self) -> None:
        """Remove erased users from the write-ahead log, if that is possible now without blocking readers."""

    @abstractmethod
    def vacuum_erased_data(self) -> None:
        """Remove erased users from the unused space of pages. Writers may have to wait for seconds."""

    def close(self) -> None:
        self.engine.dispose()

    def read_head(self) -> LogPosition:
        return self.parse_head(self.run_query(HEAD))

    def parse_head(self, rows: list[Row]) -> LogPosition:
        if not rows:
            raise self.create_unavailable_error("its change log is empty, as it is halfway through a restore")
        return LogPosition(*rows[0][:2])

    def create_unavailable_error(self, cause: object) -> StoreUnavailable:
        first_line = str(cause).partition("\n")[0]
        return StoreUnavailable(f"The database {self.name} is unavailable: {first_line}")

    def raise_translated(self, error: Exception) -> NoReturn:
        """Raise StoreUnavailable for a driver's error. A faulty query is a bug, so its error is raised unchanged."""
        driver_error = getattr(error, "orig", error)
        if self.is_query_error(driver_error):
            raise error
        unavailable = self.create_unavailable_error(driver_error)
        raise (WriteRefused(*unavailable.args) if self.is_storage_error(driver_error) else unavailable) from error


def names_store_table(message: str) -> bool:
    """Whether an error message about a missing table names one of the store's, which a restore drops for a time."""
    return not {*metadata.tables, VERSION_TABLE}.isdisjoint(re.findall(r"\w+", message.partition("\n")[0]))
