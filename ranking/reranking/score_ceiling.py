"""Keeps a later tier's scores below those of an earlier tier on the same page."""

import numpy as np

from kithrec.community.top_k import rank_positions
from kithrec.ranking.request import RankingRequest, per_request

SCORE_STEP = 1e-4  # between scores that are lowered, so that sorting by score keeps their order


@per_request
def apply_score_ceiling(request: RankingRequest) -> None:
    if request.score_ceiling is not None:
        order = rank_positions(request.scores, request.indices, request.id_map.id_hashes, len(request.scores))
        ceilings = np.float32(request.score_ceiling) - SCORE_STEP * np.arange(1, len(order) + 1, dtype=np.float32)
        request.scores[order] = np.minimum(request.scores[order], ceilings)
