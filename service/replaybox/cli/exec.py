"""replaybox exec"""

import os
import re
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from replaybox.cli import _effects, _flags, _server
from replaybox.cli._destination import Destination
from replaybox.cli._terminal import note, relay, say_json
from replaybox.client import BadInputError, Execution, ReplayboxError
from replaybox.core.execution import MAX_STDIN_BYTES

# The codes that timeout, docker run and the shell give these meanings.
_TIMED_OUT, _OWN_FAILURE, _KILLED, _PIPE_CLOSED = 124, 125, 137, 141


def _origin(typed: str) -> tuple[str, int | None]:
    if not (match := re.fullmatch(r"([^@\s]+)(?:@0*([1-9]\d{0,17}))?", _flags.text(typed).strip())):
        raise ValueError(f"{typed!r} is neither ID nor ID@CHECKPOINT, which counts from 1.")
    return match[1], int(match[2]) if match[2] else None


def _seconds(typed: str) -> float:
    match = re.fullmatch(r"(\d{1,6}(?:\.\d+)?|\.\d+) ?([smh]?)", typed.strip())
    if not match or not float(match[1]):
        raise ValueError(f"{typed!r} is not a time above zero, such as 30, 90s or 5m.")
    return float(match[1]) * {"m": 60, "h": 3600}.get(match[2], 1)


class _Exec(click.Command):
    """Exits 125 for its own faults, since the usual 1 and 2 could be the command's."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.show()
            ctx.exit(_OWN_FAILURE)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ReplayboxError as error:
            note(*f"Error: {error}".split("\n"))
            ctx.exit(_OWN_FAILURE)
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or Python's last flush complains
            ctx.exit(_PIPE_CLOSED)


@click.command("exec", cls=_Exec, context_settings={"allow_interspersed_args": False})
@click.option(
    "--dir",
    "folder",
    type=_flags.path,
    metavar="DIR",
    help="Run on a copy of this folder.  [default: the current directory]",
)
@click.option(
    "--from",
    "origin",
    type=_origin,
    metavar="ID[@CHECKPOINT]",
    help="Run on a copy of a recovery's result, or of one of its checkpoints.",
)
@click.option("--output", type=_flags.path, metavar="TREE.tar.gz", help="Save the resulting tree.")
@click.option("--timeout", type=_seconds, metavar="SECONDS", help="End the command after this.")
@click.option("--stdin", "pass_stdin", is_flag=True, help="Pass on standard input, up to 64 MiB.")
@click.option(
    "--image", type=_flags.text, default="", metavar="NAME", help="Use an image of `image build`."
)
@_flags.as_json
@_server.options
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    *,
    folder: Path | None,
    origin: tuple[str, int | None] | None,
    output: Path | None,
    timeout: float | None,
    pass_stdin: bool,
    image: str,
    as_json: bool,
    words: tuple[str, ...],
) -> None:
    """Run a command on a copy, with no network, and show what it would change.

    Several words are a program and its arguments; a single one is a line for bash. The exit code
    is the command's, or 124 after the time limit, 137 after another limit, and 125 if replaybox
    itself fails.
    """
    if folder and origin:
        raise BadInputError("Give --dir or --from, not both.")
    server = _server.chosen()
    Destination(None, output, None).check(server.store())
    if not folder and not origin:
        folder = _default_folder()
    recovery, checkpoint = origin or (None, None)
    with server.connect() as client:
        done = client.exec(
            words[0] if len(words) == 1 else words,
            dir=folder,
            recovery=recovery,
            checkpoint=checkpoint,
            output=output,
            timeout=timeout,
            stdin=sys.stdin.buffer.read(MAX_STDIN_BYTES + 1) if pass_stdin else b"",
            image=image,
            on_stdout=None if as_json else relay(sys.stdout),
            on_stderr=None if as_json else relay(sys.stderr),
            on_notice=note,
        )
    if as_json:
        say_json(_plain(done))
    else:
        note("", *_effects.summary(done), *([f"Saved {output}"] if output else []))
    raise SystemExit({None: done.exit_code, "time": _TIMED_OUT}.get(done.limit, _KILLED))


def _default_folder() -> Path | None:
    here = _flags.path(".")
    if Path.home().resolve().is_relative_to(here.resolve()):
        note(f"Running in an empty folder: {here} holds your home, so only --dir copies it.")
        return None
    return here


def _plain(done: Execution) -> dict[str, object]:
    return {
        "version": 1,
        **asdict(done),
        "stdout": done.stdout.decode(errors="replace"),
        "stderr": done.stderr.decode(errors="replace"),
        "left_out": [{"path": path, "why": why} for path, why in done.left_out],
        "disabled": [{"path": path, "what": what} for path, what in done.disabled],
    }
