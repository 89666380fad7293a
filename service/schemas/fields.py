"""The field types of requests, with their limits."""

import re
from datetime import UTC, datetime
from typing import Annotated, Any
from urllib.parse import unquote

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, StringConstraints, WithJsonSchema, model_validator

from kithrec.community.ids import MAX_ID_LENGTH
from kithrec.store.records.items import MAX_CATEGORIES

MAX_ROWS = 10_000
MAX_BODY_BYTES = 10 * 2**20
MAX_FIELDS = 20
MAX_LIMIT = 1_000
MAX_CURSOR_LENGTH = 20_000
NO_NUL = r"^[^\x00]*$"  # PostgreSQL cannot store it
COMPACT_DATE = re.compile(r"((?:19|20)\d{6})(?:\.0*)?")  # as seconds, it would be a time in August 1970


def _convert_integer_to_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _decode_path_segment(segment: str) -> str:
    try:
        return unquote(segment, errors="strict")
    except UnicodeError:
        raise ValueError("Text should be percent-encoded UTF-8") from None


def _parse_timestamp(value: object) -> object:
    if isinstance(value, int | float) and 19_000_000 <= value < 21_000_000:
        value = str(value)  # it may be a COMPACT_DATE
    if not isinstance(value, str):
        return value
    compact_date = COMPACT_DATE.fullmatch(value)
    if not compact_date and value.removeprefix("-").replace(".", "", 1).isdecimal():
        return float(value)
    try:
        parsed = datetime.fromisoformat(compact_date[1] if compact_date else value)
    except ValueError:
        if compact_date:
            raise ValueError(f"{compact_date[1]} is read as YYYYMMDD, and is not a valid date") from None
        raise ValueError("Input should be epoch seconds or ISO 8601") from None
    return parsed.replace(tzinfo=parsed.tzinfo or UTC).timestamp()


def wrap_in_list(value: object) -> object:
    return value if isinstance(value, list) else [value]


# A constraint also makes pydantic reject lone surrogates.
Name = Annotated[str, StringConstraints(min_length=1, max_length=MAX_ID_LENGTH, pattern=NO_NUL)]
Id = Annotated[Name, BeforeValidator(_convert_integer_to_text, json_schema_input_type=Name | int)]
# Paths are routed undecoded, so that an id's %2F is never taken for a slash.
PathId = Annotated[Name, BeforeValidator(_decode_path_segment)]
# Validation stops at a list's first error: describing a million would block every other request for seconds.
LIST_CONSTRAINTS = Field(max_length=MAX_ROWS, fail_fast=True)
Ids = Annotated[list[Id], LIST_CONSTRAINTS]
Categories = Annotated[list[Id], Field(max_length=MAX_CATEGORIES, fail_fast=True)]
Cursor = Annotated[str, StringConstraints(max_length=MAX_CURSOR_LENGTH)]
Limit = Annotated[int, Field(ge=1, le=MAX_LIMIT)]
Timestamp = Annotated[
    float,
    Field(allow_inf_nan=False, ge=0),
    BeforeValidator(_parse_timestamp),
    WithJsonSchema({"anyOf": [{"type": "number", "minimum": 0}, {"type": "string", "format": "date-time"}]}),
]


def _remove_defaults(schema: dict[str, Any]) -> None:
    """Generated clients send a schema's defaults as if the caller had set them, which overrides the query's options."""
    for property_schema in schema["properties"].values():
        property_schema.pop("default", None)


class RequestModel(BaseModel):
    """A request body's object. Unknown fields are errors: a misspelt "rating" would turn a dislike into a like."""

    model_config = ConfigDict(extra="forbid", strict=True, json_schema_extra=_remove_defaults)

    @model_validator(mode="before")
    @classmethod
    def _check_field_count(cls, value: object) -> object:
        if isinstance(value, dict) and len(value) > MAX_FIELDS:
            raise ValueError(f"Object should have only these fields: {', '.join(cls.model_fields)}")
        return value
