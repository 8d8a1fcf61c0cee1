"""Asks before something is deleted for good."""

import sys
from collections.abc import Sequence

import click

from replaybox.cli._terminal import say
from replaybox.client import BadInputError, Snapshot

yes = click.option("--yes", is_flag=True, help="Do not ask.")


def agreed(question: str = "Delete them for good?") -> bool:
    if not sys.stdin.isatty():
        raise BadInputError("Nothing was deleted: there is no terminal to ask at. Add --yes.")
    if not (answer := click.confirm(question, err=True)):
        say("Nothing was deleted.")
    return answer


def places(snapshots: Sequence[Snapshot]) -> str:
    here, there = sum(s.local for s in snapshots), sum(s.on_server for s in snapshots)
    return f"{here:,} on this machine" + (f", {there:,} on the server" if there else "")
