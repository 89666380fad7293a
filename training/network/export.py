"""Export of a trained network to the arrays that inference reads. `model.kernels` describes their layout."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from kithrec.community.arrays import Floats, Longs
from kithrec.model.attention import GAT
from kithrec.model.neighbourhoods import CENTRE, UNDATED, get_age_roles
from kithrec.model.network import NodeEncoding
from kithrec.training.network.full_graph import FullGraphModel, split_chunks


def export_arrays(model: FullGraphModel) -> Iterator[tuple[str, Floats]]:
    """Yield (file name, array) pairs lazily, since the largest arrays are the size of the model."""
    network, hyperparameters = model.network, model.network.hyperparameters
    embeddings, relation, gats = network.embeddings.weight, network.relation, (network.item_level, network.friend_level)
    ages = get_age_roles(np.arange(hyperparameters.neighbours))
    roles = np.append(CENTRE, ages), np.append(CENTRE, np.full_like(ages, UNDATED))

    def pack_node_records(nodes: Longs) -> Tensor:
        vectors = embeddings[nodes]
        is_user = torch.as_tensor(nodes < network.user_count, device=embeddings.device)[:, None]
        return torch.cat([vectors, torch.where(is_user, gats[1].key(vectors), gats[0].key(vectors))], 1)

    yield "nodes", _compute_in_chunks(len(embeddings), pack_node_records)
    yield (
        "items",
        _compute_in_chunks(network.item_count, lambda indices: _pack_target_records(model.encode_items(indices))),
    )
    yield (
        "trustees",
        _compute_in_chunks(network.user_count, lambda indices: _pack_target_records(model.encode_trustees(indices))),
    )
    yield "user_points", _compute_in_chunks(network.user_count, lambda indices: model.encode_users(indices).point)
    layers = {
        "gats": torch.stack([_pack_gat(gat) for gat in gats]),
        "biases": torch.stack([gat.get_role_biases()[role] for gat, role in zip(gats, roles, strict=True)]),
        "first_layer": torch.cat([relation.source.weight.T, relation.source.bias[None]]),
        "last_layer": torch.cat([relation.output.weight.T, relation.output.bias[None]]),
        "typical_halves": model.encode_users(
            np.random.default_rng(0).permutation(network.user_count)[:256]
        ).relation_input,
        "form": torch.tensor([hyperparameters.residual, hyperparameters.last_relu]),
    }
    yield from ((name, tensor.contiguous().numpy(force=True)) for name, tensor in layers.items())


def _pack_target_records(encoding: NodeEncoding) -> Tensor:
    return torch.cat([encoding.point, encoding.relation_input, encoding.popularity_penalty[:, None]], 1)


@torch.no_grad()
def _compute_in_chunks(row_count: int, compute_records: Callable[[Longs], Tensor]) -> Floats:
    array = np.empty((row_count, compute_records(np.arange(0)).shape[1]), np.float32)
    for indices in split_chunks(np.arange(row_count)):
        array[indices] = compute_records(indices).numpy(force=True)
    return array


def _pack_gat(gat: GAT) -> Tensor:
    """Return rows for the columns of W′ (query, then key) and of W if present, then one row each for b and h."""
    weights = torch.cat([layer.weight for layer in (gat.query, gat.key, gat.output) if layer is not None]).T
    vectors = weights.new_zeros(2, weights.shape[1])
    vectors[0, : len(gat.h)], vectors[1, : len(gat.h)] = gat.query.bias, gat.h
    return torch.cat([weights, vectors])
