"""The command line. Each command imports what it needs when it runs, so that `--help` is instant."""

from importlib import import_module

import click

from kithrec.errors import KithrecError

COMMANDS = {
    "demo": "demo:start_demo",
    "import": "files:import_file",
    "export": "files:export_file",
    "scale": "scale:show_or_set_scale",
    "train": "train:train_model",
    "serve": "serve:start_server",
    "schedule": "train:start_scheduler",
    "models": "models:manage_models",
    "recommend": "recommend:write_recommendations",
    "evaluate": "evaluate:run_evaluation",
    "benchmark": "benchmark:measure_performance",
    "key": "serve:print_api_key",
    "migrate": "migrate:run_migrations",
}


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(import_module(f"{__name__}.{module}"), name)
        return command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:  # click exits without a message when stdout is closed
            raise
        except (KithrecError, OSError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="kithrec")
def main() -> None:
    """Recommendations for products whose users follow or trust each other."""
