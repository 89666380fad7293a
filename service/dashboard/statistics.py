"""The store's cached row counts, and their growth over time."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import accumulate
from threading import Lock

from kithrec.community.snapshot import LogPosition
from kithrec.store.queries.statistics import Day, Statistics
from kithrec.store.store import Store

CACHE_LIFETIME_FACTOR = 20  # a result is reused for at least this multiple of the time that its query took
MAX_PERIODS = 60
PERIOD_DAYS = (1, 7, 14, 30, 91, 365)
OUTLIER_FRACTION = 0.001  # of ratings at either end of the time range; a wrong date must not extend the chart's axis


@dataclass(frozen=True)
class Period:
    end: date
    ratings: int
    raters: int  # cumulative


@dataclass(frozen=True)
class Growth:
    period_days: int
    periods: list[Period]


class StatisticsCache:
    def __init__(self) -> None:
        self._lock = Lock()
        self._cached: tuple[LogPosition, Statistics] | None = None
        self._expiry_time = 0.0

    def get_statistics(self, store: Store) -> Statistics:
        with self._lock:
            start_time, head = time.monotonic(), store.read_head()
            if self._cached is None or (head != self._cached[0] and start_time > self._expiry_time):
                self._cached = head, store.read_statistics()
                self._expiry_time = start_time + CACHE_LIFETIME_FACTOR * (time.monotonic() - start_time)
            return self._cached[1]


def compute_growth(days: Sequence[Day]) -> Growth:
    """Sum `days` into periods of equal length, of which the last ends on the newest day that is not an outlier."""
    if not days:
        return Growth(1, [])
    cumulative_counts = list(accumulate(day.ratings for day in days))
    outlier_count = int(OUTLIER_FRACTION * cumulative_counts[-1])
    first_day = next(day.day for day, count in zip(days, cumulative_counts, strict=True) if count > outlier_count)
    last_day = next(
        day.day
        for day, count in zip(days, cumulative_counts, strict=True)
        if count >= cumulative_counts[-1] - outlier_count
    )
    # The newest days of a large community are always a small fraction, so they are outliers only after a gap.
    for day in days:
        if last_day < day.day <= last_day + timedelta(MAX_PERIODS):
            last_day = day.day
    span_days = (last_day - first_day).days
    period_days = next(
        (period_days for period_days in PERIOD_DAYS if span_days // period_days < MAX_PERIODS), PERIOD_DAYS[-1]
    )
    period_count = min(span_days // period_days + 1, MAX_PERIODS)
    ratings, new_raters = [0] * period_count, [0] * period_count
    for day in days:
        index = period_count - 1 - max(0, (last_day - day.day).days) // period_days
        new_raters[max(0, index)] += day.new_users
        if index >= 0:
            ratings[index] += day.ratings
    end_days = (last_day - timedelta(period_days * offset) for offset in reversed(range(period_count)))
    return Growth(period_days, list(map(Period, end_days, ratings, accumulate(new_raters), strict=True)))
