"""The two-way map between ids and indices."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from kithrec.community.arrays import Indices, Longs
from kithrec.community.compiled import kernel
from kithrec.community.ids import hash_id, hash_ids
from kithrec.model.bundle import Arrays
from kithrec.ranking.graph.capacity import grow_array

UNKNOWN = -1


class IdMap:
    """The initial ids stay in flat arrays that workers share. Ids that are added later get the next indices.

    An id is looked up by its hash, which also breaks ties in a way that does not depend on indices.
    """

    def __init__(self, arrays: Arrays) -> None:
        self.arrays = arrays
        self.id_hashes = arrays["id_hashes"]  # by index
        self._text, self._offsets = arrays["text"], arrays["offsets"]
        self._sorted_hashes, self._sorted_indices = arrays["sorted_hashes"], arrays["sorted_indices"]
        self._initial_count = len(self._sorted_hashes)
        self._added_indices: dict[int, int] = {}  # by hash
        self._added_ids: list[str] = []

    @classmethod
    def from_ids(cls, ids: Sequence[str], id_hashes: Longs | None = None) -> IdMap:
        """Pass `id_hashes` if they are already computed."""
        encoded, id_hashes = [id_.encode() for id_ in ids], hash_ids(ids) if id_hashes is None else id_hashes
        order = np.argsort(id_hashes)
        return cls(
            {
                "text": np.frombuffer(b"".join(encoded), np.uint8),
                "offsets": np.cumsum([0, *map(len, encoded)]),
                "id_hashes": grow_array(id_hashes, len(ids) + 1),
                "sorted_hashes": id_hashes[order],
                "sorted_indices": order.astype(np.int32),
            }
        )

    def __len__(self) -> int:
        return self._initial_count + len(self._added_ids)

    def __getitem__(self, index: int) -> str:
        if index >= self._initial_count:
            return self._added_ids[index - self._initial_count]
        return self._text[self._offsets[index] : self._offsets[index + 1]].tobytes().decode()

    def get_ids(self, indices: Indices) -> list[str]:
        *ids, _ = _join_ids(self._text, self._offsets, indices).tobytes().decode().split("\0")
        return [id_ or self[index] for id_, index in zip(ids, indices.tolist(), strict=True)] if "" in ids else ids

    def get_index(self, id_: str) -> int:
        """Return the id's index, or UNKNOWN."""
        index = _search_hash(self._sorted_hashes, self._sorted_indices, id_hash := hash_id(id_))
        return self._added_indices.get(id_hash, UNKNOWN) if index == UNKNOWN else index

    def get_indices(self, id_hashes: Longs) -> Indices:
        """Return each hash's index, or UNKNOWN."""
        indices, missing = _search_hashes(self._sorted_hashes, self._sorted_indices, id_hashes)
        if self._added_indices and len(missing):
            indices[missing] = [self._added_indices.get(id_hash, UNKNOWN) for id_hash in id_hashes[missing].tolist()]
        return indices

    def find_ids(self, ids: Iterable[str]) -> Indices:
        """Return the distinct indices of the ids that are known, in order."""
        return self.find_hashes(map(hash_id, dict.fromkeys(ids)))

    def find_hashes(self, id_hashes: Iterable[int]) -> Indices:
        """Return the indices of the hashes that are known, in order."""
        indices = self.get_indices(np.fromiter(id_hashes, np.int64))
        return indices.compress(indices != UNKNOWN)

    def find_prefixes(self, prefixes: Longs) -> Indices:
        """Return the indices whose hashes start with any of these 32-bit prefixes."""
        added_hashes = self.id_hashes[self._initial_count : len(self)]
        return _search_prefixes(self._sorted_hashes, self._sorted_indices, added_hashes, np.sort(prefixes))

    def add_ids(self, ids: Sequence[str], id_hashes: Longs | None = None) -> Indices:
        """Return each id's index, assigning one to a new id. Pass `id_hashes` if they are already computed."""
        id_hashes = hash_ids(ids) if id_hashes is None else id_hashes
        indices, missing = _search_hashes(self._sorted_hashes, self._sorted_indices, id_hashes)
        if len(missing):
            pairs = zip(missing.tolist(), id_hashes[missing].tolist(), strict=True)
            indices[missing] = [self._add_id(ids[position], id_hash) for position, id_hash in pairs]
        return indices

    def _add_id(self, id_: str, id_hash: int) -> int:
        if (index := self._added_indices.get(id_hash)) is None:
            index = self._added_indices[id_hash] = len(self)
            self._added_ids.append(id_)
            self.id_hashes = grow_array(self.id_hashes, index + 1)
            self.id_hashes[index] = id_hash
        return index


@kernel
def _join_ids(text: NDArray[np.uint8], offsets: Longs, indices: Indices) -> NDArray[np.uint8]:
    """End each id with a NUL, which none contains. An id that is not in `text` is left empty."""
    size = len(indices)
    for index in indices:
        size += offsets[index + 1] - offsets[index] if index + 1 < len(offsets) else 0
    joined, size = np.zeros(size, np.uint8), 0
    for index in indices:
        if index + 1 < len(offsets):
            for offset in range(offsets[index], offsets[index + 1]):
                joined[size] = text[offset]
                size += 1
        size += 1
    return joined


@kernel
def _find_lower_bound(sorted_hashes: Longs, id_hash: int) -> int:
    """Interpolation search: hashes are uniform, so an estimate saves most of a binary search's cache misses."""
    estimate = int((id_hash / 2.0**64 + 0.5) * len(sorted_hashes))
    low, high, step = estimate, estimate, 8
    while low > 0 and sorted_hashes[low - 1] >= id_hash:
        low, high, step = max(low - step, 0), low, 4 * step
    while high < len(sorted_hashes) and sorted_hashes[high] < id_hash:
        low, high, step = high, min(high + step, len(sorted_hashes)), 4 * step
    return low + int(np.searchsorted(sorted_hashes[low:high], id_hash))


@kernel
def _search_hash(sorted_hashes: Longs, sorted_indices: Indices, id_hash: int) -> int:
    position = _find_lower_bound(sorted_hashes, id_hash)
    return sorted_indices[position] if position < len(sorted_hashes) and sorted_hashes[position] == id_hash else UNKNOWN


@kernel
def _search_hashes(sorted_hashes: Longs, sorted_indices: Indices, id_hashes: Longs) -> tuple[Indices, Longs]:
    """Return each hash's index, and the positions of the hashes that have none."""
    indices, missing, missing_count = np.empty(len(id_hashes), np.int32), np.empty(len(id_hashes), np.int64), 0
    for position, id_hash in enumerate(id_hashes):
        indices[position], missing[missing_count] = _search_hash(sorted_hashes, sorted_indices, id_hash), position
        missing_count += indices[position] == UNKNOWN
    return indices, missing[:missing_count]


@kernel
def _search_prefixes(sorted_hashes: Longs, sorted_indices: Indices, added_hashes: Longs, prefixes: Longs) -> Indices:
    indices = [np.int32(0) for _ in range(0)]
    for prefix in prefixes:
        position = _find_lower_bound(sorted_hashes, prefix << 32)
        while position < len(sorted_hashes) and sorted_hashes[position] >> 32 == prefix:
            indices.append(sorted_indices[position])
            position += 1
    for position, id_hash in enumerate(added_hashes):
        if prefixes[min(np.searchsorted(prefixes, id_hash >> 32), len(prefixes) - 1)] == id_hash >> 32:
            indices.append(np.int32(len(sorted_hashes) + position))
    return np.array(indices, np.int32)
