from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kithrec.community.generate import generate_community
from kithrec.errors import KithrecError
from kithrec.training.evaluation.split import NEGATIVE_COUNT, split_leave_one_out
from kithrec.training.evaluation.summary import compute_statistics
from tests.training.evaluation.communities import DAY, create_snapshot

PAIRS = st.tuples(st.integers(0, 7), st.integers(0, 7))
EVERYTHING = [(user, item) for user in range(4) for item in range(4)]
RING = [(0, 1), (1, 2), (2, 3), (3, 0)]


def apply_reference_filters(ratings, trust):
    while True:
        by_user, by_item = Counter(user for user, _ in ratings), Counter(item for _, item in ratings)
        edges = Counter(user for edge in trust for user in edge)
        users = {user for user in by_user if by_user[user] >= 2 and edges[user] >= 2}
        left = {(u, i) for u, i in ratings if u in users and by_item[i] >= 2}, {e for e in trust if set(e) <= users}
        if left == (ratings, trust):
            return left
        ratings, trust = left


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sets(PAIRS, min_size=15), st.sets(PAIRS.filter(lambda edge: edge[0] != edge[1]), min_size=6))
def test_the_filters_match_the_reference(ratings, trust):
    snapshot, (kept, edges) = create_snapshot(sorted(ratings), sorted(trust)), apply_reference_filters(ratings, trust)
    users, items = len({user for user, _ in kept}), len({item for _, item in kept})
    if len(kept) == 2 * users:
        with pytest.raises(KithrecError, match="Nothing to"):
            split_leave_one_out(snapshot)
    else:
        assert list(compute_statistics(split_leave_one_out(snapshot)).values())[:4] == [
            users,
            items,
            len(kept),
            len(edges),
        ]


def test_the_last_item_is_the_test_and_the_one_before_is_for_validation():
    # Item 3 arrives first but is dated last. Items 1 and 2 share a day, so arrival decides. Item 0 is undated.
    ratings = [(user, *rest) for user in range(4) for rest in [(3, 5, 9), (1, 5, 4), (2, 1, 4), (0,)]]
    split = split_leave_one_out(create_snapshot([*ratings, (4, 2), (4, 3), (4, 1)], RING))
    assert split.user_count == 4
    assert np.array_equal(split.times, [np.nan] * 4 + [4 * DAY] * 4, equal_nan=True)
    [validation], [test] = set(split.validation), set(split.test)
    assert len({*split.train_items, validation, test}) == 4


def test_each_user_keeps_their_own_held_out_items_through_the_shuffle():
    # User n rates items 0 to n + 2, so the lengths tell users apart, and the popularity tells items apart.
    ratings = [(user, item) for user in range(6) for item in range(user + 3)] + [(6, item) for item in range(8)]
    split = split_leave_one_out(create_snapshot(ratings), 0)
    lengths = np.diff(split.training.indptr)
    assert (split.validation == lengths)[lengths < 6].all()
    assert (split.test == lengths + 1)[lengths < 5].all()


def test_ignored_users_seen_marks_and_edges_that_serving_would_not_follow_do_not_count():
    ratings = [*EVERYTHING, (0, 4, 0), (1, 4, 0), (4, 0), (4, 1), (4, 2)]
    snapshot = create_snapshot(ratings, [*RING, (4, 0)], blocks=[(1, 0)], private=[2], ignored=[4])
    assert list(compute_statistics(split_leave_one_out(snapshot, 0)).values())[:4] == [4, 4, 16, 2]


def test_a_community_with_no_edges_is_told_of_the_flag_that_keeps_it():
    with pytest.raises(KithrecError, match="--min-edges 0"):
        split_leave_one_out(create_snapshot(EVERYTHING))


def test_negatives_are_999_distinct_items_that_the_user_never_rated_and_change_with_the_seed():
    split = split_leave_one_out(
        generate_community(user_count=300, item_count=2500, rating_count=15_000, edge_count=2000).snapshot
    )
    negatives, seen = split.sample_negatives(0), split.add_to_training(split.validation, split.test).toarray()
    assert all(len(set(row)) == NEGATIVE_COUNT for row in negatives.tolist())
    assert not np.take_along_axis(seen, negatives, axis=1).any()
    assert len(np.unique(negatives)) == split.item_count
    assert (negatives == split.sample_negatives(0)).all()
    assert (negatives != split.sample_negatives(1)).any()
