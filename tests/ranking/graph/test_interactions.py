import pytest

from kithrec.community.changes import Rated, ScaleSet
from kithrec.community.snapshot import Snapshot
from kithrec.ranking.graph.entries import NEGATIVE_RATING, NEUTRAL, POSITIVE, POSITIVE_RATING
from kithrec.ranking.graph.popularity import LIKES
from kithrec.ranking.recommender import Recommender


@pytest.mark.parametrize(("configured_top", "expected_type"), [(None, NEGATIVE_RATING), (5, POSITIVE_RATING)])
def test_types_follow_the_stored_scale_unless_one_is_configured(configured_top, expected_type):
    recommender = Recommender.from_snapshot(Snapshot.create_empty(), None, scale=configured_top)
    for change in (ScaleSet([5]), Rated("aaaa", "wxyz", [None, 0, 2, 4], [None] * 4), ScaleSet([10])):
        recommender.apply_change(change)
        recommender.graph.refresh_popularity()
    edges, expected = recommender.graph.interactions.edges, [POSITIVE, NEUTRAL, NEGATIVE_RATING, expected_type]
    assert edges.forward.get_list(0)[["type", "weight"]].tolist() == list(zip(expected, [1, 0, 2, 4], strict=True))
    assert edges.backward.get_list(3)["type"].tolist() == [expected_type]
    assert recommender.graph.popularity.counts[:4, LIKES].tolist() == [1, 0, 0, expected_type == POSITIVE_RATING]
