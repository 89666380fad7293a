"""Why an item is in a feed."""

from collections.abc import Sequence

import numpy as np

from kithrec.community.arrays import NO_INDICES
from kithrec.community.top_k import rank_positions
from kithrec.ranking.graph.popularity import LIKES, TRENDING, TRENDS
from kithrec.ranking.pages import Reason
from kithrec.ranking.reasons.contributors import MAX_NAMED, find_contributors
from kithrec.ranking.request import CandidateSet, RankingRequest
from kithrec.ranking.retrieval.evidence import Evidence
from kithrec.ranking.retrieval.item_to_item import MAX_LIKES
from kithrec.ranking.retrieval.preparation import compute_encoding
from kithrec.ranking.scoring.item_features import measure_cosines, measure_distances
from kithrec.ranking.scoring.ranking_model import FeatureSpec, RankingModel, create_ablations

MIN_RECENT_LIKES = 1.5  # decayed likes from which an item is called trending
MIN_COSINE = 0.3  # from which two items count as similar in the model
GROUPS = {
    "trusted": ["votes"],
    "similar": ["item_to_item", "co_occurrence"],
    "near": ["distance"],
    "trending": ["trends"],
}


class FeedExplainer:
    def __init__(
        self, model: RankingModel, specs: Sequence[FeatureSpec], all_evidence: Sequence[Evidence], by_distance: bool
    ) -> None:
        """`by_distance` says that the distance alone scores the items that have one."""
        self._model, self._evidence, self._by_distance = model, all_evidence, by_distance
        self._ablations = create_ablations(specs, GROUPS.values())

    def __call__(self, request: RankingRequest, page: CandidateSet) -> list[list[Reason]]:
        """Return the reasons for each item, strongest first."""
        popularity, gains = request.graph.popularity, self._compute_gains(request, page)
        likes, voters = find_contributors(request, self._evidence, page.indices)
        all_reasons = []
        for k, (item, counts) in enumerate(
            zip(page.indices.tolist(), popularity.counts[page.indices].tolist(), strict=True)
        ):
            reasons: list[tuple[float, Reason]] = []
            if gains["trusted"][k] > 0 and voters[k]:
                reasons.append((gains["trusted"][k], {"kind": "trusted", "user_ids": voters[k]}))
            gain, item_ids = gains["similar"][k], likes[k]
            if gain <= 0 or not item_ids:
                gain = gains["near"][k]
                item_ids = _find_nearest_likes(request, item) if gain > 0 else []
            if item_ids:
                reasons.append((gain, {"kind": "similar", "item_ids": item_ids}))
            if (
                gains["trending"][k] > 0
                and counts[TRENDING] >= MIN_RECENT_LIKES * popularity.current_weights[TRENDING - TRENDS]
            ):
                reasons.append((gains["trending"][k], {"kind": "trending"}))
            if not reasons and counts[LIKES]:
                reasons.append((0, {"kind": "popular"}))
            all_reasons.append([reason for _, reason in sorted(reasons, key=lambda pair: -pair[0])])
        return all_reasons

    def _compute_gains(self, request: RankingRequest, page: CandidateSet) -> dict[str, list[float]]:
        """Return what each entry of GROUPS adds to each score."""
        gains, user = self._model.compute_gains(page.features, self._ablations), request.user
        if self._by_distance:
            ablated = {"trusted": user._replace(trustees=NO_INDICES), "near": user._replace(liked_items=NO_INDICES)}
            for row, kind in enumerate(GROUPS):
                encoding = compute_encoding(request.model.network, ablated.get(kind, user))
                increases = measure_distances(request, encoding, page.indices) - page.distances
                gains[row] = np.where(np.isnan(page.distances), gains[row], np.nan_to_num(increases, nan=1))
        return dict(zip(GROUPS, gains.tolist(), strict=True))


def _find_nearest_likes(request: RankingRequest, item: int) -> list[str]:
    likes = request.user.liked_items[-MAX_LIKES:]
    cosines = measure_cosines(request, item, likes) * (likes != item)
    best = rank_positions(cosines, likes, request.id_map.id_hashes, MAX_NAMED)
    return request.id_map.get_ids(likes[best[cosines[best] > MIN_COSINE]])
