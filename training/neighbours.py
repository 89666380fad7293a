"""Learning the item-to-item weights, in time and memory that grow linearly with the likes.

The regression is EASE's (Steck 2019), solved for each item on its closest items alone, as in fsSLIM (Ning and
Karypis 2011). The walk is RP3beta's (Paudel et al. 2016).
"""

import numpy as np
import scipy.sparse as sp
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from kithrec.community.arrays import Flags, Floats, Indices, Longs
from kithrec.community.compiled import kernel, prefetch
from kithrec.community.top_k import insert_top_k
from kithrec.ranking.artifacts.neighbours import KIND_COUNT, REGRESSION, WALK, WEIGHT, Neighbours

SUPPORT_SIZE = 64  # items in each regression: one bit each in a 64-bit mask
WIDTH = 64  # weights of each kind per item; more cost serving time
WALK_WIDTH = 32
MIN_WEIGHT = 0.002  # smaller weights are dropped
MAX_RATER_COUNT = 1500  # raters sampled per item; more cost training time
WINDOW = 200  # maximum distance in a user's list at which two likes co-occur
RIDGE = 50.0  # L2 penalty; lower separates near-duplicates better, and fits more noise
SEQUENCE_WEIGHT = 0.15  # added to a walk weight when the other item was liked immediately afterwards
SEQUENCE_DECAY = 0.8  # per position in the user's list
SEQUENCE_WINDOW = 16

# Per user: a visit count and a bit mask of support items. Then the users who were visited more than once.
Scratch = tuple[NDArray[np.uint8], NDArray[np.uint64], Indices]


def train_neighbours(starts: Longs, liked: Indices, items: int, seed: int) -> Neighbours:
    """`starts` and `liked` are each user's likes in CSR layout, oldest first."""
    lengths = np.diff(starts)
    users = np.repeat(np.arange(len(lengths), dtype=np.int32), lengths)
    likes = np.bincount(liked, minlength=items)

    # Every item samples its raters in the same random order, so that the samples of two items overlap.
    uniform_draws = np.random.default_rng(seed).random(len(lengths))
    sampling_rates = np.minimum(1, MAX_RATER_COUNT / np.maximum(likes, 1)).astype(np.float32)
    positions = np.flatnonzero(uniform_draws[users] < sampling_rates[liked])
    positions = positions[np.argsort(liked[positions], kind="stable")]
    rater_starts = np.searchsorted(liked[positions], np.arange(items + 1))

    neighbour_items, weights = _compute_weights(
        starts, liked, rater_starts, users[positions], positions, likes.astype(np.float32), sampling_rates
    )
    _transpose_weights(neighbour_items[:, REGRESSION], weights[:, REGRESSION])
    kept = _mark_significant(weights)
    kept[:, WALK, WALK_WIDTH:] = False
    table = np.empty(np.count_nonzero(kept), WEIGHT)
    table["item"], table["weight"] = neighbour_items[kept], weights[kept]
    return Neighbours(
        np.cumsum(np.append(0, kept.sum(axis=2))), table, _compute_item_statistics(starts, users, liked, likes)
    )


def _transpose_weights(neighbour_items: Indices, weights: Floats) -> None:
    """Replace each item's incoming weights with its largest outgoing weights, in place."""
    kept = _mark_significant(weights)
    starts, shape = np.cumsum(np.append(0, kept.sum(axis=1))), (len(neighbour_items), len(neighbour_items))
    transposed = sp.csc_matrix((weights[kept], neighbour_items[kept], starts), shape).tocsr()
    _select_strongest(transposed.indptr, transposed.indices, transposed.data, neighbour_items, weights)


def _mark_significant(weights: Floats) -> Flags:
    return (weights >= MIN_WEIGHT) | (weights <= -MIN_WEIGHT)


def _compute_item_statistics(starts: Longs, users: Indices, liked: Indices, likes: Longs) -> Floats:
    """Means are shrunk towards zero for items with few likes."""
    lengths, later = np.diff(starts)[users], starts[users + 1] - 1 - np.arange(len(liked))
    lateness = np.bincount(liked, 1 - (2 * later + 1) / lengths, len(likes)) / (likes + 3)
    closing = np.bincount(liked, 0.7**later, len(likes))
    logs = np.log(lengths)
    audience = np.bincount(liked, logs - logs.sum() / max(len(liked), 1), len(likes)) / (likes + 2)
    return np.stack([lateness, closing, audience / 8], axis=1).astype(np.float32)


