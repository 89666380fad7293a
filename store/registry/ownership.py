"""Whether a model was trained on this store's data, judged by its run record and the ratings in its graph."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from kithrec.community.ids import hash_id
from kithrec.model.bundle import Arrays, load_arrays, read_manifest
from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.backends.database import Row, Session
from kithrec.store.registry.errors import ForeignModelError
from kithrec.store.registry.records import Run
from kithrec.store.store import Store

GRAPH_DIRECTORIES = ("graph/users/ids", "graph/items/ids", "graph/interactions/edges")  # what is compared
LIKE_WITHOUT_VALUE = 3  # the type of such an entry in the graph
SAMPLE_SIZE = 1_000
MIN_MATCH_COUNT = 20  # fewer ratings can agree by chance in two data sets with integer ids


def is_in_change_log(store: Store, bundle_directory: Path) -> bool:
    return store.contains_position(read_manifest(bundle_directory).log_position)


def is_run_of(store: Store, run: Run | None) -> bool:
    if run is None:
        return False
    return run.store_id == store.store_id or (
        run.manifest is not None and store.contains_position(run.manifest.log_position)
    )


def has_foreign_data(store: Store, run: Run | None, bundle_directory: Path) -> bool:
    try:
        with store.database.reading() as session:
            return not shares_ratings(session, bundle_directory)
    except OSError, ValueError, LookupError, EOFError:  # the bundle is deleted, incomplete or corrupt
        return run is not None and run.store_id is not None


def require_ownership(store: Store, run: Run | None, bundle_directory: Path) -> None:
    if not is_run_of(store, run) and has_foreign_data(store, run, bundle_directory):
        raise ForeignModelError(
            f"model {bundle_directory.name} was trained on another store: {store.database.name} has neither its change "
            "log position nor most of its ratings. Give each store its own KITHREC_MODELS_URL"
        )


class ModelRatings:
    """The ratings in a bundle's graph, as (user_id, item_id, rating) rows."""

    def __init__(self, bundle_directory: Path) -> None:
        self._users, self._items, links = (load_arrays(bundle_directory / name) for name in GRAPH_DIRECTORIES)
        self._spans, self._entries = links["forward_spans"][:-1], links["forward_pool"]
        self.row_count = int((self._spans[:, 1] - self._spans[:, 0]).sum())

    def sample_rows(self) -> list[Row]:
        """Return up to SAMPLE_SIZE evenly spaced rows. A saved graph's entries are contiguous and sorted by user."""
        indices = np.linspace(0, self.row_count - 1, min(SAMPLE_SIZE, self.row_count), dtype=np.int64)
        user_indices = np.searchsorted(np.maximum.accumulate(self._spans[:, 1]), indices, side="right")
        return [
            (_get_id(self._users, user_index), _get_id(self._items, entry["index"]), _get_rating(entry))
            for user_index, entry in zip(user_indices, self._entries[indices], strict=True)
        ]

    def find_rows(self, rows: Sequence[Row]) -> list[Row]:
        """Return the model's rows for the (user_id, item_id) pairs of `rows`."""
        found = []
        for user_id, item_id, _ in rows:
            if 0 <= (user_index := _find_index(self._users, user_id)) < len(self._spans):
                entries = self._entries[slice(*self._spans[user_index, :2])]
                matches = entries[entries["index"] == _find_index(self._items, item_id)]
                found += [(user_id, item_id, _get_rating(entry)) for entry in matches]
        return found


def shares_ratings(session: Session, bundle_directory: Path) -> bool:
    """Whether most of the model's ratings are in the store, or most of the store's are in the model."""
    model = ModelRatings(bundle_directory)
    model_sample, key = model.sample_rows(), statements.get_key_columns(tables.ratings)
    stored = session.execute_batch(
        statements.format_select(tables.ratings), key, list(zip(*model_sample, strict=True))[:2]
    )
    store_sample = session.execute(f"SELECT user_id, item_id, rating FROM {tables.ratings.name} LIMIT {SAMPLE_SIZE}")
    return any(
        len(_normalise_rows(sample) & _normalise_rows(found))
        >= max(len(sample) // 2 + 1, min(MIN_MATCH_COUNT, model.row_count))
        for sample, found in ((model_sample, stored), (store_sample, model.find_rows(store_sample)))
    )


def _normalise_rows(rows: Sequence[Row]) -> set[Row]:
    """A graph holds ratings as float32. None becomes NaN, which compares equal only as text."""
    return {(user_id, item_id, str(np.float32(rating))) for user_id, item_id, rating, *_ in rows}


def _get_rating(entry: np.void) -> float | None:
    return None if entry["type"] == LIKE_WITHOUT_VALUE else float(entry["weight"])


def _get_id(id_map: Arrays, index: int) -> str:
    return id_map["text"][id_map["offsets"][index] : id_map["offsets"][index + 1]].tobytes().decode()


def _find_index(id_map: Arrays, id_: str) -> int:
    """Return the index of `id_`, or -1."""
    hashes, id_hash = id_map["sorted_hashes"], hash_id(id_)
    rank = np.searchsorted(hashes, id_hash)
    return int(id_map["sorted_indices"][rank]) if rank < len(hashes) and hashes[rank] == id_hash else -1
