"""Keeps track of where the project is: its roots, and the worktrees that the client makes."""

import re

from replaybox.logs.events import Status
from replaybox.replay.files.record import EVERYTHING, FileRecord
from replaybox.replay.files.workspace import same, within
from replaybox.replay.state.attempt import Attempt, BashStep, place_of
from replaybox.replay.state.context import ReplayContext

_WORKTREE = re.compile(r"(.*)/\.claude/worktrees/([^/]+)")


def follow_root(context: ReplayContext, path: str) -> None:
    """Move the project when work goes on under another of its roots."""
    if context.inside(path):
        return
    root = next((root for root in context.timeline.roots if within(path, root)), None)
    if root and not within(context.state.root, root) and not context.space.under(root):
        if context.space.kind(context.state.root):
            context.space.move(context.state.root, root)
        _change_root(context, root)


def follow_move(context: ReplayContext, attempt: Attempt) -> bool:
    """Notice that a command moved the whole project."""
    old = context.state.root
    if (
        old in attempt.after
        or old not in attempt.before
        or not (held := [p for p in attempt.changed if within(p, old)])
    ):
        return False
    tail = held[0][len(old) :]
    for path in attempt.after:
        if path.endswith(tail) and not within(path, "/tmp") and "Trash" not in path:
            new = path[: -len(tail)]
            if all(same(attempt.before[p], attempt.after.get(new + p[len(old) :])) for p in held):
                _change_root(context, new)
                return True
    return False


def _change_root(context: ReplayContext, new: str) -> None:
    state, old = context.state, context.state.root
    context.ledger.move(old, new)
    for record in state.commits.made:
        if within(record.gitdir, old):
            record.gitdir = new + record.gitdir[len(old) :]
    state.commits.originals = {
        new + path[len(old) :]: entry for path, entry in state.commits.originals.items()
    }
    state.root = new
    context.remark(f"The project moved from {old} to {new}.")


def ensure_root(context: ReplayContext, step: BashStep) -> None:
    """A session in another folder may find the project's folder there, or be about to make it."""
    root, event, parts = context.state.root, step.event, step.script.parts
    makes = any(
        p.program in ("mkdir", "mv", "cp") or {"clone", "worktree"} & {*p.argv} for p in parts
    )
    used = (
        place_of(event, part, word) for part in parts for word in (*part.argv[1:], *part.writes)
    )
    if not context.space.kind(root) and not makes and event.status is Status.OK:
        if not context.state.restore_points and any(within(path, root) for path in used):
            context.space.make_folder(root)


def ensure_worktree(context: ReplayContext, index: int, path: str) -> None:
    """The client makes its own worktrees without a logged command."""
    found = _WORKTREE.match(path)
    if not found or context.space.kind(found[0]) or not context.plan.runs_commands:
        return
    repository = context.repository(found[1])
    if repository is None or repository.head() is None:
        return
    inside = (
        lines[0].branch
        for at, lines in context.clues.printed.items()
        if at >= index and within(context.timeline.heads[at].path, found[0])
    )
    branch = next(inside, f"worktree-{found[2]}")
    context.run_tool(found[1], 'git worktree add -q -B "$1" "$2"', branch, found[0])
    for file in context.space.files(found[0]):
        record = FileRecord(index, "checked out in the client's worktree", "baseline")
        context.ledger.changed(file, record, EVERYTHING)
