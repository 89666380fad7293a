"""Times the commands, in the order of a first deployment."""

from collections.abc import Callable, Collection
from pathlib import Path

from kithrec.benchmark import results as names
from kithrec.benchmark.installation import Installation
from kithrec.benchmark.results import BenchmarkResult
from kithrec.settings import Settings
from kithrec.store.registry import Registry

ProgressCallback = Callable[[str], None]

RECORD_KINDS = ("ratings", "trust", "items", "users", "blocks")


def time_commands(
    installation: Installation,
    input_directory: Path,
    parts: Collection[str],
    result: BenchmarkResult,
    report_progress: ProgressCallback,
) -> None:
    home = installation.home
    registry = Registry.open(Settings.model_construct(home=home))

    def time_command(
        name: str, *arguments: object, repeat_count: int = 1, until: Callable[[], object] | None = None
    ) -> None:
        report_progress(f"{result.name}: {name}")
        timings = [installation.run_command(*(arguments or name.split()), until=until) for _ in range(repeat_count)]
        result.commands[name] = sorted(timings, key=lambda timing: timing.seconds)[repeat_count // 2]

    if "commands" in parts:
        time_command(names.HELP, repeat_count=5)
        time_command("key")
        time_command("migrate")
    for kind in RECORD_KINDS:
        time_command(f"import {kind}", "import", kind, input_directory / f"{kind}.csv")
    time_command(names.FIRST_TRAINING, "train")
    if "nightly" in parts:
        time_command("import 1% new ratings", "import", "ratings", input_directory / "new-ratings.csv")
        time_command(names.NIGHTLY, "train")
    if "commands" in parts:
        time_command("models list")
        if "nightly" in parts:  # a rollback needs two models
            newest_version = registry.list_bundle_versions()[0]
            installation.run_command("models", "promote", newest_version)
            time_command("models rollback")
            time_command("models promote", "models", "promote", newest_version)
        for kind in RECORD_KINDS:
            time_command(f"export {kind}", "export", kind, home / "export.csv")
        time_command("schedule, until it has a plan", "schedule", until=registry.get_scheduler_state)
    if "demo" in parts:
        report_progress(f"{result.name}: demo")
        result.commands["demo, until it is ready"] = installation.time_demo()
    if "recommend" in parts:
        time_command("recommend --all", "recommend", "--all", home / "lists.jsonl")
    if "evaluate" in parts:
        time_command("evaluate")
