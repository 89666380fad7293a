"""Restrictions are erasures, `private` and `ignored` flags, and blocks. This reads and reapplies them by id hash.

A restriction on an id that a restored store does not know is pending: it is applied when a write first names the id.
"""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from kithrec.community.ids import hash_id
from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Session
from kithrec.store.records import BLOCKS, USERS
from kithrec.store.writes import erasure
from kithrec.store.writes.writer import Writer

BLOCK = "block"
FLAGS = tuple(field.name for field in USERS.fields if field.is_control)
ERASURES = "SELECT fingerprint, erased_at, returned FROM kithrec_erasures JOIN kithrec_erasure_times USING (position)"
PENDING = "SELECT kind, first_hash, second_hash FROM kithrec_pending_restrictions"


class Restriction(NamedTuple):
    kind: str  # BLOCK, or one of FLAGS
    first_hash: int  # of the blocker's or the flagged user's id
    second_hash: int  # of the blocked user's id; for a flag, the same as `first_hash`


class Erasure(NamedTuple):
    """An id's latest erasure."""

    id_hash: int
    erased_at: float
    returned: bool


def read_restrictions(session: Session) -> set[Restriction]:
    """Return the flags and blocks that are in effect or pending."""
    queries = [f"SELECT '{flag}', user_id, user_id FROM kithrec_users WHERE {flag}" for flag in FLAGS]
    queries.append(f"SELECT '{BLOCK}', blocker_id, blocked_id FROM kithrec_blocks")
    return set(map(Restriction._make, session.execute(PENDING))) | {
        Restriction(kind, hash_id(first_id), hash_id(second_id))
        for rows in session.stream_rows(" UNION ALL ".join(queries))
        for kind, first_id, second_id in rows
    }


def read_erasures(session: Session, id_hashes: Sequence[int] | None = None) -> list[Erasure]:
    """Return the erasures of `id_hashes`, by default all."""
    if id_hashes is None:
        return list(map(Erasure._make, session.execute(ERASURES)))
    query = f"{ERASURES} WHERE {statements.match_keys(tables.erasures)}"
    return list(
        map(Erasure._make, session.execute_batch(query, statements.get_key_columns(tables.erasures), [id_hashes]))
    )


def read_missing_hashes(session: Session) -> set[int]:
    return {id_hash for (id_hash,) in session.execute("SELECT missing_hash FROM kithrec_pending_restrictions")}


class RestrictionWriter(Writer):
    """A Writer that reapplies restrictions, and applies pending ones before a write names their users."""

    missing_hashes: Collection[int] = frozenset()  # of the ids that pending restrictions wait for
    has_resolved_pending = False

    def find_erased_users(self, user_ids: set[str], since: float | None = None) -> set[str]:
        """Every write that names users calls this first."""
        if self.missing_hashes:
            self._resolve_pending(user_ids)
        return super().find_erased_users(user_ids, since)

    def reapply_erasures(self, erasures: Iterable[Erasure]) -> None:
        """Erase the users whose erasure the store lacks, with its original time, and revive those who returned."""
        stored = {each.id_hash: each for each in read_erasures(self._session)}
        stored_times = {id_hash: each.erased_at for id_hash, each in stored.items()}
        latest = [
            each
            for each in erasures
            if each != stored.get(each.id_hash) and each.erased_at >= stored_times.get(each.id_hash, -math.inf)
        ]
        if lost_hashes := {each.id_hash for each in latest if each.erased_at != stored_times.get(each.id_hash)}:
            self.erase_id_hashes(lost_hashes)
        set_time = """
            UPDATE kithrec_erasure_times SET erased_at = ?
            WHERE position = (SELECT position FROM kithrec_erasures WHERE fingerprint = ?)
        """
        for id_hash, erased_at, returned in latest:
            self._session.execute(set_time, erased_at, id_hash)
            if returned:
                self._session.execute("UPDATE kithrec_erasures SET returned = true WHERE fingerprint = ?", id_hash)

    def reapply_restrictions(self, restrictions: set[Restriction], *, lift_others: bool) -> None:
        """Add the `restrictions` that the store lacks, except on erased ids."""
        erased_hashes = {each.id_hash for each in read_erasures(self._session) if not each.returned}
        if lift_others:
            self._session.execute("DELETE FROM kithrec_pending_restrictions")
        stored = read_restrictions(self._session)
        added = {each for each in restrictions - stored if erased_hashes.isdisjoint(each[1:])}
        self._write_restrictions(added, stored - restrictions if lift_others else set(), {})

    def delete_pending(self, id_hashes: Collection[int]) -> None:
        """Delete the pending restrictions that name any of `id_hashes`."""
        if self.missing_hashes and id_hashes:
            erased_hashes = set(id_hashes)
            self._take_pending(lambda _, each: not erased_hashes.isdisjoint(each[1:]))

    def _resolve_pending(self, user_ids: set[str]) -> None:
        ids = {hash_id(user_id): user_id for user_id in user_ids}
        if found_hashes := {id_hash for id_hash in ids if id_hash in self.missing_hashes}:
            self.has_resolved_pending = True
            self._write_restrictions(self._take_pending(lambda missing, _: missing in found_hashes), set(), ids)

    def _take_pending(self, predicate: Callable[[int, Restriction], bool]) -> set[Restriction]:
        """Delete and return the pending restrictions for which `predicate(missing_hash, restriction)` holds."""
        table = tables.pending_restrictions
        rows = self._session.execute(f"SELECT {statements.join_names(statements.get_columns(table))} FROM {table.name}")
        taken = {Restriction(*row[1:]) for row in rows if predicate(row[0], Restriction(*row[1:]))}
        statements.delete_rows(self._session, table, statements.transpose_rows([r for r in rows if r[1:] in taken], 4))
        return taken

    def _write_restrictions(self, added: set[Restriction], lifted: set[Restriction], ids: dict[int, str]) -> None:
        """`ids` maps some of the hashes to their ids. For any other, all stored ids are read."""
        if unknown_hashes := {id_hash for each in added | lifted for id_hash in each[1:]} - ids.keys():
            ids = ids | {hash_id(id_): id_ for id_ in erasure.find_user_ids(self._session, unknown_hashes)}
        pending = {(id_hash, *each) for each in added for id_hash in each[1:] if id_hash not in ids}
        statements.write_rows(self._session, tables.pending_restrictions, sorted(pending))
        self.missing_hashes = {*self.missing_hashes, *(row[0] for row in pending)}

        def get_pairs(restrictions: set[Restriction], kind: str) -> list[tuple[str, str]]:
            known = (each for each in restrictions if each.kind == kind and each[1] in ids and each[2] in ids)
            return sorted((ids[each.first_hash], ids[each.second_hash]) for each in known)

        users = [
            USERS.row_type(user_id, **{flag: value})
            for restrictions, value in ((added, True), (lifted, False))
            for flag in FLAGS
            for user_id, _ in get_pairs(restrictions, flag)
        ]
        if users:
            self.put_rows(USERS, users, revive=False)
        if blocks := get_pairs(added, BLOCK):
            self.put_rows(BLOCKS, blocks)
        if lifted_blocks := get_pairs(lifted, BLOCK):
            self.delete_rows(BLOCKS, statements.transpose_rows(lifted_blocks, 2))
