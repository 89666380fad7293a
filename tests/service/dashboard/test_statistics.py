from datetime import date, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from kithrec.service.dashboard import statistics
from kithrec.service.dashboard.statistics import MAX_PERIODS, StatisticsCache, compute_growth
from kithrec.store.queries.statistics import Day
from kithrec.store.records.ratings import Rating
from tests.stores import put_ratings

START_DAY = date(2020, 1, 1)


def create_days(offsets, ratings=10):
    return [Day(START_DAY + timedelta(offset), ratings, 1) for offset in sorted(offsets)]


@settings(derandomize=True, max_examples=60)
@given(st.sets(st.integers(0, 9000), min_size=1, max_size=80))
def test_periods_add_up_and_end_on_the_newest_day(offsets):
    periods = compute_growth(create_days(offsets)).periods
    assert len(periods) <= MAX_PERIODS
    assert sum(period.ratings for period in periods) == 10 * len(offsets)
    assert (periods[-1].raters, periods[-1].end) == (len(offsets), START_DAY + timedelta(max(offsets)))


def test_an_outlier_date_at_either_end_does_not_extend_the_time_range():
    growth = compute_growth(
        [Day(date(1970, 1, 1), 1, 1), *create_days(range(30), ratings=100), Day(date(2027, 1, 1), 1, 1)]
    )
    assert (growth.period_days, len(growth.periods), growth.periods[-1].raters) == (1, 30, 32)


def test_a_newest_day_with_few_ratings_is_not_an_outlier():
    assert (
        compute_growth([*create_days(range(30), ratings=1000), *create_days([30], ratings=1)]).periods[-1].ratings == 1
    )


def test_statistics_are_queried_again_only_after_a_write_and_the_cache_lifetime(store, monkeypatch):
    monkeypatch.setattr(statistics, "CACHE_LIFETIME_FACTOR", 0)
    cache = StatisticsCache()
    first = cache.get_statistics(store)
    assert cache.get_statistics(store) is first
    monkeypatch.setattr(statistics, "CACHE_LIFETIME_FACTOR", 1e9)
    put_ratings(store, [Rating("ana", "a")])
    assert cache.get_statistics(store).ratings == 1
    put_ratings(store, [Rating("ana", "b")])
    assert cache.get_statistics(store).ratings == 1
