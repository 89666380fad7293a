import os
import shutil
import time
from types import SimpleNamespace

import pytest
from prometheus_client import values

from kithrec.service.ops import metrics as metrics_module
from kithrec.service.ops.metrics import Metrics, WorkerHealth
from kithrec.settings import Settings
from kithrec.store.registry import Registry


@pytest.fixture
def metrics(tmp_path, monkeypatch):
    """Metrics sets these two globals, which monkeypatch restores."""
    monkeypatch.setitem(os.environ, "PROMETHEUS_MULTIPROC_DIR", "")
    monkeypatch.setattr(values, "ValueClass", values.ValueClass)
    yield Metrics(tmp_path, Registry.open(Settings(home=tmp_path)))
    values.close_all_multiprocess_files()


def test_a_registry_that_has_stopped_responding_is_reported_as_down(metrics, monkeypatch):
    metrics.read_registry()
    assert b"kithrec_registry_up 1" in metrics.render_text() and b"kithrec_training_running 0" in metrics.render_text()
    monkeypatch.setattr(metrics_module, "REGISTRY_TIMEOUT_SECONDS", 0)
    assert b"kithrec_registry_up 0" in metrics.render_text() and b"training_running" not in metrics.render_text()


def test_a_full_disk_loses_only_the_counts_of_new_series(metrics, monkeypatch):
    metrics.count_request("GET", "/", 200, 0.1)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        metrics.count_request("GET", "/", 404, 0.1)
        metrics.count_request("GET", "/", 200, 0.1)
    metrics.count_request("GET", "/", 500, 0.1)
    counts = [line.partition(b"status=")[2] for line in metrics.render_text().splitlines() if b"_count{" in line]
    assert counts == [b'"200"} 2.0', b'"500"} 1.0']


def test_pages_are_counted_by_source_and_staleness_and_only_kithrec_metrics_are_published(metrics):
    for source, is_stale in (("trust", False), ("trust", False), ("trust", True), ("popular", True)):
        metrics.count_page({"source": source, "stale": is_stale})
    metrics.count_request("GET", "/", 200, 0.1)
    metrics.report_health(WorkerHealth(report_time=time.time()), None)
    lines = {line for line in metrics.render_text().decode().splitlines() if not line.startswith("#")}
    assert lines > {
        'kithrec_answers_total{source="personal"} 0.0',
        'kithrec_answers_total{source="popular"} 1.0',
        'kithrec_answers_total{source="trust"} 3.0',
        "kithrec_stale_answers_total 2.0",
    }
    assert all(line.startswith("kithrec_") for line in lines)


@pytest.mark.parametrize(("age_seconds", "expected_workers", "expected_lag"), [(0, 1, 7), (60, 0, 0)])
def test_a_worker_counts_only_while_it_reports(metrics, age_seconds, expected_workers, expected_lag):
    metrics.report_health(WorkerHealth(report_time=time.time() - age_seconds, lag=7), None)
    text = metrics.render_text().decode()
    assert f"kithrec_workers {expected_workers}.0" in text and f"kithrec_change_log_lag {expected_lag}.0" in text
