"""Appending to, reading, rewriting and trimming the table `kithrec_changes`.

A position counts rows, so it also orders the rows of the tables. Each entry has a random token, so a LogPosition from
before a restore, or from another store, matches no entry.
"""

import secrets
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from kithrec.community.arrays import split_range
from kithrec.community.changes import Change
from kithrec.community.snapshot import LogPosition
from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Database, Session
from kithrec.store.change_log import entries
from kithrec.store.errors import LogGap

TOKEN_BITS = 53  # exact in any JSON parser
ENTRIES_PER_INSERT = 16  # each entry count is another statement for the database to plan
MAX_ENTRY_ROWS = 1_000  # erasure rewrites whole entries, so fewer make it cheaper; more make replay cheaper
ENTRIES_PER_REWRITE = 100  # bounds the memory that erasure takes
POSITIONED_USER_COLUMNS = tables.list_user_columns(*tables.RECORD_TABLES.values(), tables.log_references)

HAS_POSITION = "SELECT 1 FROM kithrec_changes WHERE position = ? AND token = ?"
ENTRIES_SINCE = """
    SELECT position, token, kind, CASE WHEN position > ? THEN body END FROM kithrec_changes
    WHERE position BETWEEN ? AND coalesce((SELECT min(position) FROM kithrec_changes WHERE position >= ?), ?)
    ORDER BY position
"""
# An entry has the position of its last row.
ENTRIES_OF_USERS = """
    SELECT DISTINCT (SELECT min(entry.position) FROM kithrec_changes AS entry WHERE entry.position >= stored.position)
    FROM {table} AS stored WHERE {column} IN (SELECT * FROM ({{rows}}) AS given)
"""
REWRITE = """
    WITH given (position, body) AS (VALUES {rows})
    UPDATE kithrec_changes SET body = nullif(given.body, ?) FROM given WHERE kithrec_changes.position = given.position
"""


def split_entries(change: Change, positions: Sequence[int]) -> Iterator[tuple[LogPosition, Change]]:
    """Yield the log entries for `change`, whose rows have the ascending `positions`."""
    for part in split_range(len(positions), MAX_ENTRY_ROWS):
        yield (
            LogPosition(positions[part.stop - 1], secrets.randbits(TOKEN_BITS)),
            type(change)(*(list(column[part]) for column in entries.get_columns(change))),
        )


def append_entries(session: Session, new_entries: Sequence[tuple[LogPosition, Change]]) -> None:
    for part in split_range(len(new_entries), ENTRIES_PER_INSERT):
        rows = [(*log_position, *entries.encode_change(change)) for log_position, change in new_entries[part]]
        placeholders = ", ".join(["(?, ?, ?, ?)"] * len(rows))
        session.execute(f"INSERT INTO kithrec_changes VALUES {placeholders}", *chain.from_iterable(rows))


def add_references(session: Session, references: Iterable[tuple[str, int]]) -> None:
    """Record that the log names each user id at a position, where no stored row has that position."""
    statements.write_rows(session, tables.log_references, sorted(references))


def read_changes(database: Database, start: LogPosition, limit_rows: int) -> tuple[list[Change], LogPosition]:
    end = start.position + limit_rows
    rows = database.run_query(ENTRIES_SINCE, start.position, start.position, end, end)
    if not rows or rows[0][:2] != tuple(start):
        raise LogGap(f"No change log entry matches {start!r}: the log was trimmed or restored from a backup.")
    return [entries.decode_change(kind, body) for _, _, kind, body in rows if body], LogPosition(*rows[-1][:2])


def erase_users(session: Session, user_ids: set[str]) -> None:
    """Remove the rows that name `user_ids` from all entries. Call it before their stored rows are deleted.

    An entry that becomes empty stays, because workers may hold its position.
    """
    entry_positions: set[int] = set()
    for table, column in POSITIONED_USER_COLUMNS:
        query = ENTRIES_OF_USERS.format(table=table, column=column)
        entry_positions.update(
            row[0] for row in session.execute_batch(query, statements.get_key_columns(tables.users), [[*user_ids]])
        )
    positions = sorted(entry_positions - {None})
    for part in split_range(len(positions), ENTRIES_PER_REWRITE):
        rows = statements.select_rows(session, tables.changes, [positions[part]], "position, kind, body")
        changes = [(position, entries.decode_change(kind, body)) for position, kind, body in rows if body]
        bodies = [
            (position, entries.encode_change(entries.exclude_users(change, user_ids))[1] or b"")
            for position, change in changes
            if entries.get_user_columns(change)
        ]
        if bodies:
            placeholders = ", ".join(["(CAST(? AS BIGINT), ?)"] * len(bodies))
            session.execute(REWRITE.format(rows=placeholders), *chain.from_iterable(bodies), b"")


def trim_entries(database: Database, log_position: LogPosition, rows_per_transaction: int = 500_000) -> None:
    """Delete the entries before `log_position`, in short transactions. A position of another log deletes nothing."""
    while True:
        with database.writing() as (session, _, _):
            if not session.execute(HAS_POSITION, *log_position):
                return
            [(oldest,)] = session.execute("SELECT min(position) FROM kithrec_changes")
            # The first remaining entry may hold rows before `end`, whose references must stay.
            session.execute("DELETE FROM kithrec_log_references WHERE position <= ?", oldest)
            if oldest == log_position.position:
                session.execute("UPDATE kithrec_changes SET body = NULL WHERE position = ?", oldest)
                return
            end = min(oldest + rows_per_transaction, log_position.position)
            session.execute("DELETE FROM kithrec_changes WHERE position < ?", end)
