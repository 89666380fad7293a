"""Applying the change log to one worker's recommender. Every method runs on the event loop."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from kithrec.community.changes import Change
from kithrec.community.snapshot import LogPosition
from kithrec.model.manifest import Manifest
from kithrec.ranking.recommender import Recommender
from kithrec.service.http.problems import RETRY_HEADERS, ProblemError
from kithrec.service.ops.logs import log
from kithrec.service.sync.loading import MAX_REPLAY_ROWS, REPLAY_BATCH_ROWS, RecommenderState, load_state, reload_state
from kithrec.service.sync.log_head import LogHead
from kithrec.settings import Settings
from kithrec.store.errors import LogGap, StoreUnavailable
from kithrec.store.store import Store

CATCH_UP_TIMEOUT_SECONDS = 30  # after which a read gets a stale response
RELOAD_RETRY_SECONDS = 1  # after an unexpected exception


class ChangeLogConsumer:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self.head = LogHead(store)
        self.state: RecommenderState | None = None
        self._catch_up_task: asyncio.Task[None] | None = None
        self._progress_event = asyncio.Event()
        self._load_lock = asyncio.Lock()
        self._load_executor = ThreadPoolExecutor(1, "loader")  # one thread, which reuses the memory that it freed

    @property
    def manifest(self) -> Manifest | None:
        return self.state.recommender.manifest if self.state else None

    @property
    def lag(self) -> int:
        """The number of log positions that have not been applied."""
        applied_position = self.state.log_position.position if self.state and not self.state.needs_reload else 0
        return max(0, self.head.log_position.position - applied_position)

    def poll_log(self) -> Recommender | None:
        """Apply a short backlog and return the recommender, or start to catch up in the background and return None."""
        state, head = self.state, self.head
        if head.refresh() and state and (head.log_position != state.log_position or head.lacks_restrictions):
            if head.log_position.position <= state.log_position.position or head.lacks_restrictions:
                state.needs_reload = True  # the database was restored from a backup
            elif self.lag <= REPLAY_BATCH_ROWS and not state.needs_reload:
                self._replay_batch(state)
        if state and not head.failure and self._has_reached(head.log_position.position):
            return state.recommender
        self._start_catch_up()
        return None

    async def get_recommender(self) -> tuple[Recommender, bool]:
        """Return the recommender, and whether it may lack acknowledged writes. Use it before the next `await`."""
        if self.head.failure:
            await self.head.reconnect()
        recommender = self.poll_log()
        return (recommender, False) if recommender else await self._wait_for_catch_up()

    def apply_changes(self, start: LogPosition, changes: Sequence[Change], end: LogPosition) -> None:
        """Apply `changes`, the log entries from `start` to `end`, if the recommender is at `start`."""
        if self.state and not self.state.needs_reload and self.state.log_position == start:
            try:
                self.state.apply_changes(changes, end)
            except Exception:
                log.exception("a change could not be applied; reloading")
                self.state.needs_reload = True

    async def load_model(self, bundle_directory: Path | None) -> None:
        """Build a new recommender while the current one serves requests, then replace it."""
        async with self._load_lock:
            await self._replace_state(load_state, bundle_directory)

    async def _replace_state[T](self, load: Callable[[Store, Settings, T], RecommenderState], argument: T) -> None:
        loop = asyncio.get_running_loop()
        self.state = await loop.run_in_executor(self._load_executor, load, self._store, self._settings, argument)
        self._notify_progress()

    async def _wait_for_catch_up(self) -> tuple[Recommender, bool]:
        target_position, deadline = self.head.log_position.position, time.monotonic() + CATCH_UP_TIMEOUT_SECONDS
        while not (self._has_reached(target_position) or self.head.failure):
            self._start_catch_up()
            progress_event = self._progress_event
            if self.state and self.lag > MAX_REPLAY_ROWS and self._is_import_running():
                break  # an import that is faster than this worker would block every read until it ends
            try:
                await asyncio.wait_for(progress_event.wait(), deadline - time.monotonic())
            except TimeoutError:
                break
        if self.state is None:
            raise ProblemError(503, "the service is still starting", RETRY_HEADERS)
        return self.state.recommender, bool(self.head.failure) or not self._has_reached(target_position)

    def _is_import_running(self) -> bool:
        with suppress(StoreUnavailable):
            return self._store.is_importing()
        return False

    def _has_reached(self, position: int) -> bool:
        position = min(position, self.head.log_position.position)  # a restore may have moved the head back
        return self.state is not None and not self.state.needs_reload and self.state.log_position.position >= position

    def _get_lagging_state(self) -> RecommenderState | None:
        return None if self.head.failure or self._has_reached(self.head.log_position.position) else self.state

    def _start_catch_up(self) -> None:
        if self._get_lagging_state() and (self._catch_up_task is None or self._catch_up_task.done()):
            self._catch_up_task = asyncio.create_task(self._catch_up())

    async def _catch_up(self) -> None:
        """Apply the backlog, and yield to the event loop after each batch."""
        while state := self._get_lagging_state():
            if state.should_replay(self.head.log_position):
                self._replay_batch(state)
            else:
                await self._reload_state(state)
            self._notify_progress()
            await asyncio.sleep(0)
        self._notify_progress()

    def _replay_batch(self, state: RecommenderState) -> None:
        try:
            changes, end = self._store.read_changes(state.log_position, REPLAY_BATCH_ROWS)
        except LogGap:
            state.needs_reload = True
        except StoreUnavailable as error:
            self.head.record_failure(error)
        except Exception:
            log.exception("the change log could not be read; reloading")
            state.needs_reload = True
        else:
            if end == state.log_position:  # a restore removed the entries up to `head.log_position`
                self.head.log_position = end
            self.apply_changes(state.log_position, changes, end)

    async def _reload_state(self, state: RecommenderState) -> None:
        try:
            async with self._load_lock:
                if self.state is state:
                    cause = "the change log was trimmed or restored" if state.needs_reload else "the backlog is long"
                    log.warning("reloading from a snapshot", extra={"cause": cause})
                    await self._replace_state(reload_state, state)
        except StoreUnavailable as error:
            self.head.record_failure(error)
        except Exception:
            log.exception("could not reload")
            await asyncio.sleep(RELOAD_RETRY_SECONDS)

    def _notify_progress(self) -> None:
        self._progress_event.set()
        self._progress_event = asyncio.Event()

    def close(self) -> None:
        if self._catch_up_task:
            self._catch_up_task.cancel()
        self._load_executor.shutdown(wait=False, cancel_futures=True)
