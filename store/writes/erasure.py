"""Erasing users. It takes time in proportion to their own data."""

from collections.abc import Collection, Iterable

from kithrec.community.changes import Erased
from kithrec.community.ids import hash_id
from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Columns, Session
from kithrec.store.change_log import log
from kithrec.store.queries.lookups import select_user_ids
from kithrec.store.writes.transaction import Transaction

MAX_HASHED_IDS = 100  # hashing more ids costs more than first querying whether any user was ever erased
ALL_USER_COLUMNS = tables.list_user_columns(*tables.metadata.sorted_tables)
ERASED = f"""
    SELECT fingerprint FROM kithrec_erasures AS erasure WHERE {statements.match_keys(tables.erasures)} AND (
        NOT returned OR (SELECT erased_at FROM kithrec_erasure_times WHERE position = erasure.position) >= ?
    )
"""


def find_erased_users(session: Session, user_ids: Collection[str], since: float | None = None) -> set[str]:
    """Return those of `user_ids` that are erased, or were revived after an erasure at or after the time `since`."""
    if len(user_ids) > MAX_HASHED_IDS and not session.execute("SELECT 1 FROM kithrec_erasures LIMIT 1"):
        return set()
    ids = {hash_id(user_id): user_id for user_id in user_ids}
    return {
        ids[erased]
        for (erased,) in session.execute_batch(ERASED, statements.get_key_columns(tables.erasures), [list(ids)], since)
    }


def revive_users(session: Session, user_ids: Collection[str]) -> None:
    if user_ids:
        statement = f"UPDATE kithrec_erasures SET returned = true WHERE {statements.match_keys(tables.erasures)}"
        session.execute_batch(statement, statements.get_key_columns(tables.erasures), [list(map(hash_id, user_ids))])


def find_revived_users(session: Session, user_ids: Collection[str], since: float) -> set[str]:
    """Return those of `user_ids` that were erased once, and have a live write of their settings since `since`."""
    rows = statements.select_rows(session, tables.users, [list(user_ids)], "user_id, written_at")
    written_ids = {user_id for user_id, written_at in rows if written_at is not None and written_at >= since}
    return find_erased_users(session, written_ids, since=0)


def find_user_ids(session: Session, id_hashes: Collection[int]) -> list[str]:
    """Return the stored ids that have one of `id_hashes`. It reads every id."""
    batches = session.stream_rows(select_user_ids(ALL_USER_COLUMNS))
    return [user_id for rows in batches for (user_id,) in rows if hash_id(user_id) in id_hashes]


def erase_users(transaction: Transaction, user_ids: Iterable[str], other_hashes: Iterable[int] = ()) -> int:
    """Delete `user_ids` from all tables and the log, and record `other_hashes`. Count the new erasures."""
    ids = {hash_id(user_id): user_id for user_id in user_ids}
    new_hashes = _record_erasures(transaction, sorted({*ids, *other_hashes}))
    if erased_ids := sorted(ids[erased] for erased in new_hashes if erased in ids):
        _delete_users(transaction, erased_ids)
    return len(new_hashes)


def _delete_users(transaction: Transaction, erased_ids: list[str]) -> None:
    transaction.scale.subtract_users(erased_ids)
    transaction.log_scale_change()
    transaction.write_log()
    log.erase_users(transaction.session, set(erased_ids))
    for table, column in ALL_USER_COLUMNS:
        statement = f"DELETE FROM {table} WHERE {column} IN (SELECT * FROM ({{rows}}) AS given)"
        transaction.session.execute_batch(statement, statements.get_key_columns(tables.users), [erased_ids])


def _record_erasures(transaction: Transaction, id_hashes: list[int]) -> list[int]:
    """Store and log those of `id_hashes` that are not erased already, and return them."""
    columns: Columns = [id_hashes, [False] * len(id_hashes), transaction.get_next_positions(len(id_hashes))]
    on_conflict = """
        DO UPDATE SET returned = false, position = excluded.position WHERE stored.returned
        RETURNING position, fingerprint
    """
    recorded = dict[int, int](
        sorted(statements.insert_columns(transaction.session, tables.erasures, columns, on_conflict))
    )
    times = [(position, transaction.now) for position in recorded]
    statements.write_rows(transaction.session, tables.erasure_times, times)
    transaction.log_change(Erased(list(recorded.values())), list(recorded))
    return list(recorded.values())
