"""Temporary directories that do not outlive a killed process for long."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock

MIN_AGE_SECONDS = 5  # the creator of a younger directory may not have locked it yet


@contextmanager
def create_temporary_directory(prefix: str) -> Iterator[Path]:
    """Yield a new directory and remove it afterwards. Those with `prefix` that no process holds are removed first."""
    for lock in Path(gettempdir()).glob(f"{prefix}*/lock"):
        with suppress(OSError):
            if time.time() - lock.parent.stat().st_mtime > MIN_AGE_SECONDS:
                with FileLock(lock).acquire(blocking=False):
                    shutil.rmtree(lock.parent)
    with TemporaryDirectory(prefix=prefix) as directory, FileLock(Path(directory) / "lock"):
        yield Path(directory)
