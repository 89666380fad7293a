"""The scheduler, which decides when to train and when to retry."""

import logging
import os
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from threading import Event

from cronsim import CronSim, CronSimError

from kithrec.community.snapshot import LogPosition
from kithrec.errors import KithrecError
from kithrec.model.bundle import BundleError
from kithrec.settings import Settings
from kithrec.store.errors import TrainerBusy, WriteRefused
from kithrec.store.registry import Registry
from kithrec.store.registry.errors import ForeignModelError
from kithrec.store.registry.records import Outcome, Run, SchedulerState
from kithrec.store.store import Store
from kithrec.training.jobs.retention import list_expired_versions, must_replace, prune_rejected_rows
from kithrec.training.jobs.run import close_abandoned_runs, create_version_id
from kithrec.training.jobs.trainer_process import run_trainer

POLL_SECONDS = 3.0
MAX_WRITE_PAUSE_WAIT = timedelta(minutes=5)  # the first training waits at most this long for a pause in writes
BUSY_RETRY_DELAY = timedelta(seconds=30)
INITIAL_BACKOFF = timedelta(minutes=5)  # doubles with each failure, capped at the next scheduled run
AUDIT_INTERVAL = timedelta(hours=1)  # between checks for erased users in the retained models

log = logging.getLogger("kithrec.schedule")


def get_next_due_time(expression: str, after: datetime) -> datetime:
    try:
        return next(CronSim(expression, after.astimezone(UTC)))
    except (CronSimError, StopIteration) as error:
        cause = str(error) or "It never comes"
        raise KithrecError(f"KITHREC_SCHEDULE: {expression!r} is no usable cron expression. {cause}") from None


def run_schedule(settings: Settings, stop: Event) -> None:
    """Run scheduled trainings until `stop` is set. Survives database and registry outages."""
    get_next_due_time(settings.schedule, datetime.now(UTC))
    with Store.open(settings) as store:
        scheduler = Scheduler(settings, store, Registry.open(settings, store), stop)
        log.info("scheduling trainings at %r, in UTC", settings.schedule)
        while not stop.is_set():
            try:
                scheduler.step(datetime.now(UTC))
            except KithrecError as error:
                log.warning("%s", error)
            stop.wait(POLL_SECONDS)
    log.info("stopped")


