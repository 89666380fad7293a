"""A disk cache of results, keyed by a hash of their inputs, from which an interrupted evaluation resumes."""

import json
import os
from collections.abc import Callable, Mapping
from hashlib import blake2b
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


def compute_cache_key(*inputs: object) -> str:
    """Hash arrays by content and other inputs as JSON, with the package version, since results can depend on it."""
    digest = blake2b(version("kithrec").encode(), digest_size=8)
    for value in inputs:
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else json.dumps(value, sort_keys=True).encode())
    return digest.hexdigest()


def save_result(path: Path, arrays: Arrays) -> None:
    """Write `arrays` atomically."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_suffix(f".{os.getpid()}.partial")
    with temporary_path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)
        file.flush()
        os.fsync(file.fileno())
    temporary_path.replace(path)


def load_result(path: Path) -> Arrays:
    with np.load(path) as arrays:
        return dict(arrays)


def load_or_compute(path: Path, compute: Callable[[], Arrays]) -> Arrays:
    if not path.exists():
        save_result(path, compute())
    return load_result(path)
