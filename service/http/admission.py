"""Back-pressure: a worker's limits on the request bodies that it holds, from before they are read until the response.

A parsed body takes up to 40 times its size, so an admitted body stays unparsed until it has one of its queue's slots.
The slots also limit the rows that wait to be committed, and so the delay of a small write, which needs no admission.
"""

import asyncio
import time
from dataclasses import dataclass, field

from kithrec.service.http.problems import RETRY_HEADERS, ProblemError

KB, MB = 2**10, 2**20
MAX_UNQUEUED_WRITE_BYTES = 4 * KB  # a user's settings, a block, or a few dozen ratings
MAX_UNQUEUED_READ_BYTES = 64 * KB  # uvicorn buffers as much for any connection
MAX_MEDIUM_WRITE_BYTES = 64 * KB
QUEUE_TIMEOUT_SECONDS = 30  # for a slot
# An upload is slow while it has taken over SLOW_UPLOAD_SECONDS since it last completed a multiple of PROGRESS_BYTES.
SLOW_UPLOAD_SECONDS, PROGRESS_BYTES = 1, MB


def create_overload_error(cause: str) -> ProblemError:
    return ProblemError(503, f"the service is overloaded: {cause}; nothing was stored, so retry later", RETRY_HEADERS)


class BodyQueue:
    """Bodies of up to `capacity_bytes` in total, of which `slot_count` are processed at a time."""

    def __init__(self, capacity_bytes: int, slot_count: int) -> None:
        self.capacity_bytes = self.free_bytes = capacity_bytes
        self.slots = asyncio.Semaphore(slot_count)
        self.reservations: set[Reservation] = set()

    def evict_slow_uploads(self, required_bytes: int) -> None:
        """Free `required_bytes` if possible. The least advanced uploads go first, so that some always finish."""
        if self.free_bytes >= required_bytes:
            return
        for slow in sorted(filter(Reservation.is_slow, self.reservations), key=lambda slow: slow.received_bytes):
            slow.evict()
            if self.free_bytes >= required_bytes:
                return


class Admission:
    """Each class of request has its own queue, so that a flood of one neither rejects nor delays the others."""

    def __init__(self) -> None:
        self._reads = BodyQueue(capacity_bytes=32 * MB, slot_count=1)
        self._medium_writes = BodyQueue(capacity_bytes=8 * MB, slot_count=8)  # several, to share commits
        self._large_writes = BodyQueue(capacity_bytes=80 * MB, slot_count=1)

    def select_queue(self, is_read: bool, body_bytes: int) -> BodyQueue | None:
        if is_read:
            return self._reads if body_bytes > MAX_UNQUEUED_READ_BYTES else None
        if body_bytes > MAX_MEDIUM_WRITE_BYTES:
            return self._large_writes
        return self._medium_writes if body_bytes > MAX_UNQUEUED_WRITE_BYTES else None


@dataclass(eq=False)
class Reservation:
    """One request's share of a queue. Call `release` at the end of the request."""

    admission: Admission
    is_read: bool
    upload_timeout: asyncio.Timeout | None = None  # set while the body is being read; eviction makes it expire
    received_bytes: int = 0
    _progress_time: float = field(default_factory=time.monotonic)
    _queue: BodyQueue | None = None
    _reserved_bytes: int = 0
    _has_slot: bool = False

    def reserve(self, declared_bytes: int, received_bytes: int) -> None:
        """Reserve the greater of the two sizes, or raise a 503. A chunked body declares 0, and grows at each call."""
        if received_bytes // PROGRESS_BYTES > self.received_bytes // PROGRESS_BYTES:
            self._progress_time = time.monotonic()
        self.received_bytes, size = received_bytes, max(declared_bytes, received_bytes)
        self.release()
        if queue := self.admission.select_queue(self.is_read, size):
            queue.evict_slow_uploads(size)
            if queue.free_bytes < size:
                raise create_overload_error(f"bodies of this class fill their limit of {queue.capacity_bytes // MB} MB")
            self._queue, self._reserved_bytes = queue, size
            queue.free_bytes -= size
            queue.reservations.add(self)

    async def acquire_slot(self) -> None:
        if self._queue:
            try:
                self._has_slot = await asyncio.wait_for(self._queue.slots.acquire(), QUEUE_TIMEOUT_SECONDS)
            except TimeoutError:
                raise create_overload_error(f"the body was queued for {QUEUE_TIMEOUT_SECONDS} s") from None

    def release(self) -> None:
        if self._queue:
            self._queue.free_bytes += self._reserved_bytes
            self._queue.reservations.remove(self)
            if self._has_slot:
                self._queue.slots.release()
        self._queue, self._has_slot = None, False

    def is_slow(self) -> bool:
        return self.upload_timeout is not None and time.monotonic() - self._progress_time > SLOW_UPLOAD_SECONDS

    def evict(self) -> None:
        if self.upload_timeout and not self.upload_timeout.expired():
            self.upload_timeout.reschedule(0)
        self.release()
