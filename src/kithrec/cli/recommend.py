"""`kithrec recommend`."""

from functools import partial
from pathlib import Path

import click


@click.command("recommend")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, readable=False, path_type=Path))
@click.option("--all", "for_all_users", is_flag=True, help="Write a list for every user.")
@click.option("--user", "user_ids", metavar="ID", multiple=True, help="Write a list for this user. Repeatable.")
@click.option("--limit", default=10, show_default=True, help="Items in each list.")
@click.option("--category", multiple=True, help="Only items in this category. Repeatable: any of them.")
@click.option("--exclude", metavar="ID", multiple=True, help="Exclude this item. Repeatable.")
@click.option("--explain", is_flag=True, help="Give the reasons for each item.")
@click.option("--format", "file_format", type=click.Choice(["jsonl", "csv"]), help="By default, FILE's extension.")
def write_recommendations(
    file: Path, for_all_users: bool, user_ids: tuple[str, ...], file_format: str | None, **options: object
) -> None:
    """Write users' lists to a file, for mail and warehouse jobs.

    The lists are those that the API returns, and no service needs to run. FILE ends in .jsonl (a line for each user) or
    .csv (a row for each item), perhaps with .gz, or is - for JSON Lines on standard output.
    """
    if for_all_users == bool(user_ids):
        raise click.UsageError("Give either --all or --user.")
    from kithrec.service.list_export import validate_query, write_lists
    from kithrec.settings import load_settings

    warn = partial(click.echo, err=True)
    list_count = write_lists(load_settings(), file, file_format, user_ids, validate_query(**options), warn)
    click.echo(f"Lists written: {list_count:,}", err=str(file) == "-")
