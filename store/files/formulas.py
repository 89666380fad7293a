"""Text that a spreadsheet would run as a formula is written behind an apostrophe, and read back without it."""

import re

# Apostrophes that were there already get one more, so that reading is exact.
FORMULA = r"\x27*([ \n]*[-=+@\t\r]|ObjectId\()"
# ="007" keeps leading zeros in a spreadsheet, and MongoDB's CSV has ObjectId(...).
OBJECT_ID = r'ObjectId\(["\x27]?(\w*)["\x27]?\)'
WRAPPED = rf'^(?:="(.*)"|{OBJECT_ID})$'


def guard(text: str) -> str:
    return f"'{text}" if re.match(FORMULA, text) else text


def guarded(text: str) -> str:
    """`guard` in SQL."""
    return f"CASE WHEN regexp_matches({text}, '^{FORMULA}') THEN '''' || {text} ELSE {text} END"


def unwrap_cell(text: str) -> str:
    """Return SQL that undoes `guard`, or else takes the value out of `WRAPPED`."""
    return f"""CASE
        WHEN prefix({text}, '''') AND regexp_matches({text}, '^.{FORMULA}') THEN {text}[2:]
        WHEN prefix({text}, '="') OR prefix({text}, 'ObjectId(')
            THEN nullif(regexp_replace({text}, '{WRAPPED}', '\\1\\2'), '')
        ELSE {text}
    END"""
