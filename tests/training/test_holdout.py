from dataclasses import replace

import numpy as np
import pytest

from kithrec.training.holdout import create_holdout_split


def create_split(snapshot, **options):
    return create_holdout_split(snapshot, snapshot.ratings.values >= 2.5, seed=0, **options)


def replace_times(snapshot, times):
    return replace(snapshot, ratings=replace(snapshot.ratings, times=times))


def test_dated_ratings_are_held_out_after_a_cutoff_time(community):
    split = create_split(community)
    assert split.dated and len(split.holdout_ratings) + len(split.train_snapshot.ratings) == len(community.ratings)
    assert split.train_snapshot.ratings.times.max() < split.holdout_ratings.times.min()
    assert (np.diff(split.rounds) >= 0).all() and len(set(split.rounds)) > 50


@pytest.mark.parametrize("times", [np.full(16_000, np.nan), 1e9 + np.arange(16_000.0)], ids=["undated", "one upload"])
def test_without_usable_timestamps_each_users_last_likes_are_held_out(community, times):
    split = create_split(replace_times(community, times))
    train_likes = split.train_snapshot.ratings[split.train_snapshot.ratings.values >= 2.5]
    last_train_positions = np.zeros(600, np.int64)
    np.maximum.at(last_train_positions, train_likes.users, train_likes.positions)
    assert (
        not split.dated and (split.holdout_ratings.positions > last_train_positions[split.holdout_ratings.users]).all()
    )
    cold_users = np.flatnonzero(split.counts_later_likes)
    assert len(cold_users) == 60
    assert not np.isin(
        cold_users, [*train_likes.users, *split.train_snapshot.trust.sources, *split.train_snapshot.trust.targets]
    ).any()


@pytest.mark.parametrize("dated", [True, False])
def test_a_warm_start_holds_out_only_likes_newer_than_the_active_model(community, dated):
    split = create_split(community if dated else replace_times(community, np.full(16_000, np.nan)), since=15_000)
    likes = split.holdout_ratings[split.holdout_ratings.values >= 2.5]
    assert len(likes) > 100 and likes.positions.min() > 15_000 and not len(split.withheld_edges)
