"""One training epoch.

A step's tensors are too small for intra-op parallelism, so several steps compute their gradients concurrently from the
same weights. The updates are applied in order, so the result is independent of thread scheduling.
"""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import islice

import torch

from kithrec.model.losses import Batch, compute_domain_loss
from kithrec.training.network import data_parallel
from kithrec.training.network.optimiser import Gradients, Optimiser
from kithrec.training.network.sampling import Sampler


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Flush denormal floats to zero, as they slow a CPU severalfold. Threads started in the block inherit this."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def _use_deterministic_algorithms(enabled: bool) -> Iterator[None]:
    """Otherwise the gradient of an indexed tensor is summed in an order that depends on the thread count."""
    previous_mode = torch.get_deterministic_debug_mode()
    torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    torch.set_deterministic_debug_mode("error" if enabled else previous_mode)
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode(previous_mode)


def run_epoch(optimiser: Optimiser, samplers: Iterable[Sampler]) -> None:
    concurrent_step_count = optimiser.network.hyperparameters.side_by_side
    steps = (
        step
        for sampler in samplers
        for step in sampler.generate_steps(data_parallel.get_rank(), data_parallel.get_world_size())
    )
    with (
        _use_deterministic_algorithms(optimiser.embeddings.is_cpu),
        _divide_threads(concurrent_step_count),
        ThreadPoolExecutor(concurrent_step_count) as gradient_pool,
        ThreadPoolExecutor(1) as sampling_pool,
    ):
        group = list(islice(steps, concurrent_step_count))
        next_group = sampling_pool.submit(list, islice(steps, concurrent_step_count))
        while group:
            group_gradients = list(gradient_pool.map(partial(_compute_gradients, optimiser), group))
            # Sampling overlaps with the updates.
            group, next_group = next_group.result(), sampling_pool.submit(list, islice(steps, concurrent_step_count))
            for gradients in group_gradients:
                optimiser.step(gradients)


@contextmanager
def _divide_threads(worker_count: int) -> Iterator[None]:
    thread_count = torch.get_num_threads()
    torch.set_num_threads(max(thread_count // worker_count, 1))
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def _compute_gradients(optimiser: Optimiser, batches: list[Batch]) -> Gradients:
    network = optimiser.network
    losses = (
        compute_domain_loss(network, batch) * (network.hyperparameters.social_weight if batch.social else 1)
        for batch in batches
    )
    return optimiser.compute_gradients(sum(losses, network.popularity_penalties.new_zeros(())))
