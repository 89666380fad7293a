"""Deciding which column holds which field."""

import re
from collections.abc import Mapping, Sequence

from kithrec.store.files.kinds import Field, Kind, normalize_name
from kithrec.store.files.mapping.content import BOOLEAN, CERTAIN_TIME, TIME, holds_mostly, is_event_type
from kithrec.store.files.options import Options
from kithrec.store.files.readers.raw_table import AmbiguousInputError, RawTable

INDEX_NAME = re.compile(r"|unnamed0|index|indexlevel0")
DEFAULT_NAME = re.compile(r"((v|x|c|col|column|field)?\d+)?")  # what data frames call columns that have no name
UNRELATED_TIME = re.compile(
    r".*(id|isbn\d*|ean|upc|barcode|phone|number)"
    r"|.*(releas|publi|premier|air(ed|date)|birth|born|dob|join|regist|signup|expir|due|until).*"
)


def _candidates(field: Field, names: Mapping[int, str]) -> list[int]:
    for pattern in (normalize_name(field.name), *field.patterns):
        if found := [column for column, name in names.items() if re.fullmatch(pattern, name)]:
            return found
    return []


def by_name(kind: Kind, names: Sequence[str], given: Mapping[str, int | None]) -> dict[str, list[int]]:
    """Return the columns that fit each field best. More than one is an ambiguity."""
    free = {column: normalize_name(name[:100]) for column, name in enumerate(names) if column not in given.values()}
    fields = [field for field in kind.fields if field.name not in given]
    found = {name: [column] for name, column in given.items() if column is not None}
    for last_resort in (False, True):
        for field in fields:
            if field.name in found:
                continue
            columns = _candidates(Field(field.name, field.holds, (field.last_resort,)) if last_resort else field, free)
            if columns:
                found[field.name] = columns
                free = {column: name for column, name in free.items() if column not in columns}
    return found


def list_data_columns(table: RawTable) -> list[int]:
    """Return the column indices, less a data frame's index: an unnamed first column beside named ones."""
    has_index = any(table.names[1:]) and INDEX_NAME.fullmatch(normalize_name(table.names[0]))
    return list(range(bool(has_index), len(table.names)))


def is_positional(table: RawTable) -> bool:
    """Return whether the columns have no meaningful names."""
    return all(DEFAULT_NAME.fullmatch(normalize_name(table.names[column])) for column in list_data_columns(table))


def _by_position(
    kind: Kind, table: RawTable, given: Mapping[str, int | None], options: Options
) -> dict[str, list[int]]:
    found = {name: [column] for name, column in given.items() if column is not None}
    if set(kind.keys) <= set(found):
        return found
    columns = list_data_columns(table)
    if len(columns) > len(kind.positions) or not all(map(table.get_values, columns[: len(kind.keys)])):
        columns = [column for column in columns if table.get_values(column)]  # the separator is repeated
    free = [column for column in columns if column not in given.values()]
    if "event_type" in kind.positions and "event_type" not in given:
        found["event_type"] = [column for column in free if holds_mostly(table.get_values(column), is_event_type)]
        free = [column for column in free if column not in found["event_type"]]
    after_text = free[sum(name not in given for name in kind.positions[:2]) :]  # ids, and an item's title
    times = [column for column in after_text if holds_mostly(table.get_values(column), TIME.fullmatch)]
    if times and "timestamp" in kind.positions and "timestamp" not in given:
        found["timestamp"] = times
    free = [column for column in free if column not in times]
    # A field that the operator left out still has its position.
    fields = [name for name in kind.positions if name not in options.constants and not found.get(name)]
    if len(free) > len(fields):
        problem = f"The file has no header, and more columns than {', '.join(kind.positions)}."
        raise _create_error(kind, table, problem, kind.keys[0])
    return found | {name: [column] for name, column in zip(fields, free, strict=False) if name not in given}


def _find_times(table: RawTable, found: Mapping[str, list[int]]) -> list[int]:
    """Return the unused columns that hold dates, whatever they are called."""
    return [
        column
        for column in list_data_columns(table)
        if not any(column in columns for columns in found.values())
        and not UNRELATED_TIME.fullmatch(normalize_name(table.names[column]))
        and holds_mostly(table.get_values(column), CERTAIN_TIME.fullmatch)
    ]


def _create_error(kind: Kind, table: RawTable, problem: str, field: str) -> AmbiguousInputError:
    fields = ", ".join(field.name for field in kind.fields if field.holds != "fingerprint")
    return AmbiguousInputError(
        f"{problem} Say which column to use, by name or number: --column {field}=COLUMN. "
        f"The fields of {kind.name} are {fields}."
        + " If the first row is data, add --no-header."
        * (table.is_grid and any(table.names))
    )


def resolve_flags(kind: Kind, table: RawTable, options: Options) -> dict[str, int | None]:
    """Return the column index that the operator gave each field, or None for a field that has no column."""
    given: dict[str, int | None] = {}
    for field, reference in {**options.columns, **dict.fromkeys(options.constants, "")}.items():
        is_opt_out = field == "event_type" and options.columns.get(field) == ""
        if field not in (known.name for known in kind.fields) and not is_opt_out:
            raise _create_error(kind, table, f"There is no field {field!r}.", "FIELD")
        names = list(enumerate(table.names))
        named = [column for column, name in names if name == reference] or [
            column for column, name in names if name and normalize_name(name) == normalize_name(reference)
        ]
        is_number = reference.isdecimal() and 1 <= int(reference) <= len(names)
        if not reference:
            given[field] = None
        elif len(named) == 1 and not (is_number and is_positional(table)):
            given[field] = named[0]
        elif is_number:
            given[field] = int(reference) - 1
        else:
            raise _create_error(kind, table, f"The file has no single column {reference!r}.", field)
    if len(chosen := [column for column in given.values() if column is not None]) > len(set(chosen)):
        raise _create_error(kind, table, "Two fields were given the same column.", "FIELD")
    return given


def choose_columns(kind: Kind, table: RawTable, given: Mapping[str, int | None], options: Options) -> dict[str, int]:
    """Return the column index of each field that the file has."""
    if is_positional(table):
        found = _by_position(kind, table, given, options)
    else:
        found = by_name(kind, table.names, given)
        if "timestamp" in kind.positions and "timestamp" not in {*found, *given}:
            found["timestamp"] = _find_times(table, found)
    if "rating" in found and "count" not in given:
        found.pop("count", None)
    for field in kind.fields:
        if len(found.get(field.name, ())) > 1:
            raise _create_error(kind, table, f"More than one column could be {field.name}.", field.name)
        if field.holds in ("id", "event") and not found.get(field.name) and field.name not in options.constants:
            has_booleans = any(holds_mostly(table.get_values(n), BOOLEAN.fullmatch) for n in range(len(table.names)))
            problem = f"No column is clearly {field.name}{', and a column of booleans holds no ids' * has_booleans}."
            problem += f" If it is the same in every row, add --constant {field.name}=VALUE."
            raise _create_error(kind, table, problem, field.name)
    if not (columns := {field.name: found[field.name][0] for field in kind.fields if found.get(field.name)}):
        raise _create_error(kind, table, "No field has a column.", "FIELD")
    return columns
