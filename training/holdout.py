"""The holdout split of ratings and trust edges, on which the blend is trained and the quality gate compares models.

Held-out ratings are replayed in rounds. A round's users request a list before it is applied, so no future data leaks.
"""

from dataclasses import dataclass, replace

import numpy as np

from kithrec.community.arrays import Flags, Longs
from kithrec.community.snapshot import Edges, Ratings, Snapshot

DAY = 86_400
# A larger holdout gives the blend more examples, takes longer, and leaves less data for the network's first fit.
HOLDOUT_FRACTION, MAX_HOLDOUT = 0.15, 40_000
TARGET_REQUEST_COUNT = 16_000  # without timestamps, the per-user holdout is sized to give about this many
MAX_USER_HOLDOUT, MAX_USER_FRACTION = 6, 0.2  # upper bounds on the per-user holdout
MAX_WARM_START_HOLDOUT = 5_000  # a warm start uses its holdout only for the quality gate
COLD_USER_FRACTION, MAX_COLD_USERS = 0.1, 2_000
COLD_USER_ROUNDS = 4  # a cold user is replayed with no likes, then with one, and so on
MAX_HIDDEN_EDGES = 3_000
MIN_DAY_SPAN, MIN_DATED_LIKES = 14, 2_000  # below either, timestamps are too sparse to learn trends from


@dataclass(frozen=True)
class HoldoutSplit:
    train_snapshot: Snapshot
    holdout_ratings: Ratings  # oldest first
    rounds: Longs  # the round in which each held-out rating is applied
    counts_later_likes: Flags  # by user: whether likes of later rounds are relevant too, as for a cold user
    hidden_edges: Edges  # the ground truth for trust suggestions
    withheld_edges: Edges  # applied before the first round: the hidden edges, and those from cold users
    dated: bool


def create_holdout_split(snapshot: Snapshot, likes: Flags, seed: int, since: int | None = None) -> HoldoutSplit:
    """`likes` masks the ratings that training uses. With `since`, only likes after that log position are held out."""
    rng, users = np.random.default_rng(seed), len(snapshot.users.ids)
    ratings, trust, ignored = snapshot.ratings, snapshot.trust, snapshot.users.ignored
    order = ratings.argsort_by_time()
    ratings, likes = ratings[order], likes[order]
    eligible = likes if since is None else likes & (ratings.positions > since)

    rounds = _assign_rounds_by_time(ratings, likes, eligible, MAX_HOLDOUT if since is None else MAX_WARM_START_HOLDOUT)
    cold_users, dated = np.zeros(users, bool), rounds is not None
    if rounds is not None:
        preceding_counts = np.bincount(ratings.users[rounds < 0], minlength=users)
        cold_users = (preceding_counts == 0) & (rng.random(users) < 0.5) & (since is None)
    else:
        if since is None:
            cold_users[rng.permutation(users)[: min(int(COLD_USER_FRACTION * users), MAX_COLD_USERS)]] = True
        rounds = _assign_rounds_by_order(ratings, likes, eligible, cold_users, rng)
        if since is not None:  # sample whole users, so that each holdout stays a suffix of the user's list
            rounds[(rng.random(users) * np.count_nonzero(rounds >= 0) > MAX_WARM_START_HOLDOUT)[ratings.users]] = -1

    withheld = cold_users[trust.sources] | cold_users[trust.targets]
    hidden = _hide_edges(trust, ~(withheld | ignored[trust.sources] | ignored[trust.targets]) & (since is None), rng)
    withheld |= hidden | _mark_reverse_edges(trust, hidden, users)
    is_held_out, is_restored = rounds >= 0, withheld & (dated | ~cold_users[trust.targets])
    train_snapshot = replace(snapshot, ratings=ratings[~is_held_out], trust=trust[~withheld])
    return HoldoutSplit(
        train_snapshot,
        ratings[is_held_out],
        rounds[is_held_out],
        cold_users & (not dated),
        trust[hidden],
        trust[is_restored],
        dated,
    )


def _assign_rounds_by_time(ratings: Ratings, likes: Flags, eligible: Flags, max_count: int) -> Longs | None:
    """Hold out the newest ratings, in rounds of at most a day. Return None if timestamps are too few or too close."""
    times = ratings.times[likes & ~np.isnan(ratings.times)]
    if (
        len(times) < min(MIN_DATED_LIKES, max(likes.sum() / 2, 2))
        or np.ptp(np.quantile(times, [0.05, 0.95])) < MIN_DAY_SPAN * DAY
    ):
        return None
    count = min(int(HOLDOUT_FRACTION * likes.sum()), max_count, len(times) // 2, int(eligible.sum()) // 2)
    latest_times = times[len(times) - count - 1 :]
    round_seconds = np.clip(np.ptp(latest_times) / 100, 1, DAY)
    is_held_out = (ratings.times > latest_times[0]) & (eligible | ~likes)
    if is_held_out.sum() < count // 2:
        return None
    return np.where(is_held_out, np.nan_to_num(ratings.times) // round_seconds, -1).astype(np.int64)


def _assign_rounds_by_order(
    ratings: Ratings, likes: Flags, eligible: Flags, cold_users: Flags, rng: np.random.Generator
) -> Longs:
    """Hold out each user's last few likes, one per round, and all of a cold user's.

    A round of -1 means training data.
    """
    like_indices = np.flatnonzero(likes)
    like_indices = like_indices[np.argsort(ratings.users[like_indices], kind="stable")]
    users = ratings.users[like_indices]
    counts = np.bincount(users, minlength=len(cold_users))
    preceding_counts = np.arange(len(users)) - (np.cumsum(counts) - counts)[users]

    eligible_user_count = max(int(np.count_nonzero(counts >= 2)), 1)
    holdout_counts = np.clip(
        counts * MAX_USER_FRACTION, 1, np.clip(round(TARGET_REQUEST_COUNT / eligible_user_count), 1, MAX_USER_HOLDOUT)
    ).astype(np.int64)
    holdout_counts[(counts < 2) | (rng.random(len(counts)) > 1.5 * TARGET_REQUEST_COUNT / eligible_user_count)] = 0
    holdout_counts[cold_users] = counts[cold_users]
    rounds = np.full(len(ratings), -1)
    rounds[like_indices] = np.minimum(
        preceding_counts - (counts - holdout_counts)[users],
        np.where(cold_users[users], COLD_USER_ROUNDS - 1, MAX_USER_HOLDOUT),
    )
    return np.where(eligible, rounds, -1)


def _hide_edges(trust: Edges, eligible: Flags, rng: np.random.Generator) -> Flags:
    """Select one edge each for a random sample of trusters."""
    shuffled = rng.permutation(np.flatnonzero(eligible))
    one_per_user = shuffled[np.unique(trust.sources[shuffled], return_index=True)[1]]
    hidden = np.zeros(len(trust), bool)
    hidden[rng.permutation(one_per_user)[: min(MAX_HIDDEN_EDGES, len(trust) // 5)]] = True
    return hidden


def _mark_reverse_edges(trust: Edges, mask: Flags, users: int) -> Flags:
    """The reverse of a mutual edge would leak the label, and dominate the blend."""
    sources, targets = trust.sources.astype(np.int64), trust.targets.astype(np.int64)
    return np.isin(sources * users + targets, (targets * users + sources)[mask])
