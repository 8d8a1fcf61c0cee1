"""Keeps track of where the project is: its roots, and the worktrees that the client makes."""

import posixpath
import shlex

from replaybox.logs.events import Status
from replaybox.logs.relations import CLIENT_WORKTREE
from replaybox.replay.files.record import EVERYTHING, Cause, Doubt, FileRecord
from replaybox.replay.files.workspace import same, within
from replaybox.replay.state.attempt import Attempt, BashStep, place_of
from replaybox.replay.state.context import ReplayContext


def follow_root(context: ReplayContext, path: str, time: float) -> None:
    """Move the project when work goes on under another of its roots."""
    if context.inside(path):
        return
    root = next((root for root in context.timeline.roots if within(path, root)), None)
    # After a rename, another project may take the old name.
    if root is None or time > context.timeline.former_roots.get(root, time):
        return
    if not within(context.state.root, root) and not context.space.under(root):
        move_root(context, root)


def move_root(context: ReplayContext, new: str) -> None:
    if context.space.kind(context.state.root):
        context.space.move(context.state.root, new)
    _change_root(context, new)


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
        if path.endswith(tail) and "Trash" not in path:
            new = path[: -len(tail)]
            if within(new, "/tmp") and new not in context.timeline.roots:
                continue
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
    """The client also makes its own worktrees at start-up, with no logged call."""
    found = CLIENT_WORKTREE.match(path)
    if not found or context.space.kind(found[0]):
        return
    inside = (
        lines[0].branch
        for at, lines in context.clues.printed.items()
        if at >= index and within(context.timeline.heads[at].path, found[0])
    )
    add_worktree(context, index, found[1], found[0], next(inside, ""))


def add_worktree(context: ReplayContext, index: int, checkout: str, path: str, branch: str) -> None:
    if context.space.kind(path):
        return
    if path == context.state.root:
        context.remark(
            "The project is a worktree, so its git history is in the main checkout. "
            f"For that, recover with --source-root {shlex.quote(checkout)}",
            asks=True,
        )
    repository = context.repository(checkout)
    if context.plan.runs_commands and repository and repository.head():
        branch = branch or f"worktree-{posixpath.basename(path)}"
        context.run_tool(checkout, 'git worktree add -q -B "$1" -- "$2"', branch, path)
        for file in context.space.files(path):
            record = FileRecord(index, "checked out in the client's worktree", "baseline")
            context.ledger.changed(file, record, EVERYTHING)
            entry = context.space.entry(file)
            for doubt in context.ledger.doubts_on_content(entry):
                context.ledger.doubt(file, doubt)
    elif context.inside(path):
        # With no commit to check out, the main checkout is the nearest thing to one.
        reason = "it is the main checkout's copy, since the worktree's first commit is not at hand"
        context.space.make_folder(path)
        if path == context.state.root:
            context.state.files.predates_logs = True
            for file in list(context.space.files(checkout)):
                if not CLIENT_WORKTREE.match(file):
                    context.space.place(
                        copy := path + file[len(checkout) :], context.space.entry(file)
                    )
                    context.ledger.doubt(copy, Doubt(index, Cause.SKIPPED, reason))


def remove_worktree(context: ReplayContext, path: str, branch: str) -> bool:
    """Remove it with its branch. False if the path is not known to be a worktree."""
    found, is_linked = CLIENT_WORKTREE.fullmatch(path), context.space.kind(f"{path}/.git") == "file"
    if not found and not is_linked:
        return False
    if is_linked and context.plan.runs_commands:
        script = """
            branch=${2:-$(git branch --show-current)}
            cd "$(git rev-parse --git-common-dir)"
            git worktree remove --force --force -- "$1"
            git branch -q -D -- "$branch"
        """
        context.run_tool(path, script, path, branch)
    context.space.place(path, None)
    return True
