"""Supplies what a command stood on but the logs did not make: a repository, a worktree, a root."""

import re
from collections.abc import Mapping
from dataclasses import replace

from replaybox.core.objects import bytes_of
from replaybox.git.repository import FOLDER, Commit, Repository, Signature
from replaybox.logs.events import Bash, Status
from replaybox.replay.bash.effects import place_of
from replaybox.replay.bash.shell import Attempt, run_tool
from replaybox.replay.commits.identities import identities, zones
from replaybox.replay.commits.proof import zone_text
from replaybox.replay.commits.rewrite import rewrite, store
from replaybox.replay.files.workspace import same, within
from replaybox.replay.state.checkpoint import Made, Note
from replaybox.replay.state.context import Scene
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import Script, git_call

_WORKTREE = re.compile(r"(.*)/\.claude/worktrees/([^/]+)")
_BASE_MESSAGE = (
    "\nStand in for the history before the logs\n\n"
    "Made by replaybox. It holds the files that the logs show to be older than they are.\n"
)


def follow_root(scene: Scene, path: str) -> None:
    """Move the project when work goes on under another of its roots."""
    if scene.inside(path):
        return
    root = next((root for root in scene.timeline.roots if within(path, root)), None)
    if root and not within(scene.state.root, root) and not scene.space.under(root):
        if scene.space.kind(scene.state.root):
            scene.space.move(scene.state.root, root)
        _change_root(scene, root)


def follow_move(scene: Scene, attempt: Attempt) -> bool:
    """Notice that a command moved the whole project."""
    old = scene.state.root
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
                _change_root(scene, new)
                return True
    return False


def _change_root(scene: Scene, new: str) -> None:
    state, old = scene.state, scene.state.root
    scene.ledger.move(old, new)
    for record in state.made:
        if within(record.gitdir, old):
            record.gitdir = new + record.gitdir[len(old) :]
    state.originals = {new + path[len(old) :]: entry for path, entry in state.originals.items()}
    state.root = new
    scene.remark(f"The project moved from {old} to {new}.")


def ensure_root(scene: Scene, event: Bash, script: Script) -> None:
    """A session in another folder may find the project's folder there, or be about to make it."""
    root, parts = scene.state.root, script.parts
    makes = any(
        p.program in ("mkdir", "mv", "cp") or {"clone", "worktree"} & {*p.argv} for p in parts
    )
    used = (
        place_of(event, part, word) for part in parts for word in (*part.argv[1:], *part.writes)
    )
    if not scene.space.kind(root) and not makes and event.status is Status.OK:
        if not scene.state.candidates and any(within(path, root) for path in used):
            scene.space.make_folder(root)


def ensure_worktree(scene: Scene, index: int, path: str) -> None:
    """The client makes its own worktrees without a logged command."""
    found = _WORKTREE.match(path)
    if not found or scene.space.kind(found[0]) or not scene.plan.runs_commands:
        return
    repository = scene.repository(found[1])
    if repository is None or repository.head() is None:
        return
    inside = (
        lines[0].branch
        for at, lines in scene.clues.printed.items()
        if at >= index and within(scene.timeline.heads[at].path, found[0])
    )
    branch = next(inside, f"worktree-{found[2]}")
    run_tool(scene, found[1], 'git worktree add -q -B "$1" "$2"', branch, found[0])
    for file in scene.space.files(found[0]):
        scene.state.notes[file] = Note(index, "checked out in the client's worktree", "baseline")


def ensure_repository(scene: Scene, index: int, event: Bash, script: Script) -> None:
    """Before git changes anything, give it the repository that the log shows it had."""
    calls = [(p, call) for p in script.parts if (call := git_call(p)) and not read_only(p)]
    if not calls:
        return
    part, call = calls[0]
    cwd = place_of(event, part, call.directory)
    founding = (
        call.subcommand in ("init", "clone", "config") and "Reinitialized" not in event.output
    )
    if scene.inside(cwd) and scene.repository(cwd) is None and not founding:
        if "not a git repository" not in event.output.lower():
            _found(scene, index, event)
    if scene.state.base and scene.state.originals:
        _graft(scene)
    if {call.subcommand for _, call in calls} <= {"add", "commit", "push", "rm", "mv", "tag"}:
        _follow_branch(scene, index, cwd)


