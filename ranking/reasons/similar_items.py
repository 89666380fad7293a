"""Why an item is in a list of similar items."""

from kithrec.ranking.graph.popularity import LIKES
from kithrec.ranking.pages import Reason
from kithrec.ranking.request import CandidateSet, RankingRequest
from kithrec.ranking.scoring.ranking_model import RankingModel


def explain_similar_items(similarity: RankingModel, request: RankingRequest, page: CandidateSet) -> list[list[Reason]]:
    """`similarity` is the scorer's model without its tie-breaker."""
    seed_id, like_counts = (
        request.id_map[int(request.user.liked_items[0])],
        request.graph.popularity.counts[page.indices, LIKES],
    )
    all_reasons: list[list[Reason]] = []
    for score, like_count in zip(similarity.compute_scores(page.features), like_counts, strict=True):
        if score > 0:
            all_reasons.append([{"kind": "similar", "item_ids": [seed_id]}])
        else:
            all_reasons.append([{"kind": "popular"}] if like_count else [])
    return all_reasons
