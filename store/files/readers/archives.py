"""Unpacking compressed files and archives, within a limit on their size."""

import shutil
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath
from typing import Protocol

import archivey

from kithrec.errors import KithrecError
from kithrec.store.files.kinds import Kind, normalize_name
from kithrec.store.files.readers.text import CHUNK_SIZE

# Real tables compress by a factor of 3 to 50. Below MIN_LIMIT_BYTES the factor is not tested.
MAX_EXPANSION_RATIO, MIN_LIMIT_BYTES = 200, 2**24
MAX_DEPTH = 3  # as in a zip of gzip files
WORKBOOK_MEMBER = "[Content_Types].xml"
NOT_TABLES = ("readme", "license", "licence", "changelog", "citation", ".", "_")


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


def copy_stream(stream: Readable, path: Path, check_size: Callable[[int], None] = lambda _: None) -> Path:
    free_bytes = shutil.disk_usage(path.parent).free
    with path.open("wb") as file:
        while chunk := stream.read(CHUNK_SIZE):
            file.write(chunk)
            check_size(file.tell())
            if file.tell() > free_bytes / 2:
                raise KithrecError(f"The file fills half of the free space in {path.parent}. Set TMPDIR to more.")
    return path


def _check_expansion(compressed_bytes: int, expanded_bytes: int) -> None:
    if expanded_bytes > max(MIN_LIMIT_BYTES, MAX_EXPANSION_RATIO * compressed_bytes):
        raise KithrecError(
            f"The file expands to over {MAX_EXPANSION_RATIO} times its size, which is the limit. If that is expected, "
            "decompress it first."
        )


def _choose_member(names: Sequence[str], kind: Kind, requested: str | None) -> str:
    paths = [PurePosixPath(name) for name in names]
    tables = [path for path in paths if not path.name.lower().startswith(NOT_TABLES)]
    stems = {path: normalize_name(path.name.partition(".")[0]).removesuffix("s") for path in tables}
    matches = [path for path in tables if stems[path] == kind.name.removesuffix("s")] or tables
    if requested and len(paths) > 1:
        matches = [path for path in paths if requested in (str(path), path.name)]
    if len(matches) != 1:
        listing = ", ".join(map(repr, names[:50])) or "no file"
        raise KithrecError(f"Choose a table with --member NAME. The archive holds {listing}.")
    return names[paths.index(matches[0])]


def _extract_table(
    path: Path, original_bytes: int, kind: Kind, requested_member: str | None
) -> tuple[Path, str] | None:
    """Return the table's path and a description of its container, or None if `path` is a table itself."""
    try:
        with path.open("rb") as file, archivey.open_archive(file) as archive:
            members = {}
            for member, _ in archive.stream_members():
                _check_expansion(original_bytes, member.size or 0)
                if member.is_file:
                    members[member.name] = member
            if WORKBOOK_MEMBER in members:
                return None
            name = _choose_member(list(members), kind, requested_member)
            with archive.open(members[name]) as stream:
                # Against the bytes read so far, so that a large bomb is refused as quickly as a small one.
                table_path = copy_stream(
                    stream,
                    path.with_name(f"{path.name}0"),
                    lambda size: _check_expansion(min(file.tell(), original_bytes), size),
                )
            label = "" if archive.format.container is archivey.ContainerFormat.RAW_STREAM else f" as {name!r}"
            return table_path, f"in a {archive.format.file_extension()} file{label}"
    except archivey.FormatDetectionError:
        return None
    except archivey.ArchiveyError as error:
        raise KithrecError(f"The archive or xlsx file is damaged, cut short or unsupported: {error}") from None


def unpack_file(path: Path, kind: Kind, requested_member: str | None) -> tuple[Path, list[str]]:
    """Return the path of the table inside `path`, and a description of each container around it, innermost first."""
    original_bytes = path.stat().st_size
    containers: list[str] = []
    while extracted := _extract_table(path, original_bytes, kind, requested_member):
        path.unlink()
        path, containers = extracted[0], [extracted[1], *containers]
        if len(containers) > MAX_DEPTH:
            raise KithrecError(f"The file has more than {MAX_DEPTH} nested archives.")
    return path, containers
