"""Writes to the kinds of record that are keyed by two ids and replaced whole: ratings, trust edges and blocks."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import compress

from kithrec.community.changes import Change, Rated
from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Columns, Row
from kithrec.store.backends.statements import transpose_rows
from kithrec.store.change_log import entries
from kithrec.store.records import RATINGS
from kithrec.store.records.declaration import RecordKind
from kithrec.store.writes import removals
from kithrec.store.writes.rating_conflicts import RatingVersion, is_dated_after, max_time, resolve_import, resolve_live
from kithrec.store.writes.results import Removed
from kithrec.store.writes.transaction import Transaction

Pair = tuple[str, str]

# Inserts the new ratings, and returns the keys of the stored ones that may change. A new one returns its position and
# NULLs, which are cheaper to fetch than its key.
RETURN_CONFLICTS = """
    DO UPDATE SET position = stored.position WHERE excluded.written_at IS NOT NULL
        OR coalesce(excluded.rating, -1e300) <> coalesce(stored.rating, -1e300)
        OR coalesce(excluded.rated_at, -1e300) > coalesce(stored.rated_at, -1e300)
    RETURNING position, CASE WHEN position < ? THEN user_id END, CASE WHEN position < ? THEN item_id END
"""


def put_live_ratings(transaction: Transaction, rows: Sequence[Row]) -> int:
    """Store `rows` and return how many ratings changed."""
    now, versions = transaction.now, defaultdict[Pair, list[RatingVersion]](list)
    for user_id, item_id, rating, timestamp in rows:
        pair = (user_id, item_id)
        versions[pair] = versions.pop(pair, [])  # a pair arrives with its last row
        versions[pair].append(RatingVersion(rating, now if timestamp is None else timestamp, now))
    winners = [(*pair, *resolve_live(None, pair_versions, now)) for pair, pair_versions in versions.items()]
    columns = transpose_rows(winners, 2 + len(RatingVersion._fields))
    change = _store_ratings(transaction, columns, lambda pair, stored, _: resolve_live(stored, versions[pair], now))
    removals.clear_removals(transaction.session, RATINGS, entries.get_columns(change)[:2])
    return entries.count_rows(change)


def put_live_pairs(transaction: Transaction, kind: RecordKind, pairs: Sequence[Row]) -> int:
    """Store `pairs` of a `set`, and return how many are new."""
    keys = transpose_rows(list(dict.fromkeys(pairs)), 2)
    columns = [*keys, [transaction.now] * len(keys[0])]
    added = _store_pairs(transaction, kind, columns, "DO UPDATE SET written_at = excluded.written_at")
    removals.clear_removals(transaction.session, kind, entries.get_columns(added))
    return entries.count_rows(added)


def import_pairs(transaction: Transaction, kind: RecordKind, change: Change, snapshot_time: float) -> tuple[int, int]:
    """Store distinct pairs. Return how many changed, and how many a live write since `snapshot_time` overruled."""
    now, row_count = transaction.now, entries.count_rows(change)
    if records := removals.read_removals(transaction.session, kind, entries.get_columns(change)[:2]):

        def is_overruled(row: Row) -> bool:
            times = records.get(row[:2], (None,))
            is_later_rating = kind is RATINGS and is_dated_after(row[3], max_time(*times), now)
            return times[0] is not None and times[0] >= snapshot_time and not is_later_rating

        change = entries.filter_rows(
            change, (not is_overruled(row) for row in zip(*entries.get_columns(change), strict=True))
        )
        restored = [pair for pair in zip(*entries.get_columns(change)[:2], strict=True) if pair in records]
        removals.clear_removals(transaction.session, kind, transpose_rows(restored, 2))
    overruled_count = row_count - entries.count_rows(change)
    if kind is not RATINGS:
        return entries.count_rows(
            _store_pairs(transaction, kind, entries.get_columns(change), "DO NOTHING")
        ), overruled_count

    def resolve_conflict(_: Pair, stored: RatingVersion, version: RatingVersion) -> RatingVersion:
        nonlocal overruled_count
        result, overruled = resolve_import(stored, version, snapshot_time, now)
        overruled_count += overruled
        return result

    transaction.scale.renew_pin()
    changed_count = entries.count_rows(_store_ratings(transaction, entries.get_columns(change), resolve_conflict))
    return changed_count, overruled_count


def _store_pairs(transaction: Transaction, kind: RecordKind, columns: Columns, on_conflict: str) -> Change:
    """Store distinct pairs of a `set`, given as the table's leading columns, and return the new ones."""
    change, positions = kind.put_change(*columns[:2]), transaction.get_next_positions(len(columns[0]))
    table, on_conflict = tables.RECORD_TABLES[kind], f"{on_conflict} RETURNING position"
    returned = statements.insert_columns(transaction.session, table, [*columns, positions], on_conflict)
    is_new = list(map({position for (position,) in returned}.__contains__, positions))
    added = change if all(is_new) else entries.filter_rows(change, is_new)
    transaction.log_change(added, list(compress(positions, is_new)))
    return added


