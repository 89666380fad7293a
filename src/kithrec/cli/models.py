"""`kithrec models`."""

from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from kithrec.store.registry import Registry
    from kithrec.store.registry.records import Run

ROW_FORMAT = "{:<18}{:<8}{:<10}{:>11}{:>9}  {}"
PIN_MESSAGE = "New models will not go live until you run `kithrec models promote VERSION`."


@click.group("models")
def manage_models() -> None:
    """Show and change the active model."""


@manage_models.command("list")
def list_models() -> None:
    """Show the trainings, newest first, and which of their models are kept."""
    registry = _open_registry()
    runs = registry.list_runs()
    if not runs:
        click.echo("There are no models yet. Run `kithrec train`.")
        return
    states = dict.fromkeys(registry.list_bundle_versions(), "kept") | dict.fromkeys(
        registry.list_fallback_versions()[:1], "active"
    )
    foreign_states = dict.fromkeys(filter(registry.is_foreign, states), "foreign")
    states |= foreign_states
    click.echo(ROW_FORMAT.format("VERSION", "MODEL", "OUTCOME", "RATINGS", "NDCG@10", "WHY"))
    for run in runs:
        click.echo(
            ROW_FORMAT.format(run.version, states.get(run.version, "-"), run.outcome, *_format_metrics(run), run.cause)
        )
    if foreign_states:
        click.echo("\nA foreign model was trained on another store. Give each store its own KITHREC_MODELS_URL.")
    if registry.is_version_pinned():
        click.echo(f"\nA rollback holds the active model. {PIN_MESSAGE}")


@manage_models.command("promote")
@click.argument("version")
def promote_model(version: str) -> None:
    """Make a kept model live, and end the hold of a rollback."""
    _open_registry().promote_version(version)
    click.echo(f"Model {version} is live. Later models that pass the quality gate will replace it.")


@manage_models.command("rollback")
def roll_back_model() -> None:
    """Go back to the model that was live before, and hold it."""
    click.echo(f"Model {_open_registry().roll_back_version()} is live. {PIN_MESSAGE}")


@manage_models.command("repair")
def repair_registry() -> None:
    """Rebuild corrupt registry records from the kept models."""
    from kithrec.settings import load_settings
    from kithrec.store.registry import Registry
    from kithrec.store.registry.repair import repair_records
    from kithrec.store.store import Store

    settings = load_settings()
    with Store.open_existing(settings) as store, store.lock_trainer():
        registry = Registry.open(settings, store)
        click.echo("\n".join(repair_records(registry)) or "No record is corrupt.")
        if version := registry.get_active_version():
            click.echo(f"Model {version} is live.{f' {PIN_MESSAGE}' if registry.is_version_pinned() else ''}")


def _open_registry() -> Registry:
    from kithrec.settings import load_settings
    from kithrec.store.registry import Registry
    from kithrec.store.store import Store

    settings = load_settings()
    store = click.get_current_context().with_resource(Store.open_existing(settings))
    registry = Registry.open(settings, store)
    registry.require_present()
    return registry


def _format_metrics(run: Run) -> tuple[str, str]:
    if run.manifest is None:
        return "-", "-"
    ndcg = run.manifest.quality.get("kithrec")
    return f"{run.manifest.counts['ratings']:,}", "-" if ndcg is None else f"{ndcg:.4f}"
