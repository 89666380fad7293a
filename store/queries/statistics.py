"""Row counts and daily growth, for the dashboard."""

from dataclasses import dataclass
from datetime import date, timedelta

from kithrec.store.backends.database import Session
from kithrec.store.queries.lookups import ALL_USERS

DAY = 86_400  # seconds
COUNTS = {
    "users": f"({ALL_USERS}) AS named",
    "items": "(SELECT item_id FROM kithrec_items UNION SELECT item_id FROM kithrec_ratings) AS named",
    "ratings": "kithrec_ratings",
    "trust_edges": "kithrec_trust",
    "blocks": "kithrec_blocks",
    "private_users": "kithrec_users WHERE private",
    "ignored_users": "kithrec_users WHERE ignored",
    "erased_users": "kithrec_erasures WHERE NOT returned",
    "hidden_items": "kithrec_items WHERE hidden",
}
VALUE_COUNTS = "SELECT rating, count(*) FROM kithrec_ratings WHERE rating IS NOT NULL GROUP BY rating"
FIRST_RATINGS = "(SELECT min(rated_at) AS rated_at FROM kithrec_ratings GROUP BY user_id) AS first_ratings"


@dataclass(frozen=True)
class Day:
    day: date  # in UTC
    ratings: int
    new_users: int  # those whose first dated rating fell on this day


@dataclass(frozen=True)
class Statistics:
    users: int
    items: int
    ratings: int
    trust_edges: int
    blocks: int
    private_users: int
    ignored_users: int
    erased_users: int
    hidden_items: int
    values: dict[float, int]  # how often each rating was given
    growth: list[Day]  # the days that have dated ratings, oldest first


def _count_by_day(session: Session, source: str) -> dict[int, int]:
    query = f"SELECT CAST(rated_at AS BIGINT) / {DAY}, count(*) FROM {source} WHERE rated_at IS NOT NULL GROUP BY 1"
    return dict(session.execute(query))


def read_statistics(session: Session) -> Statistics:
    counts = {name: session.execute(f"SELECT count(*) FROM {source}")[0][0] for name, source in COUNTS.items()}
    ratings, new_users = _count_by_day(session, "kithrec_ratings"), _count_by_day(session, FIRST_RATINGS)
    growth = [Day(date(1970, 1, 1) + timedelta(day), ratings[day], new_users.get(day, 0)) for day in sorted(ratings)]
    return Statistics(**counts, values=dict(session.execute(VALUE_COUNTS)), growth=growth)
