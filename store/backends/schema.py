"""Opening the configured database, and checking or upgrading its schema."""

from importlib.resources import files
from pathlib import Path

from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from kithrec.errors import KithrecError
from kithrec.migrations import REVISION
from kithrec.settings import Settings
from kithrec.store.backends.database import VERSION_TABLE, Database
from kithrec.store.backends.sqlite import Sqlite
from kithrec.store.errors import SchemaMismatch, StoreMissing

URL_FORMS = "KITHREC_DATABASE_URL must look like postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH."


def open_database(settings: Settings, *, create: bool = True) -> Database:
    """Without `create`, a missing SQLite file raises StoreMissing."""
    if settings.database_url is None:
        return Sqlite(settings.home / "kithrec.db", create=create)
    try:
        url = make_url(settings.database_url.get_secret_value())
    except ArgumentError, ValueError:
        raise KithrecError(URL_FORMS) from None
    if "@" in (url.host or ""):  # the rest of a password, which would show in messages
        raise KithrecError(f"{URL_FORMS} Write an @ in the password as %40.")
    if url.get_backend_name() in ("postgres", "postgresql"):
        from kithrec.store.backends.postgres import Postgres

        return Postgres(url)
    if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
        return Sqlite(Path(url.database), create=create)
    raise KithrecError(URL_FORMS)


def read_revision(database: Database) -> str | None:
    """Return the schema's revision, or None for a new store. One that this code does not know yet is refused."""
    rows = database.run_query(f"SELECT version_num FROM {VERSION_TABLE}") if database.has_table(VERSION_TABLE) else []
    current = str(rows[0][0]) if rows else None
    if current and current > REVISION:
        raise SchemaMismatch(
            f"The database has schema {current}, from a newer kithrec. This one knows {REVISION}: upgrade it."
        )
    return current


def prepare_schema(database: Database, *, create: bool = True) -> None:
    """Create a new store's tables. Only `kithrec migrate` upgrades an existing one, which replicas may be using."""
    current = read_revision(database)
    if current is None:
        if not create:
            raise StoreMissing(database.name)
        upgrade_schema(database)
    elif current != REVISION:
        raise SchemaMismatch(
            f"The database has schema {current}, and this kithrec needs {REVISION}. Run: kithrec migrate"
        )


def upgrade_schema(database: Database) -> None:
    from alembic import command
    from alembic.config import Config

    with database.migrating() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", str(files("kithrec.migrations")).replace("%", "%%"))
        command.upgrade(config, "head")
