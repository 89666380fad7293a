"""An epoch's targets: segments of each user's list, whose entries share one context."""

from dataclasses import dataclass

import numpy as np

from kithrec.community.arrays import Longs
from kithrec.model.presets import Hyperparameters
from kithrec.training.network.graph import expand_lengths

SEGMENTS_PER_GROUP = 8  # consecutive segments of a user stay in one batch, where they share most embedding lookups
THINNING_THRESHOLD = 20  # longer lists are subsampled
REPLAY_RATIO = 3.0  # old entries replayed per new entry in a warm start, against catastrophic forgetting
MIN_REPLAY_FRACTION = 0.02  # of the old entries, since a list can change without changing length


@dataclass(frozen=True)
class Segments:
    users: Longs
    starts: Longs  # offsets in each user's list
    sizes: Longs

    def __len__(self) -> int:
        return len(self.users)

    def __getitem__(self, selection: slice | Longs) -> Segments:
        return Segments(self.users[selection], self.starts[selection], self.sizes[selection])

    def get_shard(self, shard_index: int, shard_count: int) -> Segments:
        return self[len(self) * shard_index // shard_count : len(self) * (shard_index + 1) // shard_count]


def sample_segments(
    lengths: Longs, trained_counts: Longs, hyperparameters: Hyperparameters, rng: np.random.Generator
) -> Segments:
    """Split each list at a random phase, and shuffle.

    The previous fit saw each list's first `trained_counts` entries.
    """
    segment_size = np.clip(lengths // 4, 1, hyperparameters.targets)  # leaves most of a short list as context
    phase = rng.integers(segment_size)
    users, segment_numbers = expand_lengths(-(-(lengths + phase) // segment_size))
    starts = segment_numbers * segment_size[users] - phase[users]
    ends, starts = np.minimum(starts + segment_size[users], lengths[users]), np.maximum(starts, 0)

    is_trained = ends <= trained_counts[users]
    starts = np.where(is_trained, starts, np.maximum(starts, trained_counts[users]))
    replay_fraction = np.clip(
        REPLAY_RATIO * (lengths - trained_counts).sum() / max(trained_counts.sum(), 1), MIN_REPLAY_FRACTION, 1
    )
    probabilities = np.minimum(THINNING_THRESHOLD / lengths[users], 1) ** hyperparameters.thinning * np.where(
        is_trained, replay_fraction, 1
    )
    sampled = np.flatnonzero(rng.random(len(users)) < probabilities)
    sort_keys = rng.permutation(len(users) + 1)[np.cumsum(segment_numbers % SEGMENTS_PER_GROUP == 0)]
    return Segments(users, starts, ends - starts)[sampled[np.argsort(sort_keys[sampled], kind="stable")]]