class Scheduler:
    def __init__(self, settings: Settings, store: Store, registry: Registry, stop: Event) -> None:
        self._settings, self._store, self._registry, self._stop = settings, store, registry, stop
        self._failure_count = 0
        self._not_before = self._next_audit = datetime.min.replace(tzinfo=UTC)
        self._must_replace = False
        self._verified_versions: list[str] = []  # the last fallback list that contained a usable model
        self._refused_versions: set[str] = set()  # each is logged once
        self._previous_head: LogPosition | None = None  # the change log's head at the previous step
        self._trained_head: LogPosition | None = None  # the head at the last training that did not fail
        self._waiting_since: datetime | None = None

    def step(self, now: datetime) -> None:
        with suppress(WriteRefused):  # model pruning must continue when the disk is full
            self._store.synchronize_restrictions()
            self._store.database.purge_erased_data()
        self._close_abandoned_runs()
        if now >= self._next_audit:
            self._enforce_retention(now)
        state = self._registry.get_scheduler_state()
        state = self._schedule_next_run(state.last_due if state else now, state)
        if now >= self._not_before and (reason := self._find_training_reason(state, now)):
            self._train(reason, now)

    def _get_last_outcome(self) -> Outcome | None:
        return next((run.outcome for run in self._registry.list_own_runs(1)), None)

    def _close_abandoned_runs(self) -> None:
        if any(run.outcome == "running" for run in self._registry.list_runs(1)):
            with suppress(TrainerBusy), self._store.lock_trainer():
                close_abandoned_runs(self._registry)

    def _enforce_retention(self, now: datetime) -> None:
        """Delete expired models that contain erased users, independently of the schedule and of training outcomes."""
        prune_rejected_rows(self._settings.home)
        with suppress(TrainerBusy):
            if versions := list_expired_versions(self._store, self._registry):
                with self._store.lock_trainer():
                    self._registry.delete_versions(versions)
                log.warning("removed models that may hold an erased user: %s", ", ".join(versions))
            self._must_replace = must_replace(self._store, self._registry)
            self._next_audit = now + AUDIT_INTERVAL

    def _schedule_next_run(self, last_due: datetime, stored: SchedulerState | None = None) -> SchedulerState:
        state = SchedulerState(last_due=last_due, next_run=get_next_due_time(self._settings.schedule, last_due))
        if state != stored:
            self._registry.save_scheduler_state(state)
            log.info("the next run is due at %s", state.next_run.isoformat())
        return state

    def _find_training_reason(self, state: SchedulerState, now: datetime) -> str | None:
        if state.next_run <= now:
            return f"a run was due at {state.next_run.isoformat()}"
        if self._must_replace:
            return "the active model may hold an erased user"
        head, previous_head = self._store.read_head(), self._previous_head
        self._previous_head = head
        if head != self._trained_head and head.position and not self._store.is_importing() and not self._has_model():
            self._waiting_since = self._waiting_since or now
            if head == previous_head or now - self._waiting_since >= MAX_WRITE_PAUSE_WAIT:
                return "there is data and no model"
        return None

    def _has_model(self) -> bool:
        """A model that is corrupt, has another format or belongs to another store does not count."""
        fallback_versions = self._registry.list_fallback_versions()
        if fallback_versions and fallback_versions == self._verified_versions:
            return True
        for version in fallback_versions:
            try:
                self._registry.verify_bundle(version)
            except BundleError as error:
                if version not in self._refused_versions:
                    log.warning("%s", error)
                self._refused_versions.add(version)
                if not isinstance(error, ForeignModelError):
                    return False
            else:
                self._verified_versions = fallback_versions
                return True
        return False

    def _train(self, reason: str, now: datetime) -> None:
        log.info("training: %s", reason)
        head, started = self._store.read_head(), datetime.now(UTC)
        status = run_trainer(self._get_active_preset(), self._stop)
        duration = datetime.now(UTC) - started
        self._waiting_since = None
        if status != 0 and self._stop.is_set():
            self._close_abandoned_runs()  # the run stays due, and is retried at the next start
        elif status == os.EX_TEMPFAIL:
            self._not_before = now + BUSY_RETRY_DELAY
        elif status != 0:
            self._back_off(f"the trainer ended with status {status}", now + duration)
            self._record_failure(started, status)
        else:
            self._trained_head, self._must_replace = head, False
            self._schedule_next_run(now)
            if self._get_last_outcome() in ("rejected", "held") and not self._has_model():
                self._back_off("there is still no sound model", now + duration)
            else:
                self._failure_count = 0

    def _record_failure(self, started: datetime, status: int) -> None:
        self._close_abandoned_runs()
        if all(run.started_at < started for run in self._registry.list_runs(1)):
            cause = f"the trainer ended with status {status} before it began; the scheduler's log says why"
            version, now = create_version_id(self._registry), datetime.now(UTC)
            run = Run(version=version, started_at=started, finished_at=now, outcome="failed", cause=cause)
            self._registry.save_run(run.model_copy(update={"store_id": self._store.store_id}))

    def _back_off(self, cause: str, now: datetime) -> None:
        delay = INITIAL_BACKOFF * 2 ** min(self._failure_count, 10)
        self._not_before = min(now + delay, get_next_due_time(self._settings.schedule, now))
        self._failure_count += 1
        log.error("%s; no training before %s", cause, self._not_before.isoformat())

    def _get_active_preset(self) -> str:
        run = self._registry.get_run(active) if (active := self._registry.find_own_active_version()) else None
        return run.manifest.preset if run and run.manifest else "default"
