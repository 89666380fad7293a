"""CPU kernels for attention pooling and its gradient, which allocate no vector per edge.

Shapes are those of `attention.pool_neighbours`, and `keys` is [n, A].
"""

import numpy as np

from kithrec.community.arrays import Floats, Longs
from kithrec.community.compiled import kernel

ZERO = np.float32(0)


@kernel
def pool_forward(
    queries: Floats, keys: Floats, h: Floats, values: Floats, starts: Longs, members: Longs, biases: Floats
) -> tuple[Floats, Floats]:
    """Return the pooled vectors [C, d] and the attention weights α [E]."""
    pooled = np.zeros((len(queries), values.shape[1]), np.float32)
    alpha = np.empty(len(members), np.float32)
    for centre in range(len(queries)):
        query, pooled_row = queries[centre], pooled[centre]
        max_logit, normaliser = np.float32(-np.inf), ZERO
        for edge in range(starts[centre], starts[centre + 1]):
            key, logit = keys[members[edge]], biases[edge]
            for a in range(len(h)):
                logit += h[a] * max(query[a] + key[a], ZERO)
            alpha[edge], max_logit = logit, max(max_logit, logit)
        for edge in range(starts[centre], starts[centre + 1]):
            alpha[edge] = np.exp(alpha[edge] - max_logit)
            normaliser += alpha[edge]
        for edge in range(starts[centre], starts[centre + 1]):
            value, weight = values[members[edge]], alpha[edge] / normaliser
            alpha[edge] = weight
            for k in range(len(pooled_row)):
                pooled_row[k] += weight * value[k]
    return pooled, alpha


@kernel
def pool_backward(
    d_pooled: Floats,
    queries: Floats,
    keys: Floats,
    h: Floats,
    values: Floats,
    starts: Longs,
    members: Longs,
    pooled: Floats,
    alpha: Floats,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """Return the gradients of the queries, the keys, h, the biases and the values."""
    d_queries, d_keys, d_h = np.zeros_like(queries), np.zeros_like(keys), np.zeros_like(h)
    d_logits, d_values = np.empty_like(alpha), np.zeros(values.shape, np.float32)
    for centre in range(len(queries)):
        mean_d_weight = ZERO
        for k in range(values.shape[1]):
            mean_d_weight += d_pooled[centre, k] * pooled[centre, k]
        for edge in range(starts[centre], starts[centre + 1]):
            member, weight, d_weight = np.uint64(members[edge]), alpha[edge], ZERO
            for k in range(values.shape[1]):
                d_weight += d_pooled[centre, k] * values[member, k]
                d_values[member, k] += weight * d_pooled[centre, k]
            d_logits[edge] = weight * (d_weight - mean_d_weight)
        for edge in range(starts[centre], starts[centre + 1]):
            member, d_logit = np.uint64(members[edge]), d_logits[edge]
            for a in range(len(h)):
                d_preactivation = d_logit * np.float32(queries[centre, a] + keys[member, a] > 0)
                d_queries[centre, a] += d_preactivation
                d_keys[member, a] += d_preactivation
    for inputs, gradients in (queries, d_queries), (keys, d_keys):
        for row in range(len(inputs)):
            for a in range(len(h)):
                d_h[a] += gradients[row, a] * inputs[row, a]
                gradients[row, a] *= h[a]
    return d_queries, d_keys, d_h, d_logits, d_values
