"""Collective operations for data-parallel training: each process computes a shard's gradient, and all apply the sum.

With a world size of 1 they are no-ops.
"""

import os
from collections.abc import Iterable, Sequence
from datetime import timedelta

import torch
from torch import Tensor, distributed

COLLECTIVE_TIMEOUT = timedelta(days=1)  # other ranks block while rank 0 reads the store and trains the blend


def init_process_group() -> None:
    """Join the process group that torchrun configured, if any. Gloo works with or without GPUs."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        distributed.init_process_group("gloo", timeout=COLLECTIVE_TIMEOUT)


def get_rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def is_leader() -> bool:
    return get_rank() == 0


def get_world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def get_device() -> str:
    gpu_count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return f"cuda:{int(os.environ.get('LOCAL_RANK', 0)) % gpu_count}" if gpu_count else "cpu"


def broadcast_object[Message](message: Message) -> Message:
    """Return rank 0's `message` on every rank."""
    objects = [message]
    if get_world_size() > 1:
        distributed.broadcast_object_list(objects)
    return objects[0]


def broadcast_tensors(tensors: Iterable[Tensor]) -> None:
    if get_world_size() > 1:
        for tensor in tensors:
            distributed.broadcast(tensor.detach(), 0)


def all_reduce_sum(tensor: Tensor) -> Tensor:
    if get_world_size() > 1:
        distributed.all_reduce(tensor)
    return tensor


def all_reduce_gradients(parameters: Sequence[Tensor]) -> None:
    if get_world_size() > 1:
        gradients = [
            torch.zeros_like(parameter) if parameter.grad is None else parameter.grad for parameter in parameters
        ]
        sums = all_reduce_sum(torch.cat([gradient.flatten() for gradient in gradients]))
        for parameter, total in zip(
            parameters, torch.split(sums, [parameter.numel() for parameter in parameters]), strict=True
        ):
            parameter.grad = total.view_as(parameter)


def all_gather_gradients(nodes: Tensor, gradients: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return each rank's nodes [n] and embedding gradients [n, d]."""
    counts = torch.zeros(get_world_size(), dtype=torch.int64)
    counts[get_rank()] = len(nodes)
    gathered = []
    for source_rank, count in enumerate(all_reduce_sum(counts).tolist()):
        pair = nodes, gradients
        if source_rank != get_rank():
            pair = nodes.new_empty(count), gradients.new_empty(count, gradients.shape[1])
        for tensor in pair:
            distributed.broadcast(tensor, source_rank)
        gathered.append(pair)
    return gathered
