"""Importing one file, from its bytes to the report."""

import math
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, BinaryIO

from kithrec.community.scale import RatingScale
from kithrec.errors import KithrecError
from kithrec.settings import Settings
from kithrec.store.files.interrupts import catch_interrupts
from kithrec.store.files.kinds import EVENTS, RATINGS, TRUST, UNFOLLOWS, USERS, Kind
from kithrec.store.files.options import Options
from kithrec.store.files.parsing.staging import merge_rows
from kithrec.store.files.readers.raw_table import NOT_DATA
from kithrec.store.files.report import Report
from kithrec.store.files.scratch import open_scratch
from kithrec.store.files.staged_file import attach_preview, stage_file
from kithrec.store.files.summary import count_rows, describe_columns, list_rejected_rows
from kithrec.store.files.validation.import_warnings import find_odd_text, find_swapped_ids
from kithrec.store.files.validation.scale import STRAY_CAUSE, check_scale
from kithrec.store.files.writing.batches import ImportContext
from kithrec.store.files.writing.erasing import check_erasures, erase_users
from kithrec.store.files.writing.replacing import find_absent_rows, remove_absent_rows
from kithrec.store.files.writing.storing import store_rows
from kithrec.store.scale.imports import hold_import_scale
from kithrec.store.store import Store


def import_file(settings: Settings, kind: Kind, file: BinaryIO, options: Options) -> Report:
    """The whole file is read and checked before its first row is stored. KeyboardInterrupt says what was stored."""
    if options.mutual and kind is not TRUST:
        raise KithrecError("--mutual applies only to trust.")
    if options.replace and kind in (EVENTS, UNFOLLOWS):
        raise KithrecError(f"--replace does not apply to {kind.name}.")
    report = Report(options.dry_run)
    try:
        with catch_interrupts(), Store.open(settings) as store, open_scratch() as scratch:
            context = ImportContext(scratch, store, options, report, _get_snapshot_time(store, file, options))
            with store.lock_imports():
                _run_steps(context, settings, kind, file)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(report.format_interruption()) from None
    return report


def _get_snapshot_time(store: Store, file: BinaryIO, options: Options) -> float:
    """Return the time of the file's data: as given, or else when the file was written, but no later than now."""
    snapshot_time = options.snapshot_time
    with suppress(OSError):  # an in-memory file has no descriptor
        if snapshot_time is None and stat.S_ISREG((status := os.fstat(file.fileno())).st_mode):
            snapshot_time = status.st_mtime
    with store.writing(commit=False) as writer:
        return min(math.inf if snapshot_time is None else snapshot_time, options.start_time, writer.now)


def _run_steps(context: ImportContext, settings: Settings, kind: Kind, file: BinaryIO) -> None:
    scratch, store, options, report = context.scratch, context.store, context.options, context.report
    staged = stage_file(scratch, kind, file, options)
    report.form = staged.table.description
    if not staged.parsers:
        if options.replace:
            raise KithrecError("The file has neither rows nor a header, so --replace removed nothing.")
        return
    with attach_preview(staged.table):
        new_scale = check_scale(scratch, store, options.rating_scale) if kind is RATINGS else None
    merge_rows(scratch, kind)

    describe_columns(scratch, kind, staged, report)
    count_rows(scratch, kind, staged, report)
    with store.database.reading() as session:
        report.warnings = [*find_odd_text(scratch, kind, staged.table.unit), *find_swapped_ids(scratch, session, kind)]
    if report.rejected:
        list_rejected_rows(scratch, kind, staged, report, options, settings.home)

    mutual = kind is TRUST and (staged.table.is_symmetric if options.mutual is None else options.mutual)
    unread_rows = f"SELECT count(*) FROM checked WHERE cause <> '{NOT_DATA}' AND NOT contains(cause, '{STRAY_CAUSE}')"
    replace = options.replace and not scratch.value(unread_rows)
    if replace:
        find_absent_rows(context, kind, mutual=mutual)
    elif options.replace:
        report.removed = 0
        report.notes.append("--replace removed nothing, because an unreadable line may stand for any stored row.")
    if kind is USERS:
        check_erasures(context)
        erase_users(context)
    with _hold_scale(context, new_scale) if kind.table is RATINGS.table else nullcontext():
        store_rows(context, kind, mutual=mutual)
        if replace:
            remove_absent_rows(context, kind)


@contextmanager
def _hold_scale(context: ImportContext, new_scale: RatingScale | None) -> Iterator[None]:
    """Keep one scale while the block stores ratings, and put it in the report."""
    scratch, report = context.scratch, context.report

    def read_ratings(above: float) -> Iterator[list[list[Any]]]:
        condition = f"rating > '{above}'::DOUBLE"
        return scratch.batches(f"SELECT line, user_id, item_id, rating FROM distinct_rows WHERE {condition}")

    def fix_scale() -> None:
        if new_scale is not None and not context.options.dry_run:
            with context.store.writing() as writer:
                writer.fix_scale(new_scale)

    # An export may hold ratings from before its scale was fixed, which a fixed scale would refuse.
    has_strays = new_scale and new_scale.top and scratch.value(f"SELECT bool_or(rating > {new_scale.top}) FROM good")
    if not has_strays:
        fix_scale()
    with hold_import_scale(context.store, read_ratings, dry_run=context.options.dry_run) as scale:
        report.scale = new_scale or scale
        counts = scratch.batches("SELECT rating, count(*) FROM distinct_rows WHERE rating IS NOT NULL GROUP BY rating")
        report.dislikes = sum(report.scale.count_dislikes(dict(zip(*batch, strict=True))) for batch in counts)
        yield
    if has_strays:
        fix_scale()
