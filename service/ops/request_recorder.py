"""Each request's id, latency metric and log record."""

import logging
import math
import re
import secrets
from collections.abc import Mapping
from itertools import count
from time import perf_counter

from kithrec.service.http.problems import ProblemError
from kithrec.service.http.serialization import REQUEST_ID_HEADER
from kithrec.service.ops.logs import log
from kithrec.service.ops.metrics import Metrics

SAFE_REQUEST_ID = re.compile(rb"[\w.:=/+@-]{1,128}")
SLOW_REQUEST_SECONDS = 0.5  # a slower request is always logged
MAX_LOGGED_SUCCESSES_PER_SECOND = 10  # a log record costs a third of a request


class LogSampler:
    """Selects the successful requests to log: all if `log_all`, else the slow ones and the first of each second."""

    def __init__(self, log_all: bool) -> None:
        self._max_count = math.inf if log_all else MAX_LOGGED_SUCCESSES_PER_SECOND
        self._request_count, self._window_end_time = 0, 0.0

    def should_log(self, start_time: float, duration_seconds: float) -> bool:
        if start_time >= self._window_end_time:
            self._request_count, self._window_end_time = 0, start_time + 1
        self._request_count += 1
        return self._request_count <= self._max_count or duration_seconds > SLOW_REQUEST_SECONDS


class RequestRecorder:
    def __init__(self, metrics: Metrics, log_all: bool) -> None:
        self._metrics, self._sampler = metrics, LogSampler(log_all)
        self._id_format, self._id_counter = secrets.token_hex(6).encode() + b"-%d", count(1)

    def assign_request_id(self, headers: Mapping[bytes, bytes]) -> bytes:
        """Return the client's X-Request-ID if it is safe to log, else a new id."""
        client_id = headers.get(REQUEST_ID_HEADER)
        if client_id and SAFE_REQUEST_ID.fullmatch(client_id):
            return client_id
        return self._id_format % next(self._id_counter)

    def record_request(
        self, request_id: bytes, method: str, route: str, status: int, start_time: float, problem: ProblemError | None
    ) -> None:
        """`start_time` is from `perf_counter`. `route` is the path's template, so that the log has no ids to erase."""
        duration_seconds = perf_counter() - start_time
        self._metrics.count_request(method, route, status, duration_seconds)
        if problem or self._sampler.should_log(start_time, duration_seconds):
            fields = {"request_id": request_id.decode(), "method": method, "route": route, "status": status}
            fields["ms"] = round(1000 * duration_seconds, 2)
            if problem:
                fields["cause"] = problem.detail
            level = logging.ERROR if status >= 500 else logging.INFO
            log.log(level, "request", extra=fields, exc_info=problem.__cause__ if problem else None)
