from dataclasses import replace
from itertools import cycle

import numpy as np

from kithrec.ranking.pages import Query
from kithrec.ranking.pipeline import Pipeline
from kithrec.ranking.request import RankingRequest, per_request
from kithrec.ranking.retrieval.accumulator import VECTOR_WIDTH, AccumulatorPool
from kithrec.ranking.retrieval.evidence import Evidence
from kithrec.ranking.retrieval.sources import create_evidence_source
from kithrec.ranking.scoring.ranking_model import FeatureSpec


def score_feed(recommender, config, user_id):
    graph = recommender.graph
    request = RankingRequest(graph, recommender.model, recommender.read_member(user_id), graph.items.ids)
    Pipeline(config, AccumulatorPool()).score_batch([request])
    return request


def test_a_batch_gives_each_user_the_page_of_a_single_request(trained, community):
    options = [Query(explain=True), Query(120, explain=True), Query(3, categories=community.items.categories[0])]
    queries = list(zip([*community.users.ids[:6], "unknown"], cycle(options)))
    assert trained.recommend_batch(queries) == [trained.recommend(*pair) for pair in queries]


def test_a_reranker_decides_the_scores(trained, community):
    def negate_scores(request):
        request.scores = -request.scores

    config, user_id = trained.feed.config, community.users.ids[0]
    reranked = score_feed(trained, replace(config, rerankers=(per_request(negate_scores),)), user_id)
    assert reranked.scores.tolist() == (-score_feed(trained, config, user_id).scores).tolist()


def test_evidence_is_not_limited_to_one_vector_of_columns(trained, community):
    """The feed's columns come after as many unused ones, so its sources read the second vector."""
    config, user_id = trained.feed.config, community.users.ids[0]
    padding = Evidence(tuple(FeatureSpec(f"unused_{k}", "unused") for k in range(VECTOR_WIDTH)), lambda *_: [])
    proposals = []
    for evidence in (config.evidence, (padding, *config.evidence)):
        sources = (create_evidence_source(evidence, ({"regression": 1, "votes": 1}, 20)),)
        proposals.append(score_feed(trained, replace(config, evidence=evidence, sources=sources), user_id).indices)
    assert len(proposals[0]) == 20
    np.testing.assert_array_equal(*proposals)
