"""Rows of cells, from delimited text or a workbook, on their way into the scratch database."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from kithrec.store.files.formulas import unwrap_cell
from kithrec.store.files.kinds import ITEMS, Kind
from kithrec.store.files.readers.layout import Layout
from kithrec.store.files.readers.raw_table import NOT_DATA, RawTable
from kithrec.store.files.scratch import Scratch, literal, progress

SCHEMA = pa.schema({"line": pa.int64(), "cells": pa.list_(pa.string()), "raw": pa.string(), "is_plain": pa.bool_()})
BLANKS = " \t\u00a0"
# What a spreadsheet or a data frame leaves of an id that it lost or rounded.
DAMAGED_ID = r"#(N/A|REF!|VALUE!|NAME\?|DIV/0!|NUM!|NULL!)|NaN|NULL|\d([.,]\d+)?E\+\d+"
WHOLE_FLOAT = re.compile(r"(\d+)\.0")
# Text with none of these needs no trimming or unwrapping, and holds no comment or damaged id.
SPECIAL_TEXTS = (*BLANKS, *"\"'\\#%`\ufeff", "E+", "NaN", "NULL", "ObjectId(")
# In these expressions a cheap comparison comes first, and spares nearly every row the rest.
FILLED = f"""CASE
    WHEN cells IS NULL OR cells[1] >= '!' THEN true
    ELSE len(cells) > 0 AND trim(array_to_string(cells, ''), '{BLANKS}') <> '' OR regexp_matches(raw, '^"[^"]')
END"""


class Block(NamedTuple):
    """Many rows, as columns."""

    lines: Sequence[int]  # each of the three may also be an Arrow array
    cells: Sequence[list[str] | None]
    raws: Sequence[str]
    is_plain: bool = False  # no cell holds any of SPECIAL_TEXTS


def _quoted(cell: str) -> str:
    return f"""contains(raw, '"' || replace({cell}, '"', '""') || '"')"""


def _text(cell: str) -> str:
    r"""Outside quotes, the space around a value goes, and \N is a database's mark for none."""
    padded = " OR ".join(f"prefix({cell}, '{blank}') OR suffix({cell}, '{blank}')" for blank in BLANKS)
    return f"""CASE
        WHEN is_plain OR {cell} = '' THEN nullif({cell}, '')
        WHEN ({padded} OR {cell} = '\\N') AND NOT {_quoted(cell)}
            THEN nullif(nullif(trim({cell}, '{BLANKS}'), '\\N'), '')
        ELSE {cell}
    END"""


def _select_cell(layout: Layout, column: int, *, is_id: bool) -> str:
    """A data frame with one gap in a column of whole numbers writes them all as 12.0, which is another id than 12."""
    cells = [(cell, row.raw) for row in layout.body for cell in row.names[column : column + 1] if cell]
    is_float = is_id and cells and all(WHOLE_FLOAT.fullmatch(cell) and f'"{cell}"' not in raw for cell, raw in cells)
    text = _text(f"cells[{column + 1}]")
    return f"regexp_replace({text}, '^{WHOLE_FLOAT.pattern}$', '\\1')" if is_float else text


def _problem(kind: Kind, layout: Layout, columns: Mapping[str, int], has_other_quoting: str) -> str:
    # People leave off an item's last cells. Elsewhere that would turn a cut-off dislike into a like.
    needed = min(max(columns.values()) + 1, 2) if kind is ITEMS else max(columns.values()) + 1
    width, header = layout.width, f"[{', '.join(map(literal, layout.header or ()))}]::VARCHAR[]"
    miscounted = f"'has ' || len(cells) || ' of the table''s {width} columns'"
    id_cells = [f"cells[{columns[key] + 1}]" for key in kind.keys if key in columns]
    is_damaged = " OR ".join(
        f"({cell} < '$' OR prefix({cell}, 'N') OR contains({cell}, '+')) AND regexp_full_match({cell}, '{DAMAGED_ID}') "
        f"AND NOT {_quoted(cell)}"
        for cell in id_cells
    )
    return f"""CASE
        WHEN line < {layout.first_line} THEN '{NOT_DATA}'
        WHEN is_plain AND len(cells) = {width} AND cells[{width}] IS DISTINCT FROM ({header})[{width}] THEN NULL
        WHEN raw < '&' AND regexp_matches(raw, '^\\s*(#|% )') AND (
            regexp_matches(raw, '^\\s*[#%][\\s#]') OR cells IS NULL OR len(cells) < {max(width, 2)}
        ) THEN '{NOT_DATA}'
        WHEN prefix(raw, '```') THEN '{NOT_DATA}'
        WHEN cells IS NULL THEN 'has a quote that is not closed, or text after a closing quote'
        WHEN len(cells) < {needed} THEN {miscounted}
        WHEN len(cells) > {width} AND trim(array_to_string(cells[{width + 1}:], ''), '{BLANKS}') <> ''
            THEN 'has ' || len(cells) || ' columns where the table has {width}'
        WHEN contains(cells[{width}], ({header})[{width}]) AND NOT {has_other_quoting}
            AND list_transform(cells[:{width}], lambda cell: trim(cell, '{BLANKS}\ufeff"')) = {header} THEN '{NOT_DATA}'
        WHEN {is_damaged or "false"} THEN 'has a spreadsheet error, a missing value or a rounded number for an id'
    END"""


def create_table(scratch: Scratch, kind: Kind, description: str, layout: Layout, blocks: Iterable[Block]) -> RawTable:
    header = layout.header_row
    # A quoted row below an unquoted header is data, whatever it says. This makes exported ids exact.
    has_other_quoting = """starts_with(raw, '"')""" if header and not header.raw.startswith('"') else "false"

    def generate_batches() -> Iterator[pa.RecordBatch]:
        with progress("Reading") as bar:
            for block in blocks:
                yield pa.record_batch([*block[:3], pa.repeat(block.is_plain, len(block.lines))], schema=SCHEMA)
                bar.update(len(block.lines))

    def build_query(columns: Mapping[str, int]) -> str:
        scratch.register("grid", SCHEMA, generate_batches())
        texts = ", ".join(
            f"{_select_cell(layout, column, is_id=field in kind.keys)} AS {field}" for field, column in columns.items()
        )
        # Later steps need the text of multi-line rows, and of rows with no digit, which may be a second header.
        is_remarkable = f"""problem IS NOT NULL OR NOT is_plain AND instr(raw, chr(10)) BETWEEN 1 AND length(raw) - 1
            OR raw NOT BETWEEN '0' AND ':' AND NOT regexp_matches(raw, '\\d') AND NOT {has_other_quoting}"""
        return f"""
            SELECT line, problem, CASE WHEN {is_remarkable} THEN raw END AS raw,
                {", ".join(f"if(is_plain, {name}, {unwrap_cell(name)}) AS {name}" for name in columns)}
            FROM (
                SELECT line, {_problem(kind, layout, columns, has_other_quoting)} AS problem, raw, is_plain, {texts}
                FROM grid WHERE line <> {header.line if header else 0} AND {FILLED}
            )
        """

    names = layout.header or [""] * layout.width
    return RawTable(description, names, [row.names for row in layout.body], build_query, is_grid=True)
