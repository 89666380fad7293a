"""Whom to trust: the social distance, blended with common neighbours and shared likes."""

from kithrec.ranking.config import RankingConfig
from kithrec.ranking.reasons.trust_suggestions import TrustExplainer
from kithrec.ranking.reranking.score_ceiling import apply_score_ceiling
from kithrec.ranking.retrieval import user_sources
from kithrec.ranking.retrieval.common_neighbours import COMMON_NEIGHBOURS
from kithrec.ranking.retrieval.filters import filter_users
from kithrec.ranking.retrieval.preparation import encode_user
from kithrec.ranking.retrieval.sources import Source, create_evidence_source
from kithrec.ranking.scoring import user_features
from kithrec.ranking.scoring.features import FeatureGroup, create_distance_feature, create_evidence_features, list_specs
from kithrec.ranking.scoring.ranking_model import RankingModel
from kithrec.ranking.scoring.scorers import create_model_scorer

EVIDENCE = (COMMON_NEIGHBOURS,)
TRUST_WEIGHTS = {"trusted_by_trustees": 2, "trusts_trustees": 1, "trusted_by_followers": 1, "trusts_followers": 1}
ALL_WEIGHTS = {spec.name: 1 for spec in COMMON_NEIGHBOURS.specs}


def _create_features(reference_distance: float) -> tuple[FeatureGroup, ...]:
    return (
        create_distance_feature(user_features.measure_social_distances, reference_distance),
        create_evidence_features(EVIDENCE),
        user_features.ACTIVITY,
    )


USER_FEATURES = list_specs(_create_features(0))


def create_trust_suggestions_config(model: RankingModel) -> RankingConfig:
    return RankingConfig(
        preparation=(encode_user,),
        filter=filter_users,
        evidence=EVIDENCE,
        sources=(
            create_evidence_source(EVIDENCE, (TRUST_WEIGHTS, 50), ({"shared_likes": 1}, 25), (ALL_WEIGHTS, 50)),
            Source(user_sources.propose_nearest_users, 25),
            Source(user_sources.propose_most_followed, 25),
        ),
        fallback=user_sources.propose_remaining_users,
        features=_create_features(float(model.reference_distance[0])),
        scorer=create_model_scorer(model),
        rerankers=(apply_score_ceiling,),
        explainer=TrustExplainer(model, USER_FEATURES),
    )
