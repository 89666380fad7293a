"""Runs the benchmark's parts in order."""

import time
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from kithrec.benchmark import results as names
from kithrec.benchmark import workloads
from kithrec.benchmark.commands import ProgressCallback, time_commands
from kithrec.benchmark.community import Community, CommunitySize, write_community
from kithrec.benchmark.installation import Installation, Server, create_temporary_database
from kithrec.benchmark.load_client import LoadResult, generate_load
from kithrec.benchmark.pauses import measure_pauses
from kithrec.benchmark.processes import CLIENT_CORE, SERVER_CORE, get_proportional_megabytes, pin_to_core
from kithrec.benchmark.results import BenchmarkResult, RouteMetrics, ServerMetrics
from kithrec.benchmark.workloads import Workloads

ROUND_COUNT = 5
WARM_UP_SIZE = CommunitySize(10_000)


@dataclass(frozen=True)
class BenchmarkConfig:
    sizes: Mapping[str, int]  # rating counts by size name
    postgres_url: str | None
    parts: Collection[str]
    routes: Collection[str]  # substrings that select routes by name; empty selects all
    seconds: float  # the duration of the load on each route
    warm_up: bool
    output_directory: Path | None  # if set, keeps the CSV files, the SQLite databases and the models


@dataclass(frozen=True)
class BenchmarkCase:
    community: Community
    installation: Installation
    result: BenchmarkResult


def run_benchmark(config: BenchmarkConfig, results: list[BenchmarkResult], report_progress: ProgressCallback) -> None:
    """Append to `results` incrementally, so that a failure late in a long run does not lose them."""
    with ExitStack() as stack:
        directory = config.output_directory or Path(
            stack.enter_context(TemporaryDirectory(prefix="kithrec-benchmark-"))
        )

        def create_installation(home: Path, database: str) -> Installation:
            if database == "PostgreSQL" and config.postgres_url:
                return Installation(home, stack.enter_context(create_temporary_database(config.postgres_url)))
            return Installation(home)

        cases = []
        for name, ratings in config.sizes.items():
            databases = ["SQLite", "PostgreSQL"] if config.postgres_url else ["SQLite"]
            installations = {
                database: create_installation(directory / name / database, database) for database in databases
            }
            report_progress(f"Generating the {name} community")
            community = write_community(CommunitySize(ratings), directory / name)
            for database, installation in installations.items():
                cases.append(
                    BenchmarkCase(
                        community, installation, BenchmarkResult(name, database, CommunitySize(ratings).counts)
                    )
                )
        has_other_parts = bool(set(config.parts) - {"pauses"})
        if config.warm_up:
            report_progress("Warming up, so that no compiling is timed")
            _warm_up(directory / "warm-up")
        for case in cases:
            results.append(case.result)
            if has_other_parts:
                time_commands(case.installation, case.community.directory, config.parts, case.result, report_progress)
            if "workers" in config.parts:
                report_progress(f"{case.result.name}: serve, with one worker and with two")
                case.result.serving = _measure_worker_memory(case, config.seconds)
        if {"reads", "writes"} & set(config.parts):
            _time_routes(cases, config, report_progress)
        for case in cases if "pauses" in config.parts else []:
            database = case.result.database
            installation = create_installation(case.community.directory / f"{database}-pauses", database)
            measure_pauses(installation, case.community, case.result, report_progress)


def _warm_up(directory: Path) -> None:
    write_community(WARM_UP_SIZE, directory)
    installation = Installation(directory / "home")
    installation.run_command("import", "trust", directory / "trust.csv")
    for name in ("ratings.csv", "new-ratings.csv"):
        installation.run_command("import", "ratings", directory / name)
        installation.run_command("train")
    with installation.run_server():
        pass


