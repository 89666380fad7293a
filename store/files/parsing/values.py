"""The parser of each type of field."""

from collections.abc import Mapping

from kithrec.community.ids import MAX_ID_LENGTH
from kithrec.store.files.feedback import EVENT_TYPES, RATING_WORDS, RELATION_WORDS, WORD_SEPARATORS, normalize_word
from kithrec.store.files.kinds import Field
from kithrec.store.files.options import Options
from kithrec.store.files.parsing.dates import parse_dates
from kithrec.store.files.parsing.field_parser import FieldParser, missing
from kithrec.store.files.parsing.lists import parse_text_list
from kithrec.store.files.scratch import Scratch, literal

FINGERPRINT_PREFIX = "erased:"  # keeps a spreadsheet from rounding the number
THOUSANDS = r"[-+]?[1-9]\d{0,2},\d{3}"


def _text(name: str, limit: int) -> list[tuple[str, str]]:
    return [
        (f"strlen({name}) > {limit} AND length({name}) > {limit}", f"is over {limit:,} characters long"),
        (f"contains({name}, chr(0))", "holds a NUL character"),
    ]


def _look_up_meaning(name: str, words: Mapping[str, str], overrides: Mapping[str, str]) -> str:
    """Return SQL for the meaning of a field's text. `overrides` come first, and may also be numbers."""
    number, word = f"try_cast({name} AS DOUBLE)", f"regexp_replace(lower({name}), '{WORD_SEPARATORS}', '', 'g')"
    words = {**words, **{normalize_word(text): meaning for text, meaning in overrides.items()}}
    by_number = (f"WHEN {number} = try_cast({literal(text)} AS DOUBLE) THEN '{to}'" for text, to in overrides.items())
    by_word = f"(MAP {{{', '.join(f'{literal(text)}: {literal(to)}' for text, to in words.items())}}})[{word}]"
    return f"CASE {' '.join(by_number)} WHEN {number} IS NULL THEN {by_word} END"


def _number(scratch: Scratch, name: str, how: str, meaning: str | None, limit: int | None = None) -> FieldParser:
    """With no `limit`, only the number's sign matters."""
    decimal = f"regexp_full_match({name}, '[-+]?\\d*,\\d+') AND NOT regexp_full_match({name}, '{THOUSANDS}')"
    decimal_commas = scratch.value(f"SELECT bool_or({decimal}) FROM given WHERE contains({name}, ',')")
    text = f"replace({name}, '−', '-')"
    if limit is None:  # so grouped digits and true or false will do
        cleaned = f"regexp_replace({text}, '(\\d)[,. \u00a0]+(\\d)', '\\1\\2', 'g')"
        value = f"coalesce(try_cast({name} AS DOUBLE), try_cast({cleaned} AS DOUBLE), try_cast({name} AS BOOLEAN)::INT)"
    else:
        text = f"replace({text}, ',', '.')" if decimal_commas else text
        value = f"coalesce(try_cast({name} AS DOUBLE), try_cast({text} AS DOUBLE))"
        how += " with decimal commas" * bool(decimal_commas)
    unread = f"{name}_value IS NULL AND NOT {missing(name)}"
    if meaning:
        value, unread = f"CASE WHEN meaning IS NULL THEN {value} END", f"{unread} AND meaning IS NULL"
    checks = [
        (f"{unread} AND regexp_full_match({name}, '{THOUSANDS}')", "could be thousands or decimals; drop the comma"),
        (
            f"{unread} OR NOT isfinite({name}_value) OR {name}_value IS NOT NULL AND contains({name}, '_')",
            "is not a number",
        ),
    ]
    if limit is not None:
        checks += [(f"abs({name}_value) > {limit}", f"is beyond {limit:g}")]
    return FieldParser(how, value, checks, meaning)


def _flag(name: str) -> FieldParser:
    words = (
        f"CASE lower({name}) WHEN 'on' THEN true WHEN 'off' THEN false WHEN '1.0' THEN true WHEN '0.0' THEN false END"
    )
    unread = f"{name}_value IS NULL AND NOT {missing(name)}"
    return FieldParser(
        "true or false", f"coalesce(try_cast({name} AS BOOLEAN), {words})", [(unread, "is not true or false")]
    )


def create_parser(scratch: Scratch, field: Field, column_name: str, unit: str, options: Options) -> FieldParser:
    name = field.name
    match field.holds:
        case "id":
            return FieldParser("text", name, [(f"{name} IS NULL", "is empty"), *_text(name, MAX_ID_LENGTH)])
        case "number":
            meaning = _look_up_meaning(name, RATING_WORDS, options.meanings) if name == "rating" else None
            return _number(scratch, name, "numbers", meaning, limit=field.limit)
        case "event":
            meaning = _look_up_meaning(name, EVENT_TYPES, options.meanings)
            return FieldParser("event types", name, [(f"{name} IS NULL", "is empty")], meaning)
        case "strength" if name == "count":
            return _number(scratch, name, "counts, which are not ratings: any above 0 is a like", None)
        case "strength":
            meaning = _look_up_meaning(name, RELATION_WORDS, options.meanings)
            return _number(scratch, name, "numbers: only those above 0 are trust", meaning)
        case "time":
            return parse_dates(scratch, name, unit, options)
        case "flag":
            return _flag(name)
        case "text":
            return FieldParser("text", name, _text(name, field.limit))
        case "text_list":
            return parse_text_list(scratch, field, column_name, options.category_separator)
        case "fingerprint":
            value = f"try_cast(regexp_extract({name}, '^{FINGERPRINT_PREFIX}(-?\\d+)$', 1) AS BIGINT)"
            return FieldParser("erased users", value, [(f"{name}_value IS NULL AND {name} IS NOT NULL", "is damaged")])
