"""A readiness probe, for use from outside the service's process."""

from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException


def is_ready(host: str, port: int) -> bool:
    with suppress(OSError, HTTPException), closing(HTTPConnection(host, port, timeout=5)) as connection:
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False
