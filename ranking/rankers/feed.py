"""A user's or a visitor's feed, and the order of items that a caller gives."""

from dataclasses import replace
from functools import partial

from kithrec.ranking.config import RankingConfig
from kithrec.ranking.reasons.feed import FeedExplainer
from kithrec.ranking.request import RankingRequest, per_request
from kithrec.ranking.reranking.score_ceiling import apply_score_ceiling
from kithrec.ranking.retrieval import item_sources
from kithrec.ranking.retrieval.co_occurrence import CO_OCCURRENCE
from kithrec.ranking.retrieval.filters import filter_items
from kithrec.ranking.retrieval.item_to_item import ITEM_TO_ITEM
from kithrec.ranking.retrieval.preparation import encode_user
from kithrec.ranking.retrieval.sources import Source, create_evidence_source, propose_all_given
from kithrec.ranking.retrieval.votes import TWO_HOP_VOTES, VOTES
from kithrec.ranking.scoring import item_features
from kithrec.ranking.scoring.features import FeatureGroup, create_distance_feature, create_evidence_features, list_specs
from kithrec.ranking.scoring.ranking_model import RankingModel
from kithrec.ranking.scoring.scorers import create_distance_scorer, create_model_scorer
from kithrec.ranking.user_context import FEW_LIKES

FEW_LIKES_QUOTA = 10  # further candidates from each source for a user with few likes
DISTANCE_QUOTA = 200  # and when the distance alone decides

EVIDENCE = (ITEM_TO_ITEM, CO_OCCURRENCE, VOTES, TWO_HOP_VOTES)
LIKE_WEIGHTS = {"regression": 1, "recent_regression": 1, "random_walk": 0.15, "co_occurrence": 0.05}
TRUST_WEIGHTS = {"weighted_votes": 1, "recent_votes": 0.5, "two_hop_votes": 1}


def _create_features(reference_distance: float) -> tuple[FeatureGroup, ...]:
    return (
        create_distance_feature(item_features.measure_candidate_distances, reference_distance),
        create_evidence_features(EVIDENCE),
        item_features.POPULARITY,
        item_features.ORDER,
        item_features.CONTEXT,
    )


ITEM_FEATURES = list_specs(_create_features(0))


def create_feed_config(model: RankingModel, by_distance: bool) -> RankingConfig:
    """With `by_distance`, the distance alone scores the items that have one."""

    def widen_quotas(request: RankingRequest) -> None:
        request.extra_quota += DISTANCE_QUOTA if by_distance else len(request.given)
        request.extra_quota += FEW_LIKES_QUOTA * (len(request.user.liked_items) < FEW_LIKES)

    sources = [
        Source(item_sources.propose_small_category),
        create_evidence_source(EVIDENCE, (LIKE_WEIGHTS, 24), (TRUST_WEIGHTS, 12)),
        Source(per_request(partial(item_sources.propose_nearest, is_exhaustive=by_distance)), 20),
        Source(item_sources.propose_most_liked, 4),
    ]
    # A model that learned without dates has never seen a candidate that only a trend proposed, and misjudges one.
    if model.uses_group(ITEM_FEATURES, "trends"):
        sources.append(Source(item_sources.propose_trending, 20))
    return RankingConfig(
        preparation=(encode_user, per_request(widen_quotas)),
        filter=filter_items,
        evidence=EVIDENCE,
        sources=tuple(sources),
        fallback=item_sources.propose_remaining_items,
        features=_create_features(float(model.reference_distance[0])),
        scorer=create_distance_scorer(model) if by_distance else create_model_scorer(model),
        rerankers=(apply_score_ceiling,),
        explainer=FeedExplainer(model, ITEM_FEATURES, EVIDENCE, by_distance),
    )


def create_given_items_config(feed: RankingConfig) -> RankingConfig:
    """Score the request's `given` items as the feed would, whether or not they would be candidates."""
    return replace(feed, sources=(Source(propose_all_given),), fallback=None, rerankers=())
