"""The `replaybox` command. Each subcommand's module is imported only when it runs."""

import atexit
import gc
import importlib

import click

from replaybox.cli._terminal import Exit, note
from replaybox.core.errors import BadInputError, LimitError, ReplayboxError

# The summaries live here so that --help imports no command.
_COMMANDS = {
    "projects": "List the projects that the logs hold.",
    "recover": "Rebuild a project from its logs.",
    "resume": "Go on with a halted or interrupted recovery.",
    "download": "Fetch a recovery's result, or one of its checkpoints.",
    "jobs": "List, show, cancel or delete recoveries.",
    "restore": "Add a recovery's files and commits to what survived.",
    "report": "Show a recovery's report, or write it as a web page.",
    "recover-file": "List the versions of one file, or get one back.",
    "replay": "Step through a session, with the diff of each step.",
    "commits": "Turn uncommitted work into dated commits.",
    "analyze": "Export every tool call, or print statistics.",
    "exec": "Run a risky command on a copy, and show what it would change.",
    "image": "Build or list sandbox images with more programs.",
    "doctor": "Check that this machine can recover a project.",
    "serve": "Run the gRPC service.",
    "worker": "Run recoveries for a cluster.",
    "token": "Create, list or revoke a server's tokens.",
    "store": "Check, tidy or copy the store.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> object:
        # Imports and logs make many objects and few cycles, and none needs collecting at the exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except ReplayboxError as error:
            first, *rest = str(error).split("\n")
            note(f"Error: {first}", *rest)
            bad_input = isinstance(error, BadInputError | LimitError)
            ctx.exit(Exit.BAD_INPUT if bad_input else Exit.FAILED)
        except KeyboardInterrupt:
            note("", "Interrupted.")
            ctx.exit(Exit.INTERRUPTED)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="replaybox", message="replaybox %(version)s")
def main() -> None:
    """Get a lost project back, files and git history, from Claude Code's logs.

    \b
    Start with:
      replaybox projects
      replaybox recover --source-root ~/code/app --target ~/app-recovered
    """
