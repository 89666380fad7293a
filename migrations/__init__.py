"""Migrations: Alembic revisions of the database schema, and conversions of the model registry."""

REVISION = "0002"  # the latest one, which this code requires
