"""Generates docs/commands.md from the commands' help texts, for `make docs`."""

from collections.abc import Iterator

import click

from kithrec.cli import main

HELP_WIDTH = 118
INTRODUCTION = """# Commands

`make docs` generates this page from each command's `--help`. Commands find the store and the models through the
[settings](operations.md#settings). On an error a command exits with status 1, or 2 for invalid arguments.
"""


def generate_reference() -> str:
    root_context = click.Context(main, info_name="kithrec", terminal_width=HELP_WIDTH, help_option_names=[])
    rows, sections = ["| Command | Does |", "|---|---|"], []
    for context in _iterate_subcommands(root_context):
        name, summary = context.command_path, context.command.get_short_help_str(HELP_WIDTH)
        rows.append(f"| [`{name}`](#{name.replace(' ', '-')}) | {summary} |")
        sections.append(f"## {name}\n\n```text\n{context.get_help()}\n```\n")
    return "\n".join([INTRODUCTION, *rows, "", *sections])


def _iterate_subcommands(context: click.Context) -> Iterator[click.Context]:
    """Yield a context for each command under `context` that is not a group, recursively."""
    if not isinstance(group := context.command, click.Group):
        yield context
        return
    for name in group.list_commands(context):
        if command := group.get_command(context, name):
            yield from _iterate_subcommands(click.Context(command, context, name, **command.context_settings))


if __name__ == "__main__":
    click.echo(generate_reference(), nl=False)
