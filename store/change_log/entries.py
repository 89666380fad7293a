"""The format of a log entry: a kind such as `ratings.put`, and a JSON object with one column for each field name."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress
from typing import Any

import orjson

from kithrec.community.changes import Change, Erased, ScaleSet
from kithrec.store.records import RECORD_KINDS
from kithrec.store.records.declaration import Field


@dataclass(frozen=True)
class EntryFormat:
    """`kind` and the names of `fields` are stored, so changing one needs a migration. Class names are not."""

    kind: str
    change_type: type[Change]
    fields: Sequence[Field]  # one for each column of `change_type`


def _list_formats() -> Iterator[EntryFormat]:
    yield EntryFormat("users.erase", Erased, [Field("number", name="id_hash")])
    yield EntryFormat("scale.set", ScaleSet, [Field("number", name="top")])
    for kind in RECORD_KINDS:
        yield EntryFormat(f"{kind.name}.put", kind.put_change, kind.logged_fields)
        if kind.delete_change:
            yield EntryFormat(f"{kind.name}.delete", kind.delete_change, kind.key_fields)


FORMATS_BY_KIND = {entry_format.kind: entry_format for entry_format in _list_formats()}
FORMATS_BY_TYPE = {entry_format.change_type: entry_format for entry_format in FORMATS_BY_KIND.values()}


def encode_change(change: Change) -> tuple[str, bytes | None]:
    """Return the entry's kind and body. A change with no rows has no body."""
    entry_format = FORMATS_BY_TYPE[type(change)]
    body = {field.name: column for field, column in zip(entry_format.fields, get_columns(change), strict=True)}
    return entry_format.kind, orjson.dumps(body) if count_rows(change) else None


def decode_change(kind: str, body: bytes) -> Change:
    """A field that was declared after the entry was written has its default value."""
    entry_format, columns = FORMATS_BY_KIND[kind], orjson.loads(body)
    row_count = len(columns[entry_format.fields[0].name])
    return entry_format.change_type(
        *[columns.get(field.name) or [field.default] * row_count for field in entry_format.fields]
    )


def get_columns(change: Change) -> list[Sequence[Any]]:
    return list(vars(change).values())


def get_user_columns(change: Change) -> list[Sequence[str]]:
    fields = FORMATS_BY_TYPE[type(change)].fields
    return [column for field, column in zip(fields, get_columns(change), strict=True) if field.type == "user_id"]


def get_user_ids(change: Change) -> set[str]:
    return set(chain.from_iterable(get_user_columns(change)))


def count_rows(change: Change) -> int:
    return len(get_columns(change)[0])


def filter_rows[C: Change](change: C, mask: Iterable[bool]) -> C:
    is_selected = list(mask)
    return type(change)(*(list(compress(column, is_selected)) for column in get_columns(change)))


def exclude_users[C: Change](change: C, user_ids: set[str]) -> C:
    """Return the rows that name none of `user_ids`. `change` must have a user column."""
    return filter_rows(change, map(user_ids.isdisjoint, zip(*get_user_columns(change), strict=True)))
