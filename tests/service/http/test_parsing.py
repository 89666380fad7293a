"""Request parsing: framing, segmentation, protocol upgrades and size limits."""

import json
import random
import re
import socket
import time
from http.client import HTTPResponse

import pytest

from kithrec.service.http.parsing import MAX_HEADER_BYTES
from tests.service.api_utils import ACTIVE_USER_ID, ITEM_IDS, open_socket, read_to_end

UPGRADE_HEADERS = (
    "Connection: Upgrade, HTTP2-Settings\r\nUpgrade: h2c\r\nHTTP2-Settings: AAEAAEAA\r\n"  # as Java's client sends
)


def frame_with_length(body):
    return f"Content-Length: {len(body)}\r\n\r\n{body}"


def frame_as_chunks(body):
    return f"Transfer-Encoding: chunked\r\n\r\n{len(body):x}\r\n{body}\r\n0\r\n\r\n"


def format_headers(server, line):
    return f"{line} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {server.key}\r\n"


def send_request(connection, request, split_index=0):
    for part in (request[:split_index], request[split_index:]):
        connection.sendall(part.encode())
        time.sleep(0.002 * bool(split_index))
    response = HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def test_a_split_request_on_a_reused_connection_gets_the_same_response_as_on_a_new_one(service):
    feed_path, choose = f"/users/{ACTIVE_USER_ID}/recommendations", random.Random(0).choice
    urls = [
        feed_path,
        f"{feed_path}?",
        f"{feed_path}?limit=2#x",
        f"{feed_path}?limit=0",
        f"{feed_path}?exclude=a?b&limit=1",
        "/readyz",
    ]
    urls += [
        "/users/a%2Fb/recommendations",
        f"/users/{ACTIVE_USER_ID}",
        "/nowhere",
        f"{feed_path}?limit=1&x={'y' * 9000}",
    ]
    urls += [f"/users/{ACTIVE_USER_ID}/rank", "/recommendations", f"/{feed_path}"]
    bodies = [json.dumps({"item_ids": [item]}).ljust(60) for item in ITEM_IDS[:3]] + ["{".ljust(60), "{\r\n\r\n}"]

    def create_request():
        line = f"{choose(['GET', 'GET', 'POST'])} {choose(urls)}"
        start = choose(
            [format_headers(service, line)] * 5
            + [f"{line} HTTP/1.1\r\nHost: x\r\n", format_headers(service, line) + UPGRADE_HEADERS]
        )
        return (
            start
            + "X-Request-ID: same\r\n"
            + choose([lambda _: "\r\n", frame_with_length, frame_with_length, frame_as_chunks])(choose(bodies))
        )

    with open_socket(service) as first_connection, open_socket(service) as second_connection:
        for request in (create_request() for _ in range(500)):
            reused_connection, split_index = choose([first_connection, second_connection]), choose([0] * 12 + [3, -2])
            with open_socket(service) as new_connection:
                assert send_request(reused_connection, request, split_index) == send_request(new_connection, request), (
                    request
                )


@pytest.mark.parametrize("frame_body", [frame_with_length, frame_as_chunks])
def test_a_request_with_an_upgrade_header_keeps_its_body(service, new_ids, frame_body):
    write = (
        format_headers(service, "POST /trust")
        + UPGRADE_HEADERS
        + frame_body(json.dumps({"truster_id": new_ids.ana, "trustee_id": ACTIVE_USER_ID}))
    )
    read = format_headers(service, f"GET /users/{new_ids.ana}/recommendations") + UPGRADE_HEADERS
    with open_socket(service) as connection:
        for split_index in (0, 0, 30, write.index("\r\n\r\n") + 4, -3):
            assert send_request(connection, write, split_index) == (200, b'{"accepted":1}')
        connection.sendall(f"{write}{read}\r\n{write}{read}Connection: close\r\n\r\n".encode())
        assert re.findall(rb'"(accepted|trust)"', read_to_end(connection)) == [b"accepted", b"trust"] * 2
    assert "upgrade" not in service.read_log().lower()


