"""A process pool for evaluation runs, which uses every core and keeps torch and FAISS in separate processes."""

import multiprocessing
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from concurrent.futures.process import BrokenProcessPool
from threading import Thread

from tqdm import tqdm

from kithrec.errors import KithrecError

# Otherwise glibc returns each large tensor's memory to the OS, and page faults take half of a training step.
MALLOC_ENVIRONMENT = {"MALLOC_MMAP_THRESHOLD_": str(2**30), "MALLOC_TRIM_THRESHOLD_": str(2**31)}


def map_in_processes[Task, Result](
    function: Callable[[Task], Result], tasks: Sequence[Task], process_count: int, title: str
) -> Iterator[tuple[Task, Result]]:
    """Yield (task, result) in order of completion, with a progress bar on a terminal."""
    if not tasks:
        return
    process_count = min(process_count, len(tasks))
    thread_count = max((os.process_cpu_count() or 1) // process_count, 1)
    os.environ.update(MALLOC_ENVIRONMENT)
    with ProcessPoolExecutor(
        process_count, multiprocessing.get_context("spawn"), _initialise_worker, (thread_count,)
    ) as pool:
        try:
            running = {pool.submit(function, task): task for task in tasks}
            with tqdm(total=len(tasks), desc=title, unit="run", leave=False, disable=None) as progress_bar:
                while running:
                    for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                        progress_bar.update()
                        yield running.pop(future), future.result()
                    progress_bar.refresh()
        except BrokenProcessPool:
            raise KithrecError("A run was killed, perhaps for lack of memory. Resume with fewer --jobs.") from None
        finally:
            pool.terminate_workers()


def _initialise_worker(thread_count: int) -> None:
    """Runs before NumPy and torch are imported, which is when they read OMP_NUM_THREADS."""
    os.environ.setdefault("OMP_NUM_THREADS", str(thread_count))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