def _measure_worker_memory(case: BenchmarkCase, seconds: float) -> ServerMetrics:
    def measure_server(worker_count: int) -> tuple[float, float]:
        with case.installation.run_server(worker_count) as server:
            # /readyz succeeds with one worker, so wait as long again for each other one.
            time.sleep((worker_count - 1) * server.ready_seconds)
            # Include writes, because each worker copies the memory pages that they modify.
            workload = workloads.build_mixed_workloads(case.community, f"{worker_count} workers")[names.MIXED]
            for _ in range(4 * ROUND_COUNT):
                generate_load(server, workload, seconds / ROUND_COUNT)
            return server.ready_seconds, get_proportional_megabytes(server.pid)

    return ServerMetrics(*measure_server(1), measure_server(2)[1])


def _time_routes(cases: Sequence[BenchmarkCase], config: BenchmarkConfig, report_progress: ProgressCallback) -> None:
    with ExitStack() as stack:
        with pin_to_core(SERVER_CORE):
            servers = [stack.enter_context(case.installation.run_server()) for case in cases]
        stack.enter_context(pin_to_core(CLIENT_CORE))
        pairs = list(zip(cases, servers, strict=True))
        for case, server in pairs:
            workloads.require_personal_page(case.community, server)
        if "reads" in config.parts:
            report_progress("Timing reads")
            reads = [(server, workloads.build_read_workloads(case.community, server)) for case, server in pairs]
            for case, rates in zip(cases, _measure_round_robin(reads, config), strict=True):
                case.result.reads = rates
            other_reads = [(server, workloads.build_other_read_workloads(case.community)) for case, server in pairs]
            for case, rates in zip(cases, _measure_round_robin(other_reads, config), strict=True):
                case.result.other_reads = rates
        if "writes" in config.parts:
            report_progress("Timing writes")
            for build_workloads in (
                workloads.build_mixed_workloads,
                workloads.build_write_workloads,
                workloads.build_erasure_workloads,
            ):
                writes = [(server, build_workloads(case.community)) for case, server in pairs]
                for case, rates in zip(cases, _measure_round_robin(writes, config), strict=True):
                    case.result.writes |= rates


def _measure_round_robin(
    loads: Sequence[tuple[Server, Workloads]], config: BenchmarkConfig
) -> list[dict[str, RouteMetrics]]:
    """Interleave servers and routes in short rounds, so that drift in the machine's speed affects all equally."""
    route_names = [name for name in loads[0][1] if _is_route_selected(name, config.routes)]
    rounds: list[dict[str, list[LoadResult]]] = [defaultdict(list) for _ in loads]
    for _ in range(1 + ROUND_COUNT):
        for name in route_names:
            for (server, requests), rounds_by_route in zip(loads, rounds, strict=True):
                rounds_by_route[name].append(generate_load(server, requests[name], config.seconds / ROUND_COUNT))
    return [{name: _summarise_rounds(rounds_by_route[name]) for name in route_names} for rounds_by_route in rounds]


def _is_route_selected(name: str, substrings: Collection[str]) -> bool:
    """Always select plain reads, which are the baseline, and the POST whose rows a selected DELETE removes."""
    return (
        not substrings
        or name.startswith(names.PLAIN)
        or any(text in name or text in name.replace("POST", "DELETE") for text in substrings)
    )


def _summarise_rounds(rounds: Sequence[LoadResult]) -> RouteMetrics:
    """The first round is a warm-up and is discarded, unless it exhausted the workload."""
    rounds = [result for result in rounds[1:] if result.latencies] or rounds[:1]
    latencies = np.concatenate([result.latencies for result in rounds])
    p50, p99 = (1e3 * np.quantile(latencies, [0.5, 0.99])).tolist()
    return RouteMetrics(
        per_second=median(len(result.latencies) / result.seconds for result in rounds),
        p50_ms=p50,
        p99_ms=p99,
        server_cpu_us=1e6 * sum(result.server_cpu for result in rounds) / len(latencies),
        client_cpu_us=1e6 * sum(result.client_cpu for result in rounds) / len(latencies),
        requests=len(latencies),
    )
