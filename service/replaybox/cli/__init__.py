"""The `replaybox` command. Each subcommand's module is imported only when it runs."""

import atexit
import gc
import importlib
import os

import click

from replaybox.cli._terminal import Exit, note
from replaybox.core.errors import BadInputError, LimitError, ReplayboxError
from replaybox.core.system import require_posix, spare_children

# The summaries live here so that --help imports no command. It must fit in 24 lines of 80.
_RECOVERY = {
    "undo": "Put back what an agent destroyed in this checkout.",
    "projects": "List the projects that the logs hold.",
    "recover": "Rebuild a project from its logs.",
    "recover-file": "List the versions of one file, or get one back.",
    "restore": "Add a recovery's files and commits to what survived.",
}
_TOPICS = {
    "Follow up": "jobs, resume, download, report, doctor",
    "Use history": "replay, eval, harness, commits, analyze",
    "Keep work": "archive, snapshots, sessions, ui, tui, mcp",
    "Isolate": "exec, image",
    "Serve a team": "serve, worker, token, store",
}
_COMMANDS = [*_RECOVERY, *(name for names in _TOPICS.values() for name in names.split(", "))]


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*_COMMANDS, "hook", "hook-event"):
            return None
        module = importlib.import_module(f"{__name__}.{cmd_name.replace('-', '_')}")
        command: click.Command = module.command
        return command

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Recovery"):
            formatter.write_dl(list(_RECOVERY.items()))
        with formatter.section("More commands"):
            formatter.write_dl(list(_TOPICS.items()))
        formatter.write_paragraph()
        formatter.write_text("Each command takes --help. --version prints the release.")

    def invoke(self, ctx: click.Context) -> object:
        # Imports and logs make many objects and few cycles, and none needs collecting at the exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        os.environ.setdefault("GRPC_VERBOSITY", "ERROR")  # or it may remark on an ordinary shutdown
        spare_children()
        try:
            require_posix()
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
    """Get lost work back, files and git history, from Claude Code's logs.

    \b
    Start with:
      replaybox undo
      replaybox recover --source-root ~/code/app --target ~/app-recovered
    """
