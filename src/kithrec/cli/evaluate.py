"""`kithrec evaluate`."""

import math
import os
import shutil
import signal
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from kithrec.cli.extras import require_torch
from kithrec.errors import KithrecError
from kithrec.training.evaluation.catalogue import KITHREC_MODELS, MODELS, PAPER_SETTINGS, SWEEPS, StudyConfig

if TYPE_CHECKING:
    from kithrec.community.snapshot import Snapshot
    from kithrec.settings import Settings

STUDY_OPTIONS = ("models", "seeds", "trials", "ablated", "sweeps", "run_all", "paper", "min_edges", "jobs")
BACKTEST_OPTIONS = ("until", "against", "columns", "retrain_days")
FULL_SEED_COUNT, FULL_TRIAL_COUNT = 5, 10
DATE = click.DateTime(["%Y-%m-%d"])


def _parse_paper_options(_: click.Context, __: click.Parameter, assignments: tuple[str, ...]) -> dict[str, float]:
    values = {}
    for name, _equals, text in (assignment.partition("=") for assignment in assignments):
        is_count = name in ("K", "epochs")
        try:
            values[name] = int(text) if is_count else float(text)
        except ValueError:
            values[name] = math.nan
        if name not in PAPER_SETTINGS or not is_count <= values[name] <= 1000:
            raise click.BadParameter(f"K and epochs take 1 to 1000, and gamma and tau 0 to 1000; not {name}={text}")
    return values


@click.command("evaluate")
@click.option(
    "-m",
    "--model",
    "models",
    type=click.Choice(MODELS, False),
    multiple=True,
    help="Only this model in the main table. Repeatable.",
)
@click.option(
    "--seeds", type=click.IntRange(1, 100), help="Repeats of each run, with new weights and negatives.  [default: 1]"
)
@click.option(
    "--tune",
    "trials",
    type=click.IntRange(0),
    help="Tuning trials for each baseline, on validation data.  [default: 0]",
)
@click.option(
    "--ablate",
    "ablated",
    type=click.Choice(KITHREC_MODELS),
    multiple=True,
    help="Add this model's ablations. Repeatable.",
)
@click.option(
    "--sweep",
    "sweeps",
    type=click.Choice(list(SWEEPS), False),
    multiple=True,
    help="Add a sweep of the paper preset; tau is the item margin. Repeatable.",
)
@click.option("--all", "run_all", is_flag=True, help="5 seeds, 10 trials, all ablations and sweeps. Takes hours.")
@click.option(
    "--paper",
    metavar="NAME=VALUE",
    multiple=True,
    callback=_parse_paper_options,
    help="Set the paper preset's K, gamma, tau or epochs. Repeatable.",
)
@click.option(
    "--min-edges",
    type=click.IntRange(0),
    default=2,
    show_default=True,
    help="Drop users with fewer trust edges. Use 0 where edges are rare.",
)
@click.option("--jobs", type=click.IntRange(1), help="Parallel runs.  [default: the cores, up to 4]")
@click.option("--since", type=DATE, metavar="DATE", help="Back-test instead: replay the ratings from this UTC day.")
@click.option("--until", type=DATE, metavar="DATE", help="End the back-test before this day.")
@click.option(
    "--against",
    type=click.Path(True, dir_okay=False, path_type=Path),
    help="Back-test your current system's lists too.",
)
@click.option("--column", "columns", metavar="FIELD=COLUMN", multiple=True, help="Name a column of the --against file.")
@click.option(
    "--retrain-days",
    type=click.IntRange(1),
    default=30,
    show_default=True,
    help="Days between trainings in the back-test.",
)
@click.option(
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    help="For the report and cached runs.  [default: KITHREC_HOME/evaluation]",
)
@click.option("--fresh", is_flag=True, help="Delete the cached runs, and do not resume.")
def run_evaluation(since: datetime | None, output: Path | None, fresh: bool, **options: Any) -> None:
    """Rerun the paper's experiments on the stored data, or back-test on its history.

    Prints tables, and writes JSON and an HTML page. To resume after an interruption, run the same command again.
    """
    from kithrec.settings import load_settings
    from kithrec.store.store import Store

    _reject_options(*((STUDY_OPTIONS, "does not go with --since") if since else (BACKTEST_OPTIONS, "needs --since")))
    require_torch()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings = load_settings()
    Store.open_existing(settings).close()  # before the output directory is created
    output_directory = output or settings.home / "evaluation"
    cache_directory = output_directory / "kithrec-runs"
    try:
        if fresh and cache_directory.exists():
            shutil.rmtree(cache_directory)
        cache_directory.mkdir(parents=True, exist_ok=True)
        if since:
            _run_backtest(settings, cache_directory, since, *(options[name] for name in BACKTEST_OPTIONS))
        else:
            _run_study(settings, cache_directory, _build_study_config(**options), options["min_edges"], options["jobs"])
    except OSError as error:
        raise KithrecError(f"The evaluation in {output_directory} stopped: {error}") from None


