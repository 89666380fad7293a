"""The features of a candidate user, besides their evidence."""

import numpy as np

from kithrec.community.arrays import Floats
from kithrec.ranking.artifacts.concealment import apply_mask
from kithrec.ranking.request import RankingRequest, per_request
from kithrec.ranking.retrieval.common_neighbours import find_followers
from kithrec.ranking.scoring.features import FeatureGroup, compress_magnitudes
from kithrec.ranking.scoring.ranking_model import FeatureSpec


def measure_social_distances(request: RankingRequest) -> Floats:
    if request.model.network is None or request.encoding is None:
        return np.full(len(request.indices), np.nan, np.float32)
    users = apply_mask(request.indices, request.user.concealed.users)
    return request.model.network.compute_user_distances(request.encoding, users)


@per_request
def _compute_activity(request: RankingRequest, rows: slice) -> None:
    graph, users, features = request.graph, request.indices, request.features[rows]
    features[0] = graph.social.follower_counts[users, 0]
    features[1] = graph.social.trust.forward.get_degrees(users)
    features[2] = graph.interactions.edges.forward.get_degrees(users)
    features[3] = np.isnan(request.distances)
    features[4], features[5] = len(request.user.trustees), len(find_followers(request))
    compress_magnitudes(features)


ACTIVITY = FeatureGroup(
    (
        FeatureSpec("follower_count", "popular", 0.2, is_monotonic=False),
        FeatureSpec("trustee_count", "context", is_monotonic=False),
        FeatureSpec("interaction_count", "context", is_monotonic=False),
        FeatureSpec("is_outside_model", "context", is_monotonic=False),
        FeatureSpec("user_trustee_count", "context", is_monotonic=False),
        FeatureSpec("user_follower_count", "context", is_monotonic=False),
    ),
    _compute_activity,
)
