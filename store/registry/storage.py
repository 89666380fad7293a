"""File access in a directory or an object store. Each write is atomic and durable."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from fsspec.core import url_to_fs
from fsspec.implementations.local import LocalFileSystem

from kithrec.store.registry.errors import RegistryUnavailableError

# Detects an unreachable object store in seconds; the client's defaults take several minutes.
S3_CLIENT_CONFIG = {"connect_timeout": 3, "read_timeout": 20, "retries": {"max_attempts": 1}}


@contextmanager
def _translate_errors(action: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each fsspec backend has its own exception types
        raise RegistryUnavailableError(f"cannot {action}: {error}") from error


class RegistryStorage:
    """Each `name` and `prefix` is a path relative to `url`. A missing directory is treated as empty."""

    def __init__(self, url: str) -> None:
        self.url = url
        with _translate_errors("open KITHREC_MODELS_URL"):
            self._filesystem, self._root = url_to_fs(
                url, skip_instance_cache=True, use_listings_cache=False, config_kwargs=S3_CLIENT_CONFIG
            )

    def get_url(self, name: str) -> str:
        return f"{self.url.rstrip('/')}/{name}"

    def read_file(self, name: str) -> bytes | None:
        with _translate_errors(f"read {name} in the model registry"), suppress(FileNotFoundError):
            return bytes(self._filesystem.cat_file(self._get_path(name)))
        return None

    def list_files(self, prefix: str) -> list[PurePosixPath]:
        """Return the relative paths of all files under `prefix`, recursively."""
        directory = self._get_path(prefix)
        with _translate_errors(f"list {prefix} in the model registry"):
            paths = self._filesystem.find(directory)
        # Some object stores list a deleted directory for a while, and s3fs then returns the directory itself.
        return [PurePosixPath(path).relative_to(directory) for path in paths if path != directory]

    def list_children(self, prefix: str) -> list[str]:
        """Return the sorted names of the files and non-empty directories directly under `prefix`."""
        return sorted({path.parts[0] for path in self.list_files(prefix)})

    def write_file(self, name: str, content: bytes) -> None:
        self._write_stream(name, BytesIO(content))

    def upload_directory(self, source_directory: Path, prefix: str) -> None:
        for path in filter(Path.is_file, source_directory.rglob("*")):
            with path.open("rb") as file:
                self._write_stream(f"{prefix}/{path.relative_to(source_directory).as_posix()}", file)

    def download_directory(self, prefix: str, target_directory: Path) -> None:
        names = self.list_files(prefix)
        with _translate_errors(f"copy {prefix} from the model registry"), suppress(FileNotFoundError):
            for name in names:
                (target_directory / name).parent.mkdir(parents=True, exist_ok=True)
                self._filesystem.get_file(self._get_path(f"{prefix}/{name}"), str(target_directory / name))

    def delete_path(self, name: str) -> None:
        """Delete a file, or a directory recursively."""
        with _translate_errors(f"remove {name} from the model registry"), suppress(FileNotFoundError):
            self._filesystem.rm(self._get_path(name), recursive=True)

    def _get_path(self, name: str) -> str:
        return f"{self._root.rstrip('/')}/{name}"

    def _write_stream(self, name: str, content: BinaryIO) -> None:
        with _translate_errors(f"write {name} in the model registry"):
            if isinstance(self._filesystem, LocalFileSystem):
                _replace_file(Path(self._get_path(name)), content)
            else:
                with self._filesystem.open(self._get_path(name), "wb") as file:
                    shutil.copyfileobj(content, file)


def _replace_file(path: Path, content: BinaryIO) -> None:
    """Write `path` atomically and durably. fsspec's local backend neither renames nor calls fsync."""
    new_directories = [directory for directory in path.parents if not directory.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        with temporary_path.open("wb") as file:
            shutil.copyfileobj(content, file)
        _fsync_path(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
    for entry in (path, *new_directories):
        _fsync_path(entry.parent)


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
