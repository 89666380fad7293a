"""The change log's latest position, which every read checks. Requests that arrive together share one query."""

import asyncio
import math
import time

from kithrec.community.snapshot import LogPosition
from kithrec.service.ops.logs import log
from kithrec.store.errors import StoreUnavailable
from kithrec.store.store import Store

RECONNECT_WAIT_SECONDS = 0.25  # requests wait this long for a reconnection attempt, then proceed without the database


class LogHead:
    """The latest log position read from the database, and `failure`, the cause of an ongoing database outage."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._is_valid = False  # whether `log_position` was read after every runnable request had arrived
        self._reconnect_task: asyncio.Task[None] | None = None
        self._reconnect_deadline = 0.0
        self.last_read_time = 0.0  # monotonic; infinite while reads are being processed
        self.log_position = LogPosition(0, 0)
        self.lacks_restrictions = False  # a restore put `log_position` before an acknowledged erasure, flag or block
        self.failure: str | None = None

    def refresh(self) -> bool:
        """Move `log_position` past every write acknowledged before this request arrived. Return whether it queried.

        It runs on the event loop, since a thread would cost more than the query. The store sets the query's timeout.
        """
        if self._is_valid or self.failure:
            return False
        try:
            restriction_position = self._store.get_restriction_position()  # first, as it may advance meanwhile
            self.log_position = self._store.read_head()
        except StoreUnavailable as error:
            self.record_failure(error)
            return False
        self.lacks_restrictions = self.log_position.position < restriction_position
        # The loop runs callbacks in order, so a request that runs before `invalidate` arrived before the query.
        self._is_valid, self.last_read_time = True, math.inf
        asyncio.get_running_loop().call_soon(self.invalidate)
        return True

    def invalidate(self) -> None:
        """Make the next `refresh` query the database."""
        if self._is_valid:
            self._is_valid, self.last_read_time = False, time.monotonic()

    def record_failure(self, error: StoreUnavailable) -> None:
        if not self.failure:
            log.error("answering from memory", extra={"cause": str(error)})
        self.failure = str(error)

    async def reconnect(self) -> None:
        """Start or join one reconnection attempt, and wait until RECONNECT_WAIT_SECONDS after its start at most."""
        if self._reconnect_task is None or self._reconnect_task.done():
            self._reconnect_task = asyncio.create_task(self._check_database())
            self._reconnect_deadline = time.monotonic() + RECONNECT_WAIT_SECONDS
        await asyncio.wait([self._reconnect_task], timeout=max(0, self._reconnect_deadline - time.monotonic()))

    async def require_database(self) -> None:
        """Raise StoreUnavailable during an outage, so that the caller need not wait for the database's timeout."""
        if self.failure:
            await self.reconnect()
        if self.failure:
            raise StoreUnavailable(self.failure)

    async def _check_database(self) -> None:
        try:
            await asyncio.to_thread(self._store.require_restrictions)
            await asyncio.to_thread(self._store.read_head)
        except StoreUnavailable as error:
            self.record_failure(error)
        else:
            self.failure = None
            log.warning("the database is back")
