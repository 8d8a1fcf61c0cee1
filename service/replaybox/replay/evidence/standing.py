"""How far the replay's repository can stand for the original one when git's output is weighed."""

import io
import posixpath
import struct

from dulwich.index import UnsupportedIndexFormat, read_index
from msgspec import Struct

from replaybox.core.objects import bytes_of
from replaybox.core.tree import Entry
from replaybox.git.output import Shown
from replaybox.git.repository import Repository
from replaybox.logs.events import Bash
from replaybox.replay.files.workspace import Workspace
from replaybox.replay.state.context import ReplayContext


class Head(Struct, frozen=True):
    id: str
    exact: bool  # it has the original's files
    followed: bool  # a later call made its child, so no commit came in between


def believed_head(context: ReplayContext, repository: Repository, index: int) -> Head | None:
    """The replay's HEAD, unless something says that the original had another at this event."""
    state, head, event = context.state, repository.head(), context.timeline[index]
    if head is None or not context.plan.runs_commands or not isinstance(event, Bash):
        return None
    if state.commits.base or state.commits.behind or state.baseline.join:
        return None
    if event.branch not in ("", "HEAD", repository.branch().removeprefix("refs/heads/")):
        return None
    clues = context.clues
    made = next((made for made in state.commits.made if made.id == head), None)
    logged = ((made.logged or made.true_id) if made else head)[:7]
    since = made.event if made else -1
    if any(since < at <= index and " commit" in text for at, text in clues.commands.items()):
        return None
    child = clues.children.get(logged)
    later = (one.id[:7] for at, found in clues.printed.items() if at > index for one in found)
    followed = child is not None and child in later
    if (child and not followed) or (made is None and logged not in clues.sighted):
        return None
    return Head(head, made is None or made.proven or made.tree_proven, followed)


def commit_before(
    context: ReplayContext, repository: Repository, shown: Shown, time: float
) -> str | None:
    """The replay's last commit before one that no call made. None if a call may have made it."""
    clues, short = context.clues, shown.id[:7]
    made = {one.id: one for one in context.state.commits.made}
    if any(one.id[:7] == short for found in clues.printed.values() for one in found):
        return None
    if not shown.subject or any(shown.subject in text for text in clues.commands.values()):
        return None
    if (known := repository.expand(shown.id)) and (known not in made or made[known].proven):
        return None
    name = repository.head()
    while name and (commit := repository.commit(name)):
        if name == context.state.commits.base:
            return None
        if commit.committer.time < time and commit.subject != shown.subject:
            # One that was filled in for a commit by hand may hold work that came later.
            if name not in made or made[name].event in clues.commands or made[name].tree_proven:
                return name
        name = commit.parents[0] if commit.parents else None
    return None


def last_committed(repository: Repository, path: str) -> bytes | None:
    """The file as HEAD has it, or else as its parent does."""
    commit = repository.commit(head := repository.head())
    items = (repository.lookup(name, path) for name in (head, *(commit.parents if commit else ())))
    return next((repository.blob(item[1]) for item in items if item), None)


def staged(space: Workspace, repository: Repository, path: str) -> str | None:
    """The id of the file in the index."""
    data = space.read(f"{repository.work}/.git/index")
    name = bytes_of(posixpath.relpath(path, repository.work))
    try:
        entries = read_index(io.BytesIO(data)) if data else ()
        return next((entry.sha.decode() for entry in entries if entry.name == name), None)
    except (UnsupportedIndexFormat, AssertionError, ValueError, struct.error):
        return None  # a logged command may have left anything there


def was_doubted(context: ReplayContext, data: bytes) -> bool:
    digest = context.space.content.put(data)
    return bool(context.ledger.doubts_on_content(Entry("file", 0o644, 0, len(data), digest)))
