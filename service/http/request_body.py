"""Reading a request's body within the size and admission limits, and passing it on to FastAPI."""

import asyncio
from contextlib import suppress

from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from kithrec.service.http.access import Headers
from kithrec.service.http.admission import Reservation, create_overload_error
from kithrec.service.http.problems import ProblemError
from kithrec.service.schemas.fields import MAX_BODY_BYTES

COMPRESSED_ENCODINGS = {b"gzip", b"deflate", b"br", b"zstd"}
DRAIN_TIMEOUT_SECONDS = 5  # for each further chunk of a rejected request's body


class RequestBodyReader:
    """Reads one request's body. With no `reservation`, the body is checked and discarded."""

    def __init__(self, headers: Headers, receive: Receive, reservation: Reservation | None) -> None:
        self._headers, self._receive, self._reservation = headers, receive, reservation
        self._body, self._has_more_body = bytearray(), True

    async def read_body(self) -> bytearray:
        """Return the body once it may be processed. It is valid until `release`."""
        if self._headers.get(b"content-encoding", b"").lower() in COMPRESSED_ENCODINGS:
            raise ProblemError(415, "body: send it uncompressed, with no Content-Encoding")
        if not (reservation := self._reservation):
            await self._read_chunks()
            return self._body
        try:
            async with asyncio.timeout(None) as reservation.upload_timeout:
                await self._read_chunks()
        except TimeoutError:
            raise create_overload_error("this body arrived slowly while others needed its memory") from None
        finally:
            reservation.upload_timeout = None
        await reservation.acquire_slot()
        return self._body

    async def _read_chunks(self) -> None:
        declared_bytes, received_bytes = int(self._headers.get(b"content-length", 0)), 0
        while True:
            _check_size(max(declared_bytes, received_bytes))
            if self._reservation:
                self._reservation.reserve(declared_bytes, received_bytes)
            if not self._has_more_body:
                return
            message = await self._receive_message()
            if message["type"] == "http.disconnect":
                raise ProblemError(400, "body: the connection closed before its end")
            received_bytes += len(message["body"])
            if self._reservation:
                self._body += message["body"]

    def release(self) -> None:
        """Free the body and its reservation. The body is cleared, because a traceback may still refer to it."""
        self._body.clear()
        if self._reservation:
            self._reservation.release()

    async def send_and_drain(self, response: Response, send: Send) -> None:
        """Send `response`, then discard the rest of the body. Closing with unread bytes would reset the connection."""
        if self._has_more_body and b"expect" in self._headers:  # the next bytes may or may not be the body
            response.headers["connection"] = "close"
        await send({"type": "http.response.start", "status": response.status_code, "headers": response.raw_headers})
        await send({"type": "http.response.body", "body": response.body, "more_body": True})
        with suppress(TimeoutError):
            while self._has_more_body:
                await asyncio.wait_for(self._receive_message(), DRAIN_TIMEOUT_SECONDS)
        await send({"type": "http.response.body"})

    async def _receive_message(self) -> Message:
        message = await self._receive()
        self._has_more_body = message.get("more_body", False)
        return message


def replay_body_as_json(scope: Scope, body: bytearray, receive: Receive) -> Receive:
    """Return a `receive` that yields `body`. Remove Content-Type so that it is parsed as JSON, even from `curl -d`."""
    scope["headers"] = [header for header in scope["headers"] if header[0] != b"content-type"]
    pending_messages = [{"type": "http.request", "body": bytes(body)}]

    async def receive_replayed() -> Message:
        return pending_messages.pop() if pending_messages else await receive()

    return receive_replayed


def _check_size(size: int) -> None:
    if size > MAX_BODY_BYTES:
        raise ProblemError(413, f"body: the limit is {MAX_BODY_BYTES // 2**20} MB; send the rows in several lists")