def _reject_options(names: tuple[str, ...], reason: str) -> None:
    context = click.get_current_context()
    for option in context.command.params:
        if option.name in names and context.get_parameter_source(option.name) != ParameterSource.DEFAULT:
            raise click.UsageError(f"{option.opts[-1]} {reason}.")


def _build_study_config(*, run_all: bool, seeds: int | None, trials: int | None, **options: Any) -> StudyConfig:
    defaults = (
        StudyConfig(seeds=FULL_SEED_COUNT, trials=FULL_TRIAL_COUNT, ablated=KITHREC_MODELS, sweeps=tuple(SWEEPS))
        if run_all
        else StudyConfig()
    )
    return StudyConfig(
        models=options["models"] or defaults.models,
        seeds=seeds or defaults.seeds,
        trials=defaults.trials if trials is None else trials,
        ablated=tuple(dict.fromkeys(options["ablated"])) or defaults.ablated,
        sweeps=tuple(dict.fromkeys(options["sweeps"])) or defaults.sweeps,
        paper=options["paper"],
    )


def _run_study(
    settings: Settings, cache_directory: Path, config: StudyConfig, min_edges: int, jobs: int | None
) -> None:
    from kithrec.training.evaluation.cache import load_or_compute
    from kithrec.training.evaluation.report.output import publish
    from kithrec.training.evaluation.report.sections import build_study_sections
    from kithrec.training.evaluation.split import Split, split_leave_one_out
    from kithrec.training.evaluation.study import Study
    from kithrec.training.evaluation.summary import summarise_study

    # The store can change during an interruption, so the split is cached until its study ends.
    split_path = cache_directory / f"unfinished-{min_edges}.npz"
    if split_path.exists():
        split_time = datetime.fromtimestamp(split_path.stat().st_mtime, UTC)
        click.echo(f"Resuming on the data as it stood at {split_time:%Y-%m-%d %H:%M} UTC. --fresh starts again.")
    split = Split(
        **load_or_compute(split_path, lambda: split_leave_one_out(_read_snapshot(settings), min_edges).to_arrays())
    )
    results = Study(split, config, cache_directory).execute(
        jobs or min(os.process_cpu_count() or 1, 4), _print_progress
    )
    summary = summarise_study(split, config, results)
    publish(summary, list(build_study_sections(summary)), cache_directory.parent / "report")
    split_path.unlink(missing_ok=True)


def _run_backtest(
    settings: Settings,
    cache_directory: Path,
    since: datetime,
    until: datetime | None,
    against: Path | None,
    columns: tuple[str, ...],
    retrain_days: int,
) -> None:
    from kithrec.training.evaluation.backtest import Backtest
    from kithrec.training.evaluation.history import History
    from kithrec.training.evaluation.incumbent import IncumbentLists
    from kithrec.training.evaluation.report.output import publish
    from kithrec.training.evaluation.report.sections import build_backtest_sections

    if until and until <= since:
        raise click.UsageError("--until must come after --since.")
    snapshot = _read_snapshot(settings)
    incumbent_lists = (
        IncumbentLists.read(against, dict(flag.partition("=")[::2] for flag in columns), snapshot) if against else None
    )
    start, end = (day.replace(tzinfo=UTC).timestamp() if day else math.inf for day in (since, until))
    history = History(snapshot, settings.rating_scale)
    summary = Backtest(history, start, end, retrain_days, cache_directory, click.echo).execute(incumbent_lists)
    publish(summary, list(build_backtest_sections(summary)), cache_directory.parent / "backtest")


def _read_snapshot(settings: Settings) -> Snapshot:
    from kithrec.store.store import Store

    with Store.open_existing(settings) as store:
        return store.read_snapshot()


def _print_progress(line: str) -> None:
    from tqdm import tqdm

    with tqdm.external_write_mode():
        click.echo(line)
