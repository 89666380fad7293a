"""Reading a column of dates."""

import time

import duckdb

from kithrec.errors import KithrecError
from kithrec.store.files.options import Options
from kithrec.store.files.parsing.field_parser import FieldParser, missing
from kithrec.store.files.readers.raw_table import AmbiguousInputError
from kithrec.store.files.scratch import Scratch, literal
from kithrec.store.queries.statistics import DAY
from kithrec.store.writes.rating_conflicts import MAX_SECONDS_AHEAD

UNITS = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
# A number is in a finer unit if that puts it after 1985. As seconds it would be thousands of years ahead.
EARLIEST_FINE = 5e8
# Nobody rated anything in the first hours of 1970, so a column within this range counts days as spreadsheets do.
SERIAL_1970, SERIAL_2064 = 25_569, 60_000
EARLIEST_LIKELY = 1e8  # 1973
QUANTILE_SAMPLE_ROWS = 50_000
# A whole number in one of these ranges spells a date, in every format and whatever else its column holds.
COMPACT_FORMATS = {"%Y%m%d": (19e6, 21e6), "%Y%m%d%H%M": (197e9, 21e10), "%Y%m%d%H%M%S": (197e11, 21e12)}
ZERO_DATE = "0001-01-01"  # the zero time of Go and .NET
# Each rewrites a language's default format into one that is parsed below.
REWRITES = {
    r"^(?:[A-Za-z]{3} )?([A-Za-z]{3}) +(\d\d?) (\d\d:\S+(?: \S+)?) (\d{4})$": r"\1 \2 \4 \3",  # C, Ruby, Java
    r"^[A-Za-z]{3} ([A-Za-z]{3} \d\d \d{4} \S+) GMT([-+]\d{4}).*": r"\1 \2",  # JavaScript
    r"(:\d\d(?:\.\d+)?) ?(Z|[-+]\d\d:?\d\d)(?: [-+\w]+(?: m=\S+)?|\[.*\])?$": r"\1\2",  # Go, Java
}

