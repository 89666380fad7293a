"""Removal records: deleted ratings, trust edges and blocks, kept so that an older file cannot restore them."""

from collections.abc import Sequence

from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Columns, Row, Session
from kithrec.store.records.declaration import RecordKind

# Records expire unless the kind `has_permanent_removals`, so a file that is older than this can restore deleted rows.
RETENTION_SECONDS = 90 * 86_400
EXPIRED_PER_REMOVAL = 100  # each new record deletes up to this many expired ones, so no write waits for a backlog


def read_removals(session: Session, kind: RecordKind, keys: Columns) -> dict[Row, Row]:
    """Return the records for `keys` of `kind`: `removed_at`, and for a rating also `rated_at`."""
    removals = tables.REMOVAL_TABLES[kind]
    # A batch is sorted by its first id, so this usually spares the lookup of every key.
    query = (
        f"SELECT 1 FROM {removals.name} WHERE {statements.get_key_columns(removals)[0].name} BETWEEN ? AND ? LIMIT 1"
    )
    if not keys[0] or not session.execute(query, min(keys[0]), max(keys[0])):
        return {}
    return {row[:2]: row[2:-1] for row in statements.select_rows(session, removals, keys)}


def write_removals(session: Session, kind: RecordKind, records: Sequence[Row], positions: Sequence[int]) -> set[int]:
    """Store `records` and return their positions. One that exists keeps its position and gets a new `removed_at`."""
    removals = tables.REMOVAL_TABLES[kind]
    columns = [*statements.transpose_rows(records, len(removals.c) - 1), positions]
    on_conflict = "DO UPDATE SET removed_at = excluded.removed_at RETURNING position"
    return {position for (position,) in statements.insert_columns(session, removals, columns, on_conflict)}


def clear_removals(session: Session, kind: RecordKind, keys: Columns) -> None:
    statements.delete_rows(session, tables.REMOVAL_TABLES[kind], keys)


def delete_expired_removals(session: Session, kind: RecordKind, now: float, new_record_count: int) -> None:
    removals = tables.REMOVAL_TABLES[kind]
    keys = statements.join_names(statements.get_key_columns(removals))
    expired = f"SELECT {keys} FROM {removals.name} WHERE removed_at < ? LIMIT ?"
    statement = f"DELETE FROM {removals.name} WHERE ({keys}) IN ({expired})"
    session.execute(statement, now - RETENTION_SECONDS, EXPIRED_PER_REMOVAL * new_record_count)
