"""Supplies the repository that a command stood on, but the logs did not make."""

import re
from functools import partial

from msgspec.structs import replace

from replaybox.git.repository import Commit, Signature
from replaybox.git.trees import with_files
from replaybox.logs.events import Bash
from replaybox.replay.commits.identities import identities, zones
from replaybox.replay.commits.proof import zone_text
from replaybox.replay.commits.rewrite import rewrite, store
from replaybox.replay.state.attempt import BashStep, place_of
from replaybox.replay.state.commits import ReplayedCommit
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import git_call

_BASE_MESSAGE = (
    "\nStand in for the history before the logs\n\n"
    "Made by replaybox. It holds the files that the logs show to be older than they are.\n"
)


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
            create_repository(context, index, event)
    add_older_files(context)


def create_repository(context: ReplayContext, index: int, event: Bash) -> None:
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
        "in for its history; pass --baseline with any surviving clone to build on the real one.",
        asks=True,
    )


def add_older_files(context: ReplayContext) -> None:
    """Put files that turned out to be older than the logs into every commit, from the base on."""
    state, repository = context.state, context.repository()
    if not (state.commits.base and state.commits.originals):
        return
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
