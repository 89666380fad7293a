"""The torch process's entry point. It reads pickled jobs from stdin, and writes progress and results to stdout."""

import gc
import io
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import asdict

from kithrec.errors import KithrecError
from kithrec.model.bundle import Arrays, load_arrays, save_arrays
from kithrec.model.manifest import Epoch
from kithrec.training.blend.contract import BlendJob, BlendWeights
from kithrec.training.blend.fitting import fit_blend
from kithrec.training.network import data_parallel
from kithrec.training.network.checkpoint import PreviousFit
from kithrec.training.network.contract import FitResult, NetworkJob, WarmStart
from kithrec.training.network.export import export_arrays
from kithrec.training.network.fitting import train_network

CHECKPOINT_DIRECTORY = "checkpoint"


def run_network_job(job: NetworkJob, report_progress: Callable[[str], None]) -> FitResult:
    previous = _describe_previous_fit(job.start) if job.start and data_parallel.is_leader() else None
    result = train_network(
        job.interactions,
        job.hyperparameters,
        seed=job.seed,
        validation=job.validation,
        previous=previous,
        report_progress=report_progress,
    )
    if data_parallel.is_leader():
        for name, array in export_arrays(result.model):
            save_arrays(job.directory, {name: array})
        save_arrays(job.directory / CHECKPOINT_DIRECTORY, result.create_checkpoint())
    epoch_metrics = [
        Epoch(stage="refit" if job.start else "fit", loss=metrics.loss, ndcg=metrics.ndcg)
        for metrics in result.epoch_metrics
    ]
    tuned = result.tuned
    settings = {"temperature": tuned.temperature, **asdict(tuned.prior), "epochs": tuned.epochs}
    return FitResult(settings, epoch_metrics, result.divergence)


def _describe_previous_fit(start: WarmStart) -> PreviousFit:
    def load() -> Arrays:
        exported = load_arrays(start.directory)
        embeddings = exported["nodes"][:, : exported["last_layer"].shape[1]]
        return {**load_arrays(start.directory / CHECKPOINT_DIRECTORY), "embeddings": embeddings}

    return PreviousFit(load, start.user_indices, start.item_indices, start.max_incremental_fraction)


def main() -> None:
    jobs, responses = io.BufferedReader(io.FileIO(0)), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # keeps libraries' output out of the response stream

    def send(response: str | FitResult | BlendWeights | Exception) -> None:
        if data_parallel.is_leader():
            pickle.dump(response, responses)
            responses.flush()

    def receive_network_job() -> NetworkJob | None:
        """Blend jobs are too small to distribute, so they run here, while other ranks wait for the broadcast."""
        while isinstance(job := pickle.load(jobs) if jobs.peek() else None, BlendJob):
            send(fit_blend(job))
            del job  # frees the features while this process waits
        return job

    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # exit silently if the parent closed the pipe
    threading.Thread(target=_exit_with_parent, args=[int(sys.argv[1])], daemon=True).start()
    data_parallel.init_process_group()
    while job := data_parallel.broadcast_object(receive_network_job()):
        try:
            send(run_network_job(job, send))
        except (KithrecError, OSError) as error:
            send(error)
        gc.collect()  # frees the network, since the parent needs the memory next


def _exit_with_parent(parent_pid: int) -> None:
    while os.getppid() == parent_pid:
        time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    main()
    os._exit(0)  # skips torch's slow shutdown, which the parent would wait for
