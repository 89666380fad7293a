"""Checks of the table's shape and of the column mapping, on the sample of rows."""

import re
from collections.abc import Mapping

from kithrec.store.files.feedback import RELATION_WORDS, normalize_word, parse_feedback
from kithrec.store.files.kinds import EVENT, ITEMS, RATINGS, TRUST, USERS, Kind, normalize_name
from kithrec.store.files.mapping.columns import by_name, is_positional, list_data_columns
from kithrec.store.files.mapping.content import BOOLEAN, CERTAIN_TIME, holds_mostly, is_event_type
from kithrec.store.files.options import Options
from kithrec.store.files.readers.layout import has_numbered_columns
from kithrec.store.files.readers.raw_table import AmbiguousInputError, RawTable

MAX_RAGGED_SHARE = 0.1  # fewer rows of another length are taken for damaged lines, and are rejected alone
NOT_IDS = {
    "booleans": BOOLEAN.fullmatch,
    "dates": re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:.*)?|\d\d?/\d\d?/\d{4}.*").fullmatch,
}
DECIMAL = re.compile(r"-?\d+[.,]\d{1,2}")
MIN_PATTERN_ROWS = 5  # fewer rows show a pattern by chance too often
RATING_NAME = re.compile(r"rating|score|stars|vote|grade")
RATING_TEXT = re.compile(r"[-+]?\d.{0,20}|[★☆⭐*]+")
SMALL_NUMBER = re.compile(r"[-+]?(\d\d?|100)([.,]\d+)?( ?/ ?\d+| stars?| ?%)?|[★☆⭐]+")
NOT_RATING_NAME = re.compile(
    r"age|row|unnamed0\d*|.*(id|index|position|rank|order|version|page|category|gender|session|season|episode|size"
    r"|period|year|month|week|day|hour|minute|second|time|duration|price|amount|cost|total|count|qty)s?"
)


def check_shape(kind: Kind, table: RawTable, given: Mapping[str, int | None], options: Options) -> None:
    """Raise if the rows are not a table of this `kind`, however its columns are mapped."""
    if not any(table.names) and table.sample:
        first_row, width = table.sample[0], len(table.names)
        if (
            options.header is None
            and width > 2
            and has_numbered_columns(first_row)
            and "spaces" not in table.description
        ):
            raise AmbiguousInputError("The first row may be data or column numbers. Add --header or --no-header.")
        ragged_count = sum(len(row) < width or any(row[width:]) for row in table.sample)
        if kind is not ITEMS and not given and ragged_count > MAX_RAGGED_SHARE * len(table.sample):
            raise AmbiguousInputError(
                f"The rows have unequal lengths, as in an adjacency list. Write one {' and one '.join(kind.keys)} to a "
                "row. If the odd rows are damaged, name the columns with --column FIELD=NUMBER to reject only those."
            )
        if kind in (ITEMS, USERS) and not given and width == 3 and "split at tabs" in table.description:
            _check_doubled_tabs(kind, table)
    if kind is RATINGS and "event_type" not in given:
        _check_event_types(table, by_name(kind, table.names, given))


def _check_doubled_tabs(kind: Kind, table: RawTable) -> None:
    """Raise if no row fills both columns after the id, because an empty column 2 may be a repeated separator."""
    if not any(len(row) > 2 and all(row[1:3]) for row in table.sample):
        key, second_field, third_field = kind.positions
        raise AmbiguousInputError(
            f"Column 3 is {second_field} if the tabs are doubled, or {third_field} if {second_field} is empty. Add "
            f"--column {key}=1, and --column {second_field}=3 or --column {third_field}=3."
        )


def _check_event_types(table: RawTable, named: Mapping[str, list[int]]) -> None:
    ratings = table.get_values(named["rating"][0]) if "rating" in named else []
    is_all_rated = len(ratings) == len(table.sample)
    for column, name in enumerate(map(normalize_name, table.names)):
        if not (values := table.get_values(column)) or any(column in columns for columns in named.values()):
            continue
        has_event_name, has_event_types = bool(re.fullmatch(EVENT, name)), holds_mostly(values, is_event_type)
        if is_all_rated:  # no row defaults to a like, so a column such as `shelf` with the value `read` is harmless
            is_event = (has_event_name or name in ("type", "kind")) and (has_event_types or set(ratings) == {"0"})
        else:
            is_event = has_event_name or (has_event_types and not all(map(parse_feedback, values)))
        if is_event:
            raise AmbiguousInputError(
                f"The values of {table.format_label(column)} are event types, and not every event is a like. Use "
                f"`kithrec import events`, with --column event_type={column + 1} if it asks. To ignore the event "
                "types, add --column event_type= and name the other columns with --column."
            )


