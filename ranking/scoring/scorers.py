"""The scorer stages."""

import numpy as np

from kithrec.community.arrays import Floats
from kithrec.ranking.request import RankingRequest, Stage, per_request
from kithrec.ranking.scoring.ranking_model import RankingModel

NO_DISTANCE_PENALTY = 1000  # when the distance alone decides, candidates without one score about this far below zero


def create_model_scorer(model: RankingModel) -> Stage[Floats]:
    return per_request(lambda request: model.compute_scores(request.features))


def create_distance_scorer(model: RankingModel) -> Stage[Floats]:
    """Order by the distance alone. `model` orders the candidates that have none, after the others."""

    def score_by_distance(request: RankingRequest) -> Floats:
        scores, has_no_distance = model.compute_scores(request.features), np.isnan(request.distances)
        if has_no_distance.all():
            return scores
        return np.where(has_no_distance, scores - NO_DISTANCE_PENALTY, -request.distances)

    return per_request(score_by_distance)
