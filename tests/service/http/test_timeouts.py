"""Connections that are idle, stalled or too slow are closed, and others are not."""

import json
import re
import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import psutil
import pytest

from kithrec.settings import Settings
from kithrec.store.store import Store
from tests.servers import API_KEY, run_server
from tests.service.api_utils import create_startup_hook, open_socket, read_to_end

TIMEOUT_SECONDS = 1.5
SHORT_TIMEOUTS = f"""
from kithrec.service import server
from kithrec.service.http import timeouts
timeouts.CHECK_INTERVAL_SECONDS = 0.1
server.KEEP_ALIVE_TIMEOUT_SECONDS = timeouts.HEADER_TIMEOUT_SECONDS = {TIMEOUT_SECONDS}
timeouts.BODY_STALL_TIMEOUT_SECONDS = timeouts.SEND_STALL_TIMEOUT_SECONDS = {TIMEOUT_SECONDS}
timeouts.BODY_TIMEOUT_SECONDS = {3 * TIMEOUT_SECONDS}
"""
HEADERS = f"HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {API_KEY}\r\n"
READ = f"GET /users/u/recommendations {HEADERS}\r\n"
UPLOAD = f"POST /trust {HEADERS}Content-Length: %d\r\n\r\n"
STEP_COUNT = 20  # of 0.1 s each, which outlasts TIMEOUT_SECONDS
BLOCK = " " * 20_000
# By name: the first bytes, those sent every 0.1 s and how often, then the expected statuses and text.
CLIENTS = {
    "silent": ("", "", 0, [], ""),
    "idle after the fast path": (READ, "", 0, [200], ""),
    "idle after an error": (f"GET /nowhere {HEADERS}\r\n", "", 0, [404], ""),
    "blank lines": (READ, "\r\n", 600, [200], ""),
    "in use": ("", READ, STEP_COUNT, [200] * STEP_COUNT, ""),
    "partial headers": (READ[:20], "", 0, [408], "headers"),
    "partial headers after a response": (READ + READ[:-2], "", 0, [200, 408], "headers"),
    "trickling headers": (READ[:-2], "X: y\r\n", 600, [408], "headers"),
    "stalled body": (UPLOAD % 100, "", 0, [408], "less than 16 KB"),
    "trickling body": (UPLOAD % 1000, " ", 600, [408], "less than 16 KB"),
    "trickling rejected body": (UPLOAD.replace(API_KEY, "wrong") % 1000, " ", 600, [401], ""),
    "slow body": (UPLOAD % (2 + STEP_COUNT * len(BLOCK)) + "[]", BLOCK, STEP_COUNT, [200], ""),
    "endless body": (UPLOAD % 10**7, BLOCK, 400, [408], "did not arrive within"),
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    directory = tmp_path_factory.mktemp("timeouts")
    settings = Settings(home=directory / "home")
    with run_server(settings, env=create_startup_hook(SHORT_TIMEOUTS, directory)) as server:
        server.settings = settings
        yield server
        assert "Traceback" not in server.read_log()


def run_client(server, first_text, repeated_text, repeat_count):
    """Return all that the server sent before it closed the connection."""
    received = b""
    with open_socket(server) as connection, suppress(ConnectionError):
        connection.sendall(first_text.encode())
        for _ in range(repeat_count):
            time.sleep(0.1)
            if select.select([connection], [], [], 0)[0]:
                received += connection.recv(65536)
            connection.sendall(repeated_text.encode())
        assert repeat_count <= STEP_COUNT, "the connection was not closed while the client was sending"
        received += read_to_end(connection)
    return received.decode()


def test_a_connection_is_closed_only_when_its_client_is_idle_or_too_slow(server):
    with ThreadPoolExecutor(len(CLIENTS)) as executor:
        futures = {name: executor.submit(run_client, server, *client[:3]) for name, client in CLIENTS.items()}
    for name, (*_, expected_statuses, expected_text) in CLIENTS.items():
        received = futures[name].result()
        assert [int(status) for status in re.findall(r"HTTP/1\.1 (\d+)", received)] == expected_statuses, name
        assert expected_text in received, name


def test_a_request_that_waits_for_the_database_has_no_connection_timeout(server):
    body = json.dumps({"truster_id": "ana", "trustee_id": "ben"})
    with Store.open(server.settings) as store, open_socket(server) as connection:
        with store.writing():
            connection.sendall((UPLOAD % len(body) + body).encode())
            time.sleep(TIMEOUT_SECONDS + 0.5)
        assert connection.recv(65536).endswith(b'{"accepted":1}')


def test_a_client_that_never_reads_is_disconnected_and_its_requests_are_not_all_buffered(server):
    requests = b"GET /openapi.json HTTP/1.1\r\nHost: x\r\n\r\n" * 10_000
    worker = psutil.Process(server.process.pid)
    max_memory_bytes = worker.memory_info().rss + 100 * 2**20
    with open_socket(server) as connection, pytest.raises(ConnectionError):
        while worker.memory_info().rss < max_memory_bytes:
            connection.sendall(requests)
