"""Steps 1 to 4 of an import, which read and check a file in the scratch database."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import BinaryIO

import duckdb

from kithrec.errors import KithrecError
from kithrec.store.files.kinds import Kind
from kithrec.store.files.mapping.columns import choose_columns, resolve_flags
from kithrec.store.files.options import Options
from kithrec.store.files.parsing.field_parser import FieldParser
from kithrec.store.files.parsing.staging import parse_rows
from kithrec.store.files.readers.format_detection import open_table
from kithrec.store.files.readers.raw_table import AmbiguousInputError, RawTable
from kithrec.store.files.scratch import Scratch, literal
from kithrec.store.files.validation.columns import check_mapping, check_shape
from kithrec.store.files.validation.rows import check_rows


@dataclass(frozen=True)
class StagedFile:
    """A file whose rows are in the scratch table `checked`. One with neither rows nor a header has no `parsers`."""

    table: RawTable
    columns: Mapping[str, int]
    parsers: Mapping[str, FieldParser]


@contextmanager
def attach_preview(table: RawTable) -> Iterator[None]:
    """Add the first rows of `table` to an AmbiguousInputError."""
    try:
        yield
    except AmbiguousInputError as error:
        raise KithrecError(f"{error}\nNothing was stored. {table.format_preview()}") from None


def stage_file(scratch: Scratch, kind: Kind, file: BinaryIO, options: Options) -> StagedFile:
    try:
        scratch.db.execute(f"SET TimeZone = {literal(options.time_zone)}")
    except duckdb.Error:
        raise KithrecError(f"--time-zone {options.time_zone} is unknown. Use a name such as Europe/Paris.") from None
    try:
        table = open_table(scratch, file, kind, options)
        if not table.names:
            return StagedFile(table, {}, {})
        with attach_preview(table), scratch.raise_generator_errors():
            given = resolve_flags(kind, table, options)
            check_shape(kind, table, given, options)
            columns = choose_columns(kind, table, given, options)
            check_mapping(kind, table, columns, given)
            parsers = parse_rows(scratch, kind, table, columns, options)
            check_rows(scratch, kind, table, columns, options)
    except (duckdb.Error, OSError, MemoryError) as error:
        cause = str(error).partition("\n")[0].replace(str(scratch.folder / "source"), "FILE") or "Memory ran out."
        raise KithrecError(f"The file cannot be read, and nothing was stored. {cause}") from None
    return StagedFile(table, columns, parsers)
