"""Flags that several commands share, and how their values are read."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from replaybox.core.patterns import regex
from replaybox.local.paths import local_path, unquoted

F = TypeVar("F", bound=Callable[..., Any])
EVENT = regex(r"(?:event\s*)?#?([0-9]{1,18})", re.IGNORECASE)


def text(typed: str) -> str:
    """Refuses bytes that are not UTF-8, which no message can carry."""
    typed.encode()
    return typed


def number(typed: str) -> int:
    if not re.fullmatch(r"\d{1,18}", typed.strip()):
        raise ValueError(f"{typed!r} is not a whole number from 0 up.")
    return int(typed)


def event(typed: str) -> int:
    """An event's number, as a summary may have shown it: 12, #12 or "event 12"."""
    if not (match := EVENT.fullmatch(typed.strip())):
        raise ValueError(f"{typed!r} is not an event's number, such as 12.")
    return int(match[1])


def path(typed: str) -> Path:
    if not (typed := unquoted(typed)):
        raise ValueError("the path is empty")
    return local_path(typed)


def _baseline(typed: str) -> tuple[Path, str]:
    """Paths and revisions may both hold an @, so the longest path that exists wins."""
    cuts = [len(typed), *(i for i in range(len(typed) - 1, 0, -1) if typed[i] == "@")]
    for cut in cuts:
        if os.path.exists(found := path(typed[:cut])):
            return found, text(typed[cut + 1 :])
    raise ValueError(f"{typed!r} does not exist. Give a repository, a git bundle or a folder.")


def _forced(typed: str) -> tuple[int, str | None]:
    if not (match := re.fullmatch(r"(\d{1,18})(?:=(.+))?", text(typed), re.DOTALL)):
        raise ValueError(f"{typed!r} is neither an event's number nor NUMBER=COMMAND.")
    return int(match[1]), match[2]


def group(*options: Callable[[Any], Any]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


job_id = click.argument("job_id", metavar="ID", type=text)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
claude_dir = click.option(
    "--claude-dir",
    type=path,
    metavar="DIR",
    help="Claude Code's folder.  [default: $CLAUDE_CONFIG_DIR, else ~/.claude]",
)
baseline = click.option(
    "--baseline",
    type=_baseline,
    metavar="PATH[@REV]",
    help="Start from a repository, bundle or folder that survived. It is never changed.",
)
fetch_tools = click.option(
    "--fetch-tools",
    is_flag=True,
    help="Download the formatters and other programs that the logs ran. Commands still run with "
    "no network.",
)
harness = click.option(
    "--harness",
    type=text,
    metavar="NAME|DIR",
    help="Take the instruction files and the model from a saved set. See `replaybox harness`.",
)
log_folders = group(
    claude_dir,
    click.option(
        "--logs-dir",
        "logs_dirs",
        type=path,
        multiple=True,
        metavar="DIR",
        help="Also read the logs in this folder.",
    ),
)
logs = group(
    log_folders,
    click.option(
        "--archived/--no-archive",
        default=True,
        help="Also read the logs that only the archive still has.  [default: --archived]",
    ),
)
editors = group(
    click.option(
        "--editor-history/--no-editor-history",
        default=True,
        help="Also use the saves that VS Code and its kin keep.  [default: --editor-history]",
    ),
    click.option(
        "--send-ignored",
        is_flag=True,
        help="Send a server saved copies of files that git ignores, such as .env, too.",
    ),
)
sources = group(
    editors,
    click.option(
        "--snapshots/--no-snapshots",
        default=True,
        help="Also use the snapshots that the hooks took.  [default: --snapshots]",
    ),
)
destination = group(
    click.option("--target", type=path, metavar="DIR", help="Put the project in this folder."),
    click.option("--output", type=path, metavar="TREE.tar.gz", help="Save it as a tarball."),
    click.option("--report", type=path, metavar="FILE", help="Save the full report, as JSON."),
)
replay = group(
    click.option(
        "--on-halt",
        type=click.Choice(["resume", "stop"]),
        help="When a step does not go as logged: work round it (recover's default), or stop.",
    ),
    click.option("--strict", is_flag=True, help="Heal nothing, and stop at the first halt."),
    click.option(
        "--strict-reads", is_flag=True, help="Stop at a Read that disagrees and cannot be healed."
    ),
    click.option(
        "--override-skip",
        "skip",
        type=number,
        multiple=True,
        metavar="N",
        help="Leave out event N.",
    ),
    click.option(
        "--override-execute",
        "execute",
        type=_forced,
        multiple=True,
        metavar="N[=CMD]",
        help="Run event N, or only the part CMD of its command.",
    ),
    click.option("--debug", is_flag=True, help="Print CLASSIFY, APPLY and CHECK lines."),
    click.option(
        "--require-clean", is_flag=True, help="Exit 11 if any file is doubtful or missing."
    ),
)
