"""The bundle: a directory of plain arrays and FAISS indexes, with a manifest, a format version and checksums."""

import hashlib
import json
import mmap
import os
from collections.abc import Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kithrec.errors import KithrecError
from kithrec.model.manifest import Manifest

FORMAT = 2
MANIFEST_FILE = "manifest.json"
CHECKSUMS_FILE = "checksums.json"

Arrays = Mapping[str, NDArray[Any]]


class BundleError(KithrecError):
    """A bundle is incomplete, altered, or in the format of a later release."""


class OutdatedFormatError(KithrecError):
    """A valid bundle needs `kithrec migrate`. It is not a BundleError, because callers skip and prune those."""


def save_arrays(directory: Path, arrays: Arrays) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, array in arrays.items():
        np.save(directory / f"{name}.npy", array, allow_pickle=False)


def load_arrays(directory: Path) -> dict[str, NDArray[Any]]:
    """Map the arrays copy-on-write: workers share their memory, and a write never reaches the file."""
    return {path.stem: np.asarray(np.load(path, mmap_mode="c")) for path in directory.glob("*.npy")}


def make_resident(arrays: Arrays) -> None:
    """Touch every memory-mapped page of `arrays`, so that no request causes a page fault."""
    for array in arrays.values():
        array.ravel("K").view(np.uint8)[:: mmap.PAGESIZE].sum()


def finalize_bundle(directory: Path, manifest: Manifest) -> None:
    """Write `manifest`, then the checksums of all files in `directory`."""
    (directory / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    files = sorted(path for path in directory.rglob("*") if path.is_file() and path.name != CHECKSUMS_FILE)
    checksums = _compute_checksums(directory, [path.relative_to(directory).as_posix() for path in files])
    (directory / CHECKSUMS_FILE).write_text(json.dumps({"format": FORMAT, "sha256": checksums}, indent=1))


def verify_bundle(directory: Path) -> Manifest:
    """Check the bundle's format version and every file's checksum."""
    try:
        recorded = json.loads((directory / CHECKSUMS_FILE).read_bytes())
        if recorded["format"] > FORMAT:
            raise BundleError(
                f"model {directory.name} has format {recorded['format']}; this release reads format {FORMAT}"
            )
        for name, checksum in _compute_checksums(directory, recorded["sha256"]).items():
            if checksum != recorded["sha256"][name]:
                raise BundleError(f"model {directory.name} is damaged: {name} does not match its checksum")
        if recorded["format"] < FORMAT:
            raise OutdatedFormatError(f"model {directory.name} has format {recorded['format']}: run `kithrec migrate`")
        return read_manifest(directory)
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise BundleError(f"model {directory.name} is damaged: {error}") from error


def read_manifest(directory: Path) -> Manifest:
    return Manifest.model_validate_json((directory / MANIFEST_FILE).read_bytes())


def _compute_checksums(directory: Path, names: Collection[str]) -> dict[str, str]:
    """Use all cores, since hashing dominates a large model's load time."""
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return dict(zip(names, pool.map(_compute_checksum, [directory / name for name in names]), strict=True))


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
