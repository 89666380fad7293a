"""Reading the whole store into arrays."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from sqlalchemy import Table

from kithrec.community.arrays import Flags, Indices
from kithrec.community.snapshot import Edges, Items, LogPosition, Ratings, Snapshot, Users
from kithrec.store import tables
from kithrec.store.backends.database import Session
from kithrec.store.records import BLOCKS, ITEMS, RATINGS, TRUST, USERS
from kithrec.store.records.declaration import Field, FieldType, RecordKind
from kithrec.store.scale.state import read_scale_state

DTYPES: dict[FieldType, DTypeLike] = {"flag": bool, "number": np.float32, "timestamp": np.float64}  # others: object

Arrays = dict[str, NDArray[Any]]


class IdEncoder:
    """Gives ids consecutive codes in order of first occurrence, so that each id is in memory only once."""

    def __init__(self) -> None:
        self._codes: defaultdict[str, int] = defaultdict(count().__next__)

    def __call__(self, ids: NDArray[np.object_]) -> Indices:
        return np.fromiter(map(self._codes.__getitem__, ids.tolist()), np.int32, len(ids))

    def __len__(self) -> int:
        return len(self._codes)

    def sort_ids(self) -> tuple[list[str], Indices]:
        """Return the sorted ids, and each code's index among them, so that equal stores give equal snapshots."""
        ids = sorted(self._codes)
        return ids, np.argsort(self(np.array(ids, dtype=object))).astype(np.int32)


def _read_arrays(session: Session, table: Table, fields: Sequence[Field], encoders: Mapping[str, IdEncoder]) -> Arrays:
    """Return an array for each of `fields` and for `position`, in order of arrival. Ids become codes."""
    dtype = np.dtype([*((field.name, DTYPES.get(field.type, object)) for field in fields), ("position", np.int64)])
    converters: dict[str, Any] = {field.name: encoders.get(field.type, np.copy) for field in fields}
    converters["position"] = np.copy
    chunks: dict[str, list[NDArray[Any]]] = {name: [] for name in converters}

    def append_rows(rows: list[Any]) -> None:
        block = np.array(rows, dtype)
        for name, convert in converters.items():
            chunks[name].append(convert(block[name]))

    append_rows([])
    for rows in session.stream_rows(
        f"SELECT {', '.join(field.column for field in fields)}, position FROM {table.name}"
    ):
        append_rows(rows)
    order = np.argsort(np.concatenate(chunks["position"]))
    return {name: np.concatenate(chunks.pop(name))[order] for name in converters}


def _scatter_flags(size: int, indices: Indices, values: Flags | bool) -> Flags:
    flags = np.zeros(size, dtype=np.bool_)
    flags[indices] = values
    return flags


def _create_edges(kind: RecordKind, arrays: Arrays, user_indices: Indices) -> Edges:
    return Edges(*(user_indices[arrays[field.name]] for field in kind.key_fields))


def _create_users(ids: list[str], indices: Indices, arrays: Arrays) -> Users:
    stored = indices[arrays["user_id"]]
    return Users(ids, *(_scatter_flags(len(ids), stored, arrays[name]) for name in ("private", "ignored")))


def _create_items(ids: list[str], indices: Indices, arrays: Arrays) -> Items:
    listed, distinct = indices[arrays["item_id"]], list(set(arrays["categories"]))
    [field] = (field for field in ITEMS.fields if field.name == "categories")
    decoded = dict(zip(distinct, map(tuple, tables.decode_column(field, distinct)), strict=True))
    categories: list[tuple[str, ...]] = [()] * len(ids)
    for index, encoded in zip(listed.tolist(), arrays["categories"], strict=True):
        categories[index] = decoded[encoded]
    hidden = _scatter_flags(len(ids), listed, arrays["hidden"])
    return Items(ids, _scatter_flags(len(ids), listed, True), hidden, categories)


def read_snapshot(session: Session, log_position: LogPosition) -> Snapshot:
    encoders = {"user_id": IdEncoder(), "item_id": IdEncoder()}
    ratings, trust, blocks, users, items = (
        _read_arrays(session, tables.RECORD_TABLES[kind], kind.logged_fields, encoders)
        for kind in (RATINGS, TRUST, BLOCKS, USERS, ITEMS)
    )
    known_user_count = len(encoders["user_id"])
    removed_trust = _read_arrays(session, tables.REMOVAL_TABLES[TRUST], TRUST.key_fields, encoders)
    (user_ids, user_indices), (item_ids, item_indices) = (encoder.sort_ids() for encoder in encoders.values())
    return Snapshot(
        _create_users(user_ids, user_indices, users),
        _create_items(item_ids, item_indices, items),
        Ratings(
            user_indices[ratings["user_id"]],
            item_indices[ratings["item_id"]],
            ratings["rating"],
            ratings["timestamp"],
            ratings["position"],
        ),
        _create_edges(TRUST, trust, user_indices),
        _create_edges(BLOCKS, blocks, user_indices),
        log_position,
        frozenset(id_hash for (id_hash,) in session.execute("SELECT fingerprint FROM kithrec_erasures")),
        removed_trust=_create_edges(TRUST, removed_trust, user_indices),
        stored_scale=read_scale_state(session).scale,
        unknown_user_count=len(user_ids) - known_user_count,
    )
