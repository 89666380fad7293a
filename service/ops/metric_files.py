"""prometheus_client's multiprocess mode: each worker writes its own memory-mapped files, and any worker reads all."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from prometheus_client import Metric, values
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.multiprocess import MultiProcessCollector

MIN_FREE_BYTES = 2**20  # to add a series


class MetricFiles:
    def __init__(self, directory: Path) -> None:
        """Make the metrics that this process creates from now on use `directory`."""
        self.directory = directory
        directory.mkdir(parents=True, exist_ok=True)
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = str(directory)
        values.ValueClass = values.get_value_class()  # type: ignore[no-untyped-call]  # it was chosen at import

    def collect_metrics(self) -> Iterable[Metric]:
        """Return the metrics of all workers, including those that have exited."""
        return MultiProcessCollector(None, str(self.directory)).collect()  # type: ignore[no-untyped-call,no-any-return]


class SeriesCache[M: MetricWrapperBase](dict[tuple[str | int, ...], M | None]):
    """The series of `metric` by label values, which is faster than `labels()`. None if there is no space to add it."""

    def __init__(self, metric: M, files: MetricFiles) -> None:
        self._metric, self._directory = metric, files.directory

    def __missing__(self, label_values: tuple[str | int, ...]) -> M | None:
        with suppress(OSError, IndexError):  # IndexError: the library could not enlarge its file earlier
            # On a full disk, the first write to a mapped page would kill the process with SIGBUS.
            if shutil.disk_usage(self._directory).free >= MIN_FREE_BYTES:
                series = self[label_values] = self._metric.labels(*label_values)
                return series
        return None
