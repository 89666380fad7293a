"""Upgrades everything that an earlier release stored: the database's schema, then the model registry."""

from collections.abc import Callable
from contextlib import closing

from kithrec.migrations import REVISION
from kithrec.settings import Settings
from kithrec.store.backends import schema
from kithrec.store.registry import Registry
from kithrec.store.registry.migration import migrate_registry
from kithrec.store.store import Store


def upgrade_installation(settings: Settings, report: Callable[[str], None]) -> None:
    with closing(schema.open_database(settings)) as database:
        old_revision = schema.read_revision(database)
        if old_revision != REVISION:
            schema.upgrade_schema(database)
    # Opening the store assigns its id, and reapplies its restrictions after a restore.
    with Store.open(settings) as store:
        if old_revision == REVISION:
            report(f"{database.name} is up to date, at schema {REVISION}.")
        else:
            old_state = f"schema {old_revision}" if old_revision else "empty"
            report(f"{database.name} went from {old_state} to schema {REVISION}.")
        migrate_registry(Registry.open(settings), store, report)
