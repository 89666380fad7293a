"""Finding a store's restriction record: one file for each store id and database name."""

import atexit
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile, mkdtemp

from kithrec.community.ids import hash_id
from kithrec.store.backends.database import Database
from kithrec.store.errors import StoreUnavailable
from kithrec.store.restrictions.identity import NO_VERSION, Identity, Origin, create_identity, read_identity
from kithrec.store.restrictions.record import RestrictionRecord, read_record_state


def open_record(
    database: Database, home: Path, fallback_directory: Path | None, *, is_reader: bool
) -> RestrictionRecord:
    """Open the record of the store that is now in `database`, and add that of the database which it came from.

    With `is_reader`, a copy that has no record yet, such as a backup, gets a temporary one and is not written to.
    """
    directory = _get_directory(database.name, home)
    identity = _adopt_store_id(database, _ensure_identity(database), directory)
    name = _format_name(identity.store_id, database.name)
    sources = {*directory.glob(name)}  # differs from the record only if `directory` is read-only
    is_detached = is_reader and not sources and identity.location not in ("", database.name)
    if identity.location or not sources:
        pattern = _format_name(identity.store_id, identity.location)
        sources |= {*directory.glob(pattern), *_get_directory(identity.location, home).glob(pattern)}
    directory = _create_temporary_directory() if is_detached else _ensure_writable(directory, fallback_directory)
    record = RestrictionRecord(directory / name, identity.store_id, is_detached=is_detached)
    for source in sorted(sources - {record.path}, key=lambda path: (path.name != name, -_read_version(path))):
        with record.lock() as state:
            if state.version == NO_VERSION or source.name == name:
                if _read_version(source) > state.version:
                    record.copy_from(source)
            elif _read_version(source) > identity.version:  # neither record need contain the other
                record.merge_from(source)
    if identity.location != database.name and not is_detached:
        with suppress(StoreUnavailable), database.writing() as (session, _, _):  # the role may be read-only
            session.execute("UPDATE kithrec_identity SET location = ?", database.name)
    return record


def _read_version(path: Path) -> float:
    return read_record_state(path).version


def _get_directory(location: str, home: Path) -> Path:
    """All processes that use an SQLite file can write beside it, whatever their home."""
    return Path(location).parent if Path(location).is_absolute() else home


def _format_name(store_id: int | None, location: str) -> str:
    """Return a record's file name. It is a glob pattern if `store_id` is None or `location` is empty."""
    location_hash = f"{hash_id(location) % 2**64:x}" if location else "*"
    return f"restrictions-{'*' if store_id is None else f'{store_id:x}'}-{location_hash}.db"


def _ensure_writable(directory: Path, fallback_directory: Path | None) -> Path:
    """Return `directory`, or if it is read-only, `fallback_directory` or a temporary one."""
    with suppress(OSError):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        TemporaryFile(dir=directory).close()
        return directory
    return fallback_directory or _create_temporary_directory()


def _create_temporary_directory() -> Path:
    temporary_directory = Path(mkdtemp(prefix="kithrec-restrictions-"))
    atexit.register(shutil.rmtree, temporary_directory, ignore_errors=True)
    return temporary_directory


def _ensure_identity(database: Database) -> Identity:
    with database.reading() as session:
        if identity := read_identity(session):
            return identity
    with database.writing() as (session, head, _):
        return read_identity(session) or create_identity(session, head)


def _adopt_store_id(database: Database, identity: Identity, directory: Path) -> Identity:
    """Give a backup at schema 1 its store's id, which migration cannot derive if the log was trimmed in between."""
    origin = Origin.parse(identity.origin)
    if origin.row_hashes and not (directory / _format_name(identity.store_id, database.name)).exists():
        for state in map(read_record_state, directory.glob(_format_name(None, database.name))):
            if origin.matches(Origin.parse(state.origin)):
                with database.writing() as (session, _, _):
                    session.execute("UPDATE kithrec_identity SET store_id = ?", state.store_id)
                return identity._replace(store_id=state.store_id)
    return identity
