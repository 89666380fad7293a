import pytest

from kithrec.training.evaluation.catalogue import SEARCH_SPACES, ParameterRange, get_default_settings
from kithrec.training.evaluation.tuning import tune_hyperparameters


@pytest.mark.parametrize("baseline", SEARCH_SPACES)
def test_every_baseline_gets_the_same_number_of_distinct_trials_from_its_untuned_settings(baseline):
    tried = []
    tune_hyperparameters(SEARCH_SPACES[baseline], lambda settings: tried.append(settings) or 0.0, 25)
    assert tried[0] == get_default_settings(baseline)
    assert len({tuple(settings.values()) for settings in tried}) == len(tried) == 25


def test_tuning_reaches_a_distant_optimum_in_a_fraction_of_the_grid():
    space = {"x": ParameterRange(4, range(9)), "y": ParameterRange(4, range(9))}
    trials = tune_hyperparameters(space, lambda at: -((at["x"] - 8) ** 2) - (at["y"] - 1) ** 2, 16)
    assert trials[0] == ({"x": 8, "y": 1}, 0)


def test_a_budget_beyond_the_grid_tries_each_point_once():
    assert len(tune_hyperparameters({"x": ParameterRange(1, (1, 2))}, lambda at: at["x"], 10)) == 2
