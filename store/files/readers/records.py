"""Formats that name their own fields: JSON and Parquet. Their text is taken exactly as it is."""

from collections.abc import Iterable, Mapping
from itertools import compress, count, islice
from pathlib import Path

import duckdb
import pyarrow as pa

from kithrec.errors import KithrecError
from kithrec.store.files.formulas import OBJECT_ID
from kithrec.store.files.readers.delimited import BLOCK_ROWS
from kithrec.store.files.readers.raw_table import NOT_DATA, SAMPLE_ROWS, RawTable
from kithrec.store.files.scratch import Scratch, literal

MAX_KEYS = 500  # more are data and not names
MAX_RECORD_BYTES = 100_000_000  # a document that holds its rows under a key is one record
LINES = pa.schema([("line", pa.int64()), ("raw", pa.string())])
IS_OBJECT = "CASE WHEN json_valid(raw) THEN json_type(raw) = 'OBJECT' ELSE false END"
# MongoDB's extended JSON, such as {"$oid": "..."} and {"$date": {"$numberLong": "..."}}.
TYPE_WRAPPER = r'\{\s*"\$(?:oid|date|uuid|number\w+)"\s*:\s*("[^"]*"|-?\d+)\s*\}'
SHELL_WRAPPER = (
    r'(?:ObjectId|ISODate|NumberLong|NumberInt)\(("[^"]*"|-?\d+)\)'  # the same, as MongoDB's shell prints it
)
COMMENTS = ("#", "//", "```")
JSON_PROBLEM = f"""CASE
    WHEN cells IS NOT NULL THEN NULL
    WHEN regexp_matches(raw, '^({"|".join(COMMENTS)})') THEN '{NOT_DATA}'
    ELSE 'is not a JSON object'
END"""


def _create_table(
    scratch: Scratch, description: str, unit: str, source: str, cells: Mapping[str, str], nested: Iterable[bool]
) -> RawTable:
    names, expressions = list(cells), list(cells.values())

    def query(columns: Mapping[str, int]) -> str:
        # A column under the field's own name may be an export, which is exact.
        texts = {
            field: expressions[column]
            if names[column] == field
            else f"regexp_replace({expressions[column]}, '^{OBJECT_ID}$', '\\1')"
            for field, column in columns.items()
        }
        fields = ", ".join(f"nullif({text}, '') AS {field}" for field, text in texts.items())
        return f"SELECT line, problem, CASE WHEN problem IS NOT NULL THEN raw END AS raw, {fields} FROM ({source})"

    sample = scratch.rows(f"SELECT {', '.join(expressions)} FROM ({source}) LIMIT {SAMPLE_ROWS}") if cells else []
    return RawTable(description, names, sample, query, unit, nested_columns=set(compress(count(), nested)))


def _load_lines(scratch: Scratch, path: Path) -> None:
    """Line by line, so that a bad record costs only itself."""
    with path.open(encoding="utf-8") as file:
        numbered = ((line, raw) for line, raw in enumerate(file, 1) if not raw.isspace())
        blocks = iter(lambda: list(zip(*islice(numbered, BLOCK_ROWS), strict=True)), [])
        scratch.register("lines", LINES, (pa.record_batch(block, schema=LINES) for block in blocks))
        raw = f"CASE WHEN json_valid(raw) THEN raw ELSE regexp_replace(raw, '{SHELL_WRAPPER}', '\\1', 'g') END"
        scratch.db.execute(f"CREATE TABLE records AS SELECT line, {raw} AS raw FROM lines")


def _load_document(scratch: Scratch, path: Path, *, is_list: bool) -> None:
    scratch.raise_memory_limit()
    largest = 2**24 if is_list else min(path.stat().st_size + 2**20, MAX_RECORD_BYTES)
    try:
        scratch.db.execute(f"""
            CREATE TABLE records AS SELECT row_number() OVER () AS line, json::VARCHAR AS raw
            FROM read_json_objects({literal(path)}, maximum_object_size = {largest})
        """)
    except duckdb.InvalidInputException as error:
        if "maximum_object_size" not in str(error):
            raise
        raise KithrecError(f"A JSON object is larger than the limit of {largest:,} bytes. Use JSON Lines.") from None
    # The rows may be under a key: {"ratings": [...]}.
    lists = "FROM records, unnest(json_extract(raw, '$.*')) AS member(part) WHERE json_type(part, '$[0]') = 'OBJECT'"
    if not is_list and scratch.value("SELECT count(*) FROM records") == 1 == scratch.value(f"SELECT count(*) {lists}"):
        scratch.db.execute(f"""
            CREATE OR REPLACE TABLE records AS
            SELECT generate_subscripts(found, 1) AS line, unnest(found)::VARCHAR AS raw
            FROM (SELECT json_extract(part, '$[*]') AS found {lists})
        """)


