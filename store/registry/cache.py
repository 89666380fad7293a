"""The directory in which a machine's processes share their local copies of bundles."""

import atexit
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile, mkdtemp

from filelock import FileLock

from kithrec.settings import Settings


class BundleCache:
    def __init__(self, settings: Settings, fallback_directory: Path | None) -> None:
        self._settings, self._fallback_directory = settings, fallback_directory

    @cached_property
    def directory(self) -> Path:
        """`cache` in KITHREC_HOME if that is writable, else `fallback_directory` or a temporary directory."""
        directory = self._settings.home / "cache"
        with suppress(OSError):
            self._settings.create_home()
            directory.mkdir(exist_ok=True)
            TemporaryFile(dir=directory).close()
            return directory
        if self._fallback_directory:
            return self._fallback_directory
        directory = Path(mkdtemp(prefix="kithrec-models-"))
        atexit.register(shutil.rmtree, directory, ignore_errors=True)
        return directory

    def lock_directory(self) -> FileLock:
        self.directory.mkdir(parents=True, exist_ok=True)
        return FileLock(self.directory / "lock")

    @contextmanager
    def create_temporary_directory(self) -> Iterator[Path]:
        """Holds the lock meanwhile. If the process is killed, the next `delete_stale_copies` deletes the directory."""
        with self.lock_directory(), TemporaryDirectory(dir=self.directory) as name:
            yield Path(name)

    def delete_stale_copies(self, current_versions: Collection[str]) -> None:
        """Delete every subdirectory that is not in `current_versions`. The caller must hold the lock."""
        for path in self.directory.iterdir():
            if path.is_dir() and path.name not in current_versions:
                shutil.rmtree(path)
