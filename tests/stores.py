"""Writes to a store and reads from it, each in its own transaction."""

import json

from kithrec.store import tables
from kithrec.store.backends import statements
from kithrec.store.records import BLOCKS, ITEMS, RATINGS, TRUST, USERS
from kithrec.store.records.items import Item


def put_rows(store, kind, rows):
    with store.writing() as writer:
        return writer.put_rows(kind, rows)


def put_ratings(store, rows):
    return put_rows(store, RATINGS, rows)


def put_trust(store, rows):
    return put_rows(store, TRUST, rows)


def put_blocks(store, rows):
    return put_rows(store, BLOCKS, rows)


def put_items(store, rows):
    return put_rows(store, ITEMS, rows)


def put_users(store, rows):
    return put_rows(store, USERS, rows)


def erase_user(store, user_id):
    with store.writing() as writer:
        writer.erase_users([user_id])
    store.database.purge_erased_data()


def read_items(store, item_ids):
    """Return those of the items that are stored, by id. An empty title is None."""
    with store.reading() as session:
        rows = statements.select_rows(session, tables.items, [item_ids], "item_id, title, categories, hidden")
    return {id_: Item(id_, title or None, json.loads(names), bool(hidden)) for id_, title, names, hidden in rows}
