"""Hyperparameter tuning for the baselines: a local search on a grid, with a fixed number of trials."""

from collections.abc import Callable, Mapping
from itertools import product

from kithrec.training.evaluation.catalogue import ParameterRange

Trial = tuple[dict[str, float], float]  # settings, and their NDCG@10 on validation data


def tune_hyperparameters(
    space: Mapping[str, ParameterRange], evaluate: Callable[[dict[str, float]], float], trials: int
) -> list[Trial]:
    """Start at the defaults, then evaluate the untried point nearest to the best one. Return the trials, best first."""
    ranges = list(space.values())
    untried = list(product(*(range(len(parameter_range.values)) for parameter_range in ranges)))
    best = tuple(parameter_range.values.index(parameter_range.default) for parameter_range in ranges)
    tried: dict[tuple[int, ...], Trial] = {}

    def get_priority(point: tuple[int, ...]) -> tuple[int, int]:
        """Break ties towards the point furthest from all tried points, which continues in an improving direction."""
        return _compute_grid_distance(point, best), -sum(_compute_grid_distance(point, other) for other in tried)

    for _ in range(min(trials, len(untried))):
        untried.remove(point := min(reversed(untried), key=get_priority))
        settings = {name: space[name].values[index] for name, index in zip(space, point, strict=True)}
        tried[point] = settings, evaluate(settings)
        best = max(tried, key=lambda point: tried[point][1])
    return sorted(tried.values(), key=lambda trial: -trial[1])


def _compute_grid_distance(one: tuple[int, ...], other: tuple[int, ...]) -> int:
    return sum(abs(a - b) for a, b in zip(one, other, strict=True))
