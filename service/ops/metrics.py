"""Prometheus metrics. Whichever worker is scraped reports on all of them."""

import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, get_args

from prometheus_client import Counter, Gauge, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample

from kithrec.ranking.pages import Page, PersonalisationLevel
from kithrec.service.ops.metric_files import MetricFiles, SeriesCache
from kithrec.store.errors import StoreUnavailable
from kithrec.store.registry import Registry
from kithrec.store.registry.errors import RegistryUnavailableError
from kithrec.store.registry.records import Outcome

BUCKETS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
WORKER_TIMEOUT_SECONDS = 10  # after its last health report, a worker counts as exited
REGISTRY_TIMEOUT_SECONDS = 20  # after its last successful read, the registry counts as down
DURATION_METRIC, DURATION_HELP = "kithrec_request_duration_seconds", "Time to answer a request"
# These two are stored but not published: a scrape derives other metrics from them.
PAGE_METRIC, HEALTH_METRIC = "pages", "worker_health"


class WorkerHealth(NamedTuple):
    report_time: float = 0  # epoch seconds
    lag: float = 0
    is_database_up: float = 1
    model_creation_time: float = 0  # epoch seconds; 0 with no model
    has_model_load_failed: float = 0


@dataclass
class StaticCollector(Collector):
    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


class Metrics:
    def __init__(self, directory: Path, registry: Registry) -> None:
        self._registry, self._files = registry, MetricFiles(directory / "metrics")
        labels = ["method", "route", "status"]
        durations = Histogram(DURATION_METRIC, DURATION_HELP, labels, buckets=BUCKETS, registry=None)
        self._durations = SeriesCache(durations, self._files)
        self._pages = SeriesCache(Counter(PAGE_METRIC, "", ["source", "stale"], registry=None), self._files)
        self._health = SeriesCache(Gauge(HEALTH_METRIC, "", ["field"], registry=None), self._files)
        self._pending_page_counts: dict[tuple[str, bool], int] = defaultdict(int)
        self._model_version: str | None = None
        self._training_metrics: list[Metric] = []
        self._registry_read_time = -math.inf

    def count_request(self, method: str, route: str, status: int, duration_seconds: float) -> None:
        if histogram := self._durations[method, route, status]:
            histogram.observe(duration_seconds)
        while self._pending_page_counts:
            label_values, page_count = self._pending_page_counts.popitem()
            if counter := self._pages[label_values]:
                counter.inc(page_count)

    def count_page(self, page: Page) -> None:
        """The next `count_request` stores the count, so that a batch of requests shares one call of the library."""
        self._pending_page_counts[page["source"], page["stale"]] += 1

    def report_health(self, health: WorkerHealth, model_version: str | None) -> None:
        for field_name, value in reversed(health._asdict().items()):  # `report_time` last, as it validates the others
            if gauge := self._health[field_name,]:
                gauge.set(value)
        self._model_version = model_version

    def read_registry(self) -> None:
        """Refresh the training metrics. It may block, so call it neither on the event loop nor during a scrape."""
        try:
            with suppress(StoreUnavailable):  # kithrec_database_up reports that
                self._registry.require_present()
            self._training_metrics, self._registry_read_time = list(self._read_training_metrics()), time.monotonic()
        except RegistryUnavailableError:
            self._registry_read_time = -math.inf

    def render_text(self) -> bytes:
        stored = {metric.name: metric for metric in self._files.collect_metrics()}
        samples = defaultdict(list, {name: metric.samples for name, metric in stored.items()})
        is_registry_up = time.monotonic() - self._registry_read_time < REGISTRY_TIMEOUT_SECONDS
        metrics = [
            stored.get(DURATION_METRIC, Metric(DURATION_METRIC, DURATION_HELP, "histogram")),
            *_summarize_pages(samples[PAGE_METRIC]),
            *_summarize_workers(samples[HEALTH_METRIC], self._model_version),
            GaugeMetricFamily("kithrec_registry_up", "Whether the model registry can be read", is_registry_up),
            *(self._training_metrics if is_registry_up else ()),
        ]
        return generate_latest(StaticCollector(metrics))

    def _read_training_metrics(self) -> Iterator[Metric]:
        runs = self._registry.list_runs(limit=2)
        is_running = bool(runs) and runs[0].outcome == "running"
        yield GaugeMetricFamily("kithrec_training_running", "Whether a training has started and not ended", is_running)
        last = next((run for run in runs if run.outcome != "running"), None)
        outcomes = GaugeMetricFamily("kithrec_last_training_outcome", "How the last training ended", labels=["outcome"])
        for outcome in get_args(Outcome):
            if outcome != "running":
                outcomes.add_metric([outcome], last is not None and last.outcome == outcome)
        yield outcomes
        if last:
            end_time = (last.finished_at or last.started_at).timestamp()
            yield GaugeMetricFamily("kithrec_last_training_timestamp_seconds", "When the last training ended", end_time)
        if due := self._registry.get_next_run_time():
            yield GaugeMetricFamily("kithrec_next_training_timestamp_seconds", "When the next is due", due.timestamp())


def _summarize_pages(samples: Sequence[Sample]) -> Iterator[Metric]:
    pages = CounterMetricFamily("kithrec_answers", "Pages served, by their source", labels=["source"])
    for source in get_args(PersonalisationLevel):
        pages.add_metric([source], sum(sample.value for sample in samples if sample.labels["source"] == source))
    yield pages
    stale_count = sum(sample.value for sample in samples if sample.labels["stale"] == "True")
    yield CounterMetricFamily("kithrec_stale_answers", "Pages marked stale", stale_count)


def _summarize_workers(samples: Sequence[Sample], model_version: str | None) -> Iterator[Metric]:
    fields_by_pid: dict[str, dict[str, float]] = defaultdict(dict)
    for sample in samples:
        fields_by_pid[sample.labels["pid"]][sample.labels["field"]] = sample.value
    now, reports = time.time(), (WorkerHealth(**fields) for fields in fields_by_pid.values())
    workers = [health for health in reports if now - health.report_time < WORKER_TIMEOUT_SECONDS]
    yield GaugeMetricFamily("kithrec_workers", "Workers that are running", len(workers))
    lag = max((health.lag for health in workers), default=0)
    yield GaugeMetricFamily("kithrec_change_log_lag", "Log positions that the slowest worker has yet to apply", lag)
    is_up = all(health.is_database_up for health in workers)
    yield GaugeMetricFamily("kithrec_database_up", "Whether every worker can read and write the database", is_up)
    has_failed = any(health.has_model_load_failed for health in workers)
    yield GaugeMetricFamily("kithrec_model_load_failed", "Whether a worker could not load the active model", has_failed)
    age = GaugeMetricFamily("kithrec_model_age_seconds", "Age of the oldest model being served")
    if creation_times := [health.model_creation_time for health in workers if health.model_creation_time]:
        age.add_metric([], now - min(creation_times))
    yield age
    info = GaugeMetricFamily("kithrec_model_info", "The model being served", labels=["version"])
    if model_version:
        info.add_metric([model_version], 1)
    yield info
