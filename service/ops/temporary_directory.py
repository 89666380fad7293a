"""The temporary directory that one service's workers share: for metrics, and for models if the home is read-only."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from filelock import FileLock

PREFIX = "kithrec-service-"


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    """Yield a new directory and remove it afterwards. First remove those of killed services."""
    for lock in Path(gettempdir()).glob(f"{PREFIX}*/lock"):
        with suppress(OSError), FileLock(lock).acquire(blocking=False):
            shutil.rmtree(lock.parent)
    with TemporaryDirectory(prefix=PREFIX) as directory, FileLock(Path(directory) / "lock"):
        yield Path(directory)