@kernel
def _compute_weights(
    starts: Longs,
    liked: Indices,
    rater_starts: Longs,
    raters: Indices,
    positions: Longs,
    likes: Floats,
    sampling_rates: Floats,
) -> tuple[Indices, Floats]:
    """Return [items, KIND_COUNT, WIDTH] items and weights. Regression weights lead to each item, walks from it."""
    items = len(likes)
    neighbour_items = np.zeros((items, KIND_COUNT, WIDTH), np.int32)
    weights = np.zeros((items, KIND_COUNT, WIDTH), np.float32)
    sums, touched = np.zeros((items, KIND_COUNT), np.float32), np.empty(items + 1, np.int32)
    scratch = np.zeros(len(starts), np.uint8), np.zeros(len(starts), np.uint64), np.empty(len(starts), np.int32)
    damping = ((likes + 10) ** -0.35).astype(np.float32)
    for item in range(items):
        count = 0
        for k in range(rater_starts[item], rater_starts[item + 1]):
            first, stop, position = starts[raters[k]], starts[raters[k] + 1], positions[k]
            step = np.float32((stop - first) ** -0.6)
            for offset in range(max(first, position - WINDOW), min(stop, position + WINDOW)):
                touched[count] = liked[offset]
                count += sums[liked[offset], REGRESSION] == 0
                sums[liked[offset], REGRESSION] += 1
                sums[liked[offset], WALK] += step
            for offset in range(max(first, position - SEQUENCE_WINDOW), min(stop, position + SEQUENCE_WINDOW)):
                sums[liked[offset], WALK] += (
                    SEQUENCE_WEIGHT * SEQUENCE_DECAY ** abs(offset - position) * (1 if offset > position else 0.5)
                )
        sums[item] = 0
        scores = np.empty((KIND_COUNT, count), np.float32)
        for k in range(count):
            other = touched[k]
            scores[REGRESSION, k] = (sums[other, REGRESSION] - 1 + sums[other, WALK]) * damping[other]
            scores[WALK, k] = sums[other, WALK] * damping[other] ** 0.75
            sums[other] = 0
        for kind in range(KIND_COUNT):
            size = _select_top(touched[:count], scores[kind], neighbour_items[item, kind], weights[item, kind], 0)
            if kind == REGRESSION:
                support = neighbour_items[item, kind, :size]
                weights[item, kind, :size] = _regress(item, support, rater_starts, raters, sampling_rates, scratch)
            else:
                weights[item, kind] *= likes[item] ** -0.6 / sampling_rates[item]
    return neighbour_items, weights


@kernel
def _regress(
    item: int, support: Indices, rater_starts: Longs, raters: Indices, sampling_rates: Floats, scratch: Scratch
) -> Floats:
    visit_counts, masks, marked = scratch
    size, one = len(support), np.uint64(1)
    gram = np.zeros((size, SUPPORT_SIZE), np.float32)
    residuals = np.zeros(size, np.float32)
    bits = np.empty(SUPPORT_SIZE, np.int64)
    for other in support:
        prefetch(raters, rater_starts[other])
    # In large data most raters are visited once, and add only to the diagonal. A byte per user fits in the cache.
    for user in raters[rater_starts[item] : rater_starts[item + 1]]:
        visit_counts[user] = 1
    for other in support:
        for offset in range(np.uint64(rater_starts[other]), np.uint64(rater_starts[other + 1])):
            visit_counts[np.uint32(raters[offset])] += 1
    count = 0
    for k, other in enumerate(support):
        for offset in range(np.uint64(rater_starts[other]), np.uint64(rater_starts[other + 1])):
            user = np.uint32(raters[offset])
            if visit_counts[user] == 1:
                visit_counts[user] = 0
            else:
                marked[count] = user
                count += masks[user] == 0
                masks[user] |= one << np.uint64(k)
    for user in raters[rater_starts[item] : rater_starts[item + 1]]:
        visit_counts[user] = 0
        for k in bits[: _list_set_bits(masks[user], bits)]:
            residuals[k] += 1 / min(sampling_rates[item], sampling_rates[support[k]])
    for user in marked[:count]:
        bit_count = _list_set_bits(masks[user], bits)
        masks[user] = visit_counts[user] = 0
        for a in range(bit_count):
            for b in range(a):
                gram[bits[a], bits[b]] += 1
    for a, other in enumerate(support):
        gram[a, a] = rater_starts[other + 1] - rater_starts[other]
    for a in range(size):
        for b in range(a + 1):
            gram[a, b] = gram[b, a] = gram[a, b] / min(sampling_rates[support[a]], sampling_rates[support[b]])
        gram[a, a] += RIDGE
    return _solve(gram, residuals)


@kernel
def _solve(gram: Floats, residuals: Floats) -> Floats:
    """Coordinate descent. Bounding the weights keeps it stable where sampling has made the matrix indefinite."""
    solution = np.zeros(len(residuals), np.float32)
    for _ in range(12):
        for a in range(len(residuals)):
            change = min(max(solution[a] + residuals[a] / gram[a, a], np.float32(-1)), np.float32(1)) - solution[a]
            solution[a] += change
            for b in range(len(residuals)):
                residuals[b] -= change * gram[a, b]
    return solution


@kernel
def _list_set_bits(mask: np.uint64, bits: Longs) -> int:
    count = 0
    while mask:
        bits[count] = trailing_zeros(mask)
        mask &= mask - np.uint64(1)
        count += 1
    return count


@kernel
def _select_top(items: Indices, scores: Floats, best: Indices, weights: Floats, least: float) -> int:
    """Fill `best` and `weights` with the items that score over `least`, by falling magnitude. Return how many."""
    top, magnitudes, no_tie_breakers = np.empty(len(best), np.int32), np.abs(scores), np.empty(0, np.int64)
    size, threshold = 0, np.float32(0)
    for position, score in enumerate(scores):
        if score > least and magnitudes[position] > threshold:
            size = insert_top_k(top, size, magnitudes, no_tie_breakers, position)
            if size == len(top):
                threshold = magnitudes[top[-1]]
    for rank in range(size):
        best[rank], weights[rank] = items[top[rank]], scores[top[rank]]
    return size


@kernel
def _select_strongest(starts: Indices, items: Indices, scores: Floats, best: Indices, weights: Floats) -> None:
    weights[:] = 0
    for row in range(len(best)):
        span = slice(starts[row], starts[row + 1])
        _select_top(items[span], scores[span], best[row], weights[row], -np.inf)
