"""Uvicorn's request parsing, with size limits, problem documents for its errors, and protocol upgrades declined."""

import secrets
from asyncio import Transport
from collections import deque
from collections.abc import Sized

from httptools import (
    HttpParserCallbackError,
    HttpParserError,
    HttpParserInvalidURLError,
    HttpParserUpgrade,
    HttpRequestParser,
)
from uvicorn.protocols.http.flow_control import FlowControl
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from kithrec.service.http.problems import ProblemError
from kithrec.service.http.serialization import serialize_headers, serialize_response
from kithrec.service.ops.logs import log

MAX_URL_BYTES = 65_535  # the parser's own limit
MAX_HEADER_BYTES = 2**20
MAX_FRAMING_BYTES = 64 * 2**10  # of a chunked body's extensions and trailers
CHUNK_FRAMING_BYTES = 20  # a chunk's size and line ends, which do not count
SPACE_IN_URL, INVALID_HOST = "Expected HTTP/", "Invalid Host header"  # the reasons that llhttp and uvicorn give


class PipelineFlowControl(FlowControl):
    """Uvicorn resumes reading after every response, so pipelined requests could be queued faster than they are run."""

    def __init__(self, transport: Transport, pipeline: Sized) -> None:
        super().__init__(transport)
        self._pipeline = pipeline

    def resume_reading(self) -> None:
        if not self._pipeline:
            super().resume_reading()


class ParsingProtocol(HttpToolsProtocol):
    _header_bytes = _framing_bytes = 0
    url = b""
    is_reading_body = False
    body_bytes = 0  # received for the current request

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.flow = PipelineFlowControl(transport, self.pipeline)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        if not self.parser.should_upgrade():
            self.is_reading_body, self.body_bytes, self._framing_bytes = True, 0, 0
            # Uvicorn would append trailers to the request's headers. This discards them.
            self.headers = deque(maxlen=0)  # type: ignore[assignment]

    def on_body(self, body: bytes) -> None:
        super().on_body(body)
        self.body_bytes += len(body)
        self._framing_bytes -= len(body) + CHUNK_FRAMING_BYTES

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self.is_reading_body = False

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that half-closes may still read. Return whether to keep the connection open for a response."""
        if is_response_pending := bool(self.cycle) and not (self.cycle.response_complete or self.cycle.more_body):
            self.cycle.keep_alive = False
        return is_response_pending

    def data_received(self, data: bytes) -> None:  # type: ignore[override]  # a transport passes only bytes
        """Uvicorn would keep unbounded headers or trailers in memory, whether or not the client has a key."""
        previous_scope, was_reading_body = self.scope, self.is_reading_body
        try:
            self._feed_parser(memoryview(data))
        except (HttpParserError, HttpParserUpgrade) as error:
            self._reject_request(self._describe_error(error))
        is_reading_headers = self.cycle is None or self.cycle.scope is not self.scope
        is_same_request = self.scope is previous_scope
        self._header_bytes = len(data) + self._header_bytes * is_same_request if is_reading_headers else 0
        is_same_body = was_reading_body and is_same_request
        self._framing_bytes = max(0, self._framing_bytes + len(data)) if is_same_body else 0
        if self.is_reading_body and self._framing_bytes > MAX_FRAMING_BYTES:
            limit = f"{MAX_FRAMING_BYTES // 2**10} KB"
            self._reject_request(ProblemError(431, f"the limit of a body's chunk extensions and trailers is {limit}"))
        elif self._header_bytes > MAX_HEADER_BYTES:
            self._reject_request(
                ProblemError(431, f"the limit of a request's headers is {MAX_HEADER_BYTES // 2**20} MB")
            )

    def _feed_parser(self, unparsed: memoryview) -> None:
        """At an Upgrade header, such as the h2c offer of Java's client, the parser would drop the request's body."""
        while True:
            try:
                self.parser.feed_data(unparsed)
                return
            except HttpParserUpgrade as upgrade:
                unparsed = unparsed[upgrade.args[0] :]
            self._decline_upgrade()

    def _decline_upgrade(self) -> None:
        request_line = b"%b %b HTTP/%b\r\n" % (
            self.parser.get_method(),
            self.url,
            self.parser.get_http_version().encode(),
        )
        headers = serialize_headers(header for header in self.headers if header[0] != b"upgrade")
        self.parser = HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)  # as uvicorn's own: such data is dropped
        self.parser.feed_data(request_line + headers + b"\r\n")

    def _should_upgrade(self) -> bool:
        """True keeps uvicorn from starting a request until `_decline_upgrade` has removed its Upgrade header."""
        return True

    def _describe_error(self, error: Exception) -> ProblemError:
        """Convert a parser error. The detail is logged, so it contains no part of the request."""
        if len(self.url) > MAX_URL_BYTES:
            return ProblemError(414, f"the limit of a path with its query is {MAX_URL_BYTES:,} bytes")
        cause = error.__context__ if isinstance(error, HttpParserCallbackError) else error
        if isinstance(cause, HttpParserInvalidURLError) or str(cause).startswith(SPACE_IN_URL):
            detail = "the URL is malformed; spaces and all but ASCII need percent-encoding"
        elif str(cause) == INVALID_HOST:
            detail = "it needs exactly one Host header"
        else:
            detail = str(cause if isinstance(cause, HttpParserError) else error)
        return ProblemError(400, f"the request is not valid HTTP: {detail}")

    def _reject_request(self, problem: ProblemError) -> None:
        """Close the connection, after a problem document unless the request already has a response."""
        if self.transport.is_closing():
            return
        request_id, default_headers = secrets.token_hex(6), self.server_state.default_headers
        log.info("request", extra={"request_id": request_id, "status": problem.status, "cause": problem.detail})
        if not (self.is_reading_body and self.cycle.response_started):
            response = problem.create_response(request_id)
            self.transport.write(serialize_response(request_id.encode(), response, default_headers, keep_alive=False))
        if self.cycle:
            self.cycle.disconnected = True  # or its task could send a second response
        self.transport.close()
