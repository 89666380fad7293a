"""`kithrec import` and `kithrec export`."""

import math
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, BinaryIO

import click

from kithrec.store.files.feedback import MEANINGS
from kithrec.store.records import RECORD_KINDS

type Command = Callable[..., None]

STORED_KINDS = [*(kind.name for kind in RECORD_KINDS), "unfollows"]
SOME_REJECTED, INTERRUPTED = 3, 130
SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
EPOCH_SECONDS = re.compile(r"(?!(19|20)\d{6}$)\d+(\.\d+)?")  # 20240314 is a date


def _parse_pairs(_context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    if not all("=" in pair for pair in pairs):
        raise click.BadParameter(f"write {option.metavar}")
    parsed = {name: value for name, _, value in (pair.partition("=") for pair in pairs)}
    if option.name == "meanings" and not set(parsed.values()) <= set(MEANINGS):
        raise click.BadParameter(f"MEANING is one of {', '.join(MEANINGS)}")
    return parsed


def _parse_time(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        moment = (
            datetime.fromtimestamp(float(text), UTC) if EPOCH_SECONDS.fullmatch(text) else datetime.fromisoformat(text)
        )
    except ValueError, OverflowError, OSError:
        raise click.BadParameter(f"{text!r} is neither ISO 8601 nor epoch seconds") from None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _check_top(_context: click.Context, _option: click.Parameter, top: float | None) -> float | None:
    if top is not None and not 0 <= top < math.inf:
        raise click.BadParameter(f"{top:g} is not a number of 0 or more")
    return top


def _define_pair_option(flag: str, metavar: str, help_text: str) -> Callable[[Command], Command]:
    name = f"{flag.removeprefix('--')}s"
    return click.option(
        flag, name, multiple=True, callback=_parse_pairs, metavar=metavar, help=f"{help_text} Repeatable."
    )


@click.command("import")
@click.argument("kind", type=click.Choice([*STORED_KINDS, "events"]))
@click.argument("file", type=click.File("rb"))
@_define_pair_option(
    "--column", "FIELD=COLUMN", "Read a field from the column with this name or number, or from none if left empty."
)
@_define_pair_option("--constant", "FIELD=VALUE", "Give a field that has no column this value in every row.")
@_define_pair_option("--meaning", "VALUE=MEANING", "Read a rating or an event type as like, dislike, seen or skip.")
@click.option("--header/--no-header", default=None, help="Whether the table starts with its columns' names.")
@click.option("--separator", help="What stands between cells, such as ';', 'tab' or '::'.")
@click.option(
    "--multiline/--no-multiline", default=None, help="Whether a quoted cell may hold lines that look like rows."
)
@click.option("--last-line", type=click.IntRange(1, 2**62), metavar="NUMBER", help="The line on which the table ends.")
@click.option("--encoding", help="For text that is not UTF-8, UTF-16 or Windows-1252.")
@click.option("--member", help="The file to read from an archive.")
@click.option("--sheet", help="The sheet of a workbook.")
@click.option("--date-format", help="day-first, month-first, seconds, milliseconds, or a pattern such as %d.%m.%Y.")
@click.option("--time-zone", default="UTC", show_default=True, help="The zone of dates that name none.")
@click.option("--category-separator", help="What stands between an item's categories.")
@click.option(
    "--rating-scale", type=float, callback=_check_top, metavar="TOP", help="The top of the file's scale, or 0 for none."
)
@click.option("--mutual/--no-mutual", default=None, help="Store each trust edge in both directions.")
@click.option(
    "--snapshot-time",
    callback=_parse_time,
    metavar="TIME",
    help="When the data was dumped, as ISO 8601 or epoch seconds. Later live writes win. "
    "By default, FILE's modification time.",
)
@click.option("--dry-run", is_flag=True, help="Report what would happen, and store nothing.")
@click.option("--replace", is_flag=True, help="Also remove older rows that the file lacks.")
@click.option("--force", is_flag=True, help="Let --replace or erasure remove over 5% of what is stored.")
@click.option(
    "--rejects", type=click.Path(dir_okay=False, path_type=Path), help="Where to list rejected rows, with their text."
)
def import_file(kind: str, file: BinaryIO, separator: str | None, **flags: Any) -> None:
    """Load a file, and report what was stored, merged and rejected.

    FILE is delimited text, JSON, JSON Lines, Parquet or xlsx, perhaps compressed or in an archive, or - for standard
    input. The exit status is 3 if some rows were rejected; the others are stored. Running an import again is safe.
    """
    flags["start_time"] = time.time()  # before the modules load: the other end of a pipe is running already
    from kithrec.settings import load_settings
    from kithrec.store.files import importer
    from kithrec.store.files.kinds import IMPORT_KINDS
    from kithrec.store.files.options import Options

    options = Options(separator=SEPARATOR_NAMES.get(separator or "", separator), **flags)
    try:
        report = importer.import_file(load_settings(), IMPORT_KINDS[kind], file, options)
    except KeyboardInterrupt as interrupt:
        click.echo(interrupt, err=True)
        raise SystemExit(INTERRUPTED) from None
    click.echo(report)
    for warning in report.warnings:
        click.echo(f"Warning: {warning}", err=True)
    if report.rejected:
        raise SystemExit(SOME_REJECTED)


@click.command("export")
@click.argument("kind", type=click.Choice(STORED_KINDS))
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, readable=False, path_type=Path))
def export_file(kind: str, file: Path) -> None:
    """Write what is stored, in a form that import reads back equal.

    FILE ends in .csv, .tsv, .json, .jsonl or .parquet, perhaps with .gz, or is - for CSV on standard output.
    """
    from kithrec.settings import load_settings
    from kithrec.store.files import export
    from kithrec.store.files.kinds import KINDS

    count = export.export_file(load_settings(), KINDS[kind], file)
    click.echo(f"Rows of {kind} written: {count:,}", err=str(file) == "-")
