"""Group commit: concurrent writes share one transaction and one disk flush, in a thread off the event loop."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from queue import SimpleQueue
from threading import Thread
from typing import Any, NamedTuple

from kithrec.service.sync.change_log_consumer import ChangeLogConsumer
from kithrec.store.errors import StoreUnavailable
from kithrec.store.store import Store
from kithrec.store.writes.results import Written
from kithrec.store.writes.writer import Writer

WRITE_TIMEOUT_SECONDS = 35  # after which a write gets a 503; slightly above the store's lock timeout
MAX_GROUP_ROWS = 500  # a group takes no further write from here: more saves commits, fewer releases the lock sooner
# A commit costs as much as several reads. While a worker is busy with reads, it delays a commit until the group has
# MIN_GROUP_WRITES, or MAX_COMMIT_DELAY_SECONDS have passed since the last commit, or no read ran for READ_IDLE_SECONDS.
MIN_GROUP_WRITES, MAX_COMMIT_DELAY_SECONDS, READ_IDLE_SECONDS = 4, 0.008, 0.001

WriteFunction = Callable[[Writer, Sequence[Any]], Written | None]


class PendingWrite(NamedTuple):
    function: WriteFunction
    rows: Sequence[Any]
    arrival_time: float
    future: asyncio.Future[int]  # of the number of skipped rows

    def resolve(self, outcome: int | Exception) -> None:
        if self.future.done():
            return
        if isinstance(outcome, Exception):
            self.future.set_exception(outcome)
        else:
            self.future.set_result(outcome)


class CommitResult(NamedTuple):
    writes: list[PendingWrite]
    outcome: int | Exception  # the number of skipped rows, or the error
    writer: Writer | None = None


class GroupCommitter:
    def __init__(self, store: Store, consumer: ChangeLogConsumer) -> None:
        self._store, self._consumer = store, consumer
        self._queued_writes: deque[PendingWrite] = deque()
        self._running_writes: list[PendingWrite] = []
        self._timer: asyncio.TimerHandle | None = None
        self._last_commit_time = 0.0
        self._groups: SimpleQueue[list[PendingWrite]] = SimpleQueue()
        Thread(target=self._run_writer_thread, name="writer", daemon=True).start()

    async def submit(self, function: WriteFunction, rows: Sequence[Any]) -> int:
        """Commit `function(writer, rows)` and return the number of skipped rows.

        The `rows` of concurrent writes with the same `function` may be concatenated into one call.
        """
        await self._consumer.head.require_database()
        write = PendingWrite(function, rows, time.monotonic(), asyncio.get_running_loop().create_future())
        self._queued_writes.append(write)
        if not self._timer or len(self._queued_writes) >= MIN_GROUP_WRITES:
            self._start_commit_if_due()
        return await write.future

    async def expire_writes(self) -> None:
        """Fail the writes that are older than WRITE_TIMEOUT_SECONDS."""
        for write in (*self._running_writes, *self._queued_writes):
            if time.monotonic() - write.arrival_time > WRITE_TIMEOUT_SECONDS:
                write.resolve(StoreUnavailable(f"The database did not confirm the write in {WRITE_TIMEOUT_SECONDS} s."))

    def _start_commit_if_due(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer, now = None, time.monotonic()
        if self._running_writes or not self._queued_writes:
            return
        if (
            now - self._consumer.head.last_read_time < READ_IDLE_SECONDS
            and len(self._queued_writes) < MIN_GROUP_WRITES
            and now - self._last_commit_time < MAX_COMMIT_DELAY_SECONDS
        ):
            self._timer = asyncio.get_running_loop().call_later(READ_IDLE_SECONDS, self._start_commit_if_due)
            return
        row_count, self._last_commit_time = 0, now
        while self._queued_writes and row_count < MAX_GROUP_ROWS:
            self._running_writes.append(self._queued_writes.popleft())
            row_count += len(self._running_writes[-1].rows) + 1
        self._groups.put(self._running_writes)

    def _run_writer_thread(self) -> None:
        while True:
            writes = self._groups.get()
            results = list(self._commit_group(writes))
            with suppress(RuntimeError):  # the event loop is closed
                writes[0].future.get_loop().call_soon_threadsafe(self._finish_commit, results)

    def _commit_group(self, writes: list[PendingWrite]) -> Iterator[CommitResult]:
        rows_by_function: dict[WriteFunction, list[Any]] = defaultdict(list)
        for write in writes:
            if not write.future.done():
                rows_by_function[write.function] += write.rows
        try:
            with self._store.writing() as writer:
                results = [function(writer, rows) for function, rows in rows_by_function.items()]
                skipped_count = sum(result.skipped for result in results if result)
                if skipped_count and len(writes) > 1:
                    raise LookupError("the skipped rows cannot be attributed to one write of the group")
        except Exception as error:
            if len(writes) == 1 or isinstance(error, StoreUnavailable):
                yield CommitResult(writes, error)
            else:  # retry separately, so that each write gets its own count or error
                for write in writes:
                    yield from self._commit_group([write])
        else:
            yield CommitResult(writes, skipped_count, writer)

    def _finish_commit(self, results: list[CommitResult]) -> None:
        self._running_writes = []
        self._start_commit_if_due()
        for writes, outcome, writer in results:
            if writer:  # saves reading the changes back from the log
                self._consumer.apply_changes(writer.start, writer.changes, writer.log_position)
            for write in writes:
                write.resolve(outcome)
