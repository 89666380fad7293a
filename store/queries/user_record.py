"""Subject access: everything that is stored about one user, read in one statement."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy import Table

from kithrec.community.ids import hash_id
from kithrec.store import tables
from kithrec.store.backends.database import Row, Session
from kithrec.store.backends.statements import transpose_rows
from kithrec.store.records import RECORD_KINDS, USERS
from kithrec.store.records.declaration import Field, RecordKind
from kithrec.store.records.users import User


class UserList(NamedTuple):
    """The rows of `kind` that have the user's id in `user_field`."""

    kind: RecordKind
    user_field: Field

    @property
    def other_fields(self) -> list[Field]:
        return [field for field in self.kind.fields if field is not self.user_field]


class Removal(NamedTuple):
    """The record of a deleted row."""

    kind: str  # a key of USER_LISTS
    target_id: str  # the item or the other user
    removed_at: float | None  # epoch seconds; None if an import removed it


@dataclass(frozen=True)
class UserRecord:
    """Each list is in order of arrival."""

    settings: User
    erased: bool
    known: bool  # whether the user has settings or a listed row
    lists: dict[str, list[Any]]  # for each key of USER_LISTS, the rows; of a `set` of pairs, only the other ids
    removals: list[Removal]


USER_LISTS = {
    field.listed_as: UserList(kind, field) for kind in RECORD_KINDS for field in kind.fields if field.listed_as
}
SETTINGS, ERASED, REMOVED = "settings", "erased", "removed "  # the labels of the other branches of QUERY
SQL_TYPES = {str: "TEXT", float: "DOUBLE PRECISION", bool: "BOOLEAN"}


def _define_branches() -> dict[str, tuple[Table, str, list[str]]]:
    """Return the table, the user column and the selected columns of each branch of QUERY, by its label."""
    branches = {SETTINGS: (tables.users, "user_id", [field.column for field in USERS.fields])}
    for name, user_list in USER_LISTS.items():
        kind, user_column = user_list.kind, user_list.user_field.column
        branches[name] = tables.RECORD_TABLES[kind], user_column, [field.column for field in kind.fields]
        if kind.has_removals:
            columns = [user_list.other_fields[0].column, "removed_at"]
            branches[REMOVED + name] = tables.REMOVAL_TABLES[kind], user_column, columns
    return branches


BRANCHES = _define_branches()
COLUMN_TYPES = {name: table.c[name].type.python_type for table, _, names in BRANCHES.values() for name in names}
COLUMN_INDICES = {name: index for index, name in enumerate(COLUMN_TYPES, start=2)}


def _format_query() -> str:
    """Each branch selects its label, `position` and all of COLUMN_TYPES. The first gives PostgreSQL their types."""
    nulls = ", ".join(f"CAST(NULL AS {SQL_TYPES[type_]})" for type_ in COLUMN_TYPES.values())
    queries = [f"SELECT '{ERASED}', position, {nulls} FROM kithrec_erasures WHERE fingerprint = ? AND NOT returned"]
    for label, (table, user_column, names) in BRANCHES.items():
        selected = ", ".join(name if name in names else "NULL" for name in COLUMN_TYPES)
        queries.append(f"SELECT '{label}', position, {selected} FROM {table.name} WHERE {user_column} = ?")
    return f"{' UNION ALL '.join(queries)} ORDER BY 2"


QUERY = _format_query()


def _decode_rows(kind: RecordKind, rows: list[Row]) -> list[Any]:
    columns = transpose_rows(rows, 2 + len(COLUMN_TYPES))
    decoded = [tables.decode_column(field, columns[COLUMN_INDICES[field.column]]) for field in kind.fields]
    return list(map(kind.row_type, *decoded, strict=True))


def read_user_record(session: Session, user_id: str) -> UserRecord:
    rows_by_label, removals = defaultdict[str, list[Row]](list), []
    for row in session.execute(QUERY, hash_id(user_id), *[user_id] * len(BRANCHES)):
        if (label := row[0]).startswith(REMOVED):
            values = (row[COLUMN_INDICES[name]] for name in BRANCHES[label][2])
            removals.append(Removal(label.removeprefix(REMOVED), *values))
        else:
            rows_by_label[label].append(row)
    erased = ERASED in rows_by_label
    known = bool(rows_by_label) and not erased
    lists = {}
    for name, user_list in USER_LISTS.items():
        if user_list.kind.merge_rule == "set":
            index = COLUMN_INDICES[user_list.other_fields[0].column]
            lists[name] = [row[index] for row in rows_by_label[name]]
        else:
            lists[name] = _decode_rows(user_list.kind, rows_by_label[name])
    default_settings = USERS.row_type(user_id, *(field.default for field in USERS.value_fields))
    [settings] = _decode_rows(USERS, rows_by_label[SETTINGS]) or [default_settings]
    return UserRecord(settings, erased, known, lists, removals)
