"""The graph attention layer, shared by the user-level, item-level and friend-level GATs."""

from typing import Any, cast

import torch
from torch import Tensor, nn

from kithrec.model import pooling
from kithrec.model.neighbourhoods import ROLE_COUNT, Neighbourhoods
from kithrec.model.presets import Hyperparameters

ROLE_GAIN = 20.0  # scales the role biases, which need a higher effective learning rate than other weights


class GAT(nn.Module):
    """GAT(c, X) = σ(W · Σ_x α_x x), where α = softmax over x of hᵀ σ(W′[c, x] + b), and X includes c.

    W′ is split into `query` and `key`, so that a node is projected once regardless of its edge count. With `residual`,
    W and the outer σ are omitted, and each member's role adds a learned bias to its logit.
    """

    def __init__(self, hyperparameters: Hyperparameters, use_attention: bool) -> None:
        super().__init__()
        d, attention_size = hyperparameters.dimensions, hyperparameters.attention_size
        self.query = nn.Linear(d, attention_size)
        self.key = nn.Linear(d, attention_size, bias=False)
        self.h = nn.Parameter(
            torch.randn(attention_size) * use_attention / attention_size**0.5, requires_grad=use_attention
        )
        self.roles = nn.Parameter(torch.zeros(ROLE_COUNT), requires_grad=use_attention and hyperparameters.residual)
        self.output = None if hyperparameters.residual else nn.Linear(d, d, bias=False)

    def forward(self, centres: Tensor, vectors: Tensor, neighbourhoods: Neighbourhoods) -> Tensor:
        """centres [C, d], and vectors [n, d] of `neighbourhoods.nodes` → [C, d]"""
        starts, members, roles = (
            torch.as_tensor(array, device=vectors.device)
            for array in (neighbourhoods.starts, neighbourhoods.members, neighbourhoods.roles)
        )
        pool_function = _FusedPooling.apply if vectors.is_cpu else pool_neighbours
        biases = self.get_role_biases().index_select(0, roles)
        pooled = pool_function(self.query(centres), self.key.weight, self.h, biases, vectors, starts, members)
        return cast(Tensor, pooled if self.output is None else self.output(pooled).relu())

    def get_role_biases(self) -> Tensor:
        return ROLE_GAIN * self.roles


def pool_neighbours(
    queries: Tensor, key: Tensor, h: Tensor, biases: Tensor, values: Tensor, starts: Tensor, members: Tensor
) -> Tensor:
    """Σ_x α_x x: queries [C, A], key [A, d], h [A], biases [E], values [n, d], starts [C + 1], members [E] → [C, d]"""
    keys = values @ key.T
    centres = torch.repeat_interleave(starts.diff(), output_size=len(members))
    logits = (queries.index_select(0, centres) + keys.index_select(0, members)).relu() @ h + biases
    max_logits = logits.new_zeros(len(queries)).scatter_reduce(0, centres, logits.detach(), "amax", include_self=False)
    weights = (logits - max_logits[centres]).exp()[:, None]
    normalisers = weights.new_zeros(len(queries), 1).index_add(0, centres, weights)
    sums = values.new_zeros(len(queries), values.shape[1])
    return sums.index_add(0, centres, weights * values.index_select(0, members)) / normalisers


class _FusedPooling(torch.autograd.Function):
    """`pool_neighbours` for the CPU, where materialising a vector per edge would dominate the epoch time."""

    @staticmethod
    def forward(ctx: Any, *inputs: Tensor) -> Tensor:
        queries, key, h, biases, values, starts, members = (tensor.detach() for tensor in inputs)
        arrays = queries.numpy(), (values @ key.T).numpy(), h.numpy(), values.numpy(), starts.numpy(), members.numpy()
        pooled, alpha = pooling.pool_forward(*arrays, biases.numpy())
        ctx.saved_inputs = key, values, (*arrays, pooled, alpha)
        return torch.from_numpy(pooled)

    @staticmethod
    def backward(ctx: Any, *d_pooled: Tensor) -> tuple[Tensor | None, ...]:
        key, values, arrays = ctx.saved_inputs
        gradients = pooling.pool_backward(d_pooled[0].contiguous().numpy(), *arrays)
        d_queries, d_keys, d_h, d_biases, d_values = map(torch.from_numpy, gradients)
        return d_queries, d_keys.T @ values, d_h, d_biases, d_values.addmm_(d_keys, key), None, None
