import os
import socket
import subprocess
import sys

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from click.testing import CliRunner
from sqlalchemy import inspect

from kithrec.cli import main
from kithrec.errors import KithrecError
from kithrec.migrations import REVISION
from kithrec.settings import Settings
from kithrec.store import tables
from kithrec.store.backends import schema
from kithrec.store.errors import SchemaMismatch, StoreUnavailable
from kithrec.store.store import Store
from tests.databases import environment, fresh_settings, needs_postgres

OPEN_STORE_SCRIPT = """
import sys
import alembic.command, psycopg
from kithrec.settings import Settings
from kithrec.store.records import TRUST
from kithrec.store.store import Store

print(flush=True)
input()
with Store.open(Settings()).writing() as writer:
    writer.put_rows(TRUST, [("ana", sys.argv[1])])
"""


def test_the_migrations_build_the_declared_tables_and_no_others(empty_store):
    with empty_store.database.engine.connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert compare_metadata(context, tables.metadata) == []
        assert context.get_current_revision() == REVISION
        assert all(name.startswith("kithrec_") for name in inspect(connection).get_table_names())


def test_several_processes_create_one_store_at_once(settings):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | environment(settings)}
    processes = [subprocess.Popen([sys.executable, "-c", OPEN_STORE_SCRIPT, name], **pipes) for name in "abc"]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    for process in processes:
        process.communicate()
        assert process.returncode == 0
    with Store.open(settings) as store:
        assert sorted(store.read_user_record("ana").lists["trusts"]) == ["a", "b", "c"]


def test_an_older_or_newer_schema_says_what_to_do(store, settings):
    for revision, advice in (("0000", "kithrec migrate"), ("9999", "newer kithrec")):
        with store.database.writing() as (session, _, _):
            session.execute(f"UPDATE {schema.VERSION_TABLE} SET version_num = ?", revision)
        with pytest.raises(SchemaMismatch, match=advice):
            Store.open(settings)


def test_migrate_builds_a_store_once(settings):
    first, second = (CliRunner().invoke(main, ["migrate"], env=environment(settings)) for _ in range(2))
    assert (first.exit_code, second.exit_code) == (0, 0)
    assert "from empty" in first.output
    assert "up to date" in second.output


@needs_postgres
def test_each_usual_spelling_of_a_postgresql_url_works(tmp_path):
    with fresh_settings("postgresql", tmp_path) as settings:
        rest, heads = settings.database_url.get_secret_value().partition("://")[2], set()
        for scheme in ("postgres", "postgresql", "postgresql+psycopg2"):
            with Store.open(Settings(home=tmp_path, database_url=f"{scheme}://{rest}")) as store:
                heads.add(store.read_head())
    assert len(heads) == 1


@pytest.mark.parametrize("url", ["hunter2", "mysql://me:hunter2@127.0.0.1/x", "postgres://me:a@hunter2@127.0.0.1/x"])
def test_a_bad_url_is_explained_but_not_shown(url):
    with pytest.raises(KithrecError, match="KITHREC_DATABASE_URL") as error:
        Store.open(Settings(database_url=url))
    assert "hunter2" not in str(error.value)


def test_an_unreachable_server_is_named_without_its_password():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(StoreUnavailable, match=address) as error:
            Store.open(Settings(database_url=f"postgres://me:hunter2@{address}/x"))
    assert "hunter2" not in str(error.value)


def test_a_file_that_is_no_database_is_named(tmp_path):
    (tmp_path / "kithrec.db").write_text("not a database" * 100)
    with pytest.raises(StoreUnavailable, match=r"kithrec\.db"):
        Store.open(Settings(home=tmp_path))
