"""Lookups of user ids and item titles."""

from collections.abc import Sequence

from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Session


def select_user_ids(columns: Sequence[tuple[str, str]]) -> str:
    return " UNION ".join(f"SELECT DISTINCT {column} AS user_id FROM {table}" for table, column in columns)


# The columns that make an id count as a user. A removal record does not.
USER_COLUMNS = tables.list_user_columns(*tables.RECORD_TABLES.values())
ALL_USERS = select_user_ids(USER_COLUMNS)


def read_titles(session: Session, item_ids: Sequence[str]) -> dict[str, str]:
    rows = statements.select_rows(session, tables.items, [list(item_ids)], "item_id, title")
    return {item_id: title for item_id, title in rows if title}


def list_unignored_users(session: Session) -> list[str]:
    query = f"{ALL_USERS} EXCEPT SELECT user_id FROM kithrec_users WHERE ignored"
    return sorted(user_id for rows in session.stream_rows(query) for (user_id,) in rows)


def find_users(session: Session, prefix: str, limit: int) -> list[str]:
    user_ids = {
        user_id
        for table, column in USER_COLUMNS
        for (user_id,) in session.execute(
            f"SELECT DISTINCT {column} FROM {table} WHERE {column} >= ? ORDER BY {column} LIMIT ?", prefix, limit
        )
        if user_id.startswith(prefix)
    }
    return sorted(user_ids)[:limit]
