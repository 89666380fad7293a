"""Writes to the kinds of record whose merge rule is `by_field`, such as users and items."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Columns, Row
from kithrec.store.backends.statements import transpose_rows
from kithrec.store.records import USERS
from kithrec.store.records.declaration import RecordKind
from kithrec.store.writes.results import Removed
from kithrec.store.writes.transaction import Transaction


class Record(NamedTuple):
    """A stored row without its key."""

    values: Row  # of the kind's `value_fields`, as the table holds them
    field_times: Row  # of the last live write to each of `values`
    written_at: float | None = None
    position: int = 0


def _create_default_record(kind: RecordKind) -> Record:
    values = tuple(tables.encode_column(field, [field.default])[0] for field in kind.value_fields)
    return Record(values, (None,) * len(values))


def _read_records(transaction: Transaction, kind: RecordKind, keys: Columns) -> dict[Row, Record]:
    start, stop = len(kind.key_fields), len(kind.fields)
    rows = statements.select_rows(transaction.session, tables.RECORD_TABLES[kind], keys)
    if not rows:
        return {}
    # SQLite returns a flag as an integer.
    columns = [
        map(bool, column) if field.type == "flag" else column
        for field, column in zip(kind.value_fields, transpose_rows(rows, 0)[start:stop], strict=True)
    ]
    return {
        row[:start]: Record(values, row[stop:-2], *row[-2:])
        for row, values in zip(rows, zip(*columns, strict=True), strict=True)
    }


def _patch_record(record: Record, given: Row, now: float, snapshot_time: float | None) -> tuple[Record, bool]:
    """Return `record` with the `given` values that are not None, and whether a live write overruled any of them."""
    values, times, is_overruled = list(record.values), list(record.field_times), False
    for index, value in enumerate(given):
        if value is None:
            continue
        if snapshot_time is None:
            values[index], times[index] = value, now
        elif value != values[index]:
            if (time := times[index]) is not None and time >= snapshot_time:
                is_overruled = True
            else:
                values[index], times[index] = value, None
    written_at = now if snapshot_time is None else record.written_at
    return Record(tuple(values), tuple(times), written_at, record.position), is_overruled


def put_fields(
    transaction: Transaction, kind: RecordKind, rows: Sequence[Row], snapshot_time: float | None
) -> tuple[int, int]:
    """Store `rows`, as a live write if `snapshot_time` is None. Return how many keys changed and were overruled."""
    key_length = len(kind.key_fields)
    columns = list(map(tables.encode_column, kind.fields, transpose_rows(rows, len(kind.fields)), strict=True))
    stored, default = _read_records(transaction, kind, columns[:key_length]), _create_default_record(kind)
    patched: dict[Row, Record] = {}
    overruled_keys = set()
    for row in zip(*columns, strict=True):
        key = row[:key_length]
        record = patched.get(key) or stored.get(key, default)
        patched[key], is_overruled = _patch_record(record, row[key_length:], transaction.now, snapshot_time)
        if is_overruled:
            overruled_keys.add(key)
    changed_keys = _write_records(transaction, kind, stored, patched)
    return len(changed_keys - overruled_keys), len(overruled_keys)


def _write_records(
    transaction: Transaction, kind: RecordKind, stored: Mapping[Row, Record], patched: Mapping[Row, Record]
) -> set[Row]:
    """Write the records that differ from the stored ones. Log and return the keys whose values differ."""
    changed = {key: new.values for key, new in patched.items() if key not in stored or new.values != stored[key].values}
    if kind is USERS:
        _count_ignored_users(transaction, stored, changed)
    transaction.add_row_references(kind, ((*key, stored[key].position) for key in changed if key in stored))
    positions = dict(zip(changed, transaction.get_next_positions(len(changed)), strict=True))
    rows = [
        (*key, *new.values, *new.field_times, new.written_at, positions.get(key, new.position))
        for key, new in patched.items()
        if new != stored.get(key)
    ]
    statements.write_rows(transaction.session, tables.RECORD_TABLES[kind], rows)
    transaction.log_change(kind.put_change(*_get_logged_columns(kind, changed)), list(positions.values()))
    return set(changed)


def _get_logged_columns(kind: RecordKind, values: Mapping[Row, Row]) -> list[Sequence[Any]]:
    columns = transpose_rows([key + row for key, row in values.items()], len(kind.fields))
    return [tables.decode_column(*pair) for pair in zip(kind.fields, columns, strict=True) if pair[0].is_logged]


def _count_ignored_users(transaction: Transaction, stored: Mapping[Row, Record], changed: Mapping[Row, Row]) -> None:
    """Update the rating scale, which does not count the ratings of ignored users."""
    index = [field.name for field in USERS.value_fields].index("ignored")
    is_ignored = {
        key[0]: values[index]
        for key, values in changed.items()
        if values[index] != (key in stored and stored[key].values[index])
    }
    transaction.scale.count_users(
        [user_id for user_id in is_ignored if not is_ignored[user_id]], list(filter(is_ignored.get, is_ignored))
    )
    transaction.log_scale_change()


def remove_absent_records(transaction: Transaction, kind: RecordKind, keys: Columns, snapshot_time: float) -> Removed:
    """Delete the rows that a file lacks, except those with a live write since `snapshot_time`.

    A row with a control set stays, and its other fields get their defaults.
    """
    stored, default = _read_records(transaction, kind, keys), _create_default_record(kind)
    absent = {key: old for key, old in stored.items() if old.written_at is None or old.written_at < snapshot_time}
    is_control = [field.is_control for field in kind.value_fields]

    def keep_controls(old: Row, cleared: Row) -> Row:
        return tuple(old[index] if is_control[index] else value for index, value in enumerate(cleared))

    retained = {
        key: old._replace(values=values, field_times=keep_controls(old.field_times, default.field_times))
        for key, old in absent.items()
        if (values := keep_controls(old.values, default.values)) != default.values
    }
    removed_keys = sorted(absent.keys() - retained.keys())
    key_columns = transpose_rows(removed_keys, len(keys))
    statements.delete_rows(transaction.session, tables.RECORD_TABLES[kind], key_columns)
    transaction.add_row_references(kind, ((*key, stored[key].position) for key in removed_keys))
    if kind.delete_change:
        change = kind.delete_change(*key_columns)
    else:
        change = kind.put_change(*_get_logged_columns(kind, dict.fromkeys(removed_keys, default.values)))
    transaction.log_removal(change, transaction.get_next_positions(len(removed_keys)))
    _write_records(transaction, kind, stored, retained)
    return Removed(len(removed_keys), len(stored) - len(absent), len(retained))
