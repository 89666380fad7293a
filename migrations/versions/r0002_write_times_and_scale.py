"""Add write times, removal records, the rating scale, log references and the store's identity. Name the log's fields.

The scale's inference and the log's encoding are copied here as they were at this revision, because both may change.
"""

import json
import secrets
from typing import Any

import orjson
import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"

Id = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")
Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")

TIME_COLUMNS = {
    "kithrec_users": ["private_written_at", "ignored_written_at", "written_at"],
    "kithrec_items": ["title_written_at", "categories_written_at", "hidden_written_at", "written_at"],
    "kithrec_ratings": ["written_at", "repeated_at", "corrected_timestamp"],
    "kithrec_trust": ["written_at"],
    "kithrec_blocks": ["written_at"],
}
# Revision 1 stored a class name and a list of columns. For each class: the new kind, and the columns' field names.
ENTRY_FORMATS = {
    "Rated": ("ratings.put", ["user_id", "item_id", "rating", "timestamp"]),
    "Unrated": ("ratings.delete", ["user_id", "item_id"]),
    "Trusted": ("trust.put", ["truster_id", "trustee_id"]),
    "Untrusted": ("trust.delete", ["truster_id", "trustee_id"]),
    "Blocked": ("blocks.put", ["blocker_id", "blocked_id"]),
    "Unblocked": ("blocks.delete", ["blocker_id", "blocked_id"]),
    "ItemsSet": ("items.put", ["item_id", "categories", "hidden"]),
    "ItemsUnlisted": ("items.delete", ["item_id"]),
    "UsersSet": ("users.put", ["user_id", "private", "ignored"]),
    "Erased": ("users.erase", ["id_hash"]),
    "Created": ("log.create", []),
}
ENTRIES_PER_BATCH = 50  # bounds memory, as an entry can hold 20,000 rows
VALUE_CLASSES = {
    "positive": "rating > 0",
    "fractional": "rating > 0 AND rating <> CAST(rating AS BIGINT)",
    **{f"above_{top}": f"rating > {top}" for top in (1, 5, 10, 100)},
    **{f"low_on_{top}": f"rating > 0 AND rating < {top / 2}" for top in (5, 10, 100)},
    "confirms_1": "rating < 1 AND rating <> 0",
    **{f"confirms_{top}": f"rating BETWEEN {top * 7 / 10} AND {top}" for top in (5, 10, 100)},
}
USER_COUNTS = f"""
    SELECT user_id, {", ".join(f"count(CASE WHEN {test} THEN 1 END) AS {name}" for name, test in VALUE_CLASSES.items())}
    FROM kithrec_ratings WHERE rating <> 0 GROUP BY user_id
"""


def upgrade() -> None:
    create_tables()
    connection = op.get_bind()
    index_log(connection)
    op.drop_column("kithrec_changes", "people")
    convert_log(connection)
    store_removed_trust(connection)
    store_scale(connection)


def replace_table(name: str, *columns: sa.Column[Any], **options: Any) -> None:
    """`pg_restore --clean` of a dump of revision 1 leaves this revision's tables behind."""
    op.drop_table(name, if_exists=True)
    op.create_table(name, *columns, **options)


def create_table(name: str, ids: list[str], *columns: sa.Column[Any]) -> None:
    replace_table(name, *(sa.Column(id_, Id, primary_key=True) for id_ in ids), *columns, sqlite_with_rowid=False)


