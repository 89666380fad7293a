import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kithrec.community.generate import generate_community
from kithrec.community.scale import count_values
from kithrec.errors import KithrecError

DAY = 86_400

SHARE = st.floats(0, 0.5)


@pytest.fixture(scope="module")
def community():
    return generate_community(user_count=1000, item_count=2000, rating_count=40_000, edge_count=8000).snapshot


def pairs(sources, targets):
    return set(zip(sources.tolist(), targets.tolist(), strict=True))


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 40), SHARE, SHARE, st.integers(0, 9))
def test_any_size_has_exactly_the_distinct_rows_asked_for(users, items, rated, trusted, seed):
    ratings, edges = int(users * items * rated), int(users * (users - 1) * trusted)
    snapshot, titles = generate_community(users, items, ratings, edges, seed)
    assert len(set(snapshot.users.ids)) == users
    assert len(set(snapshot.items.ids)) == len(titles) == items
    assert len(pairs(snapshot.ratings.users, snapshot.ratings.items)) == len(snapshot.ratings) == ratings
    assert len(pairs(snapshot.trust.sources, snapshot.trust.targets)) == len(snapshot.trust) == edges
    assert set(snapshot.ratings.items.tolist()) <= set(range(items))
    assert set(snapshot.trust.targets.tolist()) <= set(range(users))
    assert not (snapshot.trust.sources == snapshot.trust.targets).any()


def test_the_seed_decides_everything():
    first, again, other = (generate_community(50, 80, 600, 150, seed) for seed in (1, 1, 2))
    assert first.titles == again.titles != other.titles
    assert np.array_equal(first.snapshot.ratings.items, again.snapshot.ratings.items)
    assert not np.array_equal(first.snapshot.ratings.items, other.snapshot.ratings.items)


def test_user_ids_stay_distinct_when_the_names_run_out():
    assert len(set(generate_community(5000, 10, 10, 0).snapshot.users.ids)) == 5000


def test_an_impossible_size_is_refused():
    with pytest.raises(KithrecError, match="half of all possible"):
        generate_community(user_count=3, item_count=3, rating_count=9, edge_count=0)


def test_dates_run_in_order_up_to_the_given_end_or_are_absent():
    times = generate_community(50, 80, 600, 150, end_time=2e9).snapshot.ratings.times
    assert (np.diff(times) >= 0).all()
    assert 2e9 - 30 * DAY < times[-1] <= 2e9
    assert np.isnan(generate_community(50, 80, 600, 150, dated=False).snapshot.ratings.times).all()


def test_ratings_have_five_points_and_some_dislikes(community):
    counts = count_values(community.ratings.values)
    scale = community.get_scale()
    assert scale.top == 5
    assert 0.03 < scale.count_dislikes(counts) / len(community.ratings) < 0.2


@pytest.mark.parametrize("side", ["users", "items"])
def test_a_tenth_of_users_or_items_hold_over_a_third_of_the_ratings(community, side):
    counts = np.sort(np.bincount(getattr(community.ratings, side)))
    assert counts[-len(counts) // 10 :].sum() > counts.sum() / 3


def test_trusted_users_share_more_items_than_equally_active_strangers(community):
    rated = np.zeros((1000, 2000), bool)
    rated[community.ratings.users, community.ratings.items] = True
    trusters, trustees = community.trust.sources, community.trust.targets
    strangers = np.random.default_rng(0).permutation(trustees)
    assert (rated[trusters] & rated[trustees]).sum() > 1.5 * (rated[trusters] & rated[strangers]).sum()


def test_last_month_foretells_this_week_better_than_all_time_does(community):
    items, age = community.ratings.items, community.ratings.times[-1] - community.ratings.times

    def hits(past):
        top = np.argsort(-np.bincount(items[(age > 7 * DAY) & (age < past * DAY)]))[:20]
        return np.isin(items[age <= 7 * DAY], top).sum()

    assert hits(30) > 1.1 * hits(1000)
