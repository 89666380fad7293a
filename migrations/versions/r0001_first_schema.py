"""Create the tables and start the change log."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def create(name: str, ids: list[str], *rest: sa.Column[Any]) -> None:
    keys = (sa.Column(id_, Id, primary_key=True) for id_ in ids)
    op.create_table(name, *keys, *rest, sa.Column("position", sa.BigInteger, nullable=False), sqlite_with_rowid=False)


def upgrade() -> None:
    create(
        "kithrec_users",
        ["user_id"],
        sa.Column("private", sa.Boolean, nullable=False),
        sa.Column("ignored", sa.Boolean, nullable=False),
    )
    create(
        "kithrec_items",
        ["item_id"],
        sa.Column("title", sa.Text, nullable=False),
        sa.Column("categories", sa.Text, nullable=False),
        sa.Column("hidden", sa.Boolean, nullable=False),
    )
    create("kithrec_ratings", ["user_id", "item_id"], sa.Column("rating", sa.Double), sa.Column("rated_at", sa.Double))
    create("kithrec_trust", ["truster_id", "trustee_id"])
    op.create_index("kithrec_trust_by_trustee", "kithrec_trust", ["trustee_id"])
    create("kithrec_blocks", ["blocker_id", "blocked_id"])
    op.create_index("kithrec_blocks_by_blocked", "kithrec_blocks", ["blocked_id"])
    op.create_table(
        "kithrec_erasures",
        sa.Column("fingerprint", Key, primary_key=True, autoincrement=False),
        sa.Column("returned", sa.Boolean, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "kithrec_erasure_times",
        sa.Column("position", Key, primary_key=True, autoincrement=False),
        sa.Column("erased_at", sa.Double, nullable=False),
    )
    changes = op.create_table(
        "kithrec_changes",
        sa.Column("position", Key, primary_key=True, autoincrement=False),
        sa.Column("token", sa.BigInteger, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("people", sa.Text, nullable=False),
        sa.Column("body", sa.LargeBinary),
    )
    op.bulk_insert(changes, [{"position": 0, "token": secrets.randbits(53), "kind": "Created", "people": "[]"}])