def _keys(scratch: Scratch) -> list[str]:
    """From every record: a field such as `seen` may first appear far down."""
    found = scratch.rows(f"""
        SELECT json_keys(raw) FROM records WHERE {IS_OBJECT} GROUP BY ALL ORDER BY min(line) LIMIT 100_000
    """)
    keys = list(dict.fromkeys(key for (keys,) in found for key in keys))[:MAX_KEYS]
    if not keys and scratch.value("SELECT count(*) FROM records"):
        raise KithrecError('The JSON holds no objects. Write each row as one, such as {"user_id": "ana", ...}.')
    return keys


def _split_lines(head: str) -> list[str]:
    return [line.strip() for line in head.split("\n") if line.strip() and not line.startswith(COMMENTS)]


def is_json_lines(head: str) -> bool:
    first, *others = _split_lines(head)
    return first.startswith("{") and bool(others) and (first.endswith("}") or others[0].startswith("{"))


def read_json(scratch: Scratch, path: Path, encoding: str, head: str) -> RawTable:
    """`head` is the start of the text at `path`."""
    if is_json_lines(head):
        description, unit = f"{encoding} JSON Lines", "line"
        _load_lines(scratch, path)
    else:
        description, unit = f"{encoding} JSON", "record"
        _load_document(scratch, path, is_list=_split_lines(head)[0].startswith("["))
    unwrapped = f"regexp_replace(regexp_replace(raw, '{TYPE_WRAPPER}', '\\1', 'g'), '{TYPE_WRAPPER}', '\\1', 'g')"
    scratch.db.execute(f"""UPDATE records SET raw = {unwrapped} WHERE contains(raw, '"$')""")
    keys = _keys(scratch)
    pointers = ", ".join(literal("/" + key.replace("~", "~0").replace("/", "~1")) for key in keys)
    source = f"""
        SELECT *, {JSON_PROBLEM} AS problem
        FROM (SELECT *, CASE WHEN {IS_OBJECT} THEN json_extract_string(raw, [{pointers}]) END AS cells FROM records)
    """
    # As in Parquet, the number 12.0 is the id 12.
    types = (
        scratch.rows(f"SELECT unnest(json_type(raw, [{pointers}])) FROM (FROM records WHERE {IS_OBJECT} LIMIT 1)")
        if keys
        else []
    )
    cells = {
        key: f"regexp_replace(cells[{n}], '^(\\d+)\\.0$', '\\1')" if type_ == "DOUBLE" else f"cells[{n}]"
        for n, (key, (type_,)) in enumerate(zip(keys, types, strict=True), 1)
    }
    return _create_table(
        scratch, description, unit, source, cells, (type_ in ("ARRAY", "OBJECT") for (type_,) in types)
    )


def _parquet_text(column: str, type_: str) -> str:
    if type_.endswith("]"):
        return f"to_json({column})::VARCHAR"
    if type_ in ("FLOAT", "DOUBLE"):  # a data frame with one gap turns whole numbers into these, and the gap into NaN
        return f"nullif(regexp_replace({column}::VARCHAR, '\\.0$', ''), 'nan')"
    return f"coalesce(try(decode({column})), hex({column}))" if type_ == "BLOB" else f"{column}::VARCHAR"


def read_parquet(scratch: Scratch, path: Path) -> RawTable:
    scratch.raise_memory_limit()  # a row group is decoded whole
    described = scratch.rows(f"DESCRIBE FROM read_parquet({literal(path)})")
    cells = {name: _parquet_text(f"c{number}", type_) for number, (name, type_, *_) in enumerate(described)}
    aliases = ", ".join(f"c{number}" for number in range(len(cells)))
    source = f"""
        SELECT *, NULL::VARCHAR AS raw, NULL::VARCHAR AS problem
        FROM read_parquet({literal(path)}) WITH ORDINALITY AS file({aliases}, line)
    """
    return _create_table(scratch, "Parquet", "record", source, cells, (row[1].endswith("]") for row in described))
