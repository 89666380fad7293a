"""Storing the distinct rows."""

from collections.abc import Callable
from typing import Any

from kithrec.store.files.kinds import EVENTS, UNFOLLOWS, USERS, Kind
from kithrec.store.files.writing.batches import ImportContext
from kithrec.store.tables import REMOVAL_TABLES, ratings
from kithrec.store.writes.results import Written
from kithrec.store.writes.writer import Writer


def store_rows(context: ImportContext, kind: Kind, *, mutual: bool) -> None:
    """Sorted by the first id, each batch touches few pages, and each user's rows keep the file's order."""
    report = context.report

    def put_rows(rows: str, count: Callable[[Written], None]) -> None:
        query = f"SELECT * EXCLUDE (line) FROM ({rows}) ORDER BY {kind.keys[0]}, line"
        context.write_batches(
            query, lambda writer, batch: writer.import_columns(kind.record, batch, context.snapshot_time), count
        )

    def count_reversed(written: Written) -> None:
        report.reversed = (report.reversed or 0) + written.changed

    if kind is UNFOLLOWS:
        _store_unfollows(context, kind)
    elif kind is USERS:
        put_rows("SELECT * EXCLUDE (erased) FROM distinct_rows WHERE erased IS NOT true", report.add_written)
    else:
        put_rows(_select_events(context) if kind is EVENTS else "FROM distinct_rows", report.add_written)
    if mutual:
        mirrored = "SELECT line, trustee_id AS truster_id, truster_id AS trustee_id FROM distinct_rows"
        stated = "SELECT truster_id, trustee_id FROM checked WHERE cause IS NULL"
        report.reversed = 0
        put_rows(f"FROM ({mirrored}) ANTI JOIN ({stated}) USING (truster_id, trustee_id)", count_reversed)


def _store_unfollows(context: ImportContext, kind: Kind) -> None:
    """Record the removal of edges that the store lacks. An edge that it has is left alone."""

    def record_removals(writer: Writer, keys: list[list[Any]]) -> Written:
        written = writer.import_columns(kind.record, keys, context.snapshot_time)
        writer.remove_absent(kind.record, keys, context.snapshot_time)
        return written

    keys = ", ".join(kind.keys)
    with context.store.database.reading() as session:
        for name, table in (("stored", kind.table), ("removed", REMOVAL_TABLES[kind.record])):
            context.scratch.copy_from(session, name, table.primary_key)
    join = f"FROM distinct_rows {{}} JOIN (FROM stored UNION ALL FROM removed) USING ({keys})"
    context.report.unchanged += context.scratch.value(f"SELECT count(*) {join.format('SEMI')}")
    query = f"SELECT {keys} {join.format('ANTI')} ORDER BY line"
    context.write_batches(query, record_removals, context.report.add_written)


def _select_events(context: ImportContext) -> str:
    """An event never replaces a rating with a value, and reading an item never replaces a like or a dislike."""
    with context.store.database.reading() as session:
        context.scratch.copy_from(session, "stored", (ratings.c.user_id, ratings.c.item_id, ratings.c.rating))
    join = """FROM distinct_rows AS event {} JOIN stored
        ON event.user_id = stored.user_id AND event.item_id = stored.item_id
        AND (stored.rating NOT IN (0, -1) OR event.rating = 0 AND stored.rating IS DISTINCT FROM 0)"""
    context.report.unchanged += context.scratch.value(f"SELECT count(*) {join.format('SEMI')}")
    return join.format("ANTI")
