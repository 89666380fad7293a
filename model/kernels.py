"""The network's forward pass for one user, compiled. A parity test holds it to `model.network`.

nodes        [users + items + 1, d + A]  each embedding, then its key in the GAT that reads it as a member
gats         [2, d + 2, 2A (+ d)]        item-level and friend-level: W′'s two halves and any W; then b; then h
biases       [2, 1 + K]                  added to the centre's logit, and to the members' from the newest back
first_layer  [d + 1, H]                  the user's half of the relation MLP's first layer, then its bias
last_layer   [H + 1, d]                  the relation MLP's last layer, then its bias
targets      [n, d + H + 1]              each point, its half of the first layer, and its rarity
state        [2, d + H]                  the user's point and half of the first layer, towards items and towards users

Inner loops index whole arrays, with unsigned numbers: a slice or a possibly negative index costs more than the sum.
"""

from typing import NamedTuple

import numpy as np
from numpy import float32, uint64

from kithrec.community.arrays import Floats, Indices, Longs
from kithrec.community.compiled import kernel, leaf_kernel, prefetch_row

ZERO = float32(0)
UNITS = 8  # hidden units added in one pass over r; H is a multiple of this


class EncoderWeights(NamedTuple):
    nodes: Floats
    gats: Floats
    biases: Floats
    first_layer: Floats


@kernel
def encode_user(
    user: int,
    lists: tuple[Indices, Indices],
    weights: EncoderWeights,
    form: tuple[int, bool, float],
    state: Floats,
    attention: Floats,
) -> bool:
    """Fill `state`, and `attention` for each trusted user. Return whether anything is known of the user.

    `lists` are the liked items and the trusted users. `form` is the model's user count, whether its GATs are residual,
    and the weight of the secondary aggregate.
    """
    (liked, trusted), (nodes, gats, biases, first_layer), (user_count, residual, other_domain) = lists, weights, form
    d, limit, is_known = len(first_layer) - 1, biases.shape[1] - 1, 0 <= user < user_count
    own = user if is_known else len(nodes) - 1
    prefetch_row(nodes, own)
    items, _ = _select_newest(liked, user_count, len(nodes) - 1, limit, nodes)
    trustees, positions = _select_newest(trusted, 0, user_count, limit, nodes)
    if not (is_known or len(items) or len(trustees)):
        return False
    centre = nodes[own, :d].copy()
    if not (is_known or residual):  # the paper has no newcomers, but pulls each user towards their neighbours
        members = np.concatenate((items, trustees))
        centre[:] = 0
        _add_rows(centre, np.full(len(members), 1 / len(members), float32), nodes, members)

    item_aggregate, _ = _apply_gat(centre, items, nodes, gats[0], biases[0], residual)
    social_aggregate, alpha = _apply_gat(centre, trustees, nodes, gats[1], biases[1], residual)
    for age, position in enumerate(positions):
        attention[position] = alpha[1 + age]
    _write_state(centre, item_aggregate, social_aggregate, first_layer, residual, float32(other_domain), state[0])
    _write_state(centre, social_aggregate, item_aggregate, first_layer, residual, float32(other_domain), state[1])
    return True


@kernel
def compute_distances(state: Floats, rows: Indices, targets: Floats, last_layer: Floats, last_relu: bool) -> Floats:
    """‖p_u + r − q‖² for each row, or NaN where the model has no such row."""
    size, d = len(last_layer) - 1, last_layer.shape[1]
    found, hidden, relation = np.full(len(rows), np.nan, float32), np.empty(size, float32), np.empty(d, float32)
    floor, lookahead = ZERO if last_relu else float32(-np.inf), 4
    for position in range(-lookahead, len(rows)):
        if position + lookahead < len(rows):
            prefetch_row(targets, rows[position + lookahead])
        if position < 0 or not 0 <= rows[position] < len(targets):
            continue
        row = uint64(rows[position])
        for unit in range(size):
            hidden[unit] = max(state[uint64(d + unit)] + targets[row, uint64(d + unit)], ZERO)
        _apply_last_layer(hidden, last_layer, relation)
        total = targets[row, d + size]
        for k in range(d):
            difference = state[k] + max(relation[k], floor) - targets[row, k]
            total += difference * difference
        found[position] = total
    return found


