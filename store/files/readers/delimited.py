"""Text with a separator between its cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import replace
from itertools import chain, islice, pairwise, takewhile, tee
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kithrec.errors import KithrecError
from kithrec.store.files.kinds import Kind
from kithrec.store.files.mapping.content import holds_mostly
from kithrec.store.files.options import Options
from kithrec.store.files.readers.grid import SPECIAL_TEXTS, Block, create_table
from kithrec.store.files.readers.layout import NUMBER, Layout, Row, find_layout
from kithrec.store.files.readers.raw_table import MAX_COLUMNS, SAMPLE_ROWS, AmbiguousInputError, RawTable
from kithrec.store.files.readers.text import MAX_LINE_LENGTH
from kithrec.store.files.scratch import Scratch

# Where two fit equally, the earlier is less likely to be part of a value.
SEPARATORS = {"::": "'::'", "\t": "tabs", ";": "semicolons", ",": "commas", "|": "'|'", " ": "spaces"}
UNSPLIT = re.compile(r"(\d+|\S+\s+\S+)(\s+[\d.]+)+")  # as when 1 2 4,5 is split at its comma
REGULAR_ENOUGH = 0.8
BLOCK_ROWS = 512  # rows in larger blocks live long enough to keep the garbage collector busy
BLOCK_LENGTH = 2**17
QUOTED_TSV_CELL = re.compile(r'(^|\t)"[^\t\r\n]*"(\t|\r?$)')
SYMMETRIC_BANNER = re.compile(r"%\s*sym\b|%%MatrixMarket.*\ssymmetric|#\s*Undirected graph", re.IGNORECASE)


def _create_reader(lines: Iterable[str], separator: str, **dialect: Any) -> Any:
    if len(separator) > 1:
        return csv.reader((line.replace(separator, "\x1f") for line in lines), delimiter="\x1f", quoting=csv.QUOTE_NONE)
    if separator == " ":
        lines = (line.replace("\t", " ") for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, **dialect)


def _split_malformed_line(line: str, separator: str, *, literal_quotes: bool) -> list[str] | None:
    """Split a line that is not valid CSV: its quotes are escaped by backslashes, or else are data."""
    if '\\"' in line:
        with suppress(csv.Error):
            return list(next(_create_reader([line], separator, escapechar="\\", doublequote=False)))
    return line.rstrip("\r\n").split(separator) if literal_quotes else None


def _holds_rows(lines: Sequence[str], separator: str) -> bool:
    """Return whether a line inside a multi-line record has the same shape as the record's first line."""
    first, *others = ([cell.strip('"\r\n ') for cell in line.split(separator)] for line in lines)
    if separator == "\t":  # prose has none
        return any(len(cells) == len(first) > 1 for cells in others)
    return any(
        len(cells) == len(first)
        and all(bool(re.search(pattern, cells[0])) == bool(re.search(pattern, first[0])) for pattern in (r"\d", " "))
        and all(NUMBER.fullmatch(cell) for cell, above in zip(cells, first, strict=True) if NUMBER.fullmatch(above))
        for cells in others
    )


def _find_stray_quote(
    lines: Sequence[str], rows: Sequence[list[str]], ends: Sequence[int], separator: str, multiline: bool | None
) -> int | None:
    """Return the index of the first of `rows` that may span several `lines` only because of a stray quote."""
    is_forbidden = multiline is False and separator != "\t"
    for index, (start, end) in enumerate(pairwise(ends)):
        is_full_line = lines[start].count(separator) + 1 >= len(rows[index])
        if end - start > 1 and (is_forbidden or (is_full_line and _holds_rows(lines[start:end], separator))):
            return index
    return None


def _read_blocks(path: Path, separator: str, multiline: bool | None) -> Iterator[Block]:
    """Yield every row. Up to the first quote Arrow splits them, which is several times faster than the csv module."""
    with path.open(encoding="utf-8", newline="") as file:
        line_count = 0
        while (raws := file.readlines(BLOCK_LENGTH)) and separator != " " and '"' not in (text := "".join(raws)):
            numbers, array = pa.array(np.arange(len(raws)) + line_count + 1), pa.array(raws, pa.string())
            is_plain = not any(special in text for special in SPECIAL_TEXTS if special != separator)
            yield Block(numbers, pc.split_pattern(pc.ascii_rtrim(array, "\r\n"), separator), array, is_plain)
            line_count += len(raws)
        yield from _parse_blocks(chain(raws, file), line_count, separator, multiline, BLOCK_ROWS)


def _parse_blocks(
    source: Iterable[str], line_count: int, separator: str, multiline: bool | None, size: int
) -> Iterator[Block]:
    """Yield the rows that follow `line_count` lines. A stray quote costs one row, and the next line is read anew.

    `multiline` says whether a quoted cell may hold lines that look like rows. If it is None, such a cell raises.
    """
    [lines] = tee(source, 1)
    while next(copy(lines), None) is not None:
        reader, rows, ends, is_malformed = _create_reader(copy(lines), separator), [], [0], False
        try:
            for row in islice(reader, size):
                rows.append(row)
                ends.append(reader.line_num)
        except csv.Error:
            is_malformed = True
        if ends[-1] > len(rows) and not multiline:
            stray = _find_stray_quote(list(islice(copy(lines), ends[-1])), rows, ends, separator, multiline)
            if stray is not None and multiline is None:
                raise AmbiguousInputError(
                    f"A quote joins lines {line_count + ends[stray] + 1} to {line_count + ends[stray + 1]}, which "
                    "also read as separate rows. Add --multiline if they are one row, or else --no-multiline."
                )
            if stray is not None:
                rows, ends, is_malformed = rows[:stray], ends[: stray + 1], True
        raws = list(islice(lines, ends[-1]))
        if len(raws) > len(rows):
            raws = ["".join(raws[start:end]) for start, end in pairwise(ends)]
        if is_malformed:
            raws.append(next(lines))
            # Files with tabs seldom quote, so there a quote is just a character: "Weird Al" Yankovic.
            literal_quotes = separator == "\t" or multiline is False
            rows.append(_split_malformed_line(raws[-1], separator, literal_quotes=literal_quotes))
            ends.append(ends[-1] + 1)
        yield Block([line_count + start + 1 for start in ends[:-1]], rows, raws)
        line_count += ends[-1]


