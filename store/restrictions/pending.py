"""Subject access to pending restrictions, which name users only by the hashes of their ids."""

from dataclasses import replace
from typing import Any

from kithrec.community.ids import hash_id
from kithrec.store.backends.database import Session
from kithrec.store.queries.user_record import UserRecord
from kithrec.store.restrictions.writer import BLOCK, PENDING
from kithrec.store.writes.erasure import find_user_ids


def add_pending_restrictions(session: Session, record: UserRecord) -> UserRecord:
    """Return `record` with the user's pending flags, and their pending blocks of ids that the store knows."""
    rows = session.execute(f"{PENDING} WHERE first_hash = ?", hash_id(record.settings.user_id))
    flags: dict[str, Any] = {kind: True for kind, _, _ in rows if kind != BLOCK}
    blocked_hashes = {second_hash for kind, _, second_hash in rows if kind == BLOCK}
    blocked_ids = sorted(find_user_ids(session, blocked_hashes)) if blocked_hashes else []
    lists = record.lists | {"blocks": record.lists["blocks"] + blocked_ids}
    return replace(record, settings=record.settings._replace(**flags), lists=lists)
