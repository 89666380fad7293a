"""The parent's interface to the child process that runs torch."""

import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from kithrec.errors import KithrecError
from kithrec.model.presets import PRESETS
from kithrec.training.blend.contract import BlendJob, BlendWeights
from kithrec.training.network.contract import FitResult, Interactions, NetworkJob, ValidationLikes, WarmStart

ENVIRONMENT = {
    "OMP_WAIT_POLICY": "PASSIVE",  # spin-waiting makes training many times slower on a loaded machine
    # Otherwise glibc returns each step's temporary arrays to the OS, and the next step faults them in again.
    "MALLOC_MMAP_THRESHOLD_": str(64 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages for tensors, since embedding lookups are random accesses
}
# NumPy's matrix products round differently for each thread count, and the SVD passes that on to every weight.
SINGLE_THREADED_BLAS = {"OPENBLAS_NUM_THREADS": "1", "VECLIB_MAXIMUM_THREADS": "1"}

_current_process: ContextVar[subprocess.Popen[bytes] | None] = ContextVar("torch_process", default=None)


@contextmanager
def start_torch_process() -> Iterator[subprocess.Popen[bytes]]:
    """Share one child process among the jobs in the block. It imports torch while the caller prepares the data."""
    if process := _current_process.get():
        yield process
        return
    with _start_worker() as process:
        token = _current_process.set(process)
        try:
            yield process
        except BaseException:
            process.kill()
            raise
        finally:
            _current_process.reset(token)


def run_secondary_rank() -> None:
    """Under torchrun, take part in rank 0's network fits until it leaves `start_torch_process`."""
    with start_torch_process() as process:
        process.communicate()
    if process.returncode:
        raise _create_exit_error(process)


def fit_network(
    interactions: Interactions,
    output_directory: Path,
    *,
    preset: str = "default",
    seed: int = 0,
    validation: ValidationLikes | None = None,
    start: WarmStart | None = None,
    report_progress: Callable[[str], None] = print,
) -> FitResult:
    """Train the network, and write its inference arrays, FAISS indexes and checkpoint to `output_directory`."""
    from kithrec.model.index import build_indexes  # deferred, since loading FAISS would delay the child's start

    job = NetworkJob(interactions, output_directory, PRESETS[preset], seed, validation, start)
    result = _run_job(job, FitResult, report_progress)
    build_indexes(output_directory)
    return result


def fit_blend(job: BlendJob) -> BlendWeights:
    return _run_job(job, BlendWeights, print)


def _run_job[Result](
    job: NetworkJob | BlendJob, result_type: type[Result], report_progress: Callable[[str], None]
) -> Result:
    with start_torch_process() as process:
        assert process.stdin and process.stdout
        try:
            pickle.dump(job, process.stdin)
            process.stdin.flush()
            while isinstance(response := pickle.load(process.stdout), str):
                report_progress(response)
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            raise _create_exit_error(process) from None
    if not isinstance(response, result_type):
        raise response
    return response


def _start_worker() -> subprocess.Popen[bytes]:
    """The child has its own process group, so that Ctrl-C reaches only the parent."""
    command = [sys.executable, "-P", "-m", "kithrec.training.torch_process.worker", str(os.getpid())]
    pipe, environment = subprocess.PIPE, ENVIRONMENT | os.environ | SINGLE_THREADED_BLAS
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, process_group=0)


def _create_exit_error(process: subprocess.Popen[bytes]) -> KithrecError:
    cause = "was killed, perhaps for lack of memory" if process.wait() == -signal.SIGKILL else "failed"
    return KithrecError(f"the process that trains the network {cause} (status {process.returncode})")
