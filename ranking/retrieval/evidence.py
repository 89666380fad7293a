"""Evidence: named scores that a walk over the graph or the model adds up for the candidates that it reaches."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from kithrec.ranking.request import Stage
from kithrec.ranking.scoring.ranking_model import FeatureSpec


@dataclass(frozen=True)
class Evidence:
    """Sources select by its columns of the accumulator, and each column is also a feature."""

    specs: tuple[FeatureSpec, ...]
    accumulate: Stage[None, [int]]  # takes the index of its first column
    max_contributions: int = 0  # that it records for reasons


def assign_columns(all_evidence: Sequence[Evidence]) -> list[tuple[Evidence, int]]:
    """Pair each with its first column."""
    return list(
        zip(all_evidence, accumulate((len(evidence.specs) for evidence in all_evidence), initial=0), strict=False)
    )


def list_columns(all_evidence: Sequence[Evidence]) -> tuple[FeatureSpec, ...]:
    return tuple(spec for evidence in all_evidence for spec in evidence.specs)
