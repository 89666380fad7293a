"""Polling the registry, so that one worker serves the active model, or else the latest one that loads."""

import asyncio
import time
from contextlib import suppress

from kithrec.service.ops.logs import log
from kithrec.service.sync.change_log_consumer import ChangeLogConsumer
from kithrec.store.errors import StoreUnavailable
from kithrec.store.registry import Registry
from kithrec.store.registry.errors import RegistryUnavailableError
from kithrec.store.store import Store

LOAD_RETRY_SECONDS = 10  # after a failed load; the bundle may have been repaired, or disk space freed


class ModelWatcher:
    def __init__(self, store: Store, registry: Registry, consumer: ChangeLogConsumer) -> None:
        self._store, self._registry, self._consumer = store, registry, consumer
        self._versions: list[str] = []  # the active version, then its fallbacks
        self._retry_times: dict[str, float] = {}  # of the versions that failed to load
        self._is_registry_down = False

    @property
    def _loaded_version(self) -> str | None:
        return manifest.version if (manifest := self._consumer.manifest) else None

    @property
    def has_load_failed(self) -> bool:
        """Whether the active model could not be loaded."""
        return bool(self._versions) and self._versions[0] in self._retry_times

    async def poll_registry(self) -> None:
        try:
            await self._read_versions()
            await self._load_preferred_version()
        except StoreUnavailable as error:  # loading a model reads the changes since its training
            self._consumer.head.record_failure(error)

    async def _read_versions(self) -> None:
        try:
            versions = await asyncio.to_thread(self._registry.list_fallback_versions)
            if not versions and not self._consumer.head.failure:
                await asyncio.to_thread(self._registry.require_present)
        except RegistryUnavailableError as error:
            if not self._is_registry_down:
                log.error("the model registry cannot be read", extra={"cause": str(error)})
            self._is_registry_down = True
        else:
            if versions != self._versions:
                self._retry_times.clear()
            self._versions, self._is_registry_down = versions, False

    async def _load_preferred_version(self) -> None:
        if self._consumer.head.failure:
            return
        for version in self._versions:
            if version == self._loaded_version or await self._try_load_version(version):
                return
        # If every bundle is damaged, or the registry is missing, the model in memory stays.
        if self._consumer.state is None or (self._loaded_version and not self._versions and await self._is_withdrawn()):
            await self._consumer.load_model(None)
            log.info("serving with no model")

    async def _is_withdrawn(self) -> bool:
        with suppress(RegistryUnavailableError):
            return await asyncio.to_thread(self._registry.is_model_withdrawn)
        return False

    async def _try_load_version(self, version: str) -> bool:
        if time.monotonic() < self._retry_times.get(version, 0):
            return False
        try:
            await self._consumer.load_model(await asyncio.to_thread(self._registry.fetch_bundle, version))
        except StoreUnavailable:
            raise
        except Exception as error:  # a fallback version may load, whatever the error
            log.error("a model could not be loaded", extra={"model_version": version, "cause": repr(error)})
            self._retry_times[version] = time.monotonic() + LOAD_RETRY_SECONDS
            return False
        self._retry_times.pop(version, None)
        log.info("serving a model", extra={"model_version": version})
        with suppress(StoreUnavailable):  # the trainer records it too, except that of release 0.1.0
            await asyncio.to_thread(self._store.record_has_models)
        return True
