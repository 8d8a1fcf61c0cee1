"""The flags of `replay --run`."""

import click

from replaybox.cli import _flags

TURNS = 30


def _command(typed: str) -> str:
    if not typed.strip():
        raise ValueError("the command is empty")
    return _flags.text(typed)


options = _flags.group(
    click.option("--run", is_flag=True, help="Let the agent work on from step N, in a sandbox."),
    click.option(
        "--verify",
        type=_command,
        metavar="CMD",
        help="With --run: then run CMD in the sandbox, and exit 1 if it fails.",
    ),
    click.option(
        "--workdir",
        type=_flags.path,
        metavar="DIR",
        help="With --run: leave the copy here.  [default: a new temporary folder]",
    ),
    click.option(
        "--image", type=_flags.text, metavar="NAME", help="With --run: use this larger image."
    ),
    click.option(
        "--max-turns",
        type=click.IntRange(1, 1000),
        metavar="N",
        help=f"With --run: ask the model N times at most.  [default: {TURNS}]",
    ),
)
