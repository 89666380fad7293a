"""The optimiser step. It updates only the looked-up embeddings, so its cost is independent of the graph size."""

from collections import defaultdict
from typing import NamedTuple

import torch
from torch import Tensor

from kithrec.community.arrays import Floats, Longs
from kithrec.community.compiled import kernel, prefetch_row
from kithrec.model.network import Network
from kithrec.training.network import data_parallel

PREFETCH_DISTANCE = 6  # embedding rows prefetched ahead of the update


class Gradients(NamedTuple):
    parameters: list[Tensor | None]
    lookups: list[tuple[Tensor, Tensor]]  # nodes [n], possibly repeated, and their embeddings' gradients [n, d]


class Optimiser:
    """Adam for the dense parameters. The embeddings use sparse Adam or row-wise Adagrad."""

    def __init__(self, network: Network) -> None:
        self.network, self.embeddings, hyperparameters = network, network.embeddings.weight, network.hyperparameters
        self.parameters = [weight for weight in network.parameters() if weight.requires_grad]
        learning_rates = dict.fromkeys(network.relation.parameters(), hyperparameters.relation_rate)
        learning_rates |= dict.fromkeys(
            network.relation.output.parameters(), hyperparameters.relation_rate * hyperparameters.relation_share
        )
        parameters_by_rate = defaultdict(list)
        for weight in self.parameters:
            parameters_by_rate[learning_rates.get(weight, hyperparameters.rate)].append(weight)
        groups = [{"params": weights, "lr": learning_rate} for learning_rate, weights in parameters_by_rate.items()]
        self.adam = torch.optim.Adam(groups, fused=True)
        self.sparse_adam: torch.optim.Optimizer = torch.optim.SparseAdam([self.embeddings], hyperparameters.rate)
        self.adagrad_sums = self.embeddings.new_zeros(len(self.embeddings))
        # Freezes the unseen user's embedding at zero: it is shared by so many contexts that its updates would be
        # unstable.
        self.adagrad_sums[-1] = torch.inf

    def compute_gradients(self, loss: Tensor) -> Gradients:
        """Must run in the thread that computed `loss`. It mutates no state shared with other threads."""
        lookups, parameter_count = self.network.embeddings.pop_lookups(), len(self.parameters)
        inputs = [*self.parameters, *(vectors for _, vectors in lookups)]
        gradients = torch.autograd.grad(loss, inputs, allow_unused=True) if lookups else [None] * parameter_count
        pairs = zip(lookups, gradients[parameter_count:], strict=True)
        return Gradients(
            list(gradients[:parameter_count]),
            [(nodes, lookup_gradients) for (nodes, _), lookup_gradients in pairs if lookup_gradients is not None],
        )

    @torch.no_grad()
    def step(self, gradients: Gradients) -> None:
        for parameter, gradient in zip(self.parameters, gradients.parameters, strict=True):
            parameter.grad = None if gradient is None else gradient.contiguous()
        data_parallel.all_reduce_gradients(self.parameters)
        self.adam.step()
        lookups = gradients.lookups
        if data_parallel.get_world_size() > 1:
            lookups = data_parallel.all_gather_gradients(*self._concatenate_lookups(lookups))
        if learning_rate := self.network.hyperparameters.embedding_rate:
            self._apply_adagrad(lookups, learning_rate)
        else:
            nodes, lookup_gradients = self._concatenate_lookups(lookups)
            self.embeddings.grad = torch.sparse_coo_tensor(
                nodes[None], lookup_gradients, self.embeddings.shape, check_invariants=False
            )
            self.embeddings.grad = self.embeddings.grad.coalesce()
            self.sparse_adam.step()
            self.network.embeddings.clip_to_unit_ball(self.embeddings.grad.indices()[0])

    def _apply_adagrad(self, lookups: list[tuple[Tensor, Tensor]], learning_rate: float) -> None:
        for nodes, gradients in lookups:
            self.adagrad_sums.index_add_(0, nodes, gradients.norm(dim=1).square(), alpha=1 / gradients.shape[1])
        for nodes, gradients in lookups:
            step_sizes = -learning_rate * (self.adagrad_sums[nodes] + 1e-8).rsqrt()
            if self.embeddings.is_cpu:
                _add_rows(self.embeddings.numpy(), nodes.numpy(), step_sizes.numpy(), gradients.numpy())
            else:
                self.embeddings.index_add_(0, nodes, step_sizes[:, None] * gradients)

    def _concatenate_lookups(self, lookups: list[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
        nodes, gradients = zip((self.adagrad_sums[:0].long(), self.embeddings[:0]), *lookups, strict=True)
        return torch.cat(nodes), torch.cat(gradients)


@kernel
def _add_rows(embeddings: Floats, nodes: Longs, step_sizes: Floats, gradients: Floats) -> None:
    """Equivalent to `index_add_`, without its sort."""
    for index, node in enumerate(nodes):
        prefetch_row(embeddings, nodes[min(index + PREFETCH_DISTANCE, len(nodes) - 1)])
        for k in range(embeddings.shape[1]):
            embeddings[node, k] += step_sizes[index] * gradients[index, k]
