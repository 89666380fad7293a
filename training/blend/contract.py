"""The input and output of the blend's gradient descent, as plain arrays that cross to the torch process."""

from dataclasses import dataclass
from typing import NamedTuple

from kithrec.community.arrays import Doubles, Flags, Floats, Longs

FOLD_COUNT = 4


@dataclass(frozen=True)
class BlendJob:
    """R requests, each with at least one relevant candidate, and F features."""

    candidate_offsets: Longs  # [R + 1]
    features: Floats  # each request's [F, candidates], flattened and concatenated
    labels: Flags  # [candidates] whether each is relevant
    ideal_dcg: Doubles  # [R]
    folds: Longs  # [R] the fold that validates on each request; the others train on it
    feature_means: Doubles  # [F]
    feature_scales: Doubles  # [F] 1 / standard deviation, or 0 for a feature that keeps its initial weight
    initial_weights: Floats  # [F] of the linear term
    monotonic: Flags  # [F] whether the score must be non-decreasing in the feature
    seed: int


class BlendWeights(NamedTuple):
    """Each fold's weights for unstandardised features x: score = linear · x + output · relu(hidden x + bias)."""

    linear: Floats  # [folds, F]
    hidden: Floats  # [folds, units, F]
    bias: Floats  # [folds, units]
    output: Floats  # [folds, units]
