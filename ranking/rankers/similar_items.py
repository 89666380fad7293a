"""Items like a given one, ranked for a visitor who likes only that. Being popular or new counts for nothing."""

from dataclasses import replace
from functools import partial

from kithrec.ranking.config import RankingConfig
from kithrec.ranking.reasons.similar_items import explain_similar_items
from kithrec.ranking.retrieval.preparation import find_seed_neighbours
from kithrec.ranking.retrieval.sources import Source, propose_given
from kithrec.ranking.scoring.features import list_specs
from kithrec.ranking.scoring.item_features import SEED_SIMILARITY
from kithrec.ranking.scoring.ranking_model import RankingModel
from kithrec.ranking.scoring.scorers import create_model_scorer

# Co-occurrence and a shared category cover the items that the model lacks.
SIMILARITY_WEIGHTS = {"seed_cosine": 1, "regression": 1, "co_occurrence": 0.1, "shares_category": 0.1}
TIE_BREAKER_WEIGHTS = {"like_count": 0.001}


def create_similar_items_config(feed: RankingConfig) -> RankingConfig:
    features = (*feed.features, SEED_SIMILARITY)
    create_model = partial(RankingModel.from_named_weights, list_specs(features))
    return replace(
        feed,
        preparation=(find_seed_neighbours, *feed.preparation),
        sources=(*feed.sources, Source(propose_given)),
        features=features,
        scorer=create_model_scorer(create_model(SIMILARITY_WEIGHTS | TIE_BREAKER_WEIGHTS)),
        explainer=partial(explain_similar_items, create_model(SIMILARITY_WEIGHTS)),
    )
