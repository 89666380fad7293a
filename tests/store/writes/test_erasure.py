"""Erasure covers every table of the migrated database and every log entry. The tables are read from the database."""

import math
from contextlib import contextmanager

import pytest
from sqlalchemy import Column, MetaData, Table, Text, delete, insert, select

from kithrec.store import tables
from kithrec.store.change_log import entries
from kithrec.store.records import RECORD_KINDS
from tests.stores import erase_user, put_rows

USER_ID = "zelda"
# Any other column that can hold text is taken to name a user. Add one only if it never holds a user id.
IMPERSONAL_COLUMNS = {
    "item_id",
    "kithrec_items.title",
    "kithrec_items.categories",
    "kithrec_scale.totals",
    "kithrec_scale_counts.counts",
    "kithrec_pending_restrictions.kind",
    "kithrec_changes.kind",
    "kithrec_changes.body",  # holds user ids, and has its own test
    "kithrec_identity.origin",
    "kithrec_identity.location",
    "kithrec_alembic_version.version_num",
}
FIELD_VALUES = {"user_id": "other", "item_id": "book", "flag": True, "text": "text", "text_list": ["text"]}


def reflect_tables(store):
    metadata = MetaData()
    metadata.reflect(store.database.engine)
    return metadata.sorted_tables


def list_personal_columns(store):
    return [
        column
        for table in reflect_tables(store)
        for column in table.c
        if column.type.python_type not in (int, float, bool)
        and IMPERSONAL_COLUMNS.isdisjoint([column.name, str(column)])
    ]


def find_missed_columns(store):
    """Store USER_ID in each personal column, erase the user, and return the columns that still hold the id."""
    columns = list_personal_columns(store)
    with store.database.migrating() as connection:
        for column in columns:
            # `[]` and 0 are valid in every other column.
            row = {each: "[]" if each.type.python_type is str else each.type.python_type() for each in column.table.c}
            value = USER_ID.encode() if column.type.python_type is bytes else USER_ID
            connection.execute(insert(column.table).values(row | {column: value}))
    erase_user(store, USER_ID)
    with store.database.engine.connect() as connection:
        return [str(column) for column in columns if USER_ID in repr(connection.scalars(select(column)).all())]


@contextmanager
def create_undeclared_table(store, column_name):
    table = Table("kithrec_wishes", MetaData(), Column(column_name, Text), Column("item_id", Text))
    with store.database.migrating() as connection:
        table.create(connection)
    try:
        yield
    finally:
        with store.database.migrating() as connection:
            table.drop(connection)


def write_each_kind(store):
    """Insert, replace and delete a row of each kind, with USER_ID in each personal column in turn."""
    personal_names = set(map(str, list_personal_columns(store)))
    for kind in RECORD_KINDS:
        for personal_field in kind.fields:
            if f"{tables.RECORD_TABLES[kind].name}.{personal_field.column}" not in personal_names:
                continue
            for values in (FIELD_VALUES, FIELD_VALUES | {"flag": False, "text": "other", "number": 1.0}):
                row = [USER_ID if field is personal_field else values.get(field.type) for field in kind.fields]
                put_rows(store, kind, [tuple(row)])
            keys = [[id_] for id_ in row[: len(kind.key_fields)]]
            with store.writing() as writer:
                if kind.has_removals:
                    writer.delete_rows(kind, keys)
                else:
                    writer.remove_absent(kind, keys, math.inf)


def find_entry_kinds(store):
    """Return the kinds of the log entries whose bytes contain USER_ID."""
    rows = store.database.run_query("SELECT kind, body FROM kithrec_changes")
    return {kind for kind, body in rows if body and USER_ID.encode() in body}


def test_erasure_covers_every_column_that_can_name_a_user(empty_store):
    assert len(list_personal_columns(empty_store)) >= 13
    assert find_missed_columns(empty_store) == []


@pytest.mark.parametrize("column_name", ["user_id", "author"])
def test_a_new_table_that_erasure_misses_is_detected(empty_store, column_name):
    with create_undeclared_table(empty_store, column_name):
        assert find_missed_columns(empty_store) == [f"kithrec_wishes.{column_name}"]


def test_erasure_covers_every_kind_of_log_entry_that_can_name_a_user(empty_store):
    write_each_kind(empty_store)
    assert find_entry_kinds(empty_store) == {
        kind for kind, each in entries.FORMATS_BY_KIND.items() if any(field.type == "user_id" for field in each.fields)
    }
    erase_user(empty_store, USER_ID)
    assert find_entry_kinds(empty_store) == set()


def test_a_log_entry_that_erasure_misses_is_detected(empty_store):
    write_each_kind(empty_store)
    with empty_store.database.migrating() as connection:
        connection.execute(delete(tables.log_references))
    erase_user(empty_store, USER_ID)
    assert "ratings.put" in find_entry_kinds(empty_store)
