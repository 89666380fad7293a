"""The input and output of a network fit. User and item indices are the model's own, counted from 0."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from kithrec.community.arrays import Indices, Longs
from kithrec.model.presets import Hyperparameters

if TYPE_CHECKING:
    from kithrec.model.manifest import Epoch

# User indices, and the item that each liked next. An item index outside the model counts as a miss.
ValidationLikes = tuple[Indices, Indices]

# Above this fraction of likes added since the spectral initialisation, a fit reinitialises the embeddings.
MAX_INCREMENTAL_FRACTION = 0.05


@dataclass(frozen=True)
class Interactions:
    """Each user's likes and trust edges in CSR layout, oldest first."""

    user_count: int
    item_count: int
    like_starts: Longs
    liked_items: Indices
    trust_starts: Longs
    trusted_users: Indices


@dataclass(frozen=True)
class WarmStart:
    """A previous fit's directory, and each current user's and item's index in it, or -1."""

    directory: Path
    user_indices: Indices
    item_indices: Indices
    max_incremental_fraction: float = MAX_INCREMENTAL_FRACTION


@dataclass(frozen=True)
class FitResult:
    settings: dict[str, float]
    epoch_metrics: list[Epoch]
    divergence: str | None  # description of the weights' divergence, if any


@dataclass(frozen=True)
class NetworkJob:
    interactions: Interactions
    directory: Path
    hyperparameters: Hyperparameters
    seed: int
    validation: ValidationLikes | None
    start: WarmStart | None
