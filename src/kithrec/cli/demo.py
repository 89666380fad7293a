"""`kithrec demo`."""

import click

from kithrec.cli.extras import require_torch


@click.command("demo")
@click.option("--port", type=click.IntRange(1, 65535), default=8000, show_default=True, help="The port to listen on.")
@click.option("--reset", is_flag=True, help="Delete the demo's data, and train again.")
@click.option("--load", is_flag=True, help="Only store the demo's community in your own, empty database.")
def start_demo(port: int, reset: bool, load: bool) -> None:
    """Try kithrec on a generated community of readers.

    The demo stores its data in ~/.kithrec-demo, ignores every KITHREC_* variable, and listens only on loopback,
    with no key.
    """
    if load and reset:
        raise click.UsageError("--reset is for the demo's own home; --load never removes anything from your database")

    from kithrec.demo import load_community, run_demo
    from kithrec.settings import load_settings

    if load:
        load_community(load_settings(), click.echo)
    else:
        require_torch()
        run_demo(port, reset, click.echo)