@kernel
def compute_cosines(row: int, others: Indices, targets: Floats, d: int) -> Floats:
    found = np.zeros(len(others), float32)
    for other in others:
        prefetch_row(targets, other)
    for position, other in enumerate(others):
        if row < len(targets) and other < len(targets):
            product, first, second = ZERO, ZERO, ZERO
            for k in range(d):
                x, y = targets[uint64(row), k], targets[uint64(other), k]
                product, first, second = product + x * y, first + x * x, second + y * y
            found[position] = product / (np.sqrt(first * second) + 1e-9)
    return found


@kernel
def translate_point(state: Floats, mean_target: Floats, last_layer: Floats, last_relu: bool, query: Floats) -> None:
    """Write p_u + a(u) into `query`, where a(u) is the user's relation vector towards a mean target."""
    d, floor = last_layer.shape[1], ZERO if last_relu else float32(-np.inf)
    _apply_last_layer(np.maximum(state[d:] + mean_target[d:-1], ZERO), last_layer, query)
    for k in range(d):
        query[k] = state[k] + max(query[k], floor)


@leaf_kernel
def _apply_last_layer(hidden: Floats, last_layer: Floats, relation: Floats) -> None:
    for k in range(last_layer.shape[1]):
        relation[k] = last_layer[len(hidden), k]
    for first in range(0, len(hidden), UNITS):
        for k in range(last_layer.shape[1]):
            total = relation[k]
            for unit in range(UNITS):
                total += hidden[uint64(first + unit)] * last_layer[uint64(first + unit), k]
            relation[k] = total


@kernel
def _write_state(
    centre: Floats, primary: Floats, other: Floats, first_layer: Floats, residual: bool, share: float32, state: Floats
) -> None:
    d, squares = len(centre), float32(1e-12)
    for k in range(d):
        state[k] = centre[k] + primary[k] + share * other[k] if residual else centre[k]
        squares += state[k] * state[k]
    if residual:
        for k in range(d):
            state[k] /= np.sqrt(squares)
    for unit, value in enumerate(_apply_affine(primary, first_layer)):
        state[d + unit] = value


@kernel
def _apply_gat(
    centre: Floats, members: Longs, nodes: Floats, gat: Floats, biases: Floats, residual: bool
) -> tuple[Floats, Floats]:
    """Return the GAT's output, and its attention to the centre and to each member."""
    d, size = len(centre), nodes.shape[1] - len(centre)
    projected, alpha = _apply_affine(centre, gat), biases[: 1 + len(members)].copy()
    for a in range(size):
        alpha[0] += gat[d + 1, a] * max(projected[a] + projected[size + a], ZERO)
    for position, member in enumerate(members):
        logit = ZERO
        for a in range(size):
            logit += gat[d + 1, a] * max(projected[a] + nodes[uint64(member), uint64(d + a)], ZERO)
        alpha[1 + position] += logit
    alpha = np.exp(alpha - alpha.max())
    alpha /= alpha.sum()
    pooled = alpha[0] * centre
    _add_rows(pooled, alpha[1:], nodes, members)
    if residual:
        return pooled, alpha
    return np.maximum(_apply_affine(pooled, gat)[2 * size :], ZERO), alpha


@kernel
def _apply_affine(vector: Floats, layer: Floats) -> Floats:
    """`layer` has a row for each of the vector's numbers, and then the bias."""
    result: Floats = np.dot(vector, layer[: len(vector)])
    for k in range(len(result)):
        result[k] += layer[len(vector), k]
    return result


@kernel
def _select_newest(rows: Indices, first: int, end: int, limit: int, nodes: Floats) -> tuple[Longs, Longs]:
    """The nodes and positions of the last `limit` rows that the model has, newest first. Row 0 is node `first`."""
    found, count = np.empty((2, min(len(rows), limit)), np.int64), 0
    for position in range(len(rows) - 1, -1, -1):
        if count == limit:
            break
        if 0 <= rows[position] < end - first:
            found[0, count], found[1, count] = first + rows[position], position
            prefetch_row(nodes, first + rows[position])
            count += 1
    return found[0, :count], found[1, :count]


@leaf_kernel
def _add_rows(total: Floats, weights: Floats, table: Floats, rows: Longs) -> None:
    for position, row in enumerate(rows):
        weight = weights[position]
        for k in range(len(total)):
            total[k] += weight * table[uint64(row), k]
