"""The blend's gradient descent, in the test process."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from kithrec.ranking.scoring.ranking_model import RankingModel
from kithrec.training.blend import fitting
from kithrec.training.blend.contract import FOLD_COUNT, BlendJob

REQUEST_COUNT, FEATURE_COUNT, HARMFUL, FROZEN = 120, 4, 2, 3
RNG = np.random.default_rng(0)
MATRICES = [RNG.normal(3, 2, (FEATURE_COUNT, size)).astype(np.float32) for size in RNG.integers(2, 300, REQUEST_COUNT)]
RELEVANCE = [np.array([1, -1, -2, 0]) @ matrix for matrix in MATRICES]
JOB = BlendJob(
    candidate_offsets=np.cumsum([0, *map(len, RELEVANCE)]),
    features=np.concatenate([matrix.ravel() for matrix in MATRICES]),
    labels=np.concatenate([relevance == relevance.max() for relevance in RELEVANCE]),
    ideal_dcg=np.ones(REQUEST_COUNT),
    folds=np.arange(REQUEST_COUNT) % FOLD_COUNT,
    feature_means=np.full(FEATURE_COUNT, 3.0),
    feature_scales=np.array([0.5, 0.5, 0.5, 0]),
    initial_weights=np.float32([0, 0, 0.1, 0.3]),
    monotonic=np.array([True, False, True, True]),
    seed=0,
)


@pytest.fixture(scope="module")
def weights():
    return fitting.fit_blend(JOB)


def test_the_served_kernel_matches_the_torch_scores_up_to_a_constant():
    weights = torch.randn(FOLD_COUNT, 1 + fitting.HIDDEN_SIZE, FEATURE_COUNT + 2, generator=torch.manual_seed(0))
    scores = fitting.PaddedRequests(JOB).compute_scores(weights, np.arange(FOLD_COUNT)[:, None])
    for fold, arrays in enumerate(zip(*fitting.export_weights(JOB, weights), strict=True)):
        served = RankingModel(*arrays, np.zeros(1, np.float32)).compute_scores(MATRICES[fold])
        expected = scores[fold, 0, : len(served)].numpy()
        assert_allclose(served - served.mean(), expected - expected.mean(), atol=1e-4)


def test_a_frozen_feature_keeps_its_weight_and_feeds_no_hidden_unit(weights):
    assert (weights.linear[:, FROZEN] == JOB.initial_weights[FROZEN]).all()
    assert not weights.hidden[..., FROZEN].any()


def test_only_a_non_monotonic_feature_gets_a_negative_weight(weights):
    assert (weights.linear[:, 1] < 0).all()
    assert (weights.hidden[..., JOB.monotonic] * weights.output[..., None] >= 0).all()


def test_a_harmful_monotonic_feature_keeps_the_minimum_weight(weights):
    ratios = weights.linear[:, HARMFUL] / (fitting.MIN_WEIGHT_FRACTION * JOB.initial_weights[HARMFUL])
    assert ((ratios > 0.999) & (ratios < 2)).all()  # the moving average approaches the bound from above


def test_the_weights_do_not_depend_on_the_thread_count(weights):
    thread_count = torch.get_num_threads()
    torch.set_num_threads(thread_count + 3)
    try:
        assert all(map(np.array_equal, fitting.fit_blend(JOB), weights, strict=True))
    finally:
        torch.set_num_threads(thread_count)
