import numpy as np
import pytest

from kithrec.community.scale import RatingScale, count_value_classes, infer_scale, is_scale_confirmed, summarize_counts


def create_ratings(counts, user_count=40):
    """Return user indices and values, given how often each value occurs."""
    values = np.random.default_rng(0).permutation(np.repeat(list(counts), list(counts.values()))).astype(np.float32)
    return (np.arange(len(values)) % user_count).astype(np.int32), values


def infer_from_counts(counts):
    return infer_scale(*create_ratings(counts))


@pytest.mark.parametrize(
    ("counts", "top"),
    [
        ({1: 500}, 1),
        ({-1: 40, 0: 10, 1: 500}, 1),
        ({1: 5, 3: 10, 5: 50}, 5),
        ({0.5: 5, 2.5: 30, 4: 50}, 5),
        ({2: 5, 7: 50, 10: 20}, 10),
        ({20: 5, 75: 50, 100: 20}, 100),
        ({1: 3, 5: 1}, 5),
    ],
)
def test_the_scale_is_read_from_the_values(counts, top):
    assert infer_from_counts(counts) == RatingScale(top)


@pytest.mark.parametrize("outlier", [6, 50, 9999])
def test_an_outlier_value_does_not_move_the_scale(outlier):
    assert infer_from_counts({1: 2, 4: 5, 5: 5, outlier: 1}) == RatingScale(5)


@pytest.mark.parametrize("counts", [{1: 900, 2: 200, 3: 50, 4: 9}, {1: 9, 7: 4, 40: 5}, {12: 9, 480: 9, 13_883: 9}])
@pytest.mark.parametrize("outlier", [{}, {4.5: 1}])
def test_counts_are_not_a_scale(counts, outlier):
    assert infer_from_counts(counts | outlier).count_dislikes(counts) == 0


@pytest.mark.parametrize("user_count", [2, 10, 100])
@pytest.mark.parametrize("value", [1, 10, 5000])
def test_one_account_does_not_move_the_scale(user_count, value):
    users, values = create_ratings({2: 30, 4: 100, 5: 100}, user_count)
    assert infer_scale(np.r_[users, [user_count] * 1400], np.r_[values, [value] * 1400]) == RatingScale(5)


@pytest.mark.parametrize(
    ("counts", "user_count", "expected"),
    [
        ({4: 50, 5: 50}, 20, True),
        ({4: 1000, 5: 1000}, 19, False),
        ({1: 1000}, 100, False),
        ({-1: 100, 1: 1000}, 100, True),
        ({-1: 100, 1: 1}, 100, False),
        ({2: 50, 3: 100, 5: 5}, 100, False),
        ({1: 900, 2: 200, 4: 50}, 100, False),
        ({12: 50, 480: 50}, 100, True),
    ],
)
def test_a_scale_is_confirmed_by_enough_users_with_characteristic_values(counts, user_count, expected):
    users, values = create_ratings(counts, user_count)
    totals = summarize_counts(count_value_classes(users, values))
    assert is_scale_confirmed(infer_scale(users, values), totals) == expected


def test_only_values_from_half_the_top_and_missing_ones_are_likes():
    values = np.array([np.nan, -1, 0, 2, 2.5, 5], np.float32)
    assert RatingScale(5).is_like(values).tolist() == [True, False, False, False, True, True]
    assert RatingScale(0).is_like(values).tolist() == [True, False, False, True, True, True]