@pytest.mark.parametrize("version", ["1.1", "1.0"])
def test_a_client_that_half_closes_gets_its_response(service, new_ids, version):
    write = format_headers(service, "POST /trust") + frame_with_length(
        json.dumps({"truster_id": new_ids.ana, "trustee_id": ACTIVE_USER_ID})
    )
    read = format_headers(service, f"GET /users/{new_ids.ana}/recommendations") + "\r\n"
    for request, expected_text in [(write, b'"accepted":1'), (read, b'"source":"trust"')] * 5:
        with open_socket(service) as connection:
            connection.sendall(request.replace("HTTP/1.1", f"HTTP/{version}").encode())
            connection.shutdown(socket.SHUT_WR)
            assert expected_text in read_to_end(connection)


def test_the_header_limit_applies_to_each_request_separately(service):
    start, end = "GET /healthz HTTP/1.1\r\nHost: x\r\n", f"Cookie: {'x' * 30_000}\r\n\r\n"
    with open_socket(service) as connection:
        connection.sendall(start.encode())
        for _ in range(2 * MAX_HEADER_BYTES // len(end)):
            assert send_request(connection, end + start)[0] == 200


@pytest.mark.parametrize(
    ("start", "repeated"),
    [("2\r\n[]\r\n0\r\n", "X: y\r\n"), ("2\r\n[]\r\n0\r\nX: ", "y"), ("2;", "x"), ("", f"1;{'x' * 1000}\r\n \r\n")],
    ids=["many trailers", "long trailer", "long extension", "many extensions"],
)
def test_trailers_and_chunk_extensions_have_a_limit_with_or_without_a_key(service, start, repeated):
    for key, expected_status in ((service.key, 431), ("wrong", 401)):
        headers = (
            format_headers(service, "POST /trust").replace(service.key, key) + "Transfer-Encoding: chunked\r\n\r\n"
        )
        with open_socket(service) as connection:
            connection.sendall((headers + start).encode())
            service.get("/healthz")  # the worker has now read the headers
            with pytest.raises(ConnectionError):
                for _ in range(500):
                    connection.sendall(repeated.encode() * (2**16 // len(repeated)))
            assert connection.recv(100).startswith(b"HTTP/1.1 %d" % expected_status)


def test_a_body_of_many_small_chunks_with_a_trailer_is_accepted(service):
    chunks = "2;a=b\r\n[]\r\n" + "1\r\n \r\n" * 100_000 + "0\r\nChecksum: x\r\n\r\n"
    with open_socket(service) as connection:
        assert (
            send_request(
                connection, format_headers(service, "POST /trust") + f"Transfer-Encoding: chunked\r\n\r\n{chunks}"
            )[0]
            == 200
        )


def test_a_trailer_is_not_treated_as_a_header(service):
    request = (
        "POST /trust HTTP/1.1\r\nHost: x\r\n"
        + frame_as_chunks("[]")[:-2]
        + f"Authorization: Bearer {service.key}\r\n\r\n"
    )
    with open_socket(service) as connection:
        assert send_request(connection, request)[0] == 401


def test_an_expect_header_does_not_apply_to_a_later_request(service):
    read = format_headers(service, "GET /users/u/recommendations?limit=%d") + "\r\n"
    with open_socket(service) as connection:
        for request in (
            read % 1,
            read % 1,
            format_headers(service, "POST /trust") + "Expect: 100-continue\r\n" + frame_with_length("[]"),
        ):
            assert send_request(connection, request)[0] == 200
        connection.sendall((read % 0).encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 422")


def test_a_connect_request_is_rejected(service):
    with open_socket(service) as connection:
        assert send_request(connection, "CONNECT localhost:1 HTTP/1.1\r\nHost: x\r\n\r\n")[0] == 400
        assert read_to_end(connection) == b""
