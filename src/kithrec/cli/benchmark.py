"""`kithrec benchmark`."""

import signal
import time
from pathlib import Path
from typing import BinaryIO

import click

from kithrec.cli.extras import require_torch

SIZES = {"tiny": 10_000, "small": 100_000, "medium": 1_000_000, "large": 10_000_000}
DEFAULT_PARTS = ("commands", "nightly", "demo", "recommend", "workers", "reads", "writes", "pauses")


@click.command("benchmark")
@click.option(
    "--size",
    "sizes",
    type=click.Choice(list(SIZES)),
    multiple=True,
    default=["small"],
    help="10,000, 100,000 (the default), 1 million or 10 million ratings. Repeat it to compare a size with the next.",
)
@click.option(
    "--postgres",
    "postgres_url",
    metavar="URL",
    help="Also time PostgreSQL, in a database that is created there and dropped.",
)
@click.option(
    "--only",
    "parts",
    type=click.Choice([*DEFAULT_PARTS, "evaluate"]),
    multiple=True,
    default=DEFAULT_PARTS,
    help="What to time after importing and training; repeatable. By default, all but the slow `evaluate`.",
)
@click.option(
    "--route", "routes", metavar="TEXT", multiple=True, help="Time only routes whose name contains this text."
)
@click.option(
    "--seconds",
    type=click.FloatRange(0.01, 600),
    default=1.0,
    show_default=True,
    help="Duration of the load on each route.",
)
@click.option("--warm-up/--no-warm-up", default=True, help="Train and serve once first, so that no compiling is timed.")
@click.option(
    "--json", "json_file", type=click.File("wb", lazy=False), help="Also write the results here; - for only JSON."
)
@click.option(
    "--keep",
    "output_directory",
    type=click.Path(path_type=Path),
    help="Work in this new directory and keep it, for profiling.",
)
def measure_performance(
    sizes: tuple[str, ...],
    postgres_url: str | None,
    parts: tuple[str, ...],
    routes: tuple[str, ...],
    seconds: float,
    warm_up: bool,
    json_file: BinaryIO | None,
    output_directory: Path | None,
) -> None:
    """Time the commands and routes on generated communities.

    It works in a temporary directory, and never touches your database or models.
    """
    if output_directory and output_directory.exists():
        raise click.BadParameter(f"{output_directory} exists already", param_hint="--keep")
    require_torch()

    from kithrec.benchmark import report
    from kithrec.benchmark.results import BenchmarkResult
    from kithrec.benchmark.run import BenchmarkConfig, run_benchmark

    start_time = time.monotonic()

    def report_progress(line: str) -> None:
        click.echo(f"[{time.monotonic() - start_time:5.0f} s] {line}", err=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that servers and databases are still removed
    rating_counts = {name: ratings for name, ratings in SIZES.items() if name in sizes}
    results: list[BenchmarkResult] = []
    try:
        run_benchmark(
            BenchmarkConfig(rating_counts, postgres_url, parts, routes, seconds, warm_up, output_directory),
            results,
            report_progress,
        )
    finally:
        if results and json_file:
            json_file.write(report.format_json(results))
        if results and not (json_file and json_file.name == "<stdout>"):
            click.echo(report.format_text(results))
