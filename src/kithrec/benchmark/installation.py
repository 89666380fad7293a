"""A temporary kithrec installation, with its own KITHREC_HOME and database."""

import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import NullPool, create_engine, make_url
from sqlalchemy.exc import SQLAlchemyError

from kithrec.benchmark.processes import monitor_peak_memory
from kithrec.benchmark.results import CommandTiming
from kithrec.errors import KithrecError
from kithrec.service.ops.probe import is_ready

HOST = "127.0.0.1"
API_KEY = secrets.token_hex(16)
READY_TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Server:
    port: int
    pid: int
    ready_seconds: float


class Installation:
    def __init__(self, home: Path, database_url: str = "") -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.home = home
        self._log_path = home / "output.log"
        self._environment = {
            name: value for name, value in os.environ.items() if not name.upper().startswith("KITHREC_")
        }
        self._environment |= {
            "KITHREC_HOME": str(home),
            "KITHREC_DATABASE_URL": database_url,
            "KITHREC_API_KEY": API_KEY,
        }

    def run_command(
        self, *arguments: object, until: Callable[[], object] | None = None, module: str = "kithrec"
    ) -> CommandTiming:
        """Time a command until it exits or, if `until` is given, until that returns a truthy value."""
        start_time, times_before = time.perf_counter(), os.times()
        with (
            self._start_process(*arguments, module=module) as process,
            monitor_peak_memory(process.pid) as get_peak_megabytes,
        ):
            name = " ".join(map(str, [module, *arguments[:1]]))
            if until:
                self._wait_until(process, until, f"`{name}` never became ready")
            elif process.wait():
                raise self._create_error(f"`{name}` exited with {process.returncode}")
            seconds = time.perf_counter() - start_time
        times_after = os.times()
        cpu_seconds = (
            times_after.children_user
            + times_after.children_system
            - times_before.children_user
            - times_before.children_system
        )
        return CommandTiming(seconds, cpu_seconds, get_peak_megabytes() or None)

    def time_demo(self) -> CommandTiming:
        """The demo stores its data under HOME, so HOME is set to a subdirectory of `home`."""
        demo, port = Installation(self.home / "demo"), find_free_port()
        demo._environment["HOME"] = str(demo.home)
        return demo.run_command("demo", "--port", port, until=lambda: is_ready(HOST, port))

    @contextmanager
    def run_server(self, workers: int = 1) -> Iterator[Server]:
        port, start_time = find_free_port(), time.perf_counter()
        with self._start_process("serve", "--port", port, "--workers", workers) as process:
            self._wait_until(process, lambda: is_ready(HOST, port), "`kithrec serve` never became ready")
            yield Server(port, process.pid, time.perf_counter() - start_time)

    def _wait_until(self, process: subprocess.Popen[bytes], until: Callable[[], object], error_message: str) -> None:
        deadline = time.perf_counter() + READY_TIMEOUT_SECONDS
        while not until():
            if process.poll() is not None or time.perf_counter() > deadline:
                raise self._create_error(error_message)
            time.sleep(0.02)

    @contextmanager
    def _start_process(self, *arguments: object, module: str = "kithrec") -> Iterator[subprocess.Popen[bytes]]:
        command = [sys.executable, "-m", module, *map(str, arguments)]
        with (
            self._log_path.open("ab") as log,
            subprocess.Popen(
                command, env=self._environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            ) as process,
        ):
            try:
                yield process
            finally:
                process.terminate()

    def _create_error(self, summary: str) -> KithrecError:
        return KithrecError(f"{summary}:\n{self._log_path.read_text(errors='replace')[-2000:]}")


def find_free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        port: int = listener.getsockname()[1]
    return port


@contextmanager
def create_temporary_database(server_url: str) -> Iterator[str]:
    """Create a database on the server of `server_url`, yield its URL, and drop it afterwards.

    A separate schema is not enough: advisory locks span a database, so the benchmark would block a service in it.
    """
    name = f"kithrec_benchmark_{secrets.token_hex(6)}"
    with ExitStack() as stack:
        try:
            url = make_url(server_url).set(drivername="postgresql+psycopg")
            engine = create_engine(url, isolation_level="AUTOCOMMIT", poolclass=NullPool)
            server = stack.enter_context(engine.connect())
            server.exec_driver_sql(f"CREATE DATABASE {name}")
        except (SQLAlchemyError, ValueError) as error:
            cause = str(getattr(error, "orig", "it is not a database URL")).partition("\n")[0]
            raise KithrecError(f"--postgres must name a server on which a database can be created: {cause}") from None
        stack.callback(server.exec_driver_sql, f"DROP DATABASE {name} WITH (FORCE)")
        yield url.set(database=name).render_as_string(hide_password=False)