def _store_ratings(
    transaction: Transaction,
    columns: Columns,
    resolve_conflict: Callable[[Pair, RatingVersion, RatingVersion], RatingVersion],
) -> Rated:
    """Store distinct pairs, given as the table's leading columns, and return the ratings that changed."""
    session, positions = transaction.session, transaction.get_next_positions(len(columns[0]))
    parameters = [positions.start] * 2
    returned = statements.insert_columns(session, tables.ratings, [*columns, positions], RETURN_CONFLICTS, *parameters)
    changed_positions = {row[0] for row in returned}
    conflict_keys = transpose_rows([row[1:] for row in returned if row[1] is not None], 2)
    conflicts = statements.select_rows(session, tables.ratings, conflict_keys)
    indices = dict(zip(zip(*columns[:2], strict=True), range(len(positions)), strict=True)) if conflicts else {}
    values, times, updates, replaced = list(columns[2]), list(columns[3]), [], []
    for user_id, item_id, *fields, position in conflicts:
        index, stored = indices[user_id, item_id], RatingVersion(*fields)
        result = resolve_conflict((user_id, item_id), stored, RatingVersion(values[index], times[index]))
        is_changed = (result.rating, result.rated_at) != (stored.rating, stored.rated_at)
        if result != stored:
            updates.append((user_id, item_id, *result, positions[index] if is_changed else position))
        if is_changed:
            values[index], times[index] = result.rating, result.rated_at
            changed_positions.add(positions[index])
            replaced.append((user_id, stored.rating))
            transaction.add_references([(user_id, position)])
    statements.write_rows(session, tables.ratings, updates)

    is_logged = list(map(changed_positions.__contains__, positions))
    change = Rated(columns[0], columns[1], values, times)
    change = change if all(is_logged) else entries.filter_rows(change, is_logged)
    replaced_ids, replaced_values = transpose_rows(replaced, 2)
    transaction.scale.count_ratings((change.user_ids, change.values), (replaced_ids, replaced_values))
    if transaction.log_scale_change():  # it took the first position
        shift = f"UPDATE kithrec_ratings SET position = position + 1 WHERE {statements.match_keys(tables.ratings)}"
        session.execute_batch(shift, statements.get_key_columns(tables.ratings), [change.user_ids, change.item_ids])
        positions = transaction.get_next_positions(len(positions))
    transaction.log_change(change, list(compress(positions, is_logged)))
    return change


def delete_live_pairs(transaction: Transaction, kind: RecordKind, pairs: Sequence[Pair]) -> int:
    """Delete distinct `pairs` and record each, stored or not. Return how many were stored."""
    deleted = {row[:2]: row for row in _delete_rows(transaction, kind, pairs)}
    records: list[Row] = [(*pair, transaction.now) for pair in pairs]
    if kind is RATINGS:
        versions = {pair: RatingVersion(*row[2:-1]) for pair, row in deleted.items()}
        times = {pair: max_time(version.rated_at, version.corrected_timestamp) for pair, version in versions.items()}
        records = [(*record, times.get(record[:2])) for record in records]
    if not kind.has_permanent_removals:
        removals.delete_expired_removals(transaction.session, kind, transaction.now, len(pairs))
    _record_removals(transaction, kind, records, set(deleted))
    return len(deleted)


def remove_absent_pairs(transaction: Transaction, kind: RecordKind, keys: Columns, snapshot_time: float) -> Removed:
    """Delete the rows that a file lacks, except those with a live write since `snapshot_time`."""
    table = tables.RECORD_TABLES[kind]
    selected = f"{statements.join_names(statements.get_key_columns(table))}, written_at"
    stored = sorted(statements.select_rows(transaction.session, table, keys, selected))
    pairs = [row[:2] for row in stored if row[2] is None or row[2] < snapshot_time]
    _delete_rows(transaction, kind, pairs)
    if kind.has_permanent_removals:
        _record_removals(transaction, kind, [(*pair, None) for pair in pairs], set(pairs))
    else:
        _log_deletions(transaction, kind, pairs, transaction.get_next_positions(len(pairs)))
    return Removed(len(pairs), len(stored) - len(pairs), 0)


def _delete_rows(transaction: Transaction, kind: RecordKind, pairs: Sequence[Pair]) -> list[Row]:
    table = tables.RECORD_TABLES[kind]
    columns = statements.join_names(statements.get_columns(table))
    statement = f"DELETE FROM {table.name} WHERE {statements.match_keys(table)} RETURNING {columns}"
    rows = transaction.session.execute_batch(statement, statements.get_key_columns(table), transpose_rows(pairs, 2))
    transaction.add_row_references(kind, rows)
    if kind is RATINGS:
        transaction.scale.count_ratings(([], []), ([row[0] for row in rows], [row[2] for row in rows]))
        transaction.log_scale_change()
    return rows


def _record_removals(transaction: Transaction, kind: RecordKind, records: Sequence[Row], deleted: set[Pair]) -> None:
    """Write `records`, and log the `deleted` pairs. With `has_permanent_removals`, log every new record."""
    positions = transaction.get_next_positions(len(records))
    record_positions = removals.write_removals(transaction.session, kind, records, positions)
    is_logged = [
        position in record_positions if kind.has_permanent_removals else record[:2] in deleted
        for record, position in zip(records, positions, strict=True)
    ]
    pairs = [record[:2] for record in compress(records, is_logged)]
    _log_deletions(transaction, kind, pairs, list(compress(positions, is_logged)))


def _log_deletions(transaction: Transaction, kind: RecordKind, pairs: Sequence[Row], positions: Sequence[int]) -> None:
    assert kind.delete_change
    transaction.log_removal(kind.delete_change(*transpose_rows(pairs, 2)), positions)
