"""Contract tests for every model that can be evaluated."""

from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache
from multiprocessing import get_context

import numpy as np
import pytest
import torch

from kithrec.training.evaluation.catalogue import MODELS, POPULARITY, SERVED, StudyConfig
from kithrec.training.evaluation.metrics import MAX_RANK, compute_metric
from kithrec.training.evaluation.split import split_leave_one_out
from kithrec.training.evaluation.study import Study
from tests.training.evaluation.communities import create_clustered_snapshot, create_snapshot

CLUSTERED = split_leave_one_out(create_clustered_snapshot())
CHANGED = np.arange(CLUSTERED.user_count) % 4 == 0


def replace_test_items():
    """Give a quarter of the users a test item that nobody in their cluster rated."""
    alike = (CLUSTERED.training @ CLUSTERED.training.T @ CLUSTERED.training).toarray()
    return replace(CLUSTERED, test=np.where(CHANGED, alike.argmin(1), CLUSTERED.test).astype(np.int32))


def create_edge_case_split():
    """No trust edges, a user who rated everything, one with nothing to train on, and an item only ever held out."""
    lists = [[0, 1, 2, 3, 4], [0, 1, 2, 4], [3, 1], [2, 0, 1]]
    return split_leave_one_out(create_snapshot([(user, item) for user, items in enumerate(lists) for item in items]), 0)


SPLITS = {"planted": CLUSTERED, "changed": replace_test_items(), "odd": create_edge_case_split()}


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    with ProcessPoolExecutor(1, get_context("spawn")) as without_torch:

        @cache
        def ranks(model, split):
            study = Study(SPLITS[split], StudyConfig([model]), tmp_path_factory.mktemp("runs"))
            [entry] = study.config.list_entries({})
            run = without_torch.submit(study.run, (entry, 0)).result() if model == SERVED else study.run((entry, 0))
            return run["ranks"]

        yield ranks
    torch.set_num_threads(threads)


@pytest.mark.parametrize("model", [model for model in MODELS if model != POPULARITY])
def test_a_model_recovers_the_planted_clusters(ranks, model):
    assert compute_metric("HR@10", ranks(model, "planted")).mean(1).min() >= 0.9


def test_popularity_does_not_recover_the_planted_clusters(ranks):
    assert compute_metric("HR@10", ranks(POPULARITY, "planted")).mean() < 0.3


@pytest.mark.parametrize("model", MODELS)
def test_the_same_seed_gives_the_same_ranks_whatever_other_users_test_items_are(ranks, model):
    before, after = ranks(model, "planted"), ranks(model, "changed")
    assert (before[:, ~CHANGED] == after[:, ~CHANGED]).all()
    assert (before[:, CHANGED] != after[:, CHANGED]).any()


@pytest.mark.parametrize("model", MODELS)
def test_both_rankings_agree_when_the_sample_is_the_whole_catalogue(ranks, model):
    sampled, whole = ranks(model, "planted")
    assert (sampled == whole).all()
    assert whole.max() <= MAX_RANK


@pytest.mark.parametrize("model", MODELS)
def test_edge_cases_are_ranked_only_among_unrated_items(ranks, model):
    split = SPLITS["odd"]
    never_rated = split.item_count - np.diff(split.training.indptr) - 2
    assert never_rated.min() == 0
    assert (ranks(model, "odd") <= never_rated).all()
