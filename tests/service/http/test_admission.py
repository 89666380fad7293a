"""Back-pressure: what is admitted, rejected and evicted, and how long small writes and reads wait."""

import asyncio
import json
from contextlib import ExitStack
from http.client import HTTPResponse
from types import SimpleNamespace

import pytest

from kithrec.service.http import admission
from kithrec.service.http.admission import KB, MB, Admission, Reservation
from kithrec.service.http.problems import ProblemError
from kithrec.service.schemas.fields import MAX_BODY_BYTES
from tests.servers import wait_until
from tests.service.api_utils import ACTIVE_USER_ID, assert_problem, open_socket, read_to_end

LARGEST_BODY = b"[]".ljust(MAX_BODY_BYTES)
LARGEST_BODY_COUNT = 8  # that a worker holds at a time


def send_headers(server, connection, path, body_bytes, extra_headers=""):
    headers = f"Host: x\r\nAuthorization: Bearer {server.key}\r\nContent-Length: {body_bytes}\r\n{extra_headers}"
    connection.sendall(f"POST {path} HTTP/1.1\r\n{headers}\r\n".encode())


def start_uploads(server, stack, upload_count, path="/trust"):
    """Return connections that were each admitted for LARGEST_BODY, and have sent none of it."""
    connections = [stack.enter_context(open_socket(server)) for _ in range(upload_count)]
    for connection in connections:
        send_headers(server, connection, path, MAX_BODY_BYTES, "Expect: 100-continue\r\n")
        assert connection.recv(100).startswith(b"HTTP/1.1 100")
    return connections


def read_status(connection):
    response = HTTPResponse(connection)
    response.begin()
    response.read()
    return response.status


def test_batches_beyond_the_limit_are_rejected_and_do_not_delay_a_small_write(service, new_ids):
    def create_batch(index):
        return (
            json.dumps([{"truster_id": new_ids.ana, "trustee_id": f"{new_ids.ben}-{index}"}])
            .encode()
            .ljust(MAX_BODY_BYTES)
        )

    with ExitStack() as stack:
        with service.deployment.store.writing():  # holds the write lock, so that the batches stay in flight
            connections = []
            for index in range(LARGEST_BODY_COUNT):
                connections += start_uploads(service, stack, 1)
                connections[-1].sendall(create_batch(index))
            for content in (LARGEST_BODY, iter([LARGEST_BODY])):  # declared, then chunked
                response = service.post("/trust", content=content)
                assert "80 MB" in assert_problem(response, 503)["detail"]
                assert response.headers["retry-after"] == "1"
            with open_socket(service) as connection:  # sends all before it reads, as urllib does
                send_headers(service, connection, "/trust", MAX_BODY_BYTES, "Connection: close\r\n")
                connection.sendall(LARGEST_BODY)
                assert read_to_end(connection).startswith(b"HTTP/1.1 503")
            assert service.post("/recommendations", content=b"{}".ljust(MB)).status_code == 200
            for trustee_id, body_bytes in ((new_ids.small, 100), (new_ids.medium, 32 * KB)):
                body = json.dumps({"truster_id": new_ids.ana, "trustee_id": trustee_id}).encode().ljust(body_bytes)
                connections.append(stack.enter_context(open_socket(service)))
                send_headers(service, connections[-1], "/trust", len(body))
                connections[-1].sendall(body)
            service.get_page(ACTIVE_USER_ID)  # the worker has now read both
        assert {read_status(connection) for connection in connections} == {200}
    commit_order = service.request_json("GET", f"/users/{new_ids.ana}")["trusts"]
    assert len(commit_order) == LARGEST_BODY_COUNT + 2
    assert {new_ids.small, new_ids.medium} < set(commit_order[:3])
    service.request_json("DELETE", f"/users/{new_ids.ana}")


@pytest.mark.parametrize(("path", "upload_count"), [("/trust", LARGEST_BODY_COUNT), ("/recommendations", 3)])
def test_a_stalled_upload_is_evicted_only_when_another_needs_its_memory(service, path, upload_count):
    body = LARGEST_BODY if path == "/trust" else b"{}".ljust(MAX_BODY_BYTES)
    with ExitStack() as stack:
        least_advanced, *others = start_uploads(service, stack, upload_count, path)
        for connection in others:
            connection.sendall(body[:100])
        wait_until(lambda: service.post(path, content=body).status_code == 200)
        assert read_status(least_advanced) == 503
        others[0].sendall(body[100:])
        assert read_status(others[0]) == 200


def test_an_upload_that_keeps_its_rate_is_not_evicted(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr(admission, "time", clock)
    reservation = Reservation(Admission(), is_read=False, upload_timeout=object())
    for now in range(1, 10):
        reservation.reserve(MAX_BODY_BYTES, now * MB)
        assert not reservation.is_slow()
    now += 2
    reservation.reserve(MAX_BODY_BYTES, 9 * MB + 1)
    assert reservation.is_slow()


def test_a_body_that_is_queued_for_too_long_is_rejected_and_frees_its_memory(monkeypatch):
    monkeypatch.setattr(admission, "QUEUE_TIMEOUT_SECONDS", 0.01)

    async def run_scenario():
        queues = Admission()
        reservations = [Reservation(queues, is_read=False) for _ in range(2)]
        for reservation in reservations:
            reservation.reserve(MB, MB)
        await reservations[0].acquire_slot()
        with pytest.raises(ProblemError) as raised:
            await reservations[1].acquire_slot()
        assert raised.value.status == 503
        reservations[1].release()
        queue = queues.select_queue(is_read=False, body_bytes=MB)
        assert queue.slots.locked()
        reservations[0].release()
        assert (queue.free_bytes, queue.slots.locked()) == (queue.capacity_bytes, False)

    asyncio.run(run_scenario())


def test_a_client_with_no_key_reserves_nothing(service):
    with ExitStack() as stack:
        start_uploads(service, stack, LARGEST_BODY_COUNT + 1, "/healthz")
