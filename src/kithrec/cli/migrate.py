"""`kithrec migrate`."""

import click


@click.command("migrate")
def run_migrations() -> None:
    """Upgrade the database's schema, the models and their history.

    It is safe to interrupt and to repeat. A new store needs no separate step.
    """
    from kithrec.settings import load_settings
    from kithrec.store.upgrade import upgrade_installation

    upgrade_installation(load_settings(), click.echo)
