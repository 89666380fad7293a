"""How the store reports a missing store, a faulty query and a full disk."""

import sqlite3

import psycopg
import pytest
from click.testing import CliRunner

from kithrec.cli import main
from kithrec.store.backends.database import VERSION_TABLE
from kithrec.store.backends.schema import open_database
from kithrec.store.errors import StoreUnavailable, WriteRefused
from tests.databases import environment
from tests.stores import put_trust

READ_COMMANDS = [
    "recommend --all lists.csv",
    "export ratings ratings.csv",
    "scale",
    "models list",
    "models promote v1",
    "models rollback",
    "evaluate",
    "evaluate --since 2020-01-01",
]


def test_commands_that_only_read_refuse_a_missing_store_and_create_nothing(settings, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name = environment(settings)["KITHREC_DATABASE_URL"].rpartition("/")[2] or str(settings.home)
    for command in READ_COMMANDS:
        result = CliRunner().invoke(main, command.split(), env=environment(settings))
        assert (result.exit_code, list(tmp_path.iterdir())) == (1, []), command
        assert "There is no kithrec store in" in result.output and name in result.output, command
    database = open_database(settings)
    assert not database.has_table(VERSION_TABLE)
    database.close()


@pytest.mark.parametrize(
    "statement",
    [
        "SELEC 1",
        "SELECT no_such_column FROM kithrec_ratings",
        "SELECT 1 FROM kithrec_no_such_table",
        "SELECT ?",
        "INSERT INTO kithrec_changes SELECT * FROM kithrec_changes",
    ],
)
def test_a_faulty_query_is_not_reported_as_an_unavailable_database(empty_store, statement):
    with pytest.raises((sqlite3.Error, psycopg.Error)):
        empty_store.database.run_query(statement)
    with pytest.raises((sqlite3.Error, psycopg.Error)), empty_store.database.writing() as (session, _, _):
        session.execute(statement)
    assert put_trust(empty_store, [("ana", "bo")]).changed == 1


def test_a_table_that_a_restore_has_dropped_makes_the_database_unavailable(empty_store):
    with pytest.raises(StoreUnavailable, match="kithrec_trust"), empty_store.database.writing() as (session, _, _):
        session.execute("DROP TABLE kithrec_trust")
        session.execute("SELECT 1 FROM kithrec_trust")


def test_a_write_to_a_full_disk_is_remembered_until_the_head_moves(store, settings):
    if settings.database_url:
        with store.database.writing() as (session, _, _):
            session.execute("""
                CREATE FUNCTION fail() RETURNS trigger AS 'BEGIN RAISE disk_full; END' LANGUAGE plpgsql;
                CREATE TRIGGER fail BEFORE INSERT ON kithrec_trust EXECUTE FUNCTION fail()
            """)
    else:
        with store.database.writing() as (session, _, _):
            session.execute("PRAGMA max_page_count = 1")
    with pytest.raises(WriteRefused, match="full"):
        put_trust(store, [("ana", str(number)) for number in range(2000)])
    assert store.refused_write_head == store.read_head()
