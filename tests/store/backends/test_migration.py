"""Upgrading a store of schema 1."""

import json
from contextlib import closing
from importlib.resources import files

import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, Table

from kithrec.community import changes
from kithrec.community.changes import Rated, ScaleSet, Untrusted
from kithrec.community.scale import RatingScale
from kithrec.community.snapshot import LogPosition
from kithrec.store.backends import schema
from kithrec.store.records.ratings import Rating
from kithrec.store.records.users import User
from kithrec.store.store import Store
from tests.store.contents import Contents, dump_tables
from tests.stores import erase_user, put_ratings, put_users

USER_IDS = ["zelda", "ana", "bo"]
LOG = [
    ("Trusted", [["zelda", "ana"], ["bo", "bo"]]),
    ("Untrusted", [["zelda", "ana"], ["bo", "bo"]]),
    ("Trusted", [["ana"], ["bo"]]),
]


def insert_row(connection, table_name, *values):
    connection.execute(Table(table_name, MetaData(), autoload_with=connection).insert().values(values))


def migrate_ratings(settings, ratings, log=LOG):
    """Build a store of schema 1 with `ratings`, `log` and the ignored user `spam`, upgrade it, and return its head."""
    with closing(schema.open_database(settings)) as database:
        with database.migrating() as connection:
            config = Config(attributes={"connection": connection})
            config.set_main_option("script_location", str(files("kithrec.migrations")))
            command.upgrade(config, "0001")
            for position, row in enumerate(ratings):
                insert_row(connection, "kithrec_ratings", *row, position)
            insert_row(connection, "kithrec_users", "spam", False, True, 0)
            for position, (kind, columns) in enumerate(log, len(ratings)):
                encoded = (
                    json.dumps([id_ for id_ in USER_IDS if any(id_ in each for each in columns)]),
                    json.dumps(columns).encode(),
                )
                insert_row(connection, "kithrec_changes", position, 1, kind, *encoded)
        schema.upgrade_schema(database)
    return LogPosition(position, 1)


def read_scale_tables(store):
    counts = store.database.run_query("SELECT user_id, counts FROM kithrec_scale_counts")
    [(top, totals)] = store.database.run_query("SELECT top, totals FROM kithrec_scale")
    return top, totals and json.loads(totals), {user_id: json.loads(encoded) for user_id, encoded in counts}


@pytest.mark.parametrize(("user_count", "values", "top"), [(25, [2, 4, 5], 5), (6, [-1, 0, 0.5, 4.5, 7, 10], 10)])
def test_the_migration_stores_and_logs_the_scale_and_the_removed_trust(settings, tmp_path, user_count, values, top):
    ratings = [Rating(f"user-{user}", str(value), value) for user in range(user_count) for value in values]
    ratings += [Rating("spam", "x", 500), Rating("mal", "x", 80)]
    log_position = migrate_ratings(settings, ratings)
    expected_settings = settings.model_copy(update={"home": tmp_path / "expected", "database_url": None})
    with Store.open(settings) as store, Store.open(expected_settings) as expected_store:
        put_users(expected_store, [User("spam", ignored=True)])
        put_ratings(expected_store, ratings)
        assert read_scale_tables(store) == read_scale_tables(expected_store)
        assert store.read_changes(log_position)[0] == [Untrusted(["zelda"], ["bo"]), ScaleSet([top])]
        contents = Contents.from_snapshot(store.read_snapshot())
        assert (contents.scale, list(contents.removed_trust)) == (RatingScale(top), [("zelda", "bo")])
        erase_user(store, "zelda")
        assert "zelda" not in dump_tables(store)


def test_dislikes_and_one_positive_rating_do_not_fix_the_scale(settings):
    migrate_ratings(settings, [Rating("ana", "x", 1), *(Rating(f"user-{index}", "x", -1) for index in range(25))])
    with Store.open(settings) as store:
        assert put_ratings(store, [Rating("ana", "y", 5)]).changed == 1


RELEASED_CHANGES = [
    Rated(["zelda", "ana"], ["x", "y"], [4.5, None], [1.25, None]),
    changes.Unrated(["zelda"], ["x"]),
    changes.Trusted(["zelda"], ["bo"]),
    Untrusted(["zelda"], ["bo"]),
    changes.Blocked(["ana"], ["zelda"]),
    changes.Unblocked(["ana"], ["zelda"]),
    changes.ItemsSet(["x"], [["a", "é"]], [True]),
    changes.ItemsUnlisted(["x"]),
    changes.UsersSet(["zelda"], [True], [False]),
    changes.Erased([-(2**63)]),
]


def test_the_migration_converts_every_kind_of_positional_log_entry(settings):
    expected = RELEASED_CHANGES * 6  # more than one batch
    log = [(type(change).__name__, list(vars(change).values())) for change in expected]
    migrate_ratings(settings, [Rating("ana", "y")], log)
    with Store.open(settings) as store:
        start = LogPosition(*store.database.run_query("SELECT position, token FROM kithrec_changes ORDER BY 1")[0])
        assert store.read_changes(start)[0][: len(expected)] == expected
        erase_user(store, "zelda")
        assert "zelda" not in dump_tables(store)
