"""The tables as the latest migration leaves them. Those of the records are derived from their declarations.

Rows are keyed by the ids themselves, so a write needs no lookup and a sorted import appends. Each row holds the
position in the change log at which it arrived.

A `written_at` column holds the database's time of the last live write, which is any write but an import's. It is NULL
for a value that was imported.
"""

from collections.abc import Sequence
from typing import Any

import orjson
from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, Table, Text

from kithrec.store.records import ITEMS, RATINGS, RECORD_KINDS, USERS
from kithrec.store.records.declaration import Field, FieldType, RecordKind

metadata = MetaData()

# Ids compare byte by byte, which is exact, fast and the same in both databases.
Id = Text().with_variant(Text(collation="C"), "postgresql")
# SQLite keys a table by the column itself only where its type is spelled INTEGER.
Key = BigInteger().with_variant(Integer(), "sqlite")


COLUMN_TYPES: dict[FieldType, Any] = {
    "flag": Boolean,
    "text": Text,
    "text_list": Text,  # a JSON array
    "number": Double,
    "timestamp": Double,
}


def encode_column(field: Field, values: Sequence[Any]) -> Sequence[Any]:
    """Return `values` as the table holds them. A text_list loses its duplicates, and None stays None."""
    if field.type != "text_list":
        return values
    return [None if texts is None else orjson.dumps(list(dict.fromkeys(texts))).decode() for texts in values]


def decode_column(field: Field, values: Sequence[Any]) -> Sequence[Any]:
    if field.type == "text_list":
        return list(map(orjson.loads, values))
    return list(map(bool, values)) if field.type == "flag" else values  # SQLite returns a flag as an integer


def list_user_columns(*user_tables: Table) -> list[tuple[str, str]]:
    """Return the table name and column name of each column that holds user ids. Each leads an index."""
    return [(table.name, column.name) for table in user_tables for column in table.c if column.info.get("names_user")]


def _define_id_column(name: str, *, names_user: bool) -> Column[str]:
    """Erasure deletes the rows that have the user's id in a column with `names_user`."""
    return Column(name, Id, primary_key=True, info={"names_user": names_user})


def _define_table(name: str, kind: RecordKind, *rest: Column[Any] | Index) -> Table:
    """Return a table with the key of `kind`, then `rest`, then `position`."""
    keys = [_define_id_column(field.column, names_user=field.type == "user_id") for field in kind.key_fields]
    user_columns = [field.column for field in kind.key_fields[1:] if field.type == "user_id"]
    indexes = [Index(f"{name}_by_{column.removesuffix('_id')}", column) for column in user_columns]
    position = Column("position", BigInteger, nullable=False)
    return Table(name, metadata, *keys, *rest, position, *indexes, sqlite_with_rowid=False)


def _define_record_table(kind: RecordKind) -> Table:
    values = [
        Column[Any](field.column, COLUMN_TYPES[field.type], nullable=field.default is None)
        for field in kind.value_fields
    ]
    time_names = {
        "latest_timestamp": ["written_at", "repeated_at", "corrected_timestamp"],  # see `RatingVersion`
        "set": ["written_at"],
        "by_field": [*(f"{field.column}_written_at" for field in kind.value_fields), "written_at"],
    }[kind.merge_rule]
    return _define_table(f"kithrec_{kind.name}", kind, *values, *(Column(name, Double) for name in time_names))


def _define_removal_table(kind: RecordKind) -> Table:
    """Return a table of the keys that were deleted and not stored again. `removed_at` is NULL if an import did it.

    A timestamp column holds the greatest timestamp that the deleted row had.
    """
    name = f"kithrec_removed_{kind.name}"
    time_names = ["removed_at", *(field.column for field in kind.fields if field.type == "timestamp")]
    indexes = [] if kind.has_permanent_removals else [Index(f"{name}_by_time", "removed_at")]
    return _define_table(name, kind, *(Column(time_name, Double) for time_name in time_names), *indexes)


RECORD_TABLES = {kind: _define_record_table(kind) for kind in RECORD_KINDS}
REMOVAL_TABLES = {kind: _define_removal_table(kind) for kind in RECORD_KINDS if kind.has_removals}
ratings, items, users = RECORD_TABLES[RATINGS], RECORD_TABLES[ITEMS], RECORD_TABLES[USERS]

# At most one row. With none, the scale is provisional and no rating has a value.
scale = Table(
    "kithrec_scale",
    metadata,
    Column("id", Key, primary_key=True, autoincrement=False),
    Column("top", Double, nullable=False),
    Column("totals", Text),  # JSON, from `summarize_counts`; NULL once the scale is fixed
    Column("pinned_until", Double),  # until then, a running import has chosen `top`
)
# Each user's row of `count_value_classes` as JSON, while the scale is provisional.
scale_counts = Table(
    "kithrec_scale_counts",
    metadata,
    _define_id_column("user_id", names_user=True),
    Column("counts", Text, nullable=False),
    sqlite_with_rowid=False,
)

erasures = Table(
    "kithrec_erasures",
    metadata,
    Column("fingerprint", Key, primary_key=True, autoincrement=False),
    Column("returned", Boolean, nullable=False),
    Column("position", BigInteger, nullable=False),
)
erasure_times = Table(
    "kithrec_erasure_times",
    metadata,
    Column("position", Key, primary_key=True, autoincrement=False),
    Column("erased_at", Double, nullable=False),
)
changes = Table(
    "kithrec_changes",
    metadata,
    Column("position", Key, primary_key=True, autoincrement=False),  # that of the entry's last row
    Column("token", BigInteger, nullable=False),
    Column("kind", Text, nullable=False),  # see `change_log/entries.py`
    Column("body", LargeBinary),
)
# The log positions that name a user and that no stored row points to: replaced rows, deleted rows and deletions.
log_references = Table(
    "kithrec_log_references",
    metadata,
    _define_id_column("user_id", names_user=True),
    Column("position", BigInteger, primary_key=True, autoincrement=False),
    Index("kithrec_log_references_by_position", "position"),
    sqlite_with_rowid=False,
)

identity = Table(  # one row, which the first Store.open inserts
    "kithrec_identity",
    metadata,
    Column("store_id", Key, primary_key=True, autoincrement=False),
    Column("origin", Text, nullable=False),
    Column("has_models", Boolean, nullable=False),
    Column("location", Text, nullable=False),
    Column("version", Double, nullable=False),
    Column("previous_version", Double, nullable=False),
    Column("reapplied_version", Double, nullable=False),
    Column("start_position", BigInteger, nullable=False),
    Column("position", BigInteger, nullable=False),
    Column("token", BigInteger, nullable=False),
)
pending_restrictions = Table(
    "kithrec_pending_restrictions",
    metadata,
    Column("missing_hash", BigInteger, primary_key=True, autoincrement=False),
    Column("kind", Text, primary_key=True),
    Column("first_hash", BigInteger, primary_key=True, autoincrement=False),
    Column("second_hash", BigInteger, primary_key=True, autoincrement=False),
)
