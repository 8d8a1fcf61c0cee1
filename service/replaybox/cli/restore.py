"""replaybox restore"""

import os
import shlex
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

import click

from replaybox.cli import _flags, _server
from replaybox.cli._terminal import Exit, note, say, say_json, table
from replaybox.cli._undo_text import describe_conflict, way_back
from replaybox.client import BadInputError, Restoration
from replaybox.local.paths import unquoted

_WRITTEN = ("add", "replace", "merge", "conflict")
_COUNTED = {
    "add": "added",
    "replace": "replaced",
    "merge": "merged",
    "conflict": "in conflict",
    "same": "already the same",
    "keep": "kept as they are",
    "blocked": "blocked",
    "lost": "lost",
}


@click.command("restore")
@_flags.job_id
@click.option(
    "--into", type=_flags.path, required=True, metavar="DIR", help="What survived of the project."
)
@click.option("--overwrite", is_flag=True, help="Back up and replace the files that differ.")
@click.option(
    "--merge", is_flag=True, help="Merge what the recovery undid into the files that differ."
)
@click.option(
    "--path",
    "paths",
    type=unquoted,
    multiple=True,
    metavar="PATH",
    help="Only this file or folder, and no commits. Repeatable.",
)
@click.option(
    "--patch",
    type=_flags.path,
    metavar="FILE",
    help="Only write a patch of the absent and the differing files, for `git apply`.",
)
@click.option("--dry-run", is_flag=True, help="Only show the preview.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@_flags.as_json
@_server.options
def command(
    *,
    job_id: str,
    into: Path,
    overwrite: bool,
    merge: bool,
    paths: tuple[str, ...],
    patch: Path | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Add a recovery's files and commits to what survived, after a preview.

    The commits go under refs/replaybox/ID/. Branches, HEAD and the index stay as they are, and no
    file is deleted.
    """
    if patch and dry_run:
        raise BadInputError("--patch changes nothing in DIR either. Give it or --dry-run.")
    show = note if as_json else say

    def confirm(plan: Restoration) -> bool:
        show(*_preview(plan))
        if dry_run:
            return False
        if yes or not (plan.refs or any(f.action in _WRITTEN for f in plan.files)):
            return True
        if not sys.stdin.isatty():
            raise BadInputError("Nothing was changed: there is no terminal to ask at. Add --yes.")
        return click.confirm("Restore?", err=True)

    with _server.chosen().connect() as client:
        done = client.restore(
            job_id,
            into,
            overwrite=overwrite,
            merge=merge,
            paths=paths,
            patch=patch,
            confirm=confirm,
        )
    if as_json:
        say_json(_plain(done))
    elif patch:
        say(*_preview(done), "", *_patched(done, patch))
    else:
        say("", *(_outcome(done) if done.applied else ["Nothing was changed."]))
    if done.applied and any(file.action == "conflict" for file in done.files):
        raise SystemExit(Exit.CONFLICT)
    git_failed = done.commits_left_out and os.path.lexists(done.into / ".git")
    blocked = any(file.action == "blocked" for file in done.files)
    if not dry_run and (blocked or git_failed or not (done.applied or patch)):
        raise SystemExit(Exit.FAILED)


def _preview(plan: Restoration) -> Iterator[str]:
    yield f"Recovery {plan.id} into {plan.into}"
    rows = [
        [
            f.action,
            f.verdict,
            f.path,
            f.obstacle or (f.reason if f.verdict in ("doubtful", "missing") else ""),
        ]
        for f in plan.files
        if f.action != "same"
    ]
    if rows:
        yield from ("", *table([["ACTION", "VERDICT", "FILE", ""], *rows]))
    if plan.commits:
        commits = [[id[:7], verdict or "-", subject] for id, verdict, subject in plan.commits]
        yield from ("", *table([["COMMIT", "VERDICT", "SUBJECT"], *commits]))
    if plan.refs:
        yield from ("", "New refs:", *(f"  {name}" for name, _ in plan.refs))
    if plan.commits_left_out:
        yield from ("", f"The commits are left out. {plan.commits_left_out}")
    for folder in plan.nested_repositories:
        yield f"{folder} has its own repository, which only `replaybox download` fetches."


def _patched(done: Restoration, patch: Path) -> Iterator[str]:
    if not patch.stat().st_size:
        yield f"Saved {patch}, which is empty: there is no file to add or replace."
        return
    yield f"Saved {patch}. It holds no commits, and applying it makes no backup:"
    # In a subfolder of some other repository, git would pass over every path, and say nothing.
    outer = any(os.path.lexists(folder / ".git") for folder in done.into.parents)
    ceiling = f"GIT_CEILING_DIRECTORIES={shlex.quote(str(done.into.parent))} " if outer else ""
    yield f"  {ceiling}{shlex.join(['git', '-C', str(done.into), 'apply', str(patch)])}"


def _outcome(done: Restoration) -> Iterator[str]:
    counts = Counter(file.action for file in done.files)
    told = ", ".join(f"{counts[key]:,} {word}" for key, word in _COUNTED.items() if counts[key])
    yield f"Files: {told or 'none'}. New commits: {len(done.commits):,}."
    yield from (f"Blocked: {f.path}: {f.obstacle}" for f in done.files if f.action == "blocked")
    for file in done.files:
        if file.action == "conflict":
            yield describe_conflict(file.path, file.aside)
    if done.save:
        yield from way_back(done.save)
    if done.backup:
        yield f"What was replaced is in {done.backup}"
    if any(file.action == "keep" and file.verdict != "missing" for file in done.files):
        yield "See how the kept files differ with --patch FILE, or replace them with --overwrite."
    if done.commits_left_out:
        yield f"The commits were left out. {done.commits_left_out}"
    if done.head:
        git, head = shlex.join(["git", "-C", str(done.into)]), shlex.quote(done.head)
        yield from ("", "To see the commits, and to give them a branch:")
        yield from (f"  {git} log {head}", f"  {git} branch recovered {head}")
        yield "If your branch has no commit that they lack, move it to them; no file changes:"
        yield f"  {git} reset {head}"


def _plain(done: Restoration) -> dict[str, object]:
    return {
        "version": 1,
        **asdict(done),
        "into": str(done.into),
        "backup": done.backup and str(done.backup),
        "commits": [dict(zip(("id", "verdict", "subject"), c, strict=True)) for c in done.commits],
        "refs": dict(done.refs),
    }
