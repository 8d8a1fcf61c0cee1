"""replaybox recover"""

import re
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from replaybox.cli import _flags, _server
from replaybox.cli._destination import Destination, has_content
from replaybox.cli._run import Follower
from replaybox.client import BadInputError, Client, Progress, Recovery
from replaybox.core.times import read_time
from replaybox.local.paths import claude_folder

# A rerun has its own roots and destination, and need not pay the model a second time.
_NOT_REPEATED = ("source_roots", "target", "output", "report", "refresh_classifier_cache")


def _cutoff(typed: str) -> datetime | int | str:
    word = typed.strip().lower()
    if re.fullmatch(r"[0-9]{8,}", word):  # as long as 20260529, or as a time in seconds
        raise ValueError(
            f"{word} could be a time or an event's number. Write a time such as 2026-05-29, "
            f"or 'event {word}'."
        )
    if _flags.EVENT.fullmatch(word):
        return _flags.event(word)
    return word if word in ("auto", "none") else read_time(typed)


def _author(typed: str) -> str:
    if not (match := re.fullmatch(r"([^<>\n]*[^<>\s])\s*<([^<>\n]*)>", _flags.text(typed).strip())):
        raise ValueError(f"write it as 'Name <email>', not {typed!r}.")
    return f"{match[1]} <{match[2]}>"


def _repeat_flags(ctx: click.Context) -> Iterator[str]:
    """Yield the flags that were given, with paths and times that mean the same anywhere."""
    for option in ctx.command.params:
        given = ctx.params.get(option.name or "")
        if option.name in ("archived", "editor_history", "snapshots"):
            yield from () if given else option.secondary_opts
            continue
        if option.name in _NOT_REPEATED or given is None or given is False or given == "":
            continue
        if option.name == "cutoff" and given == "auto":
            continue
        for value in given if option.multiple else [given]:
            yield option.opts[0]
            match value:
                case True:
                    pass
                case datetime():
                    yield value.isoformat()
                case (Path() as path, revision):
                    yield f"{path}@{revision}" if revision else str(path)
                case (int() as event, part):
                    yield f"{event}={part}" if part else str(event)
                case _:
                    yield str(value)


@click.command("recover")
@click.option(
    "--source-root",
    "source_roots",
    type=_flags.text,
    multiple=True,
    metavar="ROOT",
    help="Where the project was. Repeat if it moved.  [default: the current directory]",
)
@_flags.destination
@_flags.logs
@_flags.sources
@_flags.baseline
@click.option("--author", type=_author, metavar="'NAME <EMAIL>'", help="Who made the commits.")
@click.option(
    "--cutoff",
    type=_cutoff,
    default="auto",
    metavar="TIME|EVENT|auto|none",
    help="Drop events from this time or number on; none gives the last tree as it was.  "
    "[default: auto, the last tree with accidents undone]",
)
@click.option(
    "--undo",
    type=_flags.event,
    multiple=True,
    metavar="N",
    help="Undo the restore point at event N, even if it was meant. Repeatable.",
)
@click.option(
    "--keep",
    type=_flags.event,
    multiple=True,
    metavar="N",
    help="Leave the restore point at event N in effect, as meant. Repeatable.",
)
@click.option("--start", type=read_time, metavar="TIME", help="Apply no event before this time.")
@click.option("--from-index", type=_flags.number, metavar="N", help="Apply no event before N.")
@click.option("--no-bash", is_flag=True, help="Run no command; flag what one could have changed.")
@click.option(
    "--image",
    type=_flags.text,
    default="",
    metavar="NAME",
    help="Run commands in an image that `replaybox image build` made.",
)
@_flags.fetch_tools
@click.option(
    "--enable-llm-classifier",
    "llm_classifier",
    is_flag=True,
    help="Let Claude decide which commands to replay, by API key or else your `claude` login. "
    "Sends redacted log text to Anthropic.",
)
@click.option(
    "--custom-intent",
    "intents",
    type=_flags.text,
    multiple=True,
    metavar="TEXT",
    help="An aim for the model, besides restoring git history. Repeatable.",
)
@click.option(
    "--override-classifier-cache",
    "refresh_classifier_cache",
    is_flag=True,
    help="Ask the model again, and store its answers.",
)
@click.option(
    "--skip-uncached-tail", is_flag=True, help="Replay only what the model has already decided."
)
@click.option("--dry-run", is_flag=True, help="Only print what would be done with each event.")
@_flags.replay
@_server.options
def command(
    *,
    target: Path | None,
    output: Path | None,
    report: Path | None,
    baseline: tuple[Path, str] | None,
    author: str | None,
    from_index: int | None,
    on_halt: str | None,
    execute: tuple[tuple[int, str | None], ...],
    require_clean: bool,
    **options: Any,
) -> None:
    """Rebuild a project, files and git history, from Claude Code's logs.

    The target must be new or empty. With --start or --from-index it may hold the starting tree,
    which is backed up beside it before it is replaced.
    """
    start, cutoff = options["start"], options["cutoff"]
    if start and isinstance(cutoff, datetime) and start >= cutoff:
        raise BadInputError("--start is not before --cutoff, so nothing is left. Change either.")
    if isinstance(cutoff, int) and from_index is not None and from_index >= cutoff:
        raise BadInputError(
            "--from-index is not before --cutoff, so nothing is left. Change either."
        )
    if options["fetch_tools"] and options["no_bash"]:
        raise BadInputError("--no-bash runs no command, so no tool is needed. Drop one of the two.")
    partial = start is not None or from_index is not None
    verbatim = bool(target and partial and has_content(target))
    if verbatim and baseline:
        raise BadInputError(
            "With --start or --from-index, what --target holds is the starting tree, and so is "
            "--baseline. Drop --baseline, or choose an empty --target."
        )
    if options["dry_run"]:
        destination = Destination(None, None, report)
    else:
        destination = Destination(target, output, report, replace_target=verbatim)
        destination.require_tree()
    destination.check(
        [
            ("Claude Code's folder", claude_folder(options["claude_dir"])),
            *(("--logs-dir", folder) for folder in options["logs_dirs"]),
            *([("--baseline", baseline[0])] if baseline else []),
            *_server.chosen().store(),
        ]
    )
    survivor, revision = baseline or (target if verbatim else None, "")

    def begin(client: Client, show: Callable[[Progress], None]) -> Recovery:
        return client.start(
            baseline=survivor,
            revision=revision,
            verbatim=verbatim,
            author=author or "",
            from_index=from_index or 0,
            stop_on_halt=on_halt == "stop",
            execute=dict(execute),
            on_progress=show,
            **options,
        )

    follower = Follower(
        destination=destination,
        server=_server.chosen(),
        debug=options["debug"],
        require_clean=require_clean,
        flags=list(_repeat_flags(click.get_current_context())),
        baseline=baseline[0] if baseline else None,
        starts_from_target=verbatim,
    )
    raise SystemExit(follower.follow(begin, is_new=True))
