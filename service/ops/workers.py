"""Several worker processes under uvicorn's supervisor, which has no settings for what these subclasses change."""

import gc
import multiprocessing
import socket
import sys

import uvicorn
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import multiprocess

USE_FORK = sys.platform == "linux"  # forked workers share the memory of the libraries and the kernels


class Worker(multiprocess.Process):
    def __init__(self, config: uvicorn.Config, sockets: list[socket.socket]) -> None:
        super().__init__(config, sockets)
        if USE_FORK:
            context = multiprocessing.get_context("fork")
            self.process = context.Process(target=self.target, args=[sockets])  # type: ignore[assignment]

    def start(self) -> None:
        """Close this process's copy of the worker's pipe end, or a health check would block after the worker died."""
        super().start()
        self.child_conn.close()


class Supervisor(multiprocess.Multiprocess):
    def terminate_all(self) -> None:
        """Close this process's listener first, or it would queue connections that no worker accepts."""
        for listener in self.sockets:
            listener.close()
        super().terminate_all()


def supervise_workers(config: uvicorn.Config, listener: socket.socket) -> None:
    multiprocess.Process = Worker  # type: ignore[misc]  # the supervisor has no setting for its worker class
    if USE_FORK:
        from kithrec.service.app import preload_kernels

        preload_kernels()  # no thread, connection or FAISS search may precede the fork
        gc.freeze()  # a collection would write to every shared page
    supervisor = Supervisor(config, [listener])
    supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        sys.exit(STARTUP_FAILURE)
