"""Statements over many rows of one table. `{rows}` is filled in by the session."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from sqlalchemy import Column, Table

from kithrec.store.backends.database import Columns, Row, Session


@cache
def get_columns(table: Table) -> tuple[Column[Any], ...]:
    return tuple(table.columns)


@cache
def get_key_columns(table: Table) -> tuple[Column[Any], ...]:
    return tuple(table.primary_key)


def join_names(columns: tuple[Column[Any], ...]) -> str:
    return ", ".join(column.name for column in columns)


def transpose_rows(rows: Sequence[Sequence[Any]], column_count: int) -> list[Sequence[Any]]:
    return list(zip(*rows, strict=True)) or [()] * column_count


def match_keys(table: Table) -> str:
    # SQLite would scan the table for a bare list of pairs.
    return f"({join_names(get_key_columns(table))}) IN (SELECT * FROM ({{rows}}) AS given)"


@cache
def format_select(table: Table, selected: str = "") -> str:
    """Select the `selected` columns, by default all, of the rows with the given keys."""
    return f"SELECT {selected or join_names(get_columns(table))} FROM {table.name} WHERE {match_keys(table)}"


@cache
def _format_insert(table: Table, column_count: int, on_conflict: str) -> tuple[str, tuple[Column[Any], ...]]:
    columns = (*get_columns(table)[: column_count - 1], table.c.position)
    statement = f"INSERT INTO {table.name} AS stored ({join_names(columns)}) {{rows}}"
    return f"{statement} ON CONFLICT ({join_names(get_key_columns(table))}) {on_conflict}", columns


def insert_columns(
    session: Session, table: Table, columns: Columns, on_conflict: str, *parameters: object
) -> list[Row]:
    """Insert rows, given as the table's leading columns and then `position`. The other columns are NULL."""
    return (
        session.execute_batch(*_format_insert(table, len(columns), on_conflict), columns, *parameters)
        if columns[0]
        else []
    )


@cache
def _format_upsert(table: Table) -> str:
    updates = ", ".join(
        f"{column.name} = excluded.{column.name}" for column in get_columns(table) if not column.primary_key
    )
    action = f"UPDATE SET {updates}" if updates else "NOTHING"
    columns, keys = join_names(get_columns(table)), join_names(get_key_columns(table))
    return f"INSERT INTO {table.name} ({columns}) {{rows}} ON CONFLICT ({keys}) DO {action}"


def write_rows(session: Session, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """Insert whole rows, and replace the stored ones that have their keys."""
    if rows:
        session.execute_batch(_format_upsert(table), get_columns(table), transpose_rows(rows, len(get_columns(table))))


def select_rows(session: Session, table: Table, keys: Columns, selected: str = "") -> list[Row]:
    return session.execute_batch(format_select(table, selected), get_key_columns(table), keys) if keys[0] else []


def delete_rows(session: Session, table: Table, keys: Columns) -> None:
    if keys[0]:
        session.execute_batch(f"DELETE FROM {table.name} WHERE {match_keys(table)}", get_key_columns(table), keys)