def _follow_branch(scene: Scene, index: int, cwd: str) -> None:
    """A commit announces its branch, which the user may have switched to by hand."""
    repository, printed = scene.repository(cwd), scene.clues.printed.get(index)
    if repository is None or not printed or not repository.branch():
        return
    branch = printed[0].branch
    if "HEAD" not in branch and repository.branch() != f"refs/heads/{branch}":
        reason = f"the log commits on {branch}, and no logged command switched to it"
        scene.halt(index, reason, "switched to that branch")
        known = f"refs/heads/{branch}" in repository.refs()
        run_tool(scene, cwd, f'git checkout -q {"" if known else "-b"} "$1"', branch)


def _found(scene: Scene, index: int, event: Bash) -> None:
    state = scene.state
    coming = next((lines[0] for at, lines in scene.clues.printed.items() if at >= index), None)
    switches = re.search(r"git (checkout -b|switch -c)", event.command)
    known = [event.branch] if switches else [coming.branch if coming else "", event.branch]
    branch = next((name for name in known if name and "HEAD" not in name), "main")
    scene.space.make_folder(state.root)
    run_tool(scene, state.root, 'git init -q -b "$1"', branch)
    repository = scene.repository()
    if repository is None or (coming and coming.root):
        return
    start = scene.timeline.heads[0].time
    who = Signature(identities(scene)[0], int(start) - 1, zone_text(zones(scene, start)[0]))
    commit = Commit(store(scene, repository, b"tree", b""), (), who, who, _BASE_MESSAGE)
    state.base = store(scene, repository, b"commit", commit.encode())
    scene.space.write(f"{repository.gitdir}/refs/heads/{branch}", f"{state.base}\n".encode())
    state.made.append(Made(state.base, repository.gitdir, index, commit.subject, refuted=True))
    state.inherited = True
    scene.remark(
        "The repository is older than the logs, and none of it was given. A first commit stands "
        "in for its history; pass --baseline with any surviving clone to build on the real one."
    )


def _graft(scene: Scene) -> None:
    """Put files that turned out to be older than the logs into every commit, from the base on."""
    state, repository = scene.state, scene.repository()
    originals, state.originals = state.originals, {}
    if repository is None:
        return
    head = repository.head()
    files = {}
    for path, entry in originals.items():
        name, data = scene.name(path), scene.space.bytes_of(entry) or b""
        if scene.inside(path) and name not in scene.clues.created and "/.git/" not in path:
            if repository.lookup(head, path) is None and not name.startswith(".env"):
                mode = 0o100755 if entry.mode & 0o100 else 0o100644
                files[name] = (mode, store(scene, repository, b"blob", data))
                state.guessed.append(entry.digest)
    commits = {
        record.id: replace(commit, tree=_with_files(scene, repository, commit.tree, files))
        for record in state.made
        if files and record.gitdir == repository.gitdir and (commit := repository.commit(record.id))
    }
    rewrite(scene, repository, commits)
    if files:
        run_tool(scene, state.root, 'git --literal-pathspecs reset -q -- "$@"', *files)


def _with_files(
    scene: Scene, repository: Repository, tree: str | None, files: Mapping[str, tuple[int, str]]
) -> str:
    entries = dict(repository.entries(tree)) if tree else {}
    folders: dict[str, dict[str, tuple[int, str]]] = {}
    for path, item in files.items():
        first, _, rest = path.partition("/")
        if rest:
            folders.setdefault(first, {})[rest] = item
        else:
            entries.setdefault(first, item)
    for name, inner in folders.items():
        mode, subtree = entries.get(name, (FOLDER, None))
        if mode == FOLDER:
            entries[name] = (FOLDER, _with_files(scene, repository, subtree, inner))
    rows = sorted(entries.items(), key=lambda row: bytes_of(row[0] + "/" * (row[1][0] == FOLDER)))
    data = b"".join(b"%o %s\0%s" % (m, bytes_of(n), bytes.fromhex(i)) for n, (m, i) in rows)
    return store(scene, repository, b"tree", data)