CLOCKS = [
    f"{clock}{zone}"
    for clock in ("", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p")
    for zone in (("", "%z", " %z") if clock else ("",))
]
ORDERS = {"day-first": ["%d %m %y", "%d %m %Y"], "month-first": ["%m %d %y", "%m %d %Y"]}
UNMISTAKABLE = [
    "%d %b %y",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%a %d %b %Y",
    "%a %b %d %Y",
    "%A %B %d %Y",
    "%Y %m %d",
]
# Whatever stands between the three parts of a date becomes one space.
SPACED = r"""trim(regexp_replace(
    regexp_replace(
        translate({text}, ',' || chr(160) || chr(8239), '   '), '^(\w+)[-/. ]+(\w+)[-/. ]+(\w+)\s*', '\1 \2 \3 '
    ),
    ' ?(Z|UTC|GMT)$', '+00'
))"""
DAY_AND_MONTH = r"^(\d\d?)[-/. ]+(\d\d?)[-/. ]+\d\d"


def _parsed(text: str, formats: list[str]) -> str:
    """Formats with a zone are tried apart, as DuckDB gives one type for a whole list."""
    groups = ([form for form in formats if ("%z" in form) == zoned] for zoned in (False, True))
    tries = (f"try_strptime({text}, [{', '.join(map(literal, group))}])::TIMESTAMPTZ" for group in groups if group)
    return f"epoch_us(coalesce({', '.join(tries)})) / 1e6"


def define_number_column(field: str) -> str:
    """Return SQL for the column `<field>_number` of `given`, so that the text is cast only once."""
    return f"try_cast(replace({field}, ',', '.') AS DOUBLE) AS {field}_number"


def _numbers(scratch: Scratch, field: str, rows: str, named: str | None) -> tuple[list[str], str]:
    if named in UNITS:
        return [f"epoch {named}"], f"{field}_number / {UNITS[named]}"
    numbers = f"{rows} AND isfinite({field}_number)"
    tests = {
        form: f"{field}_number >= {start} AND {field}_number < {end} AND {field}_number = floor({field}_number)"
        for form, (start, end) in COMPACT_FORMATS.items()
    }
    # The percentiles of a sample are enough, and much cheaper.
    stride = scratch.value("SELECT count(*) FROM given") // QUANTILE_SAMPLE_ROWS + 1
    [(usual, high, has_compact)] = scratch.rows(f"""
        SELECT quantile_disc(n, [0.05, 0.5]) FILTER (NOT is_compact AND hash(line) % {stride} = 0),
            max(n) FILTER (NOT is_compact), bool_or(is_compact)
        FROM (SELECT {field}_number AS n, line, {" OR ".join(tests.values())} AS is_compact FROM {numbers})
    """)
    low, middle = usual or (high, high)
    forms, value = _infer_unit(field, low, middle, high) if high is not None else ([], "NULL")
    if not has_compact:
        return forms, value
    digits = f"{field}_number::BIGINT::VARCHAR"
    cases = (f"WHEN {test} THEN {_parsed(digits, [form])}" for form, test in tests.items())
    return [*forms, "dates like 20240314"], f"CASE {' '.join(cases)} ELSE {value} END"


def _infer_unit(field: str, low: float, middle: float, high: float) -> tuple[list[str], str]:
    """Return a description and SQL for a column of numbers, given its 5th percentile, median and maximum."""
    if low >= SERIAL_1970 and middle <= SERIAL_2064:
        local = f"try(make_timestamp(round(({field}_number - {SERIAL_1970}) * {DAY})::BIGINT * 1000000))"
        return ["a spreadsheet's day numbers"], f"epoch_us({local}::TIMESTAMPTZ) / 1e6"
    finer = " ".join(
        f"WHEN {field}_number >= {EARLIEST_FINE * per} THEN {per}" for per in reversed(UNITS.values()) if per > 1
    )
    units = (
        [name for name, per in UNITS.items() if per == 1 or end >= EARLIEST_FINE * per][-1] for end in (low, middle)
    )
    value = f"{field}_number / CASE {finer} ELSE 1 END" if high >= EARLIEST_FINE * 1e3 else f"{field}_number"
    early = " (early in the 1970s, so perhaps just an order)" * (middle < EARLIEST_LIKELY)
    return [f"epoch {unit}{early}" for unit in dict.fromkeys(units)], value


def _order(scratch: Scratch, field: str, rows: str, unit: str, named: str | None) -> tuple[list[str], list[str]]:
    """Day and month are told apart only by the operator, or by a date that can be read one way alone."""
    first, second = (f"regexp_extract({field}, '{DAY_AND_MONTH}', {part})::INT" for part in (1, 2))
    [(day_first, month_first, doubtful, anything)] = scratch.rows(f"""
        SELECT
            min((line, {field})) FILTER ({first} BETWEEN 13 AND 31 AND {second} <= 12),
            min((line, {field})) FILTER ({second} BETWEEN 13 AND 31 AND {first} <= 12),
            min((line, {field})) FILTER ({first} <> {second} AND greatest({first}, {second}) <= 12),
            count(*)
        FROM {rows} AND regexp_matches({field}, '{DAY_AND_MONTH}')
    """)
    if named in ORDERS:
        return [f"{named} dates"], ORDERS[named]
    if bool(day_first) != bool(month_first):
        order, (line, text) = "day-first" if day_first else "month-first", day_first or month_first
        return [f"{order} dates (as {unit} {line} shows: {text!r})"], ORDERS[order]
    if doubtful or day_first:
        shown = " and ".join(
            f"{text!r} on {unit} {line}" for line, text in ([day_first, month_first] if day_first else [doubtful])
        )
        raise AmbiguousInputError(
            f"The dates do not show whether the day or the month comes first: {shown}. "
            "Add --date-format day-first or --date-format month-first."
        )
    return ["dates whose day and month are equal"] * bool(anything), ORDERS["day-first"]


def parse_dates(scratch: Scratch, field: str, unit: str, options: Options) -> FieldParser:
    named, rows = options.date_format, f"given WHERE problem IS NULL AND NOT {missing(field)}"
    is_undated = f"starts_with({field}, '{ZERO_DATE}')"
    if named and named not in UNITS and named not in ORDERS:
        forms, value = [f"dates like {named}"], _parsed(field, [named])
        try:
            if "%" not in named:
                raise ValueError(f"use {', '.join([*ORDERS, *UNITS])} or a pattern such as %d.%m.%Y")
            scratch.rows(f"SELECT {value} FROM given LIMIT 1")
        except (duckdb.Error, ValueError) as error:
            raise KithrecError(f"--date-format {named} is not understood: {error}") from None
    else:
        forms, number = _numbers(scratch, field, rows, named)
        # Alone, the cast would also take 01-02-03 as a date in the year 1.
        iso = "CASE WHEN {field} LIKE '____-%' THEN epoch_us(try_cast({text} AS TIMESTAMPTZ)) / 1e6 END"
        rewritten = field
        for pattern, replacement in REWRITES.items():
            rewritten = f"regexp_replace({rewritten}, '{pattern}', '{replacement}')"
        rows += f" AND {field}_number IS NULL"
        [(texts, isos)] = scratch.rows(f"SELECT count(*), count(*) FILTER ({field} LIKE '____-%') FROM {rows}")
        ordered, formats = _order(scratch, field, rows, unit, named) if texts > isos else ([], [])
        written = _parsed(
            SPACED.format(text=rewritten), [day + clock for day in formats + UNMISTAKABLE for clock in CLOCKS]
        )
        text = f"coalesce({iso.format(field=field, text=field)}, {iso.format(field=field, text=rewritten)}, {written})"
        value = (
            f"CASE WHEN {field}_number IS NOT NULL THEN {number} WHEN NOT {is_undated} THEN {text} END"
            if texts
            else number
        )
        forms += ["ISO dates"] * bool(isos) + ordered or ["dates"] * (not forms)
    zone = f", in {options.time_zone} unless they name a zone" * any("epoch" not in form for form in forms)
    return FieldParser(
        " and ".join(forms) + zone,
        f"({value})::DOUBLE",
        [
            (f"NOT coalesce(isfinite({field}_value), {missing(field)} OR {is_undated})", "is not a date"),
            (f"{field}_value < 0", "is before 1970"),
            (f"{field}_value > {time.time() + MAX_SECONDS_AHEAD}", "is more than a day ahead"),
        ],
    )
