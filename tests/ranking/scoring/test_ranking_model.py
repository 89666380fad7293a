import numpy as np
import pytest

from kithrec.model.bundle import BundleError
from kithrec.ranking.scoring.ranking_model import FeatureSpec, RankingModel

FIRST, SECOND, THIRD = (FeatureSpec(name, "group", 0.5) for name in ("first", "second", "third"))
MODEL = RankingModel(*(np.array(part, np.float32) for part in ([1, 2], [[3, 4]], [0], [1], [0])))


def test_weights_are_loaded_by_name_and_a_new_feature_gets_none(tmp_path):
    MODEL.save(tmp_path, [FIRST, SECOND])
    loaded = RankingModel.load(tmp_path, [THIRD, SECOND, FIRST])
    assert (loaded.linear.tolist(), loaded.hidden.tolist()) == ([0, 2, 1], [[0, 4, 3]])


def test_a_fixed_feature_keeps_its_initial_weight(tmp_path):
    MODEL.save(tmp_path, [FIRST, SECOND])
    loaded = RankingModel.load(tmp_path, [FIRST, SECOND._replace(is_fixed=True)])
    assert (loaded.linear.tolist(), loaded.hidden.tolist()) == ([1, 0.5], [[3, 0]])


def test_a_saved_feature_that_the_code_lacks_is_named(tmp_path):
    MODEL.save(tmp_path, [FIRST, SECOND])
    with pytest.raises(BundleError, match="lacks: second"):
        RankingModel.load(tmp_path, [FIRST])
