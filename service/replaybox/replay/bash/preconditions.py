"""Supplies what a command stood on but the logs did not make: a repository, a worktree, a root."""

import re
from dataclasses import replace
from functools import partial

from replaybox.git.repository import Commit, Signature
from replaybox.git.trees import with_files
from replaybox.logs.events import Bash, Status
from replaybox.replay.commits.identities import identities, zones
from replaybox.replay.commits.proof import zone_text
from replaybox.replay.commits.rewrite import rewrite, store
from replaybox.replay.files.record import EVERYTHING, FileRecord
from replaybox.replay.files.workspace import same, within
from replaybox.replay.state.attempt import Attempt, BashStep, place_of
from replaybox.replay.state.checkpoint import ReplayedCommit
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import git_call

_WORKTREE = re.compile(r"(.*)/\.claude/worktrees/([^/]+)")
_BASE_MESSAGE = (
    "\nStand in for the history before the logs\n\n"
    "Made by replaybox. It holds the files that the logs show to be older than they are.\n"
)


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


def ensure_repository(context: ReplayContext, step: BashStep) -> None:
    """Before git changes anything, give it the repository that the log shows it had."""
    index, event, script = step.index, step.event, step.script
    calls = [(p, call) for p in script.parts if (call := git_call(p)) and not read_only(p)]
    if not calls:
        return
    part, call = calls[0]
    cwd = place_of(event, part, call.directory)
    founding = (
        call.subcommand in ("init", "clone", "config") and "Reinitialized" not in event.output
    )
    if context.inside(cwd) and context.repository(cwd) is None and not founding:
        if "not a git repository" not in event.output.lower():
            _create_missing_repository(context, index, event)
    if context.state.commits.base and context.state.commits.originals:
        _add_older_files_to_commits(context)
    if {call.subcommand for _, call in calls} <= {"add", "commit", "push", "rm", "mv", "tag"}:
        _follow_branch(context, index, cwd)


def _follow_branch(context: ReplayContext, index: int, cwd: str) -> None:
    """A commit announces its branch, which the user may have switched to by hand."""
    repository, printed = context.repository(cwd), context.clues.printed.get(index)
    if repository is None or not printed or not repository.branch():
        return
    branch = printed[0].branch
    if "HEAD" not in branch and repository.branch() != f"refs/heads/{branch}":
        reason = f"the log commits on {branch}, and no logged command switched to it"
        context.halt(index, reason, "switched to that branch")
        known = f"refs/heads/{branch}" in repository.refs()
        context.run_tool(cwd, f'git checkout -q {"" if known else "-b"} "$1"', branch)


def _create_missing_repository(context: ReplayContext, index: int, event: Bash) -> None:
    state = context.state
    coming = next((lines[0] for at, lines in context.clues.printed.items() if at >= index), None)
    switches = re.search(r"git (checkout -b|switch -c)", event.command)
    known = [event.branch] if switches else [coming.branch if coming else "", event.branch]
    branch = next((name for name in known if name and "HEAD" not in name), "main")
    context.space.make_folder(state.root)
    context.run_tool(state.root, 'git init -q -b "$1"', branch)
    repository = context.repository()
    if repository is None or (coming and coming.root):
        return
    start = context.timeline.heads[0].time
    who = Signature(identities(context)[0], int(start) - 1, zone_text(zones(context, start)[0]))
    commit = Commit(store(context, repository, b"tree", b""), (), who, who, _BASE_MESSAGE)
    state.commits.base = store(context, repository, b"commit", commit.encode())
    context.space.write(
        f"{repository.gitdir}/refs/heads/{branch}", f"{state.commits.base}\n".encode()
    )
    state.commits.made.append(
        ReplayedCommit(state.commits.base, repository.gitdir, index, commit.subject, refuted=True)
    )
    state.files.predates_logs = True
    context.remark(
        "The repository is older than the logs, and none of it was given. A first commit stands "
        "in for its history; pass --baseline with any surviving clone to build on the real one."
    )


def _add_older_files_to_commits(context: ReplayContext) -> None:
    """Put files that turned out to be older than the logs into every commit, from the base on."""
    state, repository = context.state, context.repository()
    originals, state.commits.originals = state.commits.originals, {}
    if repository is None:
        return
    head = repository.head()
    files = {}
    for path, entry in originals.items():
        name, data = context.name(path), context.space.bytes_of(entry) or b""
        if context.inside(path) and name not in context.clues.created and "/.git/" not in path:
            if repository.lookup(head, path) is None and not name.startswith(".env"):
                mode = 0o100755 if entry.mode & 0o100 else 0o100644
                files[name] = (mode, store(context, repository, b"blob", data))
                state.commits.guessed.append(entry.digest)
    keep = partial(store, context, repository)
    commits = {
        record.id: replace(commit, tree=with_files(repository, commit.tree, files, keep))
        for record in state.commits.made
        if files and record.gitdir == repository.gitdir and (commit := repository.commit(record.id))
    }
    rewrite(context, repository, commits)
    if files:
        context.run_tool(state.root, 'git --literal-pathspecs reset -q -- "$@"', *files)