def _is_attribute(table: RawTable, column: int, id_column: int) -> bool:
    """Return whether repeated ids in `id_column` always have the same value in `column`, as with a user's age."""
    pairs = [(row[id_column], row[column]) for row in table.sample if len(row) > max(column, id_column)]
    return len(set(pairs)) == len(dict(pairs)) <= len(pairs) - MIN_PATTERN_ROWS


def _resembles_ratings(table: RawTable, column: int, columns: Mapping[str, int]) -> bool:
    name, values = normalize_name(table.names[column]), table.get_values(column)
    if holds_mostly(values, CERTAIN_TIME.fullmatch):
        return False
    if RATING_NAME.search(name):
        return holds_mostly(values, lambda value: RATING_TEXT.fullmatch(value) or parse_feedback(value))
    id_columns = [columns[key] for key in RATINGS.keys if key in columns]
    if NOT_RATING_NAME.fullmatch(name) or any(_is_attribute(table, column, id_column) for id_column in id_columns):
        return False
    if holds_mostly(values, parse_feedback):
        return any(parse_feedback(value) == "dislike" for value in values)
    is_numeric = sum(not SMALL_NUMBER.fullmatch(value) for value in values) <= len(values) / 10
    return is_numeric and len(set(values)) > 1 and "count" not in columns  # beside a count, it is another counter


def _describe_non_ids(table: RawTable, columns: Mapping[str, int], key: str, *, is_given: bool) -> str | None:
    """Return what the column of `key` holds, if that is plainly not ids."""
    column, values = columns[key], table.get_values(columns[key])
    if column in table.nested_columns and holds_mostly(values, lambda value: value.startswith("{")):
        return "JSON objects"
    if is_given or normalize_name(table.names[column]).endswith("id"):
        return None
    if is_positional(table) and holds_mostly(values, DECIMAL.fullmatch):
        return "decimal numbers"
    if is_positional(table) and len(values) >= MIN_PATTERN_ROWS:
        others = [value for field in columns if field != key for value in table.get_values(columns[field])]
        is_binary = column > 0 and set(values) == {"0", "1"} and not any(map(str.isdecimal, others))
        if is_binary or set(values) == {"t", "f"}:
            return "booleans"
        # Where the supposed ratings are large numbers, they are more likely the ids.
        ratings = table.get_values(columns["rating"]) if "rating" in columns else []
        if holds_mostly(ratings, lambda value: value.isdecimal() and len(value) > 2):
            if values == [str(index) for index in range(len(values))]:
                return "row numbers"
            if key == "item_id" and all(map(str.isalpha, values)) and 2 * len(set(values)) <= len(set(ratings)):
                return "a few words, which may be event types for `kithrec import events`,"
    return next((content for content, predicate in NOT_IDS.items() if holds_mostly(values, predicate)), None)


def check_mapping(kind: Kind, table: RawTable, columns: Mapping[str, int], given: Mapping[str, int | None]) -> None:
    """Raise if an inferred id column holds no ids, or if an unused column would change what a row means."""
    for key in kind.keys:
        if key in columns and (content := _describe_non_ids(table, columns, key, is_given=key in given)):
            raise AmbiguousInputError(
                f"{key} would be {table.format_label(columns[key])}, but a column of {content} holds no ids. Name the "
                f"ids' columns with --column FIELD=COLUMN. If every row is about one user, add --constant "
                f"{kind.keys[0]}=ID."
            )
    field = "rating" if kind is RATINGS else "value"
    if kind not in (RATINGS, TRUST) or field in {*columns, *given}:
        return
    for column in sorted(set(list_data_columns(table)) - set(columns.values())):
        label = table.format_label(column)
        if kind is TRUST:
            is_suspect = any(RELATION_WORDS.get(normalize_word(value)) == "skip" for value in table.get_values(column))
        else:
            is_suspect = _resembles_ratings(table, column, columns)
        if is_suspect:
            reference = column + 1 if is_positional(table) or not table.names[column].isidentifier() else None
            raise AmbiguousInputError(
                f"Every row would count as {'a like' if kind is RATINGS else 'trust'}, but the unused {label} looks "
                f"like its {field}. Add --column {field}={reference or table.names[column]} to use it, or --column "
                f"{field}= to ignore it."
            )
