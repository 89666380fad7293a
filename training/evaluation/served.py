"""The served ranking under the paper's protocol: trained by `build_model`, and queried through `Recommender`."""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from kithrec.community.arrays import Longs
from kithrec.community.snapshot import Edges, Items, LogPosition, Ratings, Snapshot, Users
from kithrec.ranking.pages import Page, Query
from kithrec.ranking.recommender import Recommender
from kithrec.training.evaluation.metrics import MAX_RANK
from kithrec.training.evaluation.split import Split
from kithrec.training.pipeline import build_model


def compute_served_ranks(split: Split, trust: bool, seed: int) -> Longs:
    """Rank each user's test item among their negatives and among all their unrated items: [2, users].

    Training excludes the validation items, and makes its own holdout split instead.
    """
    ids, ranks = np.arange(split.item_count).astype(str).astype(object), np.empty((2, split.user_count), np.int64)
    with TemporaryDirectory() as work_directory:
        bundle_directory = Path(work_directory, "model")
        build_model(
            build_training_snapshot(split, trust),
            bundle_directory,
            version="evaluation",
            seed=seed,
            report_progress=lambda _: None,
        )
        recommender = Recommender.from_bundle(bundle_directory)
        for user, negatives in enumerate(split.sample_negatives(seed)):
            test_item_id, query = ids[split.test[user]], Query(MAX_RANK + 1, exclude=[ids[split.validation[user]]])
            ranks[0, user] = find_rank(recommender.rank_items(str(user), [*ids[negatives], test_item_id]), test_item_id)
            ranks[1, user] = find_rank(recommender.recommend(str(user), query), test_item_id)
    return ranks


def find_rank(page: Page, test_item_id: str) -> int:
    """Count the other items that score at least as high. A page of MAX_RANK + 1 exposes a tie at the last cutoff."""
    scores = {item["item_id"]: item["score"] for item in page["items"]}
    test_score = scores.pop(test_item_id, None)
    return MAX_RANK if test_score is None else min(sum(not score < test_score for score in scores.values()), MAX_RANK)


def build_training_snapshot(split: Split, trust: bool) -> Snapshot:
    """Ids are the indices as text, and every rating is a like."""
    user_count, item_count, rating_count = split.user_count, split.item_count, len(split.train_items)
    edges = Edges(split.trusters, split.trustees)
    no_edges = edges[np.zeros(len(edges), np.bool_)]
    return Snapshot(
        Users(list(map(str, range(user_count))), np.zeros(user_count, np.bool_), np.zeros(user_count, np.bool_)),
        Items(
            list(map(str, range(item_count))),
            np.ones(item_count, np.bool_),
            np.zeros(item_count, np.bool_),
            [()] * item_count,
        ),
        Ratings(
            split.train_users,
            split.train_items,
            np.full(rating_count, np.nan, np.float32),
            split.times,
            np.arange(rating_count) + 1,
        ),
        trust=edges if trust else no_edges,
        blocks=no_edges,
        log_position=LogPosition(rating_count, 0),
    )
