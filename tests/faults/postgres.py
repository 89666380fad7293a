"""A private PostgreSQL cluster, which a test may stop."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from kithrec.benchmark.installation import find_free_port

SYSTEM_USER = "postgres" if os.geteuid() == 0 else None  # the server refuses to run as root


def find_postgres_program(name):
    """Debian keeps the server's programs off PATH."""
    debian_path = max(Path("/usr/lib/postgresql").glob(f"*/bin/{name}"), default=None)
    return debian_path or shutil.which(name) or pytest.skip(f"PostgreSQL's {name} is not installed")


@dataclass(frozen=True)
class Cluster:
    directory: Path
    port: int

    def run_program(self, name, *arguments):
        subprocess.run(
            [find_postgres_program(name), *arguments],
            cwd=self.directory,
            user=SYSTEM_USER,
            check=True,
            stdout=subprocess.DEVNULL,
        )

    def start_server(self):
        options = f"-c listen_addresses=127.0.0.1 -c port={self.port} -c unix_socket_directories="
        self.run_program("pg_ctl", "start", "--pgdata=data", "--log=log", f"--options={options}")

    def stop_server(self, mode="immediate"):
        self.run_program("pg_ctl", "stop", "--pgdata=data", f"--mode={mode}")


@contextmanager
def run_private_cluster(user, password):
    with TemporaryDirectory() as directory:  # pytest's own directory has mode 0700, which excludes SYSTEM_USER
        cluster = Cluster(Path(directory), find_free_port())
        (cluster.directory / "password").write_text(password)
        if SYSTEM_USER:
            shutil.chown(directory, SYSTEM_USER)
        options = ["--auth=scram-sha-256", "--pwfile=password", "--encoding=UTF8", "--no-locale", "--no-sync"]
        cluster.run_program("initdb", "--pgdata=data", f"--username={user}", *options)
        cluster.start_server()
        try:
            yield cluster
        finally:
            if (cluster.directory / "data" / "postmaster.pid").exists():
                cluster.stop_server()
