"""The types in which a kind of record is declared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_type_hints

from kithrec.community.changes import Change

FieldType = Literal["user_id", "item_id", "flag", "text", "text_list", "number", "timestamp"]
MergeRule = Literal[
    "latest_timestamp",  # ratings only: `writes/rating_conflicts.py` chooses between whole rows
    "set",  # the row is a pair of ids, which is stored or not
    "by_field",  # each field that is not None replaces the stored value
]
DEFAULTS: dict[FieldType, object] = {"flag": False, "text": "", "text_list": ()}


@dataclass(frozen=True)
class Field:
    """The annotation of one field of a row type. The fields that hold ids come first, and are the record's key."""

    type: FieldType
    description: str | None = None  # for /openapi.json
    limit: int = 0  # the maximum length of a text or a text_list, or the maximum magnitude of a number
    is_logged: bool = True  # whether the change log and snapshots hold it, which they must if ranking needs it
    is_control: bool = False  # a flag that stays set when `import --replace` lacks the row
    listed_as: str | None = None  # the list of `GET /users/{id}` that shows the rows with the user's id in this field
    zero_flag: Field | None = None  # a flag that clients may send in place of a value of 0
    column: str = ""  # the table's column, by default `name`
    name: str = ""  # taken from the row type

    @property
    def is_key(self) -> bool:
        return self.type in ("user_id", "item_id")

    @property
    def default(self) -> object:
        """The value of a field that was never set."""
        return DEFAULTS.get(self.type)


@dataclass(frozen=True, eq=False)
class RecordKind:
    name: str  # of the routes, the table `kithrec_<name>`, the log entries, and the argument of import and export
    row_type: Any  # a NamedTuple whose fields are each annotated with a Field
    merge_rule: MergeRule
    put_change: type[Change]  # has one column for each of `logged_fields`, in their order
    delete_change: type[Change] | None  # has the key's columns; with None, `put_change` logs the defaults
    put_description: str  # of POST /<name>
    examples: Sequence[Mapping[str, object] | Sequence[Mapping[str, object]]]  # bodies of POST /<name>
    delete_description: str = ""  # of DELETE /<name>, which exists if `has_removals`
    has_permanent_removals: bool = False  # removal records never expire, and readers of the log keep them too

    def __post_init__(self) -> None:
        if any(field.is_key for field in self.value_fields):
            raise TypeError(f"In {self.name}, the fields that hold ids must come first.")
        if self.merge_rule == "set" and (self.value_fields or len(self.key_fields) != 2):
            raise TypeError(f"In {self.name}, the merge rule `set` needs exactly two ids and no other field.")
        for field in self.value_fields:
            if field.type in ("text", "text_list", "number") and not field.limit:
                raise TypeError(f"In {self.name}, the field {field.name} needs a limit.")

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        hints = get_type_hints(self.row_type, include_extras=True)
        fields: dict[str, Field] = {name: hint.__metadata__[0] for name, hint in hints.items()}
        return tuple(replace(field, name=name, column=field.column or name) for name, field in fields.items())

    @cached_property
    def key_fields(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.is_key)

    @cached_property
    def value_fields(self) -> tuple[Field, ...]:
        return self.fields[len(self.key_fields) :]

    @cached_property
    def logged_fields(self) -> tuple[Field, ...]:
        return tuple(field for field in self.fields if field.is_logged)

    @cached_property
    def user_indices(self) -> tuple[int, ...]:
        """The indices in a row of the fields that name a user."""
        return tuple(index for index, field in enumerate(self.fields) if field.type == "user_id")

    @property
    def has_removals(self) -> bool:
        """Whether a live write can delete a row, which leaves a removal record."""
        return self.merge_rule != "by_field"
