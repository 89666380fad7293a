"""`kithrec serve` and `kithrec key` as processes."""

import errno
import socket

import pytest

from kithrec.errors import KithrecError
from kithrec.service.server import SHUTDOWN_TIMEOUT_SECONDS, serve
from kithrec.settings import Settings
from tests.faults.deployments import open_deployment, run_kithrec, run_successfully
from tests.servers import Client, run_server, wait_until
from tests.service.api_utils import ACTIVE_USER_ID, ITEM_IDS, open_socket, read_to_end, wait_for_log_record


@pytest.fixture
def settings(tmp_path):
    return Settings(home=tmp_path / "home")


def is_connection_refused(server):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", server.port)) == errno.ECONNREFUSED


def test_a_first_start_requires_a_key_loads_all_kernels_and_imports_no_torch(settings, trained_bundle):
    variables = {
        "KITHREC_API_KEY": "",
        "PYTHONPROFILEIMPORTTIME": "1",
        "NUMBA_DEBUG_CACHE": "1",
        "PYTHONUNBUFFERED": "1",
    }
    with open_deployment(settings, trained_bundle), run_server(settings, env=variables) as server:
        ready_kernel_count = server.read_log().count("[cache] data")
        assert server.get(f"/users/{ACTIVE_USER_ID}/recommendations").status_code == 401
        key = run_successfully(settings, "key").strip()
        with Client(server.url, key) as client:
            client.request_json("POST", "/ratings", {"user_id": "new", "item_id": ITEM_IDS[0]})
            client.request_json("POST", "/trust", {"truster_id": "new", "trustee_id": ACTIVE_USER_ID})
            client.request_json("POST", "/blocks", {"blocker_id": "new", "blocked_id": "other"})
            client.request_json("POST", "/users", {"user_id": ACTIVE_USER_ID, "ignored": True})
            client.request_json("DELETE", "/ratings", user_id="new", item_id=ITEM_IDS[0])
            assert client.get_page("new", explain=True, category="fantasy", exclude=ITEM_IDS[1])["model_version"]
            client.request_json("POST", "/recommendations", {"item_ids": ITEM_IDS[:2], "trustee_ids": ["new"]})
            client.request_json("POST", "/users/new/rank", {"item_ids": ITEM_IDS[:2]})
            client.request_json("GET", f"/items/{ITEM_IDS[0]}/similar", explain=True)
            client.request_json("GET", f"/users/{ACTIVE_USER_ID}/trust-suggestions", explain=True)
            client.request_json("DELETE", f"/users/{ACTIVE_USER_ID}")
            client.get_page(ACTIVE_USER_ID)
        log = server.read_log()
    imported = {line.split("|")[-1].strip() for line in log.splitlines() if line.startswith("import time:")}
    assert "faiss" in imported
    assert "torch" not in imported
    assert log.count("[cache] data") == ready_kernel_count > 0, "a request had to wait for a kernel"
    assert key not in log


@pytest.mark.parametrize("workers", [1, 2])
def test_a_shutdown_completes_a_write_in_flight_and_removes_its_temporary_files(settings, tmp_path, workers):
    body = b'{"truster_id": "ana", "trustee_id": "ben"}'
    (temporary_directory := tmp_path / "tmp").mkdir()
    with (
        run_server(settings, workers, {"TMPDIR": str(temporary_directory)}, options=["--access-log"]) as server,
        open_socket(server) as connection,
    ):
        wait_for_log_record(server, server.get("/users/ana/recommendations").headers["x-request-id"])
        headers = (
            f"Host: x\r\nAuthorization: Bearer {server.key}\r\nContent-Length: {len(body)}\r\nExpect: 100-continue"
        )
        connection.sendall(f"POST /trust HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
        server.process.terminate()
        wait_until(lambda: "Waiting for connections" in server.read_log())
        wait_until(lambda: is_connection_refused(server), SHUTDOWN_TIMEOUT_SECONDS / 2)
        connection.sendall(body)
        assert read_to_end(connection).endswith(b'{"accepted":1}')
        assert server.process.wait(60) == 0
        assert {line["level"] for line in server.read_log_records()} == {"INFO"}
    assert not list(temporary_directory.iterdir())


def test_the_error_for_a_port_in_use_names_it(settings):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
        result = run_kithrec(settings, "serve", "--port", port)
    assert result.returncode == 1
    assert result.stderr.startswith(f"Error: cannot listen on 127.0.0.1 port {port}")


def test_workers_that_can_never_start_stop_the_service_with_the_cause(settings):
    result = run_kithrec(
        settings, "serve", "--port", "0", "--workers", "2", env={"KITHREC_MODELS_URL": "nonsense://models"}
    )
    assert result.returncode != 0
    assert "KITHREC_MODELS_URL" in result.stderr
    assert "Traceback" not in result.stderr


def test_with_no_key_only_loopback_is_served(settings):
    with pytest.raises(KithrecError, match="only on loopback"):
        serve(settings, "0.0.0.0", port=-1, keyless=True)
