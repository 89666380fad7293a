"""Checks of the inferences against every row, in the table `checked`."""

from collections.abc import Mapping

from kithrec.store.files.kinds import EVENTS, ITEM, TRUSTEE, TRUSTER, USER, Kind
from kithrec.store.files.mapping.columns import is_positional
from kithrec.store.files.options import Options
from kithrec.store.files.parsing.dates import EARLIEST_LIKELY
from kithrec.store.files.parsing.staging import UNKNOWN_EVENT
from kithrec.store.files.readers.raw_table import NOT_DATA, AmbiguousInputError, RawTable
from kithrec.store.files.scratch import Scratch, literal

MIN_ROWS_FOR_MAJORITY = 20  # in a smaller file, a column is wrong only if it fails on every row
REMEDIES = {"timestamp": "add --date-format, or ", "rating": "add --meaning VALUE=MEANING, or "}
ID_WORDS = f"{USER}|{ITEM}|{TRUSTER}|{TRUSTEE}|blocker|blocked"
ID_NAME = rf"(?i)\w+[_ ]id|id|({ID_WORDS})-?id"


def check_rows(scratch: Scratch, kind: Kind, table: RawTable, columns: Mapping[str, int], options: Options) -> None:
    if table.is_grid and options.last_line is None:
        _check_single_table(scratch, kind, table)
    _check_failures(scratch, kind, table, columns, options)
    if "timestamp" in columns and is_positional(table) and not ("timestamp" in options.columns or options.date_format):
        early_share = scratch.value(f"SELECT avg((timestamp_value < {EARLIEST_LIKELY})::INT) FROM checked")
        if (early_share or 0) > 0.5:
            raise AmbiguousInputError(
                f"As timestamps, the values of {table.format_label(columns['timestamp'])} fall in the early 1970s. "
                "Name the columns with --column FIELD=NUMBER, or add --date-format seconds if they are an order."
            )
    all_unknown = f"SELECT bool_and(coalesce(starts_with(skip, '{UNKNOWN_EVENT}'), false)) FROM checked"
    if kind is EVENTS and scratch.value(f"{all_unknown} WHERE cause IS NULL"):
        raise AmbiguousInputError(
            "No event type is known. Add --meaning TYPE=like, dislike, seen or skip for each, or choose another "
            "column with --column event_type=COLUMN."
        )


def _check_failures(
    scratch: Scratch, kind: Kind, table: RawTable, columns: Mapping[str, int], options: Options
) -> None:
    """A field that fails on most rows is in another column, or in another format."""
    row_count = scratch.value(f"SELECT count(*) FROM checked WHERE cause IS DISTINCT FROM '{NOT_DATA}'")
    failures = scratch.rows(f"""
        SELECT split_part(cause, ' ', 1) AS field, count(*), min((line, cause)) FROM checked
        WHERE cause <> '{NOT_DATA}' GROUP BY field ORDER BY 2 DESC, 1
    """)
    rejected_count = sum(count for _, count, _ in failures)
    for field, count, (line, cause) in failures[:1]:
        is_inferred = field not in options.columns if field in columns else not (options.columns or options.separator)
        if rejected_count == row_count or (
            is_inferred and row_count >= MIN_ROWS_FOR_MAJORITY and 2 * count > row_count
        ):
            remedy = (
                REMEDIES.get(field, "")
                + f"name its column with --column {field}=COLUMN, or leave it out with --column {field}="
            )
            if field not in columns:
                remedy = "check --separator, --no-header and --column"
            elif is_positional(table):
                fields = ", ".join(known.name for known in kind.fields if known.name in (*kind.positions, "count"))
                remedy = REMEDIES.get(field, "") + f"name each column to use with --column FIELD=NUMBER ({fields})"
            raise AmbiguousInputError(
                f"{rejected_count:,} of {row_count:,} rows cannot be read, such as {table.unit} {line}: {cause}. "
                f"To read them, {remedy}"
            )


def _check_single_table(scratch: Scratch, kind: Kind, table: RawTable) -> None:
    """A second header names id columns, or is a row of words that stands out after a gap in the table."""
    if not scratch.value("SELECT count(raw) + count(cause) FROM checked"):
        return
    names = ", ".join(map(literal, table.names))
    # One id that merely ends in _id is too little evidence.
    id_name = ID_NAME if len(kind.keys) > 1 else "id"
    is_name = [f"coalesce(regexp_full_match({key}, '{id_name}') OR {key} IN ({names}), false)" for key in kind.keys]
    is_word = [f"regexp_full_match(lower({key}), '{ID_WORDS}')" for key in kind.keys]
    for line, raw in scratch.rows(f"""
        WITH data AS NOT MATERIALIZED (FROM checked WHERE cause IS DISTINCT FROM '{NOT_DATA}'),
            extent AS (SELECT min(line) AS first_line, max(line) AS last_line, count(*) AS row_count FROM data),
            candidates AS (
                SELECT *, cause IS NOT NULL AS is_rejected, NOT regexp_matches(raw, '\\d') AS has_no_digit,
                    last_line - first_line < 1.8 * row_count - 1  -- the table is not double-spaced
                    AND line - 1 NOT IN (SELECT line + len(string_split(coalesce(raw, ''), chr(10))) - 1 FROM data)
                    AS follows_gap
                FROM data, extent WHERE coalesce(NOT contains(raw, chr(10)), cause IS NOT NULL)
            )
        SELECT line, coalesce(raw, {kind.keys[0]}, '') FROM candidates
        WHERE line > first_line AND line < last_line AND (
            {" AND ".join(is_name)} OR (is_rejected OR follows_gap) AND ({" OR ".join(is_name)})
            OR follows_gap AND has_no_digit
                AND (is_rejected OR {" OR ".join(is_word)} OR (SELECT count(*) FROM candidates) = 1)
        ) ORDER BY line LIMIT 1
    """):
        raise AmbiguousInputError(
            f"Line {line} looks like the header of a second table: {raw[:80]!r}. Add --last-line {line - 1} to read "
            "only the first table. If the line is data, give --last-line the file's last line."
        )
