"""Serializing a response to HTTP/1.1, for the responses that do not pass through ASGI."""

from collections.abc import Iterable
from functools import lru_cache

from starlette.responses import Response
from uvicorn.protocols.http.httptools_impl import STATUS_LINE

Header = tuple[bytes, bytes]

REQUEST_ID_HEADER = b"x-request-id"
OK_FORMAT = b"HTTP/1.1 200 OK\r\n%bcontent-type: application/json\r\ncontent-length: %d\r\nx-request-id: %b\r\n\r\n%b"


def serialize_response(
    request_id: bytes, response: bytes | Response, default_headers: Iterable[Header], keep_alive: bool
) -> bytes:
    """`response` is a Response, or the JSON body of a 200 response."""
    common_lines = _serialize_default_headers(*default_headers) + (b"" if keep_alive else b"connection: close\r\n")
    if isinstance(response, bytes):
        return OK_FORMAT % (common_lines, len(response), request_id, response)
    response_lines = serialize_headers([*response.raw_headers, (REQUEST_ID_HEADER, request_id)])
    return STATUS_LINE[response.status_code] + common_lines + response_lines + b"\r\n" + response.body


def serialize_headers(headers: Iterable[Header]) -> bytes:
    return b"".join([b"%b: %b\r\n" % header for header in headers])


@lru_cache(maxsize=1)  # they contain the date, which changes once a second
def _serialize_default_headers(*headers: Header) -> bytes:
    return serialize_headers(headers)
