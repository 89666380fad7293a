"""The bulk changes during which reads are timed. Each depends on the data that the earlier ones wrote."""

import random
from collections.abc import Iterable, Iterator
from itertools import batched, cycle, islice
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from kithrec.benchmark.community import HEAVY_RATER, HEAVY_TRUSTER, POPULAR_ITEM, Community
from kithrec.benchmark.load_client import encode_request
from kithrec.community.generate import DEFAULT_END_TIME, LIFETIME_DAYS

HOUR, DAY = 3600, 86_400
MAX_BATCH_ROWS = 10_000  # the API's limit
LARGE_CATEGORY = "catalogue"
ACTIVE_USER_COUNT = 50  # users whose likes move the trend clock

Row = dict[str, object]


def get_row_counts(community: Community) -> tuple[int, int]:
    """Return the row counts of a large change and of one request: 100,000 and 10,000 from a million ratings up."""
    large_count = min(len(community.all_items) + 1, 10 * MAX_BATCH_ROWS)
    return large_count, large_count // 10


def generate_bulk_changes(community: Community) -> Iterator[tuple[str, list[bytes]]]:
    """Yield each change's name and its HTTP requests."""
    generator, (large_count, batch_size) = random.Random(0), get_row_counts(community)
    users = generator.sample(community.all_users, large_count + batch_size)
    items = list(dict.fromkeys([POPULAR_ITEM, *community.items, *community.all_items]))[
        :large_count
    ]  # popular ones first
    now = DEFAULT_END_TIME + HOUR

    def post_rows(path: str, rows: Iterable[Row], size: int = batch_size) -> list[bytes]:
        return [encode_request("POST", path, batch) for batch in batched(rows, size, strict=False)]

    def make_rating(user: str, item: str, timestamp: float, value: float = 5) -> Row:
        return {"user_id": user, "item_id": item, "rating": value, "timestamp": timestamp}

    likes = (make_rating(user, generator.choice(items), now) for user in users[:ACTIVE_USER_COUNT])
    yield "the trend clock advances an hour", post_rows("/ratings", likes)

    ratings = (make_rating(HEAVY_RATER, item, now) for item in items)
    yield f"{large_count:,} ratings by one user", post_rows("/ratings", ratings)
    timestamps = (now - generator.uniform(1, LIFETIME_DAYS) * DAY for _ in range(batch_size))
    ratings = (make_rating(HEAVY_RATER, f"older.{index}", timestamp) for index, timestamp in enumerate(timestamps))
    yield f"{batch_size:,} older ratings by that user", post_rows("/ratings", ratings)
    yield "erasing that rater", [encode_request("DELETE", f"/users/{HEAVY_RATER}")]

    edges: list[Row] = [{"truster_id": user, "trustee_id": HEAVY_TRUSTER} for user in users]
    yield f"{large_count:,} trust edges to one user", post_rows("/trust", edges[:large_count])
    yield f"{batch_size:,} more trust edges to that user", post_rows("/trust", edges[large_count:])
    blockers = generator.sample(users, batch_size)
    blocks: list[Row] = [{"blocker_id": user, "blocked_id": HEAVY_TRUSTER} for user in blockers]
    yield f"{batch_size:,} blocks of that user", post_rows("/blocks", blocks)
    yield "erasing that trustee", [encode_request("DELETE", f"/users/{HEAVY_TRUSTER}")]

    categories = zip(items, cycle(community.categories))
    item_rows: list[Row] = [{"item_id": item, "categories": [name, LARGE_CATEGORY]} for item, name in categories]
    yield f"{large_count:,} items join one category", post_rows("/items", item_rows)
    hidden_rows: list[Row] = [{"item_id": item, "hidden": True} for item in items[:batch_size]]
    yield f"hiding {batch_size:,} of those items", post_rows("/items", hidden_rows)

    for flag in "private", "ignored":
        flags: list[Row] = [{"user_id": user, flag: True} for user in generator.sample(users, batch_size)]
        yield f"{batch_size:,} users become {flag}", post_rows("/users", flags)

    ratings = (make_rating(user, generator.choice(items), now, generator.uniform(3, 5)) for user in users)
    batches = post_rows("/ratings", islice(ratings, large_count))
    single_rows = post_rows("/ratings", islice(ratings, 10), size=1)
    yield f"{large_count:,} ratings with distinct values", batches + single_rows


def write_import_file(community: Community, path: Path) -> int:
    """Write ratings to `path`, to be imported while the service runs, and return the row count."""
    generator, (row_count, _) = random.Random(1), get_row_counts(community)
    columns = {
        "user_id": generator.choices(community.all_users, k=row_count),
        "item_id": generator.choices(community.items, k=row_count),
        "rating": generator.choices([3, 4, 5], k=row_count),
        "timestamp": [int(DEFAULT_END_TIME) + 2 * HOUR] * row_count,
    }
    csv.write_csv(pa.table(columns), path)
    return row_count
