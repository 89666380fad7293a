"""A study: tune the baselines, then run every entry once per seed."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from kithrec.training.evaluation.cache import Arrays, compute_cache_key, load_or_compute, load_result
from kithrec.training.evaluation.catalogue import MODELS, SEARCH_SPACES, SERVED, Entry, StudyConfig
from kithrec.training.evaluation.metrics import PRIMARY_METRIC, compute_metric
from kithrec.training.evaluation.process_pool import map_in_processes
from kithrec.training.evaluation.split import Split
from kithrec.training.evaluation.tuning import Trial, tune_hyperparameters

Run = tuple[Entry, int]  # with its seed


@dataclass(frozen=True)
class StudyResults:
    entries: Sequence[tuple[Entry, Sequence[Arrays]]]  # each seed's "ranks" [2, users] and "seconds"
    trials: Mapping[str, Sequence[Trial]]


@dataclass(frozen=True)
class Study:
    """`tune` and `run` execute in worker processes, and import torch or FAISS lazily, so the parent loads neither."""

    split: Split
    config: StudyConfig
    output_directory: Path

    def execute(self, process_count: int, report_progress: Callable[[str], None]) -> StudyResults:
        trials = {}
        baselines = [model for model in SEARCH_SPACES if model in self.config.models and self.config.trials]
        for model, trials[model] in map_in_processes(self.tune, baselines, process_count, "Tuning"):
            report_progress(f"Tuned {model}: {trials[model][0][0]}")
        entries = list(self.config.list_entries({model: tried[0][0] for model, tried in trials.items()}))
        seeds = range(self.config.seeds)
        # Entries with equal settings share their runs. The slowest models start first, to balance the workers.
        runs = {self.get_result_path(entry, seed): (entry, seed) for seed in seeds for entry in reversed(entries)}
        pending = sorted(
            (runs[path] for path in runs if not path.exists()), key=lambda run: -MODELS.index(run[0].model)
        )
        report_progress(f"Runs: {len(pending)} to do, {len(runs) - len(pending)} done before")
        for served in False, True:
            tasks = [run for run in pending if (run[0].model == SERVED) == served]
            for (entry, seed), result in map_in_processes(self.run, tasks, process_count, "Evaluating"):
                name = entry.name if entry.section in ("models", entry.name) else f"{entry.section} {entry.name}"
                quality = compute_metric(PRIMARY_METRIC, result["ranks"][0]).mean()
                report_progress(f"{name}, seed {seed}: {PRIMARY_METRIC} {quality:.4f} in {result['seconds']:.0f} s")
        return StudyResults(
            [(entry, [load_result(self.get_result_path(entry, seed)) for seed in seeds]) for entry in entries], trials
        )

    def tune(self, baseline: str) -> list[Trial]:
        def run_trial(settings: dict[str, float]) -> Arrays:
            from kithrec.training.evaluation.torch_models import fit_baseline

            return {"quality": np.array(fit_baseline(self.split, baseline, settings, seed=0)[1])}

        def evaluate_settings(settings: dict[str, float]) -> float:
            return float(
                load_or_compute(self._get_cache_path(baseline, settings, "trial"), lambda: run_trial(settings))[
                    "quality"
                ]
            )

        return tune_hyperparameters(SEARCH_SPACES[baseline], evaluate_settings, self.config.trials)

    def run(self, run: Run) -> Arrays:
        return load_or_compute(self.get_result_path(*run), lambda: self._compute_ranks(*run))

    def get_result_path(self, entry: Entry, seed: int) -> Path:
        return self._get_cache_path(entry.model, entry.settings, f"seed{seed}")

    def _compute_ranks(self, entry: Entry, seed: int) -> Arrays:
        started = time.monotonic()
        if entry.model == SERVED:
            from kithrec.training.evaluation.served import compute_served_ranks

            ranks = compute_served_ranks(self.split, entry.settings["trust"], seed)
        else:
            from kithrec.training.evaluation.torch_models import compute_torch_ranks

            ranks = compute_torch_ranks(self.split, entry.model, entry.settings, seed)
        return {"ranks": ranks, "seconds": np.array(time.monotonic() - started)}

    def _get_cache_path(self, model: str, settings: Mapping[str, Any], kind: str) -> Path:
        return self.output_directory / self._data_key / f"{model}-{compute_cache_key(settings)}-{kind}.npz"

    @cached_property
    def _data_key(self) -> str:
        return compute_cache_key(*self.split.to_arrays().values())