def _read_sample(path: Path, separator: str, multiline: bool) -> list[Row]:
    sample, length = [], 0
    with path.open(encoding="utf-8", newline="") as file:
        for block in _parse_blocks(file, 0, separator, multiline, 1):
            for line, cells, raw in zip(block.lines, block.cells, block.raws, strict=True):
                sample.append(Row(line, cells and cells[: MAX_COLUMNS + 1], raw))
                length += len(raw)
            if len(sample) >= SAMPLE_ROWS or length > MAX_LINE_LENGTH:
                break
    return sample


def _score_layout(separator: str, layout: Layout) -> tuple[int, bool, int, float]:
    """Names in a header count most. Spaces are common inside values, so they come last unless ids hold whole rows."""
    unsplit = sum(any(map(UNSPLIT.fullmatch, row.names[:1])) for row in layout.body) > len(layout.body) / 4
    convincing = layout.regularity > 0.5 and separator != " " and not unsplit
    # A few bad rows must not hand the choice to a character that is merely common in titles or dates.
    regularity = 0 if unsplit else min(layout.regularity, REGULAR_ENOUGH)
    return max(layout.fields_named, 1), convincing, layout.fields_named, regularity


def _infer_multiline(separator: str, layout: Layout) -> bool | None:
    """A writer that quotes every row leaves no stray quotes, and one that quotes no cell leaves only those."""
    if all(row.raw.lstrip(separator).startswith('"') for row in layout.body):
        return True
    return False if separator == "\t" and not any(QUOTED_TSV_CELL.search(row.raw) for row in layout.body) else None


def _convert_single_quotes(path: Path, separator: str, layout: Layout) -> bool:
    """Rewrite `path` with double quotes if most rows quote a cell with single ones. Return whether it did."""
    delimiter = re.escape(separator)
    # An unclosed cell matches too, so that the CSV parser rejects its row.
    pattern = re.compile(
        rf"(^|{delimiter}) *'((?:''|\\'|[^'\r\n]|'(?! *(?:{delimiter}|\r?$)))*+)(' *(?={delimiter}|\r?$))?"
    )
    lines = [row.raw for row in layout.body]
    if len(separator) > 1 or any(re.search(rf'(^|{delimiter}) *"', line) for line in lines):
        return False
    if not holds_mostly(lines, lambda line: any(match[3] for match in pattern.finditer(line))):
        return False

    def convert_cell(match: re.Match[str]) -> str:
        text = re.sub(r"['\\]'", "'", match[2]).replace('"', '""')
        return f'{match[1]}"{text}' + '"' * bool(match[3])

    output_path = path.with_suffix(".csv")
    with path.open(encoding="utf-8", newline="") as file, output_path.open("w", encoding="utf-8", newline="") as output:
        output.writelines(pattern.sub(convert_cell, line) for line in file)
    output_path.replace(path)
    return True


def read_delimited(scratch: Scratch, path: Path, encoding: str, kind: Kind, options: Options) -> RawTable:
    if options.separator in ("", '"', "\n", "\r"):
        raise KithrecError("--separator cannot be empty, a quote or a line break.")
    csv.field_size_limit(MAX_LINE_LENGTH)
    layouts = {}
    for separator in [options.separator] if options.separator else SEPARATORS:
        sample = _read_sample(path, separator, options.multiline is not False)
        banner = [row.raw for row in takewhile(lambda row: row.commented or not row.filled, sample)]
        if banner and banner[0].startswith("%%MatrixMarket"):
            sample = sample[len(banner) + 1 :]  # the line after the comments holds the matrix's dimensions
        layouts[separator] = find_layout(kind, sample, options)
    separator = max(layouts, key=lambda separator: _score_layout(separator, layouts[separator]))
    if layouts[separator].width <= 1 and not options.separator:
        separator = ","
    layout = layouts[separator]
    if _convert_single_quotes(path, separator, layout):
        return read_delimited(scratch, path, encoding, kind, replace(options, separator=separator))
    multiline = _infer_multiline(separator, layout) if options.multiline is None else options.multiline
    if multiline is False and options.multiline is None and any("\n" in row.raw.rstrip() for row in layout.body):
        layout = find_layout(kind, _read_sample(path, separator, multiline), options)
    description = f"{encoding} text split at {SEPARATORS.get(separator, repr(separator))}"
    description += "" if layout.header else ", with no header"
    table = create_table(scratch, kind, description, layout, _read_blocks(path, separator, multiline))
    return replace(table, is_symmetric=any(map(SYMMETRIC_BANNER.match, banner)))
