import numpy as np
import pytest

from kithrec.ranking.request import CandidateSet
from kithrec.ranking.scoring.ranking_model import FeatureSpec, RankingModel
from kithrec.training.blend.examples import Examples
from kithrec.training.blend.learning import train_blend
from kithrec.training.blend.replay import ReplayedRequest
from kithrec.training.metrics import compute_ndcg
from kithrec.training.torch_process.client import start_torch_process

SPECS = [FeatureSpec("distance", ""), FeatureSpec("good", ""), FeatureSpec("fair", ""), FeatureSpec("harmful", "", 1)]
CANDIDATES = np.arange(40, dtype=np.int32)


@pytest.fixture(scope="module", autouse=True)
def shared_torch_process():
    with start_torch_process():
        yield


def generate_requests(count, weights, seed=0):
    rng = np.random.default_rng(seed)
    for user in range(count):
        features = rng.normal(size=(4, len(CANDIDATES))).astype(np.float32)
        features[0] = 0
        relevant = np.argmax(np.array(weights) @ features + rng.gumbel(size=len(CANDIDATES)))
        yield ReplayedRequest(
            user,
            CandidateSet(CANDIDATES, np.full(len(CANDIDATES), np.nan, np.float32), features),
            relevant == CANDIDATES,
            1,
            0,
        )


def train_on(examples):
    return train_blend(examples, SPECS, np.ones(4, bool), seed=0)


def test_the_blend_recovers_planted_weights():
    result = train_on(Examples.from_requests(generate_requests(2000, [0, 2, 1, 0])))
    unseen = Examples.from_requests(generate_requests(1000, [0, 2, 1, 0], seed=1))
    assert (
        unseen.compute_ndcg(result.blend).mean()
        > 0.98 * unseen.compute_ndcg(RankingModel.from_weights([0, 2, 1, 0])).mean()
    )
    assert result.ndcg.mean() > 1.1 * result.feature_ndcg["good"].mean()


def test_the_score_is_non_decreasing_in_a_monotonic_feature():
    blend = train_on(Examples.from_requests(generate_requests(500, [0, 2, 1, -2]))).blend
    features = np.random.default_rng(0).normal(size=(4, 500)).astype(np.float32)
    assert (
        blend.compute_scores(features + np.float32([[0], [0], [0], [1]])) >= blend.compute_scores(features) - 1e-5
    ).all()


def test_the_blend_is_never_worse_than_its_best_signal():
    for count in (20, 50, 300):
        examples = Examples.from_requests(generate_requests(count, [0, 9, 0, 0]))
        result = train_on(examples)
        assert result.ndcg.sum() >= result.feature_ndcg["good"].sum() - 1e-6


def test_packed_examples_have_the_ndcg_of_the_ranked_lists():
    replayed, blend = list(generate_requests(50, [0, 1, 1, 0])), RankingModel.from_weights([0, 1, 0.5, 0])
    ranked = [np.argsort(-blend.compute_scores(request.candidates.features)).tolist() for request in replayed]
    expected = [
        compute_ndcg(order, set(CANDIDATES[request.labels])) for order, request in zip(ranked, replayed, strict=True)
    ]
    assert np.allclose(Examples.from_requests(replayed).compute_ndcg(blend), expected)
