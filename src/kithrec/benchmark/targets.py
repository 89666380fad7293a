"""The project's speed targets. Machine speed varies, so most are ratios within one run."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from typing import Literal

from kithrec.benchmark import results as names
from kithrec.benchmark.results import BenchmarkResult

Bound = Literal["at most", "at least"]
Measurement = tuple[str, float, Bound, float]

FULL_SIZE = 10_000_000
MAX_PAUSE_MS = 250


@dataclass(frozen=True)
class Target:
    measure: str
    where: str
    value: float
    bound: Bound
    target: float
    met: bool | None  # None if the target applies only to a larger community


def evaluate_targets(results: Sequence[BenchmarkResult]) -> list[Target]:
    targets = []
    trained_results = [result for result in results if names.FIRST_TRAINING in result.commands]

    def add_targets(measurements: Iterator[Measurement], where: str, is_applicable: bool = True) -> None:
        for measure, value, bound, target in measurements:
            met = value <= target if bound == "at most" else value >= target
            targets.append(Target(measure, where, value, bound, target, met if is_applicable else None))

    for result in trained_results:
        add_targets(_measure_any_size(result), result.name)
        add_targets(_measure_full_size(result), result.name, result.counts["ratings"] >= FULL_SIZE)
    for result in results:
        add_targets(_measure_longest_pause(result), result.name)
    for first, second in permutations(trained_results, 2):
        if first.size == second.size and first.database == "PostgreSQL":
            add_targets(_compare_databases(first, second), first.size)
        if first.database == second.database and first.counts["ratings"] == 10 * second.counts["ratings"]:
            add_targets(
                _compare_sizes(first, second), f"{first.size} ÷ {second.name}", first.counts["ratings"] >= FULL_SIZE
            )
    return targets


def _measure_full_size(result: BenchmarkResult) -> Iterator[Measurement]:
    if peak_mb := result.commands[names.FIRST_TRAINING].peak_mb:
        yield "training memory, GB", peak_mb / 1000, "at most", 8
    if serving := result.serving:
        yield "ready, s", serving.ready_seconds, "at most", 20
        yield "memory that a second worker adds", serving.two_workers_mb / serving.one_worker_mb - 1, "at most", 1 / 3


def _measure_any_size(result: BenchmarkResult) -> Iterator[Measurement]:
    commands, reads, writes = result.commands, result.reads, result.writes
    if names.HELP in commands:
        yield "--help, s", commands[names.HELP].seconds, "at most", 0.3
    if names.NIGHTLY in commands:
        time_ratio = commands[names.NIGHTLY].seconds / commands[names.FIRST_TRAINING].seconds
        yield "nightly ÷ first training, time", time_ratio, "at most", 1 / 3
    if names.MIXED in writes:
        rate_ratio = names.MIXED_READ_RATIO * writes[names.MIXED].per_second / writes[names.MIXED_BASELINE].per_second
        yield "reads while a tenth are writes ÷ read-only, rate", rate_ratio, "at least", 0.7
    for name, rate in reads.items():
        if name != names.PLAIN:
            yield f"{name} ÷ plain, time", reads[names.PLAIN].per_second / rate.per_second, "at most", 5


def _measure_longest_pause(result: BenchmarkResult) -> Iterator[Measurement]:
    if result.pauses:
        name, pause = max(result.pauses.items(), key=lambda entry: entry[1].longest_read_ms)
        yield f"longest pause in reads ({name}), ms", pause.longest_read_ms, "at most", MAX_PAUSE_MS


def _compare_databases(postgres: BenchmarkResult, sqlite: BenchmarkResult) -> Iterator[Measurement]:
    if postgres.reads and sqlite.reads:
        yield "PostgreSQL ÷ SQLite, read rate", _get_read_rate_ratio(postgres, sqlite), "at least", 0.7


def _compare_sizes(large: BenchmarkResult, small: BenchmarkResult) -> Iterator[Measurement]:
    time_ratio = large.commands[names.FIRST_TRAINING].seconds / small.commands[names.FIRST_TRAINING].seconds
    yield "ten times the data, training time", time_ratio, "at most", 12
    if large.reads:
        yield "ten times the data, read rate", _get_read_rate_ratio(large, small), "at least", 0.6


def _get_read_rate_ratio(first: BenchmarkResult, second: BenchmarkResult) -> float:
    return first.reads[names.PLAIN].per_second / second.reads[names.PLAIN].per_second
