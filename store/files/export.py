"""Writing what is stored in a form that import reads back equal."""

from pathlib import Path

import duckdb

from kithrec.community.scale import RatingScale
from kithrec.errors import KithrecError
from kithrec.settings import Settings
from kithrec.store import tables
from kithrec.store.files.formulas import guarded
from kithrec.store.files.kinds import RATINGS, UNFOLLOWS, USERS, Kind
from kithrec.store.files.output import whole_file
from kithrec.store.files.parsing.dates import EARLIEST_LIKELY
from kithrec.store.files.parsing.values import FINGERPRINT_PREFIX
from kithrec.store.files.readers.raw_table import AmbiguousInputError
from kithrec.store.files.scratch import Scratch, literal, open_scratch
from kithrec.store.files.validation.scale import check_dislike_share, infer_file_scale
from kithrec.store.records.declaration import Field, FieldType
from kithrec.store.scale.state import read_scale_state
from kithrec.store.store import Store

# SQL for a stored column, by its field's type. Other types are written as they are stored.
EXPRESSIONS: dict[FieldType, str] = {
    "flag": "{0} = 1",
    "text": "nullif({0}, '')",
    "text_list": """from_json({0}, '["VARCHAR"]')""",
}
# An erased id is not stored, so its hash is exported in its place.
ERASURES = f"SELECT '{FINGERPRINT_PREFIX}' || fingerprint AS erased_fingerprint FROM erasures WHERE returned = 0"
FORMATS = {".json": "json, ARRAY", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}
# Import would take small numbers for a spreadsheet's days, or for dates like 20240314.
EARLY = f"{{0}} < {EARLIEST_LIKELY}"
EARLY_AS_ISO = f"""
    CASE WHEN {EARLY} THEN strftime(make_timestamp(({{0}} * 1e6)::BIGINT), '%Y-%m-%dT%H:%M:%S.%fZ')
    ELSE {{0}}::VARCHAR END
"""


def export_file(settings: Settings, kind: Kind, path: Path) -> int:
    """Write one moment of a table, and return the number of rows. The path `-` is standard output."""
    with Store.open_existing(settings) as store, open_scratch() as scratch:
        scratch.raise_memory_limit()
        with store.reading() as session:
            table = tables.REMOVAL_TABLES[kind.record] if kind is UNFOLLOWS else kind.table
            scratch.copy_from(
                session, "stored", [table.c[name] for name in (*(f.column for f in kind.record.fields), "position")]
            )
            scale_state = read_scale_state(session)
            if kind is USERS:
                scratch.copy_from(session, "erasures", tables.erasures.columns)
        columns = [_format_column(scratch, field) for field in kind.record.fields]
        if kind is RATINGS and not _is_scale_evident(scratch, scale_state.scale):
            columns.append(f"{scale_state.scale.top}::DOUBLE AS rating_scale")
        query = f"SELECT {', '.join(columns)} FROM stored"
        order = kind.keys if kind.record.merge_rule == "by_field" else ["position"]
        if kind is USERS:
            query, order = f"{query} UNION ALL BY NAME {ERASURES}", [*order, "erased_fingerprint"]
        return write_query(scratch, f"{query} ORDER BY {', '.join(order)}", path)


def _format_column(scratch: Scratch, field: Field) -> str:
    expression = EXPRESSIONS.get(field.type, "{0}")
    if field.type == "timestamp" and scratch.value(f"SELECT bool_or({EARLY.format(field.column)}) FROM stored"):
        expression = EARLY_AS_ISO
    return f"{expression.format(field.column)} AS {field.name}"


def _is_scale_evident(scratch: Scratch, scale: RatingScale) -> bool:
    """Return whether an import would infer `scale` from the ratings alone, and accept them all."""
    scratch.db.execute("CREATE VIEW numeric_ratings AS SELECT user_id, rating FROM stored WHERE rating IS NOT NULL")
    if not (highest := scratch.value("SELECT max(rating) FROM numeric_ratings WHERE rating > 0")):
        return True
    try:
        check_dislike_share(scratch, scale)
        return infer_file_scale(scratch).scale == scale and highest <= (scale.top or highest)
    except AmbiguousInputError:
        return False


def _as_csv(scratch: Scratch, query: str, separator: str) -> tuple[str, str]:
    names, cells, quoted = [], [], []
    for name, type_, *_ in scratch.rows(f"DESCRIBE {query}"):
        names.append(name)
        forms = {
            "VARCHAR": guarded(name),
            "VARCHAR[]": f"to_json({name})::VARCHAR",
            "DOUBLE": f"regexp_replace({name}::VARCHAR, '\\.0$', '')",
        }
        cells.append(f"{forms.get(type_, name)} AS {name}")
        quoted += [name] * (type_ == "VARCHAR")  # quotes keep the spaces around an id, and a # at its start
    # The header is not quoted, so that no row can be taken for it.
    header = f"HEADER false, PREFIX '{separator.join(names)}\n', SUFFIX '\n'"
    options = f"csv, DELIMITER '{separator}', FORCE_QUOTE ({', '.join(quoted)}), {header}"
    return f"SELECT {', '.join(cells)} FROM ({query})", options


def write_query(scratch: Scratch, query: str, path: Path) -> int:
    """Write rows in the format that the path's ending names."""
    name = path.name.lower()
    ending = Path(name.removesuffix(".gz")).suffix
    if ending in (".xlsx", ".xls"):
        raise KithrecError("Workbooks are read but not written. Use .csv, which spreadsheets open.")
    query, form = (
        (query, FORMATS[ending]) if ending in FORMATS else _as_csv(scratch, query, "\t" if ending == ".tsv" else ",")
    )
    form += ", COMPRESSION gzip" * name.endswith(".gz")
    with whole_file(path) as draft:
        try:
            count = int(scratch.value(f"COPY ({query}) TO {literal(draft)} (FORMAT {form})"))
        except duckdb.IOException as error:
            raise OSError(str(error)) from None
        if not draft.stat().st_size:
            draft.write_text("\n")  # a file of no bytes is taken for a failed export
    return count
