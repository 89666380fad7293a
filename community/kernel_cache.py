"""The disk cache of compiled kernels: where it is, and when an entry is out of date.

It is in the first of Numba's directories that is writable, or else in KITHREC_HOME.
"""

import ast
import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

from kithrec import settings

PACKAGE_DIRECTORY = Path(settings.__file__).parent

_get_settings = cache(settings.load_settings)  # Numba calls the locator several times for each kernel


@cache
def _find_imported_files(source_file: Path) -> set[Path]:
    """Return the files of this package that `source_file` imports at module level."""
    modules = []
    for node in ast.parse(source_file.read_bytes()).body:
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            modules += [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
    paths = [PACKAGE_DIRECTORY.joinpath(*name.split(".")[1:]) for name in modules if name.startswith("kithrec.")]
    return {file for path in paths for file in (path.with_suffix(".py"), path / "__init__.py") if file.is_file()}


@cache
def _hash_dependencies(source_file: Path) -> str:
    """Return a digest of `source_file` and of every file of this package that it imports, directly or not."""
    files, pending = set(), {source_file}
    while pending:
        files.add(file := pending.pop())
        pending |= _find_imported_files(file) - files
    return hashlib.sha256(b"\0".join(sorted(file.read_bytes() for file in files))).hexdigest()


class DependencyKey:
    """Numba's own stamp covers only a kernel's file, although callees and constants of others are compiled into it."""

    _py_file: str
    _lineno: int

    def get_disambiguator(self) -> str:
        """Put the digest in the file names: an outdated index may name types that can no longer be unpickled."""
        return f"{self._lineno}-{_hash_dependencies(Path(self._py_file))[:16]}"


class UserProvidedLocator(DependencyKey, caching.UserProvidedCacheLocator):  # type: ignore[misc]
    """A cache in NUMBA_CACHE_DIR."""


class InTreeLocator(DependencyKey, caching.InTreeCacheLocator):  # type: ignore[misc]
    """A cache in `__pycache__`, beside the source."""


class UserWideLocator(DependencyKey, caching.UserWideCacheLocator):  # type: ignore[misc]
    """A cache in the user's cache directory."""


class HomeLocator(UserWideLocator):
    """A cache in `KITHREC_HOME/kernels`, for a read-only installation whose user has a read-only home."""

    def get_cache_path(self) -> str:
        return str(_get_settings().home / "kernels" / Path(super().get_cache_path()).name)

    def ensure_cache_path(self) -> None:
        _get_settings().create_home()
        super().ensure_cache_path()


numba.config.CACHE_LOCATOR_CLASSES = ",".join(
    f"{__name__}.{locator.__name__}" for locator in (UserProvidedLocator, InTreeLocator, UserWideLocator, HomeLocator)
)


def enable_cache(dispatcher: Any) -> None:
    """Cache a Numba function on disk. With no writable directory, each process compiles it again."""
    with suppress(RuntimeError):
        dispatcher.enable_caching()
