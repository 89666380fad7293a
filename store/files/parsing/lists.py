"""Cells that hold lists: an item's categories, or a user's friends."""

import ast
import csv
import re
from contextlib import suppress

import orjson
import pyarrow as pa

from kithrec.community.ids import MAX_ID_LENGTH
from kithrec.store.files.kinds import Field, Kind, normalize_name
from kithrec.store.files.parsing.field_parser import FieldParser
from kithrec.store.files.scratch import Scratch

NONE = {"", "(no genres listed)", "NULL"}
NO_IDS = {"None", "null", "nan", "NaN"}
PLURAL_NAME = re.compile(r".*([^s]s|list|following)")
SPACED_IDS = r"[^ \d]*\d[^ ]*( +[^ \d]*\d[^ ]*)+"  # words with no digits may be one person's name
LIST_TEXT = rf"^[\[{{]|[,;|]|^({SPACED_IDS}|{'|'.join(sorted(NO_IDS))})$"
MIN_KNOWN_SHARE = 0.25  # of the parts of a list, where only their being ids elsewhere shows that it is one
QUOTED = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\"""")
# What is left of a list without its quoted names, as NumPy, R and Python's sets and tuples print it.
LIST_SYNTAX = re.compile(r"(array\(|c)?[\[({][\s,\[\]]*[\])}](, dtype=.*\))?")


def _separator(texts: list[str], column_name: str) -> str | None:
    if column_name.endswith(":token_seq"):
        return " "
    # One `category` may well be "Home, Garden & Tools".
    candidates = "|" if normalize_name(column_name).endswith(("category", "categoryname")) else "|;,"
    return next((char for char in candidates if any(char in text for text in texts if text[0] not in "[{")), None)


def _names(value: object) -> list[str]:
    """Catalogues also nest their lists, or list objects that have a name."""
    if isinstance(value, list):
        return [name for part in value for name in _names(part)]
    if isinstance(value, dict) and "name" in value:
        return _names(value["name"])
    if type(value) not in (str, int):
        raise TypeError
    return [str(value).encode().decode()] * (value != "")  # encoding refuses a lone surrogate


def split(text: str, separator: str | None) -> list[str]:
    """Lists as JSON, Python, NumPy, R and PostgreSQL write them are taken exactly."""
    # Python would join the names of ['a' 'b'] into one, so commas are put between them.
    is_list = text.endswith(("]", ")", "}")) and LIST_SYNTAX.fullmatch(QUOTED.sub("", text))
    literals = f"[{','.join(QUOTED.findall(text.partition(', dtype=')[0]))}]" if is_list else text
    if literals.startswith("["):
        for parse in (orjson.loads, ast.literal_eval):
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                return _names(parse(literals))
    if re.fullmatch(r"\[[\d\s]+\]", text):
        return text[1:-1].split()
    if text.startswith("[") and text.endswith("]") and ", " in text:  # Spark and Java quote nothing
        text, separator = text[1:-1], ","
    names = text.split(separator) if separator else [text]
    if text.startswith("{") and text.endswith("}") and text.isprintable():
        names = next(csv.reader([text[1:-1]], escapechar="\\"), [])
    return [name.strip() for name in names if name.strip() not in NONE]


def _read_texts(scratch: Scratch, field: str) -> list[str]:
    scratch.raise_memory_limit()
    return [text for (text,) in scratch.rows(f"SELECT DISTINCT {field} FROM given WHERE {field} IS NOT NULL")]


def _register_splits(scratch: Scratch, field: str, texts: list[str], lists: list[list[str]]) -> None:
    columns = {"text": pa.array(texts, pa.string()), "names": pa.array(lists, pa.list_(pa.string()))}
    scratch.db.register(f"{field}_splits", pa.table(columns))


def holds_id_lists(scratch: Scratch, kind: Kind, key: str, column_name: str) -> bool:
    """Return whether the text of `key` lists ids: its column's name is plural, or the parts are users of this file."""
    if column_name == key:
        return False
    if PLURAL_NAME.fullmatch(normalize_name(column_name)):
        return bool(scratch.value(f"SELECT bool_or(regexp_matches({key}, '{LIST_TEXT}')) FROM given"))
    if "item_id" in kind.keys:
        return False
    [other_key] = set(kind.keys) - {key}
    known_share = scratch.value(f"""
        SELECT avg((trim(part, ' []"''') IN (SELECT {other_key} FROM given))::INT)
        FROM given, unnest(regexp_split_to_array({key}, '[,;|]')) AS parts(part) WHERE regexp_matches({key}, '[,;|]')
    """)
    return bool((known_share or 0) > MIN_KNOWN_SHARE)


def expand_id_lists(scratch: Scratch, key: str) -> None:
    """Give each id in the lists of `key` a row of its own in `given`."""
    texts = _read_texts(scratch, key)
    separator = _separator(texts, "") or (" " if any(re.fullmatch(SPACED_IDS, text) for text in texts) else None)
    _register_splits(scratch, key, texts, [[] if text in NO_IDS else split(text, separator) for text in texts])
    scratch.db.execute(f"""
        CREATE OR REPLACE TABLE given AS SELECT * EXCLUDE (ids) REPLACE (unnest(ids) AS {key}) FROM (
            SELECT given.*, CASE WHEN problem IS NULL THEN names ELSE [{key}] END AS ids
            FROM given LEFT JOIN {key}_splits ON text = {key} ORDER BY line
        )
    """)


def parse_text_list(scratch: Scratch, field: Field, column_name: str, separator: str | None) -> FieldParser:
    texts = _read_texts(scratch, field.name)
    separator = separator or _separator(texts, column_name)
    _register_splits(scratch, field.name, texts, [split(text, separator) for text in texts])
    unfit = f"length(name) > {MAX_ID_LENGTH} OR contains(name, chr(0))"
    return FieldParser(
        f"names split at {separator!r}" if separator else "a name or a list of names",
        f"(SELECT names FROM {field.name}_splits AS splits WHERE splits.text = {field.name})",
        [
            (f"len({field.name}_value) > {field.limit}", f"holds more than {field.limit} names"),
            (
                f"len(list_filter({field.name}_value, lambda name: {unfit})) > 0",
                f"holds a name with a NUL or over {MAX_ID_LENGTH} characters",
            ),
        ],
    )
