"""Formats the results as text tables or JSON."""

import os
import platform
from collections.abc import Iterator, Sequence
from dataclasses import asdict, astuple
from importlib.metadata import version

import orjson

from kithrec.benchmark.load_client import CONNECTION_COUNT
from kithrec.benchmark.processes import can_set_affinity
from kithrec.benchmark.results import BenchmarkResult
from kithrec.benchmark.targets import FULL_SIZE, evaluate_targets

Cell = str | float | None

TARGET_STATUSES = {True: "met", False: "MISSED", None: f"at {FULL_SIZE:,} ratings"}


def format_json(results: Sequence[BenchmarkResult]) -> bytes:
    document = {
        "kithrec": version("kithrec"),
        "python": platform.python_version(),
        "platform": platform.platform(),
        "cores": os.cpu_count(),
        "pinned": can_set_affinity(),
        "connections": CONNECTION_COUNT,
        "results": [asdict(result) for result in results],
        "targets": [asdict(target) for target in evaluate_targets(results)],
    }
    return orjson.dumps(document, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def format_text(results: Sequence[BenchmarkResult]) -> str:
    target_rows: list[list[Cell]] = [
        [target.measure, target.where, target.value, f"{target.bound} {target.target:.3g}", TARGET_STATUSES[target.met]]
        for target in evaluate_targets(results)
    ]
    affinity = "one core for the server and another for the load" if can_set_affinity() else "no pinning to cores"
    method = f"Routes were timed round-robin, over {CONNECTION_COUNT} connections, with {affinity}."
    return "\n\n".join(
        [
            *(section for result in results for section in _format_sections(result)),
            _format_table(["Target", "Where", "Measured", "", ""], target_rows),
            *([method] if any(result.reads or result.writes for result in results) else []),
        ]
    )


def _format_sections(result: BenchmarkResult) -> Iterator[str]:
    counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in result.counts.items())
    yield f"== {result.name} ==\n{counts}"
    if commands := result.commands:
        yield _format_table(
            ["Command", "s", "CPU s", "peak MB"], [[name, *astuple(timing)] for name, timing in commands.items()]
        )
    if result.serving:
        yield _format_table(["", "ready s", "1 worker MB", "2 workers MB"], [["serve", *astuple(result.serving)]])
    if rates := result.reads | result.other_reads | result.writes:
        header = ["Route", "requests/s", "p50 ms", "p99 ms", "server CPU µs", "client CPU µs", "requests"]
        yield _format_table(header, [[name, *astuple(rate)] for name, rate in rates.items()])
    if result.pauses:
        header = ["Bulk change", "longest read ms", "change s", "reads", "stale reads"]
        yield _format_table(header, [[name, *astuple(pause)] for name, pause in result.pauses.items()])
        yield _format_table(["serve", "ready s"], list(result.start_seconds.items()))


def _format_cell(cell: Cell) -> str:
    if cell is None or isinstance(cell, str):
        return cell or ""
    return f"{cell:,.0f}" if isinstance(cell, int) or cell >= 100 else f"{cell:.2f}"


def _format_table(header: Sequence[str], rows: Sequence[Sequence[Cell]]) -> str:
    lines = [[_format_cell(cell) for cell in row] for row in (header, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    alignments = ["<" if isinstance(cell, str) else ">" for cell in (rows or [header])[0]]
    return "\n".join(
        "  ".join(
            f"{cell:{alignment}{width}}" for cell, alignment, width in zip(line, alignments, widths, strict=True)
        ).rstrip()
        for line in lines
    )
