"""What a group of features is, and the groups that serve items and users alike."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from kithrec.community.arrays import Floats, Indices
from kithrec.community.compiled import leaf_kernel
from kithrec.ranking.request import RankingRequest, Stage, per_request
from kithrec.ranking.retrieval.evidence import Evidence, list_columns
from kithrec.ranking.scoring.ranking_model import FeatureSpec


@dataclass(frozen=True)
class FeatureGroup:
    """Features that are computed together."""

    specs: tuple[FeatureSpec, ...]
    compute: Stage[None, [slice]]  # fills these rows of each request's `features`


def list_specs(groups: Sequence[FeatureGroup]) -> tuple[FeatureSpec, ...]:
    return tuple(spec for group in groups for spec in group.specs)


def assign_rows(groups: Sequence[FeatureGroup]) -> list[tuple[FeatureGroup, slice]]:
    """Pair each group with its rows of the feature matrix."""
    stops = accumulate(len(group.specs) for group in groups)
    return [(group, slice(stop - len(group.specs), stop)) for group, stop in zip(groups, stops, strict=True)]


def create_distance_feature(measure: Callable[[RankingRequest], Floats], reference_distance: float) -> FeatureGroup:
    """It also sets `request.distances`, so it comes first. A candidate with no distance is at `reference_distance`."""

    def compute_distance(request: RankingRequest, rows: slice) -> None:
        request.distances = measure(request)
        _subtract_distances(request.features, rows.start, reference_distance, request.distances)

    return FeatureGroup((FeatureSpec("distance", "distance"),), per_request(compute_distance))


def create_evidence_features(all_evidence: Sequence[Evidence]) -> FeatureGroup:
    def copy_columns(request: RankingRequest, rows: slice) -> None:
        _copy_columns(request.features[rows], request.indices, request.accumulator.slots, request.accumulator.sums)

    return FeatureGroup(list_columns(all_evidence), per_request(copy_columns))


@leaf_kernel
def compress_magnitudes(features: Floats) -> None:
    """Make magnitudes grow like a logarithm and keep their signs, by square roots alone, which vectorise."""
    values = features.reshape(-1)
    for k in range(len(values)):
        magnitude = np.sqrt(np.sqrt(np.sqrt(np.float32(1) + np.float32(8) * abs(values[k]))))
        values[k] = np.copysign(np.float32(8) * (magnitude - np.float32(1)), values[k])


@leaf_kernel
def _subtract_distances(features: Floats, row: int, reference_distance: float, distances: Floats) -> None:
    for k, distance in enumerate(distances):
        features[row, k] = 0 if np.isnan(distance) else np.float32(reference_distance) - distance


@leaf_kernel
def _copy_columns(features: Floats, candidates: Indices, slots: Indices, sums: Floats) -> None:
    for k, candidate in enumerate(candidates):
        for column in range(len(features)):
            features[column, k] = sums[slots[candidate], column]
    compress_magnitudes(features)
