"""The request and response schemas of the records, derived from their declarations in `store/records/`."""

from collections.abc import Iterable, Iterator, Sequence
from operator import attrgetter
from typing import Annotated, Any, Literal, NotRequired, TypedDict

import pydantic
from pydantic import BeforeValidator, StringConstraints, create_model

from kithrec.service.schemas.fields import LIST_CONSTRAINTS, NO_NUL, Id, RequestModel, Timestamp, wrap_in_list
from kithrec.store.backends.database import Row
from kithrec.store.queries.user_record import USER_LISTS, UserList, UserRecord
from kithrec.store.records import USERS
from kithrec.store.records.declaration import Field, FieldType, RecordKind

RESPONSE_TYPES: dict[FieldType, Any] = {
    "user_id": str,
    "item_id": str,
    "flag": bool,
    "text": str,
    "text_list": list[str],
    "number": float | None,
    "timestamp": float | None,
}


def _get_request_type(field: Field) -> Any:
    match field.type:
        case "user_id" | "item_id":
            return Id
        case "flag":
            return bool
        case "text":
            return Annotated[str, StringConstraints(max_length=field.limit, pattern=NO_NUL)]
        case "text_list":
            return Annotated[list[Id], pydantic.Field(max_length=field.limit, fail_fast=True)]
        case "number":
            return Annotated[float, pydantic.Field(allow_inf_nan=False, ge=-field.limit, le=field.limit)]
        case "timestamp":
            return Timestamp


def _add_zero_flags(fields: Iterable[Field]) -> Iterator[Field]:
    for field in fields:
        yield field
        if field.zero_flag:
            yield field.zero_flag


def create_body_type(kind: RecordKind) -> Any:
    """Return the type of a POST body: one row, which reaches the route as a list of one, or a list of rows."""
    definitions: dict[str, Any] = {
        field.name: (_get_request_type(field), pydantic.Field(description=field.description))
        if field.is_key
        else (_get_request_type(field) | None, pydantic.Field(None, description=field.description))
        for field in _add_zero_flags(kind.fields)
    }
    description = "A field that is absent or null keeps its value." if kind.merge_rule == "by_field" else None
    row: Any = create_model(f"{kind.row_type.__name__}Row", __base__=RequestModel, __doc__=description, **definitions)
    rows: Any = Annotated[list[row], LIST_CONSTRAINTS]
    return Annotated[rows, BeforeValidator(wrap_in_list, json_schema_input_type=row | rows)]


def convert_body(kind: RecordKind, body: Sequence[RequestModel]) -> list[Row]:
    """Return a validated body as rows for the store."""
    rows: list[Row] = list(map(attrgetter(*kind.row_type._fields), body))
    for index, field in enumerate(kind.fields):
        if field.zero_flag:
            rows = [
                (*row[:index], 0.0, *row[index + 1 :]) if is_set and row[index] is None else row
                for row, is_set in zip(rows, map(attrgetter(field.zero_flag.name), body), strict=True)
            ]
    return rows


def _create_typed_dict(name: str, types: dict[str, Any]) -> Any:
    return TypedDict(name, types)  # type: ignore[operator]


def _create_list_type(user_list: UserList) -> Any:
    if user_list.kind.merge_rule == "set":
        return list[str]
    types = {field.name: RESPONSE_TYPES[field.type] for field in _add_zero_flags(user_list.other_fields)}
    row = _create_typed_dict(f"Stored{user_list.kind.row_type.__name__}", types)
    return list[row]  # type: ignore[valid-type]


def _format_list(user_list: UserList, rows: list[Any]) -> list[Any]:
    if user_list.kind.merge_rule == "set":
        return rows
    columns = {}
    for field in user_list.other_fields:
        columns[field.name] = list(map(attrgetter(field.name), rows))
        if field.zero_flag:
            columns[field.zero_flag.name] = [value == 0 for value in columns[field.name]]
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


RemovalKind: Any = Literal[tuple(name for name, user_list in USER_LISTS.items() if user_list.kind.has_removals)]


class StoredRemoval(TypedDict):
    kind: Annotated[RemovalKind, pydantic.Field(description="The list that the entry was removed from")]
    target_id: Annotated[str, pydantic.Field(description="The item or the other user")]
    removed_at: Annotated[
        float | None, pydantic.Field(description="Epoch seconds; null if an import removed it, or the time is unknown")
    ]


StoredUser = _create_typed_dict(
    "StoredUser",
    {
        **{field.name: RESPONSE_TYPES[field.type] for field in USERS.fields},
        "erased": bool,
        **{name: _create_list_type(user_list) for name, user_list in USER_LISTS.items()},
        "removals": NotRequired[
            Annotated[list[StoredRemoval], pydantic.Field(description="Present if any deletion is recorded")]
        ],
    },
)


def format_user_record(record: UserRecord) -> dict[str, Any]:
    """Return `record` as a StoredUser."""
    user = {**record.settings._asdict(), "erased": record.erased}
    user |= {name: _format_list(user_list, record.lists[name]) for name, user_list in USER_LISTS.items()}
    if record.removals:
        user["removals"] = [removal._asdict() for removal in record.removals]
    return user
