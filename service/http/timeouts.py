"""Closing connections whose client is idle, stalled or too slow.

A connection has one periodic timer, which samples its state, so that a request sets and cancels no timer. Time is
counted in timer intervals, so that a pause of the event loop is not held against the client.
"""

from asyncio import TimerHandle, Transport
from enum import Enum, auto

from kithrec.service.http.parsing import ParsingProtocol
from kithrec.service.http.problems import ProblemError

CHECK_INTERVAL_SECONDS = 2  # a timeout takes effect up to this much later than stated
HEADER_TIMEOUT_SECONDS = 30
BODY_TIMEOUT_SECONDS = 300
BODY_STALL_TIMEOUT_SECONDS, BODY_PROGRESS_BYTES = 30, 16 * 2**10  # a body must grow by these bytes in this time
SEND_STALL_TIMEOUT_SECONDS = 60


class Phase(Enum):
    IDLE = auto()
    READING_HEADERS = auto()
    READING_BODY = auto()
    PROCESSING = auto()
    SENDING = auto()


class TimeoutProtocol(ParsingProtocol):
    _timer: TimerHandle
    # The state at the last check, and for how long it has been the same.
    _checked_scope: object = None
    _phase, _phase_seconds = Phase.IDLE, 0.0
    _progress, _stalled_seconds = 0, 0.0

    def connection_made(self, transport: Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._timer = self.loop.call_later(CHECK_INTERVAL_SECONDS, self._check_timeouts)

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()

    def timeout_keep_alive_handler(self) -> None:
        """Ignore uvicorn's keep-alive timer, which no request cancels: `_check_timeouts` closes idle connections."""

    def _get_phase(self) -> tuple[Phase, int]:
        """Return the phase, and a number that changes when the client makes progress in it."""
        if unsent_bytes := self.transport.get_write_buffer_size():
            return Phase.SENDING, unsent_bytes + len(self.pipeline)
        if self.pipeline:
            return Phase.PROCESSING, 0
        if self.is_reading_body:
            return Phase.READING_BODY, self.body_bytes // BODY_PROGRESS_BYTES
        if self.cycle and not self.cycle.response_complete:
            return Phase.PROCESSING, 0
        has_partial_request = self.scope is not (self.cycle and self.cycle.scope)
        return Phase.READING_HEADERS if has_partial_request else Phase.IDLE, 0

    def _check_timeouts(self) -> None:
        self._timer = self.loop.call_later(CHECK_INTERVAL_SECONDS, self._check_timeouts)
        phase, progress = self._get_phase()
        is_same_phase = self.scope is self._checked_scope and phase is self._phase
        is_stalled = is_same_phase and progress == self._progress
        self._phase_seconds = self._phase_seconds + CHECK_INTERVAL_SECONDS if is_same_phase else 0
        self._stalled_seconds = self._stalled_seconds + CHECK_INTERVAL_SECONDS if is_stalled else 0
        self._checked_scope, self._phase, self._progress = self.scope, phase, progress
        match phase:
            case Phase.IDLE if self._phase_seconds >= self.timeout_keep_alive:
                self.transport.close()
            case Phase.READING_HEADERS if self._phase_seconds >= HEADER_TIMEOUT_SECONDS:
                self._reject_request(ProblemError(408, f"the headers did not arrive within {HEADER_TIMEOUT_SECONDS} s"))
            case Phase.READING_BODY if self._phase_seconds >= BODY_TIMEOUT_SECONDS:
                self._reject_request(ProblemError(408, f"the body did not arrive within {BODY_TIMEOUT_SECONDS} s"))
            case Phase.READING_BODY if self._stalled_seconds >= BODY_STALL_TIMEOUT_SECONDS:
                rate = f"{BODY_PROGRESS_BYTES // 2**10} KB in {BODY_STALL_TIMEOUT_SECONDS} s"
                self._reject_request(ProblemError(408, f"the body arrived at less than {rate}"))
            case Phase.SENDING if self._stalled_seconds >= SEND_STALL_TIMEOUT_SECONDS:
                self.transport.abort()  # `close` would wait for the write buffer to empty
