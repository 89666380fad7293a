"""Opening a file by its content, whatever its name."""

import re
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from kithrec.errors import KithrecError
from kithrec.store.files.kinds import Kind
from kithrec.store.files.options import Options
from kithrec.store.files.readers.archives import copy_stream, unpack_file
from kithrec.store.files.readers.delimited import read_delimited
from kithrec.store.files.readers.raw_table import MAX_COLUMNS, RawTable
from kithrec.store.files.readers.records import is_json_lines, read_json, read_parquet
from kithrec.store.files.readers.text import CHUNK_SIZE, MAX_LINE_LENGTH, detect_encoding, transcode_file
from kithrec.store.files.scratch import Scratch

JSON = re.compile(r'(\s|(#|//|```).*\n)*+(\{\s*"|\[\s*[{\[\]])')


def open_table(scratch: Scratch, file: BinaryIO, kind: Kind, options: Options) -> RawTable:
    path, containers = unpack_file(copy_stream(file, scratch.folder / "source"), kind, options.member)
    with path.open("rb") as unpacked:
        signature = unpacked.read(5)
    if signature.startswith(b"PK\x03\x04"):
        from kithrec.store.files.readers.workbook import read_workbook

        table = read_workbook(scratch, path, kind, options)
    elif signature == b"PAR1\x15":
        table = read_parquet(scratch, path)
    else:
        table = _read_text(scratch, path, kind, options)
    if len(table.names) > MAX_COLUMNS:
        raise KithrecError(f"The table has more than the limit of {MAX_COLUMNS:,} columns.")
    is_undirected = any(set(table.get_values(n)) == {"Undirected"} for n in range(len(table.names)))  # Gephi's Type
    return replace(
        table, is_symmetric=table.is_symmetric or is_undirected, description=", ".join([table.description, *containers])
    )


def _read_text(scratch: Scratch, path: Path, kind: Kind, options: Options) -> RawTable:
    encoding = options.encoding or detect_encoding(path)
    has_long_line = transcode_file(path, encoding)
    with path.open(encoding="utf-8") as file:
        head = file.read(CHUNK_SIZE)
    if not head:
        raise KithrecError("The file is empty.")
    is_json = JSON.match(head) and not options.separator
    if has_long_line and (not is_json or is_json_lines(head)):
        raise KithrecError(f"The file has a line longer than the limit of {MAX_LINE_LENGTH:,} characters.")
    return (
        read_json(scratch, path, encoding, head) if is_json else read_delimited(scratch, path, encoding, kind, options)
    )
