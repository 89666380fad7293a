"""`kithrec train` and `kithrec schedule`."""

import os
import signal
import time
from threading import Event, Thread
from typing import TYPE_CHECKING

import click

from kithrec.cli.extras import require_torch

if TYPE_CHECKING:
    from kithrec.store.registry.records import Run

OUTCOME_MESSAGES = {
    "promoted": "Model {version} is live: {cause}",
    "rejected": "Model {version} was rejected, and the active model stays: {cause}",
    "held": "Model {version} is ready, but {cause}. To make it live: kithrec models promote {version}",
}


@click.command("train")
@click.option(
    "--preset",
    type=click.Choice(["default", "paper"]),
    default="default",
    help="`paper` trains the paper's model as written.",
)
@click.option("--fresh", is_flag=True, help="Do not start from an earlier model.")
@click.option(
    "--seed",
    type=click.IntRange(0, 2**31 - 1),
    default=0,
    help="On one kind of CPU, the same seed, data and earlier model give the same model, with any number of threads.",
)
@click.option("--if-changed", is_flag=True, help="Do nothing, and exit 0, if there is nothing new to learn.")
def train_model(preset: str, fresh: bool, seed: int, if_changed: bool) -> None:
    """Train, check and publish a model.

    Exits 0 also when the quality gate keeps the old model, and 75 when another training is running.
    """
    from kithrec.training.torch_process.client import run_secondary_rank, start_torch_process

    require_torch()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if "WORLD_SIZE" in os.environ and os.environ.get("RANK", "0") != "0":  # set by torchrun
        run_secondary_rank()
    else:
        with start_torch_process():  # first, so that torch loads meanwhile
            _train_and_report(preset, fresh, seed, if_changed)


def _train_and_report(preset: str, fresh: bool, seed: int, if_changed: bool) -> None:
    from kithrec.settings import load_settings
    from kithrec.store.errors import TrainerBusy
    from kithrec.training.jobs import run
    from kithrec.training.pipeline import NothingToLearnError

    start_time = time.monotonic()

    def report_progress(line: str) -> None:
        click.echo(f"[{time.monotonic() - start_time:5.0f} s] {line}")

    try:
        _print_run(
            run.train(
                load_settings(),
                preset=preset,
                seed=seed,
                fresh=fresh,
                if_changed=if_changed,
                report_progress=report_progress,
            )
        )
    except (NothingToLearnError, run.NothingChangedError) as error:
        if not if_changed:
            raise
        click.echo(error)
    except TrainerBusy as error:
        click.echo(f"Error: {error}", err=True)
        raise SystemExit(os.EX_TEMPFAIL) from None


def _print_run(run: Run) -> None:
    if manifest := run.manifest:
        counts = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in manifest.counts.items())
        click.echo(f"\nData: {counts}\nRating scale: {manifest.rating_scale}")
        if manifest.quality:
            click.echo("NDCG@10 on validation data:")
        for name, ndcg in manifest.quality.items():
            click.echo(f"  {name:<24}{ndcg:.4f}")
    click.echo(OUTCOME_MESSAGES[run.outcome].format(version=run.version, cause=run.cause))


@click.command("schedule")
def start_scheduler() -> None:
    """Retrain on a cron schedule, by default nightly.

    KITHREC_SCHEDULE is a cron expression in UTC, by default "0 3 * * *".
    """
    from logging.config import dictConfig

    from kithrec.service.ops.logs import create_log_config
    from kithrec.settings import load_settings
    from kithrec.training.jobs.schedule import run_schedule

    require_torch()
    dictConfig(create_log_config(quiet=False))
    stop_event = Event()
    for signal_number in (signal.SIGTERM, signal.SIGINT):
        # A handler can interrupt `stop_event.wait` while it holds the event's lock, so another thread sets it.
        signal.signal(signal_number, lambda *_: Thread(target=stop_event.set).start())
    run_schedule(load_settings(), stop_event)
