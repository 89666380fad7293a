"""Ids are text, compared exactly."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

from kithrec.community.arrays import Longs

MAX_ID_LENGTH = 256


def hash_id(id_: str) -> int:
    """Return a signed 64-bit hash of `id_`, for where the id itself must not be stored or is too slow to compare."""
    return int.from_bytes(blake2b(id_.encode(), digest_size=8).digest(), signed=True)


def hash_ids(ids: Iterable[str]) -> Longs:
    return np.fromiter(map(hash_id, ids), np.int64)
