"""replaybox commits"""

import json
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from datetime import timedelta
from pathlib import Path
from typing import Any

import click
import msgspec

from replaybox.cli import _flags, _progress, _server
from replaybox.cli._terminal import note, say, say_json
from replaybox.client import (
    BadInputError,
    ChainCommit,
    Client,
    CommitChain,
    CommitPlan,
    CommitSlice,
)
from replaybox.core.times import read_time
from replaybox.display.facts import when
from replaybox.local.errors import reading, writing
from replaybox.local.files import new_file

_STRATEGIES = ["auto", "doc-files", "time-gap", "user-approve", "prompt", "one-shot", "manual"]


class _Entry(msgspec.Struct, forbid_unknown_fields=True):
    until_ts: str
    subject: str
    name: str = ""
    body: str = ""


def _plan_file(typed: str) -> list[CommitSlice]:
    path = _flags.path(typed)
    with reading(path):
        data = path.read_bytes()
    try:
        return [
            CommitSlice(name=e.name, until=read_time(e.until_ts), subject=e.subject, body=e.body)
            for e in msgspec.convert(json.loads(data), list[_Entry])
        ]
    except (ValueError, msgspec.ValidationError) as error:
        raise ValueError(f"{path} is not a plan as `commits plan` writes one: {error}") from None


def _phrases(typed: str) -> list[str]:
    if any(sign in typed for sign in "\\^$*+()[]{}"):
        raise ValueError("give plain phrases with | between them, not a regular expression.")
    return [phrase.strip() for phrase in _flags.text(typed).split("|")]


_shared = _flags.group(
    click.option(
        "--repo", type=_flags.path, default=".", metavar="DIR", help="The repository.  [default: .]"
    ),
    click.option(
        "--source-root",
        "source_roots",
        type=_flags.text,
        multiple=True,
        metavar="ROOT",
        help="Where the logs say the project was.  [default: the repository]",
    ),
    _flags.logs,
    _flags.editors,
    _flags.fetch_tools,
    click.option(
        "--baseline", type=_flags.text, metavar="REV", help="Build on this commit.  [default: HEAD]"
    ),
    click.option("--before", type=read_time, metavar="TIME", help="Use only earlier work."),
    click.option(
        "--strategy", type=click.Choice(_STRATEGIES), help="Where to cut.  [default: auto]"
    ),
    click.option(
        "--gap",
        type=click.IntRange(1, 10**6),
        metavar="MINUTES",
        help="For time-gap: the idle time that ends a commit.  [default: 30]",
    ),
    click.option(
        "--approve",
        "approvals",
        type=_phrases,
        metavar="'A|B'",
        help="For user-approve: what ends a commit.  [default: 批准|approve|lgtm|ship it]",
    ),
    click.option("--plan", "slices", type=_plan_file, metavar="FILE", help="For manual: the plan."),
    _flags.as_json,
    _server.options,
)


@contextmanager
def _session(options: dict[str, Any]) -> Iterator[tuple[Client, dict[str, Any]]]:
    """A client, and the flags as its arguments. A strategy's own flag is enough to choose it."""
    given = {name: value for name, value in options.items() if value is not None}
    for name, flag, strategy in (
        ("gap", "--gap", "time-gap"),
        ("approvals", "--approve", "user-approve"),
        ("slices", "--plan", "manual"),
    ):
        if name in given and given.setdefault("strategy", strategy) != strategy:
            raise BadInputError(f"{flag} is for --strategy {strategy}, not {given['strategy']}.")
    if given.get("strategy") == "manual" and not given.get("slices"):
        raise BadInputError("Give --plan FILE with at least one entry. `commits plan` writes one.")
    if "gap" in given:
        given["gap"] = timedelta(minutes=given["gap"])
    with _server.chosen().connect() as client:
        yield client, given


def _planned(options: dict[str, Any]) -> CommitPlan:
    with _session(options) as (client, given), _progress.display(trace=False) as show:
        return client.plan_commits(on_progress=show, **given)


@click.group("commits")
@_server.options
def command() -> None:
    """Turn uncommitted work into commits, dated when the work was done."""


@command.command()
@_shared
def status(*, as_json: bool, **options: Any) -> None:
    """Show what is uncommitted, and the commits that the logs would make of it."""
    found = _planned(options)
    if as_json:
        plain = {"uncommitted": _changes(found.uncommitted), "plan": _entries(found)}
        lists = {name: getattr(found, name) for name in ("unlogged", "withheld", "passing")}
        say_json({"version": 1, "baseline": found.baseline, **lists, **plain})
        return
    remarks = dict.fromkeys(found.unlogged, "  (not in the logs)")
    remarks |= dict.fromkeys(found.withheld, "  (seems to hold a secret, so it stays uncommitted)")
    say(f"Baseline: {(found.baseline or 'none')[:12]}")
    say(f"Uncommitted files: {len(found.uncommitted)}")
    for path, change in found.uncommitted:
        say(f"  {change:8} {path}{remarks.get(path, '')}")
    if found.passing:
        say("Changed only on the way, so earlier commits may hold them:")
        say(*(f"  {path}" for path in found.passing))
    say(f"Commits planned: {len(found.slices)}")
    say(*(f"  {when(s.until)}  {s.subject}" for s in found.slices))


