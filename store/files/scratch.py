"""A DuckDB database and a folder to work in. Parsing, checking and sorting a file never touch the store."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from sqlalchemy import Column
from tqdm import tqdm

from kithrec.errors import KithrecError
from kithrec.store.backends.database import Session
from kithrec.store.temporary_directory import create_temporary_directory
from kithrec.store.writes.loading import BATCH_ROWS

MEMORY_LIMIT = "128MB"  # the rest spills to the folder
HIGH_MEMORY_LIMIT = "1200MB"  # for operations that cannot spill
THREADS = 2  # each needs memory of its own, and the store is slower than two
JOINED_BATCH_BYTES = 2**21  # Python makes small batches fastest, and DuckDB reads large ones fastest
PARTITION_ROWS = 1_000_000  # more take more memory; fewer take more scans
ARROW_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64()}


@dataclass(frozen=True)
class Scratch:
    db: duckdb.DuckDBPyConnection
    folder: Path
    generator_errors: list[BaseException] = field(default_factory=list)  # DuckDB reports these only as text

    def raise_memory_limit(self) -> None:
        self.db.execute(f"SET memory_limit = '{HIGH_MEMORY_LIMIT}'")

    @contextmanager
    def raise_generator_errors(self) -> Iterator[None]:
        """Replace a DuckDB error by the exception that a registered generator raised, if any."""
        try:
            yield
        except duckdb.Error:
            if self.generator_errors:
                raise self.generator_errors[0] from None
            raise

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.db.execute(query).fetchall()

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def batches(self, query: str, batch_rows: int | None = None) -> Iterator[list[list[Any]]]:
        """Read a large result as columns, a batch at a time."""
        for batch in self.db.sql(query).to_arrow_reader(batch_rows or BATCH_ROWS):
            yield [_listed(column) for column in batch.columns]

    def read_partitions(self, query: str) -> Iterator[list[NDArray[Any]]]:
        """Read a large result as arrays, in parts that share no value of its unsigned column `hash`."""
        count = self.value(f"SELECT count(*) FROM ({query})") // PARTITION_ROWS + 1
        for index in range(count):
            columns = self.db.execute(f"FROM ({query}) WHERE hash % {count} = {index}").fetchnumpy()
            yield list(map(np.asarray, columns.values()))

    def register(self, name: str, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """Make batches readable, once, as a table."""
        self.db.register(name, pa.RecordBatchReader.from_batches(schema, self._join_batches(batches)))

    def _join_batches(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        group, byte_count = [], 0
        try:
            for batch in batches:
                group.append(batch)
                if (byte_count := byte_count + batch.get_total_buffer_size()) >= JOINED_BATCH_BYTES:
                    yield pa.concat_batches(group)
                    group, byte_count = [], 0
        except (KithrecError, MemoryError) as error:
            self.generator_errors.append(error)
            raise
        if group:
            yield pa.concat_batches(group)

    def copy_from(self, session: Session, name: str, columns: Iterable[Column[Any]], condition: str = "true") -> None:
        """Make a table of columns of one of the store's. Flags become 0 and 1."""
        columns = list(columns)
        row = pa.struct([(column.name, ARROW_TYPES.get(column.type.python_type, pa.int8())) for column in columns])
        listed = (f"CAST({c.name} AS INT)" if c.type.python_type is bool else c.name for c in columns)
        self.db.register("part", pa.schema(row).empty_table())
        self.db.execute(f"CREATE TABLE {name} AS FROM part")
        for rows in session.stream_rows(f"SELECT {', '.join(listed)} FROM {columns[0].table.name} WHERE {condition}"):
            self.db.register("part", pa.RecordBatch.from_struct_array(pa.array(rows, row)))
            self.db.execute(f"INSERT INTO {name} FROM part")


def _listed(column: pa.Array) -> Any:
    # Through NumPy is many times faster, but would turn a missing number into NaN.
    simple = not column.null_count and not pa.types.is_list(column.type)
    return column.to_numpy(zero_copy_only=False).tolist() if simple else column.to_pylist()


@contextmanager
def open_scratch() -> Iterator[Scratch]:
    with create_temporary_directory("kithrec-files-") as folder:
        config: dict[str, Any] = {
            "memory_limit": MEMORY_LIMIT,
            "threads": THREADS,
            "temp_directory": str(folder),
            "autoinstall_known_extensions": False,
            "python_enable_replacements": False,
        }
        with duckdb.connect(config=config) as db:
            db.execute("SET enable_progress_bar = false")
            try:
                yield Scratch(db, folder)
            except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
                raise KithrecError(f"Working in {folder} failed; TMPDIR chooses another place. {error}") from None


def literal(text: object) -> str:
    return "'" + str(text).replace("'", "''") + "'"


def progress(stage: str) -> tqdm[Any]:
    """A bar that appears only if the stage is long. In a log it is redrawn seldom."""
    interval = 0.2 if sys.stderr.isatty() else 5
    return tqdm(desc=stage, unit=" rows", unit_scale=True, delay=2, mininterval=interval, leave=False)
