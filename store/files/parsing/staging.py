"""From a file to checked, distinct rows, in the scratch database.

`given` holds the file's text. `checked` adds each field's value and why a row is rejected or skipped. `distinct_rows`
is what the store gets.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from kithrec.store.files.feedback import STORED_RATINGS
from kithrec.store.files.kinds import EVENTS, USERS, Kind
from kithrec.store.files.options import Options
from kithrec.store.files.parsing.dates import define_number_column
from kithrec.store.files.parsing.field_parser import FieldParser
from kithrec.store.files.parsing.lists import expand_id_lists, holds_id_lists
from kithrec.store.files.parsing.values import create_parser
from kithrec.store.files.readers.raw_table import NOT_DATA, AmbiguousInputError, RawTable
from kithrec.store.files.scratch import Scratch, literal
from kithrec.store.tables import ratings

TYPES = {
    "number": "DOUBLE",
    "strength": "DOUBLE",
    "time": "DOUBLE",
    "flag": "BOOLEAN",
    "event": "VARCHAR",
    "text": "VARCHAR",
    "text_list": "VARCHAR[]",
    "fingerprint": "BIGINT",
}
UNKNOWN_EVENT = "unknown event type"
# Rows that are sound, but that say nothing to store: a condition and a reason, both in SQL.
SKIPS = {
    "ratings": {"count_value <= 0": "'a count of 0 or less'", "meaning = 'skip'": "'a rating that means skip'"},
    "events": {
        "count_value <= 0": "'a count of 0 or less'",
        "meaning IS NULL": f"'{UNKNOWN_EVENT} ' || left(event_type, 40)",
        "meaning = 'skip'": "'event type ' || event_type",
    },
    "trust": {
        "value_value <= 0 OR meaning <> 'like'": "'a trust value of 0 or less'",
        "truster_id = trustee_id": "'trust in oneself'",
    },
    "unfollows": {"truster_id = trustee_id": "'trust in oneself'"},
    "blocks": {"blocker_id = blocked_id": "'a block of oneself'"},
}


def parse_rows(
    scratch: Scratch, kind: Kind, table: RawTable, columns: Mapping[str, int], options: Options
) -> dict[str, FieldParser]:
    """Create the table `checked`, and return the parser of each field that has a column or a constant."""
    names = dict.fromkeys(options.constants, "") | {name: table.names[column] for name, column in columns.items()}
    fields = [field for field in kind.fields if field.name in names]
    extras = [f"{literal(value)} AS {name}" for name, value in options.constants.items()]
    extras += [define_number_column(field.name) for field in fields if field.holds == "time"]
    scratch.db.execute(f"""
        CREATE TABLE given AS SELECT * REPLACE (rtrim(raw, chr(13) || chr(10)) AS raw), {", ".join(extras)}
        FROM ({table.query(columns)}) {f"WHERE line <= {options.last_line}" if options.last_line else ""};
        DROP TABLE IF EXISTS records
    """)
    parsers = {field.name: create_parser(scratch, field, names[field.name], table.unit, options) for field in fields}
    list_keys = [
        key
        for key in kind.keys
        if len(kind.keys) > 1
        and key in columns
        and (columns[key] in table.nested_columns or holds_id_lists(scratch, kind, key, names[key]))
    ]
    if len(list_keys) > 1:
        raise AmbiguousInputError(f"Both {' and '.join(list_keys)} hold lists. Write one pair to a row.")
    for key in list_keys:
        expand_id_lists(scratch, key)
        parsers[key] = replace(parsers[key], description="lists, read as one row for each id")
    _check(scratch, kind, parsers)
    return parsers


def merge_rows(scratch: Scratch, kind: Kind) -> None:
    """Create `distinct_rows` from `checked`."""
    if kind.record.merge_rule == "by_field":
        _merge_fields(scratch, kind)
    else:
        _merge_pairs(scratch, kind)


def _cause(kind: Kind, parsers: Mapping[str, FieldParser]) -> str:
    cases = [f"WHEN problem = '{NOT_DATA}' THEN problem", "WHEN problem IS NOT NULL THEN 'the row ' || problem"]
    if kind is USERS:
        cases.append("WHEN erased_fingerprint_value IS NOT NULL AND user_id IS NULL THEN NULL")
    for name, parser in parsers.items():
        shown = f"'''' || replace(left({name}, 40), chr(0), '') || ''''"
        cases += [f"WHEN {when} THEN concat_ws(' ', '{name}', {shown}, {literal(why)})" for when, why in parser.checks]
    return f"CASE {' '.join(cases)} END"


def _get_skips(kind: Kind) -> Mapping[str, str]:
    if kind.name in SKIPS or len(kind.record.user_indices) < 2:
        return SKIPS.get(kind.name, {})
    return {" = ".join(kind.keys[index] for index in kind.record.user_indices): "'a row that names one user twice'"}


def _check(scratch: Scratch, kind: Kind, parsers: Mapping[str, FieldParser]) -> None:
    values = {
        f"{field.name}_value": parsers[field.name].value if field.name in parsers else f"NULL::{TYPES[field.holds]}"
        for field in kind.fields
        if field.holds != "id"
    }
    skips = " ".join(f"WHEN {when} THEN {why}" for when, why in _get_skips(kind).items())
    meaning = next((parser.meaning for parser in parsers.values() if parser.meaning), "NULL::VARCHAR")
    # The text of a value is kept only for the file of rejected rows.
    texts = (f"CASE WHEN cause IS NOT NULL THEN {name} END AS {name}" for name in parsers if name not in kind.keys)
    scratch.db.execute(f"""
        CREATE TABLE checked AS
        WITH worded AS (SELECT *, {meaning} AS meaning FROM given),
            valued AS (SELECT *, {", ".join(f"{value} AS {name}" for name, value in values.items())} FROM worded),
            judged AS (SELECT *, {_cause(kind, parsers)} AS cause FROM valued)
        SELECT line, cause, raw, meaning, (CASE WHEN cause IS NOT NULL THEN NULL {skips} END)::VARCHAR AS skip,
            {", ".join([*kind.keys, *texts, *values])}
        FROM judged;
        DROP TABLE given
    """)


def _find_repeated_hashes(scratch: Scratch, keys: str) -> pa.Array:
    """Sorting the hashes is three times faster than grouping by them."""
    partitions = (np.sort(hashes) for [hashes] in scratch.read_partitions(f"SELECT hash({keys}) AS hash FROM checked"))
    return pa.array(np.concatenate([hashes[1:][hashes[1:] == hashes[:-1]] for hashes in partitions]))


def _merge_pairs(scratch: Scratch, kind: Kind) -> None:
    """Of a pair's rows keep the last that changes anything, as if they had arrived one by one."""
    keys = ", ".join(kind.keys)
    values, usable, state, order = "skip", "cause IS NULL", "(skip, 0)", "line"
    if kind.table is ratings:
        number = (
            "NULL" if kind is EVENTS else "CASE WHEN seen_value THEN coalesce(rating_value, 0) ELSE rating_value END"
        )
        words = " ".join(f"WHEN '{meaning}' THEN {rating}" for meaning, rating in STORED_RATINGS.items())
        values = f"(CASE meaning {words} ELSE {number} END)::DOUBLE AS rating, timestamp_value AS time, skip"
        usable, state, order = "cause IS NULL AND skip IS NULL", "(rating, time)", "time NULLS FIRST, line"
        if kind is EVENTS:  # reading an item again does not undo a like
            order = f"rating IS DISTINCT FROM 0, {order}"
    # Repeats are few, so find them by a cheap hash and sort only those. A line may hold several rows, so from here
    # `line` is the row's index in `checked`.
    scratch.db.execute(f"CREATE VIEW good AS SELECT rowid AS line, {keys}, {values} FROM checked WHERE {usable}")
    scratch.db.register("repeated", pa.table({"hash": _find_repeated_hashes(scratch, keys)}))
    scratch.db.execute(f"""
        CREATE TABLE outdated AS SELECT line FROM (
            SELECT *, {state} IS DISTINCT FROM lag({state}) OVER (PARTITION BY {keys} ORDER BY {order}) AS changes
            FROM good WHERE hash({keys}) IN (FROM repeated)
        ) QUALIFY line <> last(CASE WHEN changes THEN line END IGNORE NULLS) OVER (
            PARTITION BY {keys} ORDER BY {order} ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING
        );
        CREATE VIEW distinct_rows AS
        SELECT * EXCLUDE (skip) FROM good ANTI JOIN outdated USING (line) WHERE skip IS NULL
    """)


def _merge_fields(scratch: Scratch, kind: Kind) -> None:
    """Later values win, and an item that is listed once for each category gets them all."""
    keys = ", ".join(kind.keys)
    scratch.raise_memory_limit()
    merged = (
        f"flatten(list({field.name}_value ORDER BY line) FILTER ({field.name}_value IS NOT NULL)) AS {field.name}"
        if field.holds == "text_list"
        else f"arg_max({field.name}_value, line) AS {field.name}"
        for field in kind.fields
        if field.holds not in ("id", "fingerprint")
    )
    scratch.db.execute(f"""
        CREATE TABLE distinct_rows AS SELECT min(line) AS line, {keys}, {", ".join(merged)}
        FROM checked WHERE cause IS NULL AND {kind.keys[0]} IS NOT NULL GROUP BY {keys}
    """)