def create_tables() -> None:
    for table, names in TIME_COLUMNS.items():
        for name in names:
            op.add_column(table, sa.Column(name, sa.Double))
    for table, ids, times in (
        ("kithrec_removed_ratings", ["user_id", "item_id"], ["removed_at", "rated_at"]),
        ("kithrec_removed_trust", ["truster_id", "trustee_id"], ["removed_at"]),
        ("kithrec_removed_blocks", ["blocker_id", "blocked_id"], ["removed_at"]),
    ):
        position = sa.Column("position", sa.BigInteger, nullable=False)
        create_table(table, ids, *(sa.Column(name, sa.Double) for name in times), position)
    create_table("kithrec_scale_counts", ["user_id"], sa.Column("counts", sa.Text, nullable=False))
    position = sa.Column("position", sa.BigInteger, primary_key=True, autoincrement=False)
    create_table("kithrec_log_references", ["user_id"], position)
    replace_table(
        "kithrec_identity",
        sa.Column("store_id", Key, primary_key=True, autoincrement=False),
        sa.Column("origin", sa.Text, nullable=False),
        sa.Column("has_models", sa.Boolean, nullable=False),
        sa.Column("location", sa.Text, nullable=False),
        sa.Column("version", sa.Double, nullable=False),
        sa.Column("previous_version", sa.Double, nullable=False),
        sa.Column("reapplied_version", sa.Double, nullable=False),
        sa.Column("start_position", sa.BigInteger, nullable=False),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("token", sa.BigInteger, nullable=False),
    )
    replace_table(
        "kithrec_pending_restrictions",
        sa.Column("missing_hash", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("kind", sa.Text, primary_key=True),
        sa.Column("first_hash", sa.BigInteger, primary_key=True, autoincrement=False),
        sa.Column("second_hash", sa.BigInteger, primary_key=True, autoincrement=False),
    )
    replace_table(
        "kithrec_scale",
        sa.Column("id", Key, primary_key=True, autoincrement=False),
        sa.Column("top", sa.Double, nullable=False),
        sa.Column("totals", sa.Text),
        sa.Column("pinned_until", sa.Double),
    )
    for table, suffix, column in (
        ("kithrec_removed_ratings", "time", "removed_at"),
        ("kithrec_removed_trust", "trustee", "trustee_id"),
        ("kithrec_removed_blocks", "blocked", "blocked_id"),
        ("kithrec_removed_blocks", "time", "removed_at"),
        ("kithrec_log_references", "position", "position"),
    ):
        op.create_index(f"{table}_by_{suffix}", table, [column])


def index_log(connection: sa.Connection) -> None:
    """Turn each entry's JSON list of user ids into references."""
    is_sqlite = connection.dialect.name == "sqlite"
    user_ids = "json_each(people)" if is_sqlite else "json_array_elements_text(CAST(people AS json))"
    op.execute(f"INSERT INTO kithrec_log_references SELECT value, position FROM kithrec_changes, {user_ids} AS named")


def convert_log(connection: sa.Connection) -> None:
    """Rewrite each entry by ENTRY_FORMATS. Positions and tokens stay, because models refer to them."""
    select = sa.text("SELECT position, kind, body FROM kithrec_changes WHERE position > :last ORDER BY 1 LIMIT :limit")
    update = sa.text("UPDATE kithrec_changes SET kind = :kind, body = :body WHERE position = :position")
    last_position = -1
    while entries := connection.execute(select, {"last": last_position, "limit": ENTRIES_PER_BATCH}).all():
        rows = []
        for last_position, class_name, body in entries:
            kind, names = ENTRY_FORMATS[class_name]
            converted = body and orjson.dumps(dict(zip(names, orjson.loads(body), strict=True)))
            rows.append({"position": last_position, "kind": kind, "body": converted})
        connection.execute(update, rows)


def get_head_position(connection: sa.Connection) -> int:
    return int(connection.scalar(sa.text("SELECT max(position) FROM kithrec_changes")))


def append_entry(connection: sa.Connection, position: int, kind: str, columns: dict[str, Any]) -> None:
    entry = {"position": position, "token": secrets.randbits(53), "kind": kind, "body": orjson.dumps(columns)}
    connection.execute(sa.text("INSERT INTO kithrec_changes VALUES (:position, :token, :kind, :body)"), entry)


def store_removed_trust(connection: sa.Connection) -> None:
    """Record the removals that the log still holds, and log them again, so that every reader has the same set."""
    removed: dict[tuple[str, str], None] = {}
    query = "SELECT kind, body FROM kithrec_changes WHERE kind IN ('trust.put', 'trust.delete') AND body IS NOT NULL"
    entries = connection.execute(sa.text(f"{query} ORDER BY position").execution_options(yield_per=100))
    for kind, body in entries:
        columns = orjson.loads(body)
        for pair in zip(columns["truster_id"], columns["trustee_id"], strict=True):
            removed.pop(pair, None)
            if kind == "trust.delete":
                removed[pair] = None
    if not removed:
        return
    positions = enumerate(removed, get_head_position(connection) + 1)
    rows = [{"truster": pair[0], "trustee": pair[1], "position": position} for position, pair in positions]
    connection.execute(sa.text("INSERT INTO kithrec_removed_trust VALUES (:truster, :trustee, NULL, :position)"), rows)
    connection.execute(
        sa.text("INSERT INTO kithrec_log_references VALUES (:truster, :position), (:trustee, :position)"), rows
    )
    columns = {"truster_id": [pair[0] for pair in removed], "trustee_id": [pair[1] for pair in removed]}
    append_entry(connection, get_head_position(connection) + len(rows), "trust.delete", columns)


def store_scale(connection: sa.Connection) -> None:
    if not (head_position := get_head_position(connection)):
        return
    terms = ("{0}", "CASE WHEN {0} > 0 THEN 1 END", "{0} * 1048576 / CASE WHEN positive > 0 THEN positive ELSE 1 END")
    sums = ", ".join(f"sum({term.format(name)})" for term in terms for name in VALUE_CLASSES)
    query = f"""
        SELECT {sums} FROM ({USER_COUNTS}) AS counts
        WHERE NOT EXISTS (SELECT 1 FROM kithrec_users AS member WHERE member.user_id = counts.user_id AND ignored)
    """
    row = iter(connection.execute(sa.text(query)).one())
    ratings, users, weights = totals = [{name: int(next(row) or 0) for name in VALUE_CLASSES} for _ in terms]
    top = infer_top(ratings, users, weights)
    is_fixed = min(users[f"confirms_{top}" if top else "above_100"], users["positive"]) >= 20
    encoded_totals = None if is_fixed else json.dumps([list(counts.values()) for counts in totals])
    insert = sa.text("INSERT INTO kithrec_scale VALUES (0, :top, :totals, NULL)")
    connection.execute(insert, {"top": top, "totals": encoded_totals})
    if not is_fixed:
        encoded = " || ',' || ".join(VALUE_CLASSES)
        op.execute(
            f"INSERT INTO kithrec_scale_counts SELECT user_id, '[' || {encoded} || ']' FROM ({USER_COUNTS}) AS c"
        )
    append_entry(connection, head_position + 1, "scale.set", {"top": [top]})


def infer_top(ratings: dict[str, int], users: dict[str, int], weights: dict[str, int]) -> int:
    def is_negligible(name: str, min_other_ratings: int = 4) -> bool:
        is_single_outlier = ratings[name] == 1 or (users[name] == 1 and users["positive"] >= 3)
        has_other_ratings = ratings["positive"] - ratings[name] >= min_other_ratings
        return weights[name] <= 0.05 * weights["positive"] or (is_single_outlier and has_other_ratings)

    if not ratings["positive"]:
        return 0
    if is_negligible("above_1", 49):
        return 1
    for top, min_rating_count in ((5, 50), (10, 20), (100, 10)):
        if is_negligible(f"above_{top}"):
            is_low = ratings["positive"] >= min_rating_count and weights[f"low_on_{top}"] > 0.7 * weights["positive"]
            return 0 if is_low and is_negligible("fractional") else top
    return 0