@command.command()
@_shared
@click.option("--output", type=_flags.path, metavar="FILE", help="Save the plan in this new file.")
def plan(*, as_json: bool, output: Path | None, **options: Any) -> None:
    """Write the plan as JSON, to edit and give to `execute --plan`."""
    if output and output.exists():
        raise BadInputError(f"{output} exists, and may hold your edits. Choose another name.")
    entries = _entries(_planned(options))
    text = json.dumps(entries, indent=2, ensure_ascii=False)
    if output:
        with new_file(output, replace=False) as file, writing(output):
            file.write(f"{text}\n".encode())
        note(f"Saved {output}. Edit it, then give it to `replaybox commits execute --plan`.")
    if as_json or not output:
        say(*text.split("\n"))


@command.command()
@_shared
@click.option("--apply", is_flag=True, help="Move the branch to the chain, after a backup tag.")
@click.option("--yes", is_flag=True, help="Apply without asking.")
@click.option("--allow-drift", is_flag=True, help="End with a commit of whatever diverges.")
@click.option(
    "--target",
    type=_flags.path,
    metavar="DIR",
    help="Check the commits out in this new folder.  [default: one in replaybox's own folder]",
)
def execute(*, as_json: bool, apply: bool, yes: bool, allow_drift: bool, **options: Any) -> None:
    """Build the commits in the sandbox, and compare them with the working tree.

    They are checked out in a separate folder, to inspect. Only --apply changes the repository,
    and no working file is ever changed.
    """
    if apply and not yes and not sys.stdin.isatty():
        raise BadInputError("--apply asks first, and there is no terminal to ask on. Add --yes.")
    asked, target = False, options.pop("target")

    def agreed(chain: CommitChain) -> bool:
        nonlocal asked
        asked = True
        (note if as_json else say)(*_describe(chain))
        return yes or click.confirm("Move the branch to these commits?", err=True)

    with _session(options) as (client, given):
        chain = client.build_commits(
            allow_drift=allow_drift,
            target=target or True,
            apply_if=agreed if apply else None,
            on_progress=lambda progress: note(*progress.messages),
            **given,
        )
    if as_json:
        plain = {"version": 1, **asdict(chain), "divergence": _changes(chain.divergence)}
        for commit in (*plain["commits"], *plain["dropped"]):
            commit["files"] = _changes(commit["files"])
        say_json(msgspec.to_builtins(plain))
    elif not asked:
        say(*_describe(chain))
    if chain.applied:
        (note if as_json else say)("Applied. To undo it:", f"  {chain.undo}")
    elif apply and chain.divergence and not allow_drift:
        raise BadInputError(
            "The working tree diverges from the chain, so nothing was applied. Add --allow-drift "
            "to end the chain with a commit of the difference."
        )
    elif chain.commits:
        note("Nothing was changed." + ("" if apply else " Add --apply to move the branch."))


def _entries(found: CommitPlan) -> list[dict[str, str]]:
    return [
        {
            "name": piece.name,
            "until_ts": piece.until.isoformat(timespec="milliseconds"),
            "subject": piece.subject,
            "body": piece.body,
        }
        for piece in found.slices
    ]


def _changes(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"path": path, "change": change} for path, change in pairs]


def _describe(chain: CommitChain) -> Iterator[str]:
    def rows(commits: Iterable[ChainCommit]) -> Iterator[str]:
        for commit in commits:
            yield f"  {commit.id[:7]}  {commit.time:%Y-%m-%d %H:%M}  {commit.subject}"
            yield from (f"      {change:8} {path}" for path, change in commit.files)

    if chain.commits:
        yield f"Commits on {(chain.baseline or 'nothing')[:12]}:"
        yield from rows(chain.commits)
    else:
        yield "The logs hold no work that the baseline lacks."
    if chain.withheld:
        yield "These seem to hold a secret, so they stay uncommitted; add them yourself if not:"
        yield from (f"  {path}" for path in chain.withheld)
    if chain.divergence:
        yield "The working tree diverges from what the logs give:"
        yield from (f"  {change:8} {path}" for path, change in chain.divergence)
    elif chain.commits:
        yield f"The last commit {'otherwise ' * bool(chain.withheld)}equals the working tree."
    if chain.tree:
        yield f"To inspect the commits and their files: cd {shlex.quote(chain.tree)}"
    elif chain.tree_error:
        yield f"They could not be checked out to inspect: {chain.tree_error}"
    if chain.commits and chain.dropped:
        yield "Applying takes these commits off the branch; the backup tag keeps them:"
        yield from rows(chain.dropped)
