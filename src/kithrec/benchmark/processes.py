"""Process CPU time, memory use and CPU affinity."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from threading import Event

import psutil

MEGABYTE = 1e6
SAMPLE_INTERVAL_SECONDS = 0.2
SERVER_CORE, CLIENT_CORE = 0, -1


def _sum_over_process_tree(pid: int, measure: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(pid)
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                total += measure(process)
    return total


def get_cpu_seconds(pid: int) -> float:
    return _sum_over_process_tree(pid, lambda process: sum(process.cpu_times()[:2]))


def get_proportional_megabytes(pid: int) -> float:
    """Return the process tree's PSS, which counts a shared page once. Outside Linux, return its USS."""
    return (
        _sum_over_process_tree(pid, lambda process: getattr(info := process.memory_full_info(), "pss", info.uss))
        / MEGABYTE
    )


@contextmanager
def monitor_peak_memory(pid: int) -> Iterator[Callable[[], float]]:
    """Sample a process tree's RSS. Call the yielded function after the block to get the peak in megabytes."""
    stop_event = Event()

    def sample_peak() -> float:
        peak = 0.0
        while not stop_event.wait(SAMPLE_INTERVAL_SECONDS):
            peak = max(peak, _sum_over_process_tree(pid, lambda process: process.memory_info().rss))
        return peak / MEGABYTE

    with ThreadPoolExecutor(1) as executor:
        try:
            yield executor.submit(sample_peak).result
        finally:
            stop_event.set()


def can_set_affinity() -> bool:
    return hasattr(os, "sched_getaffinity") and len(os.sched_getaffinity(0)) > 1


@contextmanager
def pin_to_core(core_index: int) -> Iterator[None]:
    """Restrict this thread, and the processes that it starts, to the core at `core_index`."""
    if not can_set_affinity():
        yield
        return
    cores = sorted(os.sched_getaffinity(0))
    os.sched_setaffinity(0, [cores[core_index]])
    try:
        yield
    finally:
        os.sched_setaffinity(0, cores)
