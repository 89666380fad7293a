"""Finding the table in the first rows of a file: its header, its width and where its data starts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest

from kithrec.store.files.feedback import parse_feedback
from kithrec.store.files.kinds import ITEMS, KINDS, Kind, normalize_name
from kithrec.store.files.mapping.columns import by_name
from kithrec.store.files.mapping.content import BOOLEAN, is_event_type
from kithrec.store.files.options import Options

NUMBER = re.compile(r"[-+]?\d[\d.,:/ TZ+-]*")  # or a date
ID_NAME = re.compile(r".*([\W_]id|[a-z]I[dD])")
COMMENT = re.compile(r"\s*(#|%([\s%]|[^\d,;\t|]*$))")  # but not a percent-encoded id
MAX_FULL_ROWS_ABOVE = 8  # details of an export can be as wide as its table, but more such rows are data


@dataclass(frozen=True)
class Row:
    line: int
    cells: list[str] | None  # None where its quotes do not pair up
    raw: str

    @property
    def length(self) -> int:
        return len(self.cells or ())

    @cached_property
    def filled(self) -> int:
        """The number of cells, less empty ones at the end."""
        return max((number for number, cell in enumerate(self.cells or (), 1) if cell.strip()), default=0)

    @property
    def commented(self) -> bool:
        return bool(COMMENT.match(self.raw))

    @cached_property
    def names(self) -> list[str]:
        """The cells, if this is the header. Some tools write it as a comment."""
        return [cell.strip().lstrip("" if number else "# ") for number, cell in enumerate(self.cells or ())]

    def resembles(self, other: Row | None) -> bool:
        """As user1,user2 does user2,user3."""
        shapes = [[re.sub(r"\d+", "0", name) for name in row.names] for row in (self, other or self)]
        return other is not None and shapes[0] == shapes[1] and any(map(str.isdigit, self.raw))


@dataclass(frozen=True)
class Layout:
    header: list[str] | None
    header_row: Row | None
    width: int
    first_line: int  # of the data
    body: list[Row]
    fields_named: int  # by a header that names the ids
    regularity: float  # the share of rows with the usual number of cells, if that is more than one


def _commonest(numbers: Sequence[int]) -> int:
    counts = Counter(numbers)
    return max(counts, key=lambda number: (counts[number], number), default=0)


def _named_header(kind: Kind, rows: Sequence[Row], usual: int, options: Options) -> tuple[Row | None, int]:
    """Return the row above the data that names the most fields, the ids among them, and how many it names."""
    header, most, widest, full_rows = None, 0, 0, 0
    for row, below in zip_longest(rows, rows[1:]):
        names = {normalize_name(name) for name in row.names if name}
        flagged = {
            field for field, name in options.columns.items() if not name.isdecimal() and normalize_name(name) in names
        }
        fields = flagged | set(by_name(kind, row.names, {}))
        fits = row.filled == usual if row.commented else row.filled >= min(usual, 2)
        # One name may be chance, as in 77,Film,Drama.
        sure = len(fields) > 1 or (row.filled > widest and not any(map(NUMBER.fullmatch, row.names)))
        if fits and sure and set(kind.keys) <= fields and len(fields) > most and not row.resembles(below):
            header, most = row, len(fields)
        elif not row.commented:
            widest, full_rows = max(widest, row.filled), full_rows + (row.filled >= usual)
            if full_rows > (0 if header else MAX_FULL_ROWS_ABOVE):
                break
    return header, most


def has_numbered_columns(cells: Sequence[str | None]) -> bool:
    """Return whether `cells` are 0, 1, 2 and so on, perhaps after an unnamed index: a data frame's default header."""
    cells = cells if cells and cells[0] else cells[1:]
    return len(cells) > 1 and list(cells) == [str(index) for index in range(len(cells))]


def _is_unknown_header(kind: Kind, first: Row, rest: Sequence[Row]) -> bool:
    """Words are a header if numbers or booleans stand below one, or if they are plainly the names of columns."""
    if has_numbered_columns(first.names):
        # As data, the row would be an edge or a rating among ids that count from 0.
        ids = [name for row in rest for name in row.names[:2]]
        is_zero_based = all(map(str.isdecimal, ids)) and (not ids or min(map(len, ids)) == 1)
        return not first.names[0] or not (is_zero_based or " " in first.raw)
    if any(map(NUMBER.fullmatch, first.names)) or first.resembles(rest[0] if rest else None):
        return False
    for column, name in enumerate(first.names):
        cells = [row.names[column] for row in rest if column < row.filled]
        typed_count = sum(bool(NUMBER.fullmatch(cell) or BOOLEAN.fullmatch(cell)) for cell in cells)
        if name and not parse_feedback(name) and typed_count > 0.9 * len(cells):
            return True
    words = [name for name in first.names if len(name) > 2 and not name[-1].isdigit() and not is_event_type(name)]
    known = {columns[0] for other in KINDS.values() for columns in by_name(other, words, {}).values()}
    # A title may be any word, but an id is seldom "follower".
    return len(known) > (kind is ITEMS) or any(map(ID_NAME.fullmatch, words))


def _below_titles(rows: list[Row], sample: Sequence[Row], usual: int) -> list[Row]:
    """Leave out rows of a single cell at the top, and those of another width that an empty row parts from the table."""
    start = next((row.line for row in rows if row.length == usual and row.filled >= min(usual, 2)), 0)
    gap = max((row.line for row in sample if row.line < start and not row.raw.strip(" \t\r\n,;")), default=0)
    first = next((row.line for row in rows if row.line > gap and (row.filled >= min(usual, 2) or not row.cells)), 0)
    return [row for row in rows if row.line >= first]


def find_layout(kind: Kind, sample: Sequence[Row], options: Options) -> Layout:
    rows = [row for row in sample if row.filled or row.cells is None]
    data = [row for row in rows if not row.commented] or rows
    usual = _commonest([row.length for row in data])
    regularity = sum(row.length == usual for row in data) / len(data) if usual > 1 else 0

    header, named = (None, 0) if options.header is False else _named_header(kind, rows, usual, options)
    if header is None:
        data = _below_titles(data, sample, usual)
        if data and (options.header or (options.header is None and _is_unknown_header(kind, data[0], data[1:]))):
            header = data[0]

    top = header.line if header else min((row.line for row in data), default=sample[-1].line + 1 if sample else 2**62)
    body = [row for row in data if row.line >= top and row is not header]
    if (
        header
        and body
        and all(row.filled == header.filled + 1 and row.names[0] == str(n) for n, row in enumerate(body, 1))
    ):
        header = replace(header, cells=["", *header.names])  # R writes no name above its row numbers
    if header:
        width = max(header.filled, min(header.length, _commonest([row.filled for row in body])))
    else:
        # A malformed row has no cells, but must not make the table count as empty.
        width = max((row.filled or 1 for row in body if row.length == usual), default=0)
    return Layout(header.names[:width] if header else None, header, width, top + bool(header), body, named, regularity)
