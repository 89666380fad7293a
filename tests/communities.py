"""Snapshots for tests of ranking and training: literal ones, and a generated one that is trained once."""

from dataclasses import replace

import numpy as np
import pytest

from kithrec.community.changes import Rated, Trusted
from kithrec.community.generate import generate_community
from kithrec.community.snapshot import Edges, Items, LogPosition, Ratings, Snapshot, Users
from kithrec.ranking.pages import Query
from kithrec.ranking.recommender import Recommender
from kithrec.training.pipeline import build_model


def build_snapshot(ratings=(), trust=()):
    """Take (user, item) or (user, item, value) ratings, and (truster, trustee) edges."""
    users = sorted({rating[0] for rating in ratings} | {user for edge in trust for user in edge})
    items = sorted({rating[1] for rating in ratings})
    user, item = ({id_: row for row, id_ in enumerate(ids)} for ids in (users, items))

    def get_indices(indices, table, column):
        return np.array([indices[entry[column]] for entry in table], np.int32)

    values = np.array([rating[2] if len(rating) > 2 else np.nan for rating in ratings], np.float32)
    times, positions = np.full(len(ratings), np.nan), np.arange(len(ratings)) + 1
    return replace(
        Snapshot.create_empty(),
        users=Users(users, np.zeros(len(users), bool), np.zeros(len(users), bool)),
        items=Items(items, np.zeros(len(items), bool), np.zeros(len(items), bool), [()] * len(items)),
        ratings=Ratings(get_indices(user, ratings, 0), get_indices(item, ratings, 1), values, times, positions),
        trust=Edges(get_indices(user, trust, 0), get_indices(user, trust, 1)),
        log_position=LogPosition(len(ratings) + len(trust), 0),
    )


def truncate_snapshot(snapshot, rating_count):
    """Return the snapshot's state after its first `rating_count` ratings."""
    return replace(
        snapshot, ratings=snapshot.ratings[np.arange(rating_count)], log_position=LogPosition(rating_count, 0)
    )


def train_bundle(snapshot, output_directory, **options):
    return build_model(
        snapshot, output_directory, version=output_directory.name, report_progress=lambda _: None, **options
    )


def create_untrained_recommender(ratings=(), trust=()):
    return Recommender.from_snapshot(build_snapshot(ratings, trust), None)


def apply_ratings(recommender, user, *items, value=None, time=None):
    recommender.apply_change(Rated([user] * len(items), items, [value] * len(items), [time] * len(items)))


def apply_trust(recommender, truster, *trustees):
    recommender.apply_change(Trusted([truster] * len(trustees), trustees))


def get_item_ids(page):
    return [item["item_id"] for item in page["items"]]


def recommend_item_ids(recommender, user, limit=10, **query):
    return get_item_ids(recommender.recommend(user, Query(limit, **query)))


@pytest.fixture(scope="session")
def community():
    return generate_community(user_count=600, item_count=1500, rating_count=16_000, edge_count=4_000, seed=1).snapshot


@pytest.fixture(scope="session")
def bundle(community, tmp_path_factory):
    """A model of all but the community's last thousand ratings."""
    output_directory = tmp_path_factory.mktemp("models") / "first"
    train_bundle(truncate_snapshot(community, 15_000), output_directory)
    return output_directory


@pytest.fixture
def trained(bundle):
    return Recommender.from_bundle(bundle)
