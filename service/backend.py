"""The state that one worker's routes share, and the background tasks that keep it up to date."""

import asyncio
import gc
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Annotated

from fastapi import Depends, Request

from kithrec.ranking.pages import Page
from kithrec.service.http.problems import ProblemError
from kithrec.service.ops.logs import log
from kithrec.service.ops.metrics import Metrics, WorkerHealth
from kithrec.service.sync.change_log_consumer import ChangeLogConsumer
from kithrec.service.sync.feed_batcher import FeedBatcher
from kithrec.service.sync.group_commit import GroupCommitter
from kithrec.service.sync.model_watcher import ModelWatcher
from kithrec.settings import Settings
from kithrec.store.errors import StoreUnavailable, WriteRefused
from kithrec.store.registry import Registry
from kithrec.store.registry.errors import RegistryUnavailableError
from kithrec.store.store import Store

POLL_INTERVAL_SECONDS = 0.25  # a new model must be live within two seconds, and loading needs most of them
TRAINING_METRICS_INTERVAL_SECONDS = 5  # an object store charges for each read
PURGE_INTERVAL_SECONDS = 1
PRUNE_INTERVAL_SECONDS = 60


class Backend:
    def __init__(self, settings: Settings, temporary_directory: Path) -> None:
        self.settings = settings
        self.store = Store.open(settings, fallback_directory=temporary_directory)
        self.registry = Registry.open(settings, self.store, fallback_cache=temporary_directory / "models")
        self.consumer = ChangeLogConsumer(self.store, settings)
        self.feed_batcher = FeedBatcher()
        self.committer = GroupCommitter(self.store, self.consumer)
        self.metrics = Metrics(temporary_directory, self.registry)
        self._model_watcher = ModelWatcher(self.store, self.registry, self.consumer)
        self._is_record_failing = False

    def finish_page(self, page: Page, is_stale: bool) -> Page:
        """Count `page` in the metrics. If `is_stale`, mark it and remove its user ids, which may now be private."""
        if is_stale:
            page["stale"] = True
            for item in page["items"]:
                for reason in item.get("reasons", ()):
                    if "user_ids" in reason:
                        reason["user_ids"] = []
        self.metrics.count_page(page)
        return page

    @asynccontextmanager
    async def run_background_tasks(self) -> AsyncIterator[None]:
        schedule = [
            (POLL_INTERVAL_SECONDS, self._poll_change_log),
            (POLL_INTERVAL_SECONDS, self._synchronize_restrictions),
            (PURGE_INTERVAL_SECONDS, self._purge_erased_data),
            (POLL_INTERVAL_SECONDS, self._model_watcher.poll_registry),
            (POLL_INTERVAL_SECONDS, self.committer.expire_writes),
            (TRAINING_METRICS_INTERVAL_SECONDS, lambda: asyncio.to_thread(self.metrics.read_registry)),
            (PRUNE_INTERVAL_SECONDS, self._prune_model_cache),
        ]
        tasks = [asyncio.create_task(_run_periodically(*entry)) for entry in schedule]
        try:
            # Ready workers accept the connections meanwhile. After a timeout this one starts too, to serve /healthz.
            with suppress(ProblemError):
                await self.consumer.get_recommender()
            gc.freeze()  # or each full collection would block requests for 100 ms, to traverse the libraries' objects
            self.report_health()
            yield
        finally:
            for task in tasks:
                task.cancel()
            self.consumer.close()
            self.store.close()

    def report_health(self) -> None:
        manifest, head = self.consumer.manifest, self.consumer.head
        # A successful write by any process moves the head, and so ends the report of a refused write.
        is_write_refused = head.log_position == self.store.refused_write_head or self._is_record_failing
        health = WorkerHealth(
            report_time=time.time(),
            lag=self.consumer.lag,
            is_database_up=not (head.failure or is_write_refused),
            model_creation_time=manifest.created_at.timestamp() if manifest else 0,
            has_model_load_failed=self._model_watcher.has_load_failed,
        )
        self.metrics.report_health(health, manifest.version if manifest else None)

    async def _poll_change_log(self) -> None:
        """An idle worker applies the log too, so that its next request has no backlog."""
        if self.consumer.head.failure:
            await self.consumer.head.reconnect()
        self.consumer.poll_log()
        self.report_health()

    async def _synchronize_restrictions(self) -> None:
        if self.consumer.head.failure:
            return
        try:
            await asyncio.to_thread(self.store.synchronize_restrictions)
        except WriteRefused as error:
            if not self._is_record_failing:
                log.error("restrictions cannot be recorded", extra={"cause": str(error)})
            self._is_record_failing = True
        except StoreUnavailable as error:
            self.consumer.head.record_failure(error)
        else:
            self._is_record_failing = False

    async def _purge_erased_data(self) -> None:
        with suppress(StoreUnavailable):
            await asyncio.to_thread(self.store.database.purge_erased_data)

    async def _prune_model_cache(self) -> None:
        with suppress(RegistryUnavailableError, StoreUnavailable):
            await asyncio.to_thread(self.registry.require_present)
            await asyncio.to_thread(self.registry.prune_cache)


async def _run_periodically(interval_seconds: float, function: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await function()
        except Exception:
            log.exception("a background task failed")
        await asyncio.sleep(interval_seconds)


async def get_backend(request: Request) -> Backend:
    backend: Backend = request.app.state.backend
    return backend


BackendDependency = Annotated[Backend, Depends(get_backend)]
