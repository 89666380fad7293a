"""`kithrec serve` and `kithrec key`."""

import click


@click.command("serve", context_settings={"show_default": True})
@click.option("--host", default="127.0.0.1", help="The address to listen on; 0.0.0.0 for all.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="The port to listen on.")
@click.option("--workers", default=1, type=click.IntRange(min=1), help="Worker processes; each can use one core.")
@click.option("--access-log", is_flag=True, help="Log every request, however busy the service is.")
def start_server(host: str, port: int, workers: int, access_log: bool) -> None:
    """Serve the API and the dashboard."""
    from kithrec.service import server
    from kithrec.settings import load_settings

    server.serve(load_settings(), host, port, workers, access_log=access_log)


@click.command("key")
def print_api_key() -> None:
    """Print the API key.

    Unless KITHREC_API_KEY sets one, the first use generates it into KITHREC_HOME.
    """
    from kithrec.service.ops.keys import load_api_key
    from kithrec.settings import load_settings

    click.echo(load_api_key(load_settings()))
