"""Filling the report with what a staged file holds."""

import time
from pathlib import Path

from kithrec.store.files.export import write_query
from kithrec.store.files.kinds import EVENTS, RATINGS, Kind
from kithrec.store.files.options import Options
from kithrec.store.files.parsing.staging import UNKNOWN_EVENT
from kithrec.store.files.readers.raw_table import NOT_DATA
from kithrec.store.files.report import Report
from kithrec.store.files.scratch import Scratch
from kithrec.store.files.staged_file import StagedFile

SHOWN_REJECTS = 5
MAX_EXACT_COUNT = 100_000  # of distinct values that are not ids
REJECTED = f"FROM checked WHERE cause <> '{NOT_DATA}' ORDER BY line"


def describe_columns(scratch: Scratch, kind: Kind, staged: StagedFile, report: Report) -> None:
    """Also creates `distinct_<key>` for each id field, with each id's `text`, `row_count` and first `line`."""
    table = staged.table
    for name, parser in staged.parsers.items():
        if name in kind.keys:
            scratch.db.execute(f"""
                CREATE TABLE distinct_{name} AS SELECT {name} AS text, count(*) AS row_count, min(line) AS line
                FROM checked WHERE cause IS NULL AND {name} IS NOT NULL GROUP BY {name}
            """)
            count = f"{scratch.value(f'SELECT count(*) FROM distinct_{name}'):,}"
            examples = [
                text for (text,) in scratch.rows(f"SELECT text FROM distinct_{name} ORDER BY line, text LIMIT 3")
            ]
        else:
            count = _count_distinct(scratch, f"{name}_value", "meaning" if parser.meaning else "NULL")
            examples = table.get_values(staged.columns[name]) if name in staged.columns else []
        source = table.format_label(staged.columns[name]) if name in staged.columns else "constant"
        report.columns[name] = f"{source}: {parser.description}; {count} distinct{_format_examples(examples)}"
    report.unused = [
        table.format_label(column) + _format_examples(table.get_values(column))
        for column, name in enumerate(table.names)
        if column not in staged.columns.values() and (name or table.get_values(column))
    ]


def _count_distinct(scratch: Scratch, value: str, meaning: str) -> str:
    rows = f"FROM checked WHERE cause IS NULL AND ({value} IS NOT NULL OR {meaning} IS NOT NULL)"
    if (estimate := scratch.value(f"SELECT approx_count_distinct({value}) {rows}")) > MAX_EXACT_COUNT:
        return f"about {float(f'{estimate:.1g}'):,.0f}"
    return f"{scratch.value(f'SELECT count(DISTINCT hash({value}, {meaning})) {rows}'):,}"


def _format_examples(values: list[str]) -> str:
    return ", such as " * bool(values) + ", ".join(repr(value[:30]) for value in list(dict.fromkeys(values))[:3])


def count_rows(scratch: Scratch, kind: Kind, staged: StagedFile, report: Report) -> None:
    [(row_count, passed_count, cause_count)] = scratch.rows(
        f"SELECT count(*), count(*) FILTER (cause = '{NOT_DATA}'), count(cause) FROM checked"
    )
    report.read, report.rejected = row_count - passed_count, cause_count - passed_count
    skips = "SELECT skip, count(*) FROM checked WHERE cause IS NULL AND skip IS NOT NULL GROUP BY skip ORDER BY skip"
    report.skipped.update(dict(scratch.rows(skips)))
    counts = {"Lines passed over as titles, comments or repeated headers": passed_count}
    if kind in (RATINGS, EVENTS):
        [(unrated_count, zero_count, undated_count)] = scratch.rows(
            "SELECT count(*) - count(rating), count(*) FILTER (rating = 0), count(*) - count(time) FROM good"
        )
        counts |= {
            "Rows that count as likes with no value": unrated_count * ("rating" in staged.columns or kind is EVENTS),
            "Rows stored with a rating of 0, which hides the item and says nothing of taste": zero_count,
            "Rows with no timestamp, which count as older than all others": undated_count
            * ("timestamp" in staged.columns),
        }
    report.notes += [f"{label}: {count:,}." for label, count in counts.items() if count]
    if kind is RATINGS and "rating" not in staged.parsers and (report.unused or "count" in staged.columns):
        report.notes.append("No column was read as the rating. If one is, add --column rating=COLUMN.")
    if any(reason.startswith(UNKNOWN_EVENT) for reason in report.skipped):
        report.notes.append("To store an unknown event type, add --meaning TYPE=like, dislike or seen.")


def list_rejected_rows(
    scratch: Scratch, kind: Kind, staged: StagedFile, report: Report, options: Options, home: Path
) -> None:
    """The default file holds no ids and no rows' text, because erasure could not reach them there."""
    unit = staged.table.unit
    first = scratch.rows(f"SELECT line, cause {REJECTED} LIMIT {SHOWN_REJECTS}")
    report.first_rejected = [f"{unit} {line}: {cause}" for line, cause in first]
    default_path = home / "rejected" / f"{kind.name}-{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}.csv"
    report.rejects = options.rejects or default_path
    details = f"cause, {', '.join(staged.columns)}, raw AS text"
    if not options.rejects:
        details = r"regexp_replace(cause, '(?s)^(\w+) ''.*'' ', '\1 ') AS cause"
    write_query(scratch, f"SELECT line AS {unit}, {details} {REJECTED}", report.rejects)
