"""Real `kithrec serve` processes, and a small client for them."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from tempfile import TemporaryDirectory, TemporaryFile
from urllib.parse import quote

import httpx
from pydantic import SecretStr

from kithrec.benchmark.installation import find_free_port

KITHREC_COMMAND = [sys.executable, "-m", "kithrec"]
API_KEY = "key-for-tests"
START_TIMEOUT_SECONDS = 300  # the first start on a machine compiles the kernels


def build_environment(settings, **variables):
    """Return the environment variables that give a command exactly `settings`, plus `variables`."""
    values = {name: getattr(settings, name) for name in settings.model_fields_set}
    revealed = {
        name: value.get_secret_value() if isinstance(value, SecretStr) else value for name, value in values.items()
    }
    settings_variables = {
        f"KITHREC_{name.upper()}": str(value) for name, value in revealed.items() if value is not None
    }
    return (
        {name: value for name, value in os.environ.items() if not name.startswith("KITHREC_")}
        | settings_variables
        | variables
    )


def encode_path_segment(id_):
    """Percent-encode an id as one path segment. Dots are encoded too, or clients would resolve `.` and `..`."""
    return quote(str(id_), safe="").replace(".", "%2E")


def wait_until(predicate, timeout_seconds=30):
    """Poll `predicate` and return its first truthy result. Raise AssertionError after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while not (value := predicate()):
        assert time.monotonic() < deadline, f"the predicate was still false after {timeout_seconds} s"
        time.sleep(0.05)
    return value


class Client(httpx.Client):
    def __init__(self, url, key):
        self.url, self.key = url, key
        headers, limits = {"Authorization": f"Bearer {key}"} if key else {}, httpx.Limits(keepalive_expiry=60)
        super().__init__(base_url=url, headers=headers, limits=limits, timeout=60, trust_env=False, verify=False)

    def request_json(self, method, path, body=None, **query):
        """Send a request, assert that it succeeds, and return the parsed response body."""
        response = self.request(method, path, json=body, params=query or None)
        assert response.is_success, f"{response.status_code} {response.text}"
        return response.json() if response.content else None

    def get_page(self, user_id, **query):
        return self.request_json("GET", f"/users/{encode_path_segment(user_id)}/recommendations", **query)

    def get_recommended_ids(self, user_id, **query):
        """Return the item ids of `get_page`."""
        return [item["item_id"] for item in self.get_page(user_id, **query)["items"]]


class Server(Client):
    """A `kithrec serve` process, and a client for it."""

    def __init__(self, settings, workers=1, env=None, port=None, options=()):
        self._temporary_directory = TemporaryDirectory(ignore_cleanup_errors=True)  # a killed service cannot clean up
        env = {"TMPDIR": self._temporary_directory.name} | (env or {})
        variables = {"KITHREC_API_KEY": API_KEY} | build_environment(settings, **env)
        self.port = port or find_free_port()
        super().__init__(f"http://127.0.0.1:{self.port}", variables["KITHREC_API_KEY"])
        self._log_file = TemporaryFile("ab+")  # noqa: SIM115
        command = [*KITHREC_COMMAND, "serve", "--port", str(self.port), "--workers", str(workers), *options]
        self.process = subprocess.Popen(
            command, env=variables, stdout=self._log_file, stderr=self._log_file, start_new_session=True
        )

    def wait_until_ready(self):
        def is_ready():
            assert self.process.poll() is None, f"serve exited:\n{self.read_log()}"
            with suppress(httpx.TransportError):
                return self.get("/readyz").status_code == 200

        wait_until(is_ready, START_TIMEOUT_SECONDS)

    def read_log(self):
        return os.pread(self._log_file.fileno(), os.fstat(self._log_file.fileno()).st_size, 0).decode()

    def read_log_records(self):
        return [json.loads(line) for line in self.read_log().split("\n")[:-1]]  # the last line may be incomplete

    def kill(self):
        """`kill -9` the service with its workers."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def stop(self):
        """Send SIGTERM, and return the exit status."""
        self.process.terminate()
        return self.process.wait(60)

    def close(self):
        super().close()
        if self.process.poll() is None:
            self.kill()
        self._log_file.close()
        self._temporary_directory.cleanup()


@contextmanager
def run_server(settings, workers=1, env=None, port=None, options=()):
    """Yield a ready service. `env` adds environment variables, and `options` adds flags to `kithrec serve`."""
    server = Server(settings, workers, env, port, options)
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.close()
