"""Excel workbooks."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from io import BytesIO
from itertools import batched, islice
from pathlib import Path
from typing import Any

from openpyxl import load_workbook

from kithrec.errors import KithrecError
from kithrec.store.files.kinds import Kind, normalize_name
from kithrec.store.files.options import Options
from kithrec.store.files.readers.delimited import BLOCK_ROWS
from kithrec.store.files.readers.grid import Block, create_table
from kithrec.store.files.readers.layout import Layout, Row, find_layout
from kithrec.store.files.readers.raw_table import MAX_COLUMNS, SAMPLE_ROWS, RawTable
from kithrec.store.files.scratch import Scratch

MAX_ROWS = 2**20  # the format's own limit
EXTRA_COLUMNS = 16  # read beyond the table, to reject a row whose cells were shifted


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):  # about styles and the like
            yield
    except KithrecError:
        raise
    except Exception as error:  # a damaged workbook fails in many ways
        raise KithrecError(f"The file is not a readable xlsx workbook ({error}).") from None


def _text(cell: Any) -> str:
    if (value := cell.value) is None:
        return ""
    if isinstance(value, date):
        return value.isoformat()
    if type(value) in (int, float) and value % 1 == 0:
        # A format such as 0000000 is how a sheet shows an id's leading zeros.
        return str(int(value)).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format or "") else 0)
    return str(value)


def _read_layout(worksheet: Any, kind: Kind, options: Options) -> Layout:
    worksheet.reset_dimensions()  # some writers state them wrongly
    width = 1
    for values in islice(worksheet.iter_rows(values_only=True), SAMPLE_ROWS):
        width = max([width, *(number for number, value in enumerate(values, 1) if value is not None)])
        if width > MAX_COLUMNS:
            raise KithrecError(f"The sheet {worksheet.title!r} has more than the limit of {MAX_COLUMNS:,} columns.")
    rows = ([_text(cell) for cell in row] for row in worksheet.iter_rows(max_row=SAMPLE_ROWS, max_col=width))
    return find_layout(kind, [Row(line, cells, "\t".join(cells)) for line, cells in enumerate(rows, 1)], options)


def _read_blocks(worksheet: Any, width: int) -> Iterator[Block]:
    batches = batched(enumerate(worksheet.iter_rows(max_col=width + EXTRA_COLUMNS), 1), BLOCK_ROWS, strict=False)
    while True:
        with _translate_errors():
            rows = {line: [_text(cell) for cell in row] for line, row in next(batches, ())}
        if not rows:
            return
        if max(rows) > MAX_ROWS:
            raise KithrecError(f"The sheet {worksheet.title!r} has more than the limit of {MAX_ROWS:,} rows.")
        yield Block(list(rows), list(rows.values()), ["\t".join(cells).rstrip("\t") for cells in rows.values()])


def _choose(book: Any, kind: Kind, options: Options) -> str:
    titles = [sheet.title for sheet in book.worksheets]
    fitting = [title for title in titles if title == options.sheet]
    if options.sheet is None:
        visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        named = [title for title in visible if normalize_name(title) == kind.name]
        layouts = {title: _read_layout(book[title], kind, options) for title in named or visible}
        fitting = (
            [title for title, layout in layouts.items() if layout.fields_named]
            or [title for title, layout in layouts.items() if layout.width]
            or (named or titles)[:1]
        )
    if len(fitting) != 1:
        raise KithrecError(f"Choose a sheet with --sheet NAME. The workbook has {', '.join(map(repr, titles))}.")
    return str(fitting[0])


def read_workbook(scratch: Scratch, path: Path, kind: Kind, options: Options) -> RawTable:
    with _translate_errors():
        book = load_workbook(BytesIO(path.read_bytes()), read_only=True, data_only=True)
        worksheet = book[_choose(book, kind, options)]
        layout = _read_layout(worksheet, kind, options)
    description = f"sheet {worksheet.title!r} of a workbook"
    return create_table(scratch, kind, description, layout, _read_blocks(worksheet, layout.width))
