"""One training run, from locking to cleanup. On any outcome, the active model is intact and the run is recorded."""

import shutil
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from kithrec.errors import KithrecError
from kithrec.model.bundle import BundleError
from kithrec.model.manifest import Manifest
from kithrec.settings import Settings
from kithrec.store.errors import StoreUnavailable
from kithrec.store.registry import Registry
from kithrec.store.registry.errors import MissingModelsError
from kithrec.store.registry.records import Outcome, Run
from kithrec.store.store import Store
from kithrec.training.jobs.retention import must_replace, prune_models, prune_rejected_rows, trim_log
from kithrec.training.pipeline import NothingToLearnError, build_model

ProgressCallback = Callable[[str], None]

KILLED_CAUSE = "the trainer ended without a word: it was killed, ran out of memory or lost its machine"
HELD_CAUSE = "a rollback holds the active model"
HELD_BY_OTHER_STORE = "a rollback holds another store's model (give each store its own KITHREC_MODELS_URL)"
FORCED_CAUSE = "the active model held a user who was erased three weeks ago"


class NothingChangedError(KithrecError):
    """The store has not changed since the latest training."""


def train(
    settings: Settings,
    *,
    preset: str = "default",
    seed: int = 0,
    fresh: bool = False,
    if_changed: bool = False,
    report_progress: ProgressCallback = print,
) -> Run:
    def report_wait() -> None:
        report_progress("Waiting for an import to finish")

    with Store.open(settings) as store, store.lock_trainer(), _create_work_directory(settings) as work_directory:
        registry = Registry.open(settings, store)
        try:
            registry.require_present()
        except MissingModelsError as error:
            report_progress(f"Starting with no model, since {error.cause}")
        # While an import moves a store, its models appear to belong to another store.
        with store.lock_imports(report_wait):
            pass
        close_abandoned_runs(registry)
        prune_rejected_rows(settings.home)
        # Prune before training too, since a failed run's files may be what fills the disk.
        prune_models(store, registry, settings.keep_models)
        last_run = next(iter(registry.list_own_runs(1)), None)
        with _record_run(registry, store.store_id) as run:
            forced = must_replace(store, registry)
            with ThreadPoolExecutor(1) as executor:
                download = executor.submit(
                    lambda: None if forced else _download_active_model(registry, work_directory, report_progress)
                )
                if (
                    if_changed
                    and _is_up_to_date(last_run, store)
                    and (downloaded := download.result())
                    and downloaded.name == registry.find_own_active_version()
                ):
                    raise NothingChangedError("Nothing has changed since the last training.")
                report_progress("Reading the store")
                snapshot, active = store.read_snapshot_between_imports(report_wait), download.result()
            bundle_directory = work_directory / run.version
            manifest = build_model(
                snapshot,
                bundle_directory,
                version=run.version,
                preset=preset,
                seed=seed,
                scale=settings.rating_scale,
                active=active,
                fresh=fresh,
                report_progress=report_progress,
            )
            report_progress("Publishing the model")
            if registry.get_run(run.version) != run:  # a new lock holder marks running runs as failed
                raise KithrecError("the trainer's lock was lost with its connection, and another trainer took over")
            registry.publish_bundle(run.version, bundle_directory)
            run = run.model_copy(update={"manifest": manifest})
            registry.save_run(run)
            run = _finish_run(registry, run, *_promote_if_allowed(registry, manifest, forced))
        report_progress("Tidying up")
        if run.outcome == "promoted":
            store.record_has_models()
        prune_models(store, registry, settings.keep_models)
        trim_log(store, registry, settings.keep_models)
        try:
            store.database.vacuum_erased_data()
        except StoreUnavailable as error:  # the model is already active, and the next training retries
            report_progress(f"Could not vacuum: {error}")
        return run


def create_version_id(registry: Registry) -> str:
    while registry.get_run(version := f"{datetime.now(UTC):%Y%m%dT%H%M%SZ}"):
        time.sleep(0.1)
    return version


def close_abandoned_runs(registry: Registry) -> None:
    """Finish the run records that a killed trainer left open. The caller must hold the trainer lock."""
    for run in registry.list_runs():
        if run.outcome == "running" and not registry.is_foreign(run.version):
            _mark_interrupted(registry, run, KILLED_CAUSE)


def _mark_interrupted(registry: Registry, run: Run, cause: str) -> None:
    if run.outcome == "running":
        _finish_run(registry, run, "promoted" if run.version in registry.list_fallback_versions() else "failed", cause)


@contextmanager
def _create_work_directory(settings: Settings) -> Iterator[Path]:
    parent_directory = settings.home / "training"
    shutil.rmtree(parent_directory, ignore_errors=True)
    parent_directory.mkdir(parents=True)
    with TemporaryDirectory(dir=parent_directory, ignore_cleanup_errors=True) as work_directory:
        yield Path(work_directory)


@contextmanager
def _record_run(registry: Registry, store_id: int) -> Iterator[Run]:
    version = create_version_id(registry)
    run = Run(version=version, started_at=datetime.now(UTC), store_id=store_id)
    try:
        registry.save_run(run)
        yield run
    except NothingToLearnError, NothingChangedError:
        registry.delete_run(version)
        raise
    except BaseException as error:
        with suppress(KithrecError):  # a full disk may reject this write too; the next run then records it
            _mark_interrupted(registry, registry.get_run(version) or run, _describe_error(error))
        if isinstance(error, OSError | MemoryError):
            raise KithrecError(f"training failed: {_describe_error(error)}") from error
        raise


def _describe_error(error: BaseException) -> str:
    if isinstance(error, KeyboardInterrupt):
        return "the trainer was asked to stop"
    return str(error) if isinstance(error, KithrecError) else f"{type(error).__name__}: {error}"


def _download_active_model(registry: Registry, work_directory: Path, report_progress: ProgressCallback) -> Path | None:
    """Download the model that a newly started service would load."""
    for version in registry.list_fallback_versions():
        try:
            return registry.download_bundle(version, work_directory)
        except BundleError as error:
            report_progress(f"Passing over a model: {error}")
    return None


def _is_up_to_date(run: Run | None, store: Store) -> bool:
    return bool(run and run.outcome != "failed" and run.manifest and run.manifest.log_position == store.read_head())


def _promote_if_allowed(registry: Registry, manifest: Manifest, forced: bool) -> tuple[Outcome, str]:
    verdict = manifest.gate_result
    reason = verdict.reason
    if verdict.request_count:
        reason += f" (NDCG@10 {verdict.candidate_ndcg:.4f} against {verdict.active_ndcg:.4f}, "
        reason += f"on {verdict.request_count:,} requests)"
    if not verdict.passed:
        return "rejected", reason
    if forced:
        registry.promote_version(manifest.version, FORCED_CAUSE)
        return "promoted", FORCED_CAUSE
    if registry.promote_unless_pinned(manifest.version):
        return "promoted", reason
    return "held", HELD_CAUSE if registry.find_own_active_version() else HELD_BY_OTHER_STORE


def _finish_run(registry: Registry, run: Run, outcome: Outcome, cause: str) -> Run:
    run = run.model_copy(update={"outcome": outcome, "cause": cause, "finished_at": datetime.now(UTC)})
    registry.save_run(run)
    return run
