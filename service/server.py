"""Running the service on uvicorn."""

import os
import signal
import socket
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path

import uvicorn
from starlette.types import ASGIApp
from uvicorn.config import STARTUP_FAILURE

from kithrec.errors import KithrecError
from kithrec.service.http.access import LOOPBACK_HOST, AccessPolicy, BearerKeyPolicy, LoopbackPolicy
from kithrec.service.http.protocol import FastPathProtocol
from kithrec.service.ops.keys import load_api_key, load_read_key
from kithrec.service.ops.logs import create_log_config, log
from kithrec.service.ops.temporary_directory import create_temporary_directory
from kithrec.service.ops.workers import supervise_workers
from kithrec.settings import Settings
from kithrec.store.errors import StoreUnavailable
from kithrec.store.store import Store

KEEP_ALIVE_TIMEOUT_SECONDS = 75  # longer than load balancers keep an idle connection, so that they close it first
SHUTDOWN_TIMEOUT_SECONDS = 20  # for requests in flight to finish after SIGTERM
HEALTH_CHECK_TIMEOUT_SECONDS = 60  # before a worker is replaced; loading a large graph delays its reply


def serve(
    settings: Settings,
    host: str = "127.0.0.1",
    port: int = 8000,
    workers: int = 1,
    *,
    keyless: bool = False,
    access_log: bool = False,
    quiet: bool = False,
) -> None:
    """Serve until SIGINT or SIGTERM."""
    access_policy = _create_loopback_policy(host) if keyless else _create_key_policy(settings)
    # A request is too small to parallelize, and idle OpenMP threads spin. To use more cores, run more workers.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # Uvicorn raises the signal again once it has stopped; the default handler would skip the cleanup.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with create_listener(host, port) as listener, create_temporary_directory() as temporary_directory:
        # This builds a new schema once, and a wrong setting fails before any worker starts.
        Store.open(settings, fallback_directory=temporary_directory).close()
        config = uvicorn.Config(
            partial(_create_worker_app, settings, access_policy, temporary_directory, access_log),
            factory=True,
            workers=workers,
            lifespan="on",
            http=FastPathProtocol,
            ws="none",
            proxy_headers=False,
            server_header=False,
            access_log=False,
            log_config=create_log_config(quiet),
            timeout_keep_alive=KEEP_ALIVE_TIMEOUT_SECONDS,
            timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
            timeout_worker_healthcheck=HEALTH_CHECK_TIMEOUT_SECONDS,
        )
        log.info("listening", extra={"host": host, "port": listener.getsockname()[1], "workers": workers})
        with suppress(KeyboardInterrupt):
            if workers == 1:
                uvicorn.Server(config).run([listener])
            else:
                supervise_workers(config, listener)


def _create_worker_app(
    settings: Settings, access_policy: AccessPolicy, temporary_directory: Path, access_log: bool
) -> ASGIApp:
    from kithrec.service.app import create_app  # loads FAISS, which reads OMP_NUM_THREADS then

    try:
        return create_app(settings, access_policy, temporary_directory, access_log)
    except KithrecError as error:
        log.error("cannot start", extra={"cause": str(error)})
        # This status stops all workers. A worker that restarts during a database outage should only retry.
        sys.exit(1 if isinstance(error, StoreUnavailable) else STARTUP_FAILURE)


def _create_key_policy(settings: Settings) -> BearerKeyPolicy:
    read_key = load_read_key(settings)
    return BearerKeyPolicy(load_api_key(settings).encode(), read_key.encode() if read_key else None)


def _create_loopback_policy(host: str) -> LoopbackPolicy:
    if not LOOPBACK_HOST.fullmatch(host):
        raise KithrecError(f"with no key the service listens only on loopback, not on {host}")
    return LoopbackPolicy()


def create_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise KithrecError(
            f"cannot listen on {host} port {port}: {error.strerror}; choose another with --port"
        ) from None
