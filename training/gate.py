"""The quality gate: a new model is promoted only if it has no defect and no significant regression."""

from pathlib import Path

import numpy as np

from kithrec.community.arrays import Doubles
from kithrec.model.bundle import load_arrays
from kithrec.model.inference import InferenceModel
from kithrec.model.manifest import GateResult
from kithrec.ranking.artifacts.loading import ITEM_RANKING, NEIGHBOURS, NETWORK, USER_RANKING

MIN_REQUEST_COUNT = 100  # a smaller sample has too little statistical power
STANDARD_ERROR_COUNT = 2.5  # a regression must be this significant, so that noise rarely rejects a model
TOLERANCE = 0.05  # relative loss of NDCG that is always accepted
MIN_MARGIN_FRACTION = 0.25  # of the active model's margin over popularity, which a new model must keep
MIN_QUALITY_FRACTION = 0.7  # unless it keeps this fraction of the active model's NDCG


def compare_models(candidate: Doubles, active: Doubles) -> GateResult:
    """Compare both models' NDCG on the same requests, for likes that neither was trained on."""
    if len(candidate) < MIN_REQUEST_COUNT:
        return GateResult(passed=True, reason="sound; too few new likes to compare it with the active model")
    is_worse = _is_significantly_below(candidate - active, 0) and candidate.mean() < (1 - TOLERANCE) * active.mean()
    return GateResult(
        passed=not is_worse,
        reason=f"{'clearly worse' if is_worse else 'no worse'} than the active model on likes that arrived after it",
        request_count=len(candidate),
        candidate_ndcg=candidate.mean(),
        active_ndcg=active.mean(),
    )


def has_lost_popularity_margin(candidate: Doubles, popularity: Doubles, active_quality: dict[str, float]) -> bool:
    """Detect data that has lost its structure, as when a faulty export permutes the ids.

    The active model scores as badly on such data, so the reference is its stored `active_quality`.
    """
    if len(candidate) < MIN_REQUEST_COUNT or not active_quality.get("popularity"):
        return False
    margin = active_quality["kithrec"] / active_quality["popularity"] - 1
    # Otherwise popularity has merely improved.
    has_regressed = _is_significantly_below(candidate, MIN_QUALITY_FRACTION * active_quality["kithrec"])
    return (
        margin > 0.5
        and has_regressed
        and _is_significantly_below(candidate - popularity, MIN_MARGIN_FRACTION * min(margin, 1) * popularity.mean())
    )


def find_defect(bundle_directory: Path) -> str | None:
    """Return a description of the bundle's defect, or None."""
    for part in (NETWORK, NEIGHBOURS, ITEM_RANKING, USER_RANKING):
        arrays = load_arrays(bundle_directory / part)
        while arrays:
            name, array = arrays.popitem()  # so that one at a time is in memory
            if not np.isfinite(array["weight"] if array.dtype.names else array).all():
                return f"{part}/{name} holds values that are not finite"
    points = InferenceModel(bundle_directory / NETWORK).item_points
    if len(points) >= MIN_REQUEST_COUNT and np.ptp(points, axis=0).max() < 1e-6:
        return "the network puts every item at the same point"
    return None


def _is_significantly_below(differences: Doubles, bound: float) -> bool:
    return bool(differences.mean() + STANDARD_ERROR_COUNT * differences.std() / np.sqrt(len(differences)) < bound)
