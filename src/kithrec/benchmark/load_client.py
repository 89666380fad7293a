"""A load client on raw sockets. A general HTTP client uses more CPU per request than the service does."""

import re
import selectors
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, NamedTuple

import orjson

from kithrec.benchmark.installation import API_KEY, HOST, Server
from kithrec.benchmark.processes import get_cpu_seconds
from kithrec.errors import KithrecError

CONNECTION_COUNT = 8
RESPONSE_TIMEOUT_SECONDS = 60
CONTENT_LENGTH_PATTERN = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)

Workload = Callable[[], bytes | None]  # returns the next request, or None if none is available


class LoadResult(NamedTuple):
    seconds: float
    latencies: list[float]
    server_cpu: float
    client_cpu: float


def encode_request(method: str, path: str, body: object = None) -> bytes:
    headers = f"{method} {path} HTTP/1.1\r\nHost: {HOST}\r\nAuthorization: Bearer {API_KEY}\r\n"
    if body is None:
        return f"{headers}\r\n".encode()
    content = orjson.dumps(body)
    return f"{headers}Content-Type: application/json\r\nContent-Length: {len(content)}\r\n\r\n".encode() + content


class Connection:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection((HOST, port), RESPONSE_TIMEOUT_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)

    def send_message(self, message: bytes) -> None:
        self._request, self._buffer, self.sent_at = message, b"", time.perf_counter()
        self.socket.sendall(message)

    def receive_body(self) -> bytes | None:
        """Return the response body, or None while it is incomplete. A status other than 2xx raises KithrecError."""
        self._buffer += (chunk := self.socket.recv(1 << 16))
        headers, separator, body = self._buffer.partition(b"\r\n\r\n")
        length = CONTENT_LENGTH_PATTERN.search(headers)
        if chunk and (not separator or (length and len(body) < int(length[1]))):
            return None
        if not (chunk and headers.startswith(b"HTTP/1.1 2")):
            request_line = self._request.partition(b" HTTP/")[0].decode()
            raise KithrecError(f"{request_line:.200} got {headers[9:12].decode() or 'no response'}: {body[:300]!r}")
        return body

    def send_and_receive(self, message: bytes) -> Any:
        """Send a request, and return the JSON of its response, or None if that has no body."""
        try:
            self.send_message(message)
            while (body := self.receive_body()) is None:
                pass
        except TimeoutError:
            raise KithrecError(f"the service did not respond within {RESPONSE_TIMEOUT_SECONDS} s") from None
        return orjson.loads(body) if body else None


def send_request(server: Server, message: bytes) -> Any:
    connection = Connection(server.port)
    with connection.socket:
        return connection.send_and_receive(message)


def generate_load(server: Server, workload: Workload, seconds: float) -> LoadResult:
    """Send requests on every connection for `seconds` or until `workload` is exhausted, then await the responses."""
    latencies = []
    with selectors.DefaultSelector() as selector, ExitStack() as stack:
        connections = [Connection(server.port) for _ in range(CONNECTION_COUNT)]
        for connection in connections:
            stack.enter_context(connection.socket)
        server_cpu, client_cpu, start_time = get_cpu_seconds(server.pid), time.thread_time(), time.perf_counter()
        for connection, first_request in zip(connections, iter(workload, None), strict=False):
            connection.send_message(first_request)
            selector.register(connection.socket, selectors.EVENT_READ, connection)
        while selector.get_map():
            if not (events := selector.select(RESPONSE_TIMEOUT_SECONDS)):
                raise KithrecError(f"the service did not respond within {RESPONSE_TIMEOUT_SECONDS} s")
            for key, _ in events:
                if key.data.receive_body() is None:
                    continue
                now = time.perf_counter()
                latencies.append(now - key.data.sent_at)
                if now - start_time < seconds and (message := workload()):
                    key.data.send_message(message)
                else:
                    selector.unregister(key.fileobj)
        elapsed, client_cpu = time.perf_counter() - start_time, time.thread_time() - client_cpu
        return LoadResult(elapsed, latencies, get_cpu_seconds(server.pid) - server_cpu, client_cpu)
