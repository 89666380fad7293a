"""The learned blend of features: a linear term plus one small hidden layer. It is saved with its features' names."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kithrec.community.arrays import Floats
from kithrec.community.compiled import kernel
from kithrec.model.bundle import BundleError, load_arrays, save_arrays

FEATURE_NAMES_FILE = "features.json"
ROUNDING_ERROR = 1e-5  # by which a candidate's score may differ with its position among the others


class FeatureSpec(NamedTuple):
    name: str
    group: str  # reasons go by group
    initial_weight: float = 0  # serves until training has learned a better one
    is_monotonic: bool = True  # a higher value never lowers a score
    needs_dates: bool | None = None  # True if it counts only where training had dates, False if only where it had none
    is_fixed: bool = False  # it keeps its initial weight, and no hidden unit reads it


def order_weights(specs: Sequence[FeatureSpec], weights: Mapping[str, float]) -> Floats:
    """Return the named `weights` in the order of `specs`, with 0 for the others. An unknown name raises ValueError."""
    names, ordered = [spec.name for spec in specs], np.zeros(len(specs), np.float32)
    ordered[[names.index(name) for name in weights]] = list(weights.values())
    return ordered


class RankingModel(NamedTuple):
    linear: Floats  # [features]
    hidden: Floats  # [units, features]
    bias: Floats  # [units]
    output: Floats  # [units]
    reference_distance: Floats  # [1], the distance at which the distance feature is 0

    @classmethod
    def from_weights(cls, linear: Sequence[float] | Floats, reference_distance: float = 0) -> RankingModel:
        """Return a model with no hidden layer."""
        empty, reference = np.zeros(0, np.float32), np.array([reference_distance], np.float32)
        return cls(np.array(linear, np.float32), empty.reshape(0, len(linear)), empty, empty, reference)

    @classmethod
    def from_named_weights(cls, specs: Sequence[FeatureSpec], weights: Mapping[str, float]) -> RankingModel:
        return cls.from_weights(order_weights(specs, weights))

    @classmethod
    def from_initial_weights(cls, specs: Sequence[FeatureSpec]) -> RankingModel:
        return cls.from_weights([spec.initial_weight for spec in specs])

    @classmethod
    def load(cls, directory: Path, specs: Sequence[FeatureSpec]) -> RankingModel:
        """Order the saved weights as `specs`. A feature that the model lacks gets none; an unknown one is an error."""
        saved, saved_names = cls(**load_arrays(directory)), json.loads((directory / FEATURE_NAMES_FILE).read_bytes())
        names = [spec.name for spec in specs]
        if unknown := [name for name in saved_names if name not in names]:
            raise BundleError(
                f"model {directory.parent.name} has features that this release lacks: {', '.join(unknown)}"
            )
        linear, hidden = np.zeros(len(specs), np.float32), np.zeros((len(saved.bias), len(specs)), np.float32)
        columns = [names.index(name) for name in saved_names]
        linear[columns], hidden[:, columns] = saved.linear, saved.hidden
        for column, spec in enumerate(specs):
            if spec.is_fixed:
                linear[column], hidden[:, column] = spec.initial_weight, 0
        return saved._replace(linear=linear, hidden=hidden)

    def save(self, directory: Path, specs: Sequence[FeatureSpec]) -> None:
        save_arrays(directory, self._asdict())
        (directory / FEATURE_NAMES_FILE).write_text(json.dumps([spec.name for spec in specs]))

    def uses_group(self, specs: Sequence[FeatureSpec], group: str) -> bool:
        columns = [spec.group == group for spec in specs]
        return bool(self.linear[columns].any() or self.hidden[:, columns].any())

    def compute_scores(self, features: Floats) -> Floats:
        return compute_forward_pass(self.linear, self.hidden, self.bias, self.output, features)

    def compute_gains(self, features: Floats, ablations: Floats) -> Floats:
        """Return what each of `create_ablations` takes away from each score: [ablations, candidates]."""
        cases = (ablations[:, :, None] * features[:, None, :]).reshape(len(features), -1)
        scores = self.compute_scores(cases).reshape(ablations.shape[1], features.shape[1])
        gains: Floats = scores[0] - scores[1:]
        gains[np.abs(gains) <= ROUNDING_ERROR * (1 + np.abs(scores[0]))] = 0
        return gains


def create_ablations(specs: Sequence[FeatureSpec], group_sets: Iterable[Sequence[str]]) -> Floats:
    """Return factors that keep all features, and then all but each set of groups: [features, 1 + sets]."""
    cases = [(), *group_sets]
    return np.array([[spec.group not in groups for groups in cases] for spec in specs], np.float32)


@kernel
def compute_forward_pass(linear: Floats, hidden: Floats, bias: Floats, output: Floats, features: Floats) -> Floats:
    """Take [features, candidates]. Return each candidate's score."""
    count = features.shape[1]
    scores, activations = np.zeros(count, np.float32), np.dot(hidden, features)
    for row in range(len(linear)):
        weight = linear[row]
        for k in range(count):
            scores[k] += weight * features[row, k]
    for unit in range(len(bias)):
        shift, weight = bias[unit], output[unit]
        for k in range(count):
            scores[k] += weight * max(activations[unit, k] + shift, np.float32(0))
    return scores
