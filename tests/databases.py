"""Empty databases for tests. Set KITHREC_TEST_POSTGRES_URL to a server on which tests may create databases."""

import os
import secrets
from contextlib import contextmanager

import pytest
from sqlalchemy import make_url

from kithrec.settings import Settings

POSTGRES_URL = os.environ.get("KITHREC_TEST_POSTGRES_URL")
needs_postgres = pytest.mark.skipif(not POSTGRES_URL, reason="KITHREC_TEST_POSTGRES_URL is not set")
DATABASES = ["sqlite", pytest.param("postgresql", marks=needs_postgres)]


@contextmanager
def fresh_settings(database, home):
    """Give settings for an empty store of one of DATABASES, and drop it afterwards."""
    if database == "sqlite":
        yield Settings(home=home, database_url=None)
        return
    import psycopg

    name = f"kithrec_test_{secrets.token_hex(6)}"
    with psycopg.connect(POSTGRES_URL, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
        try:
            url = make_url(POSTGRES_URL).set(database=name).render_as_string(hide_password=False)
            yield Settings(home=home, database_url=url)
        finally:
            server.execute(f"DROP DATABASE {name} WITH (FORCE)")


def environment(settings):
    """Return the variables that lead a command to the same store."""
    url = settings.database_url.get_secret_value() if settings.database_url else ""
    return {"KITHREC_HOME": str(settings.home), "KITHREC_DATABASE_URL": url}
