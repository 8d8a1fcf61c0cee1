"""A recovered repository's refs, and its objects as a pack for another repository."""

from collections.abc import Iterable, Iterator, Mapping

from dulwich.object_format import SHA1
from dulwich.pack import PackChunkGenerator, UnpackedObject

from replaybox.core.errors import BadInputError
from replaybox.core.objects import text_of
from replaybox.core.tree import Content, Entry
from replaybox.git.repository import FOLDER, SUBMODULE, ObjectCache, Repository

_TYPES = {b"commit": 1, b"tree": 2, b"blob": 3, b"tag": 4}


def repository_of(result: Mapping[str, Entry], content: Content) -> Repository:
    """It has no refs if the project has no repository."""
    return Repository(result, ObjectCache(content), ".git")


def named_tips(repository: Repository) -> dict[str, str]:
    """What to keep, by the name that it gets under the recovery's own refs."""
    names = {
        ref.removeprefix("refs/"): value
        for ref, value in repository.refs().items()
        if repository.commit(repository.peel(value))
    }
    if not repository.branch() and (head := repository.head()) and repository.commit(head):
        names["HEAD"] = head
    reached = set(repository.ancestry(map(repository.peel, names.values())))
    for tip in repository.tips():
        if tip not in reached:
            names[f"unnamed/{tip[:12]}"] = tip
            reached.update(repository.ancestry([tip], reached))
    return names


def pack(repository: Repository, have: Iterable[str]) -> Iterator[bytes]:
    names = _wanted(repository, list(have))
    yield from PackChunkGenerator(SHA1, len(names), _read(repository, names), compression_level=3)


def _read(repository: Repository, names: list[str]) -> Iterator[UnpackedObject]:
    for name in names:
        if (found := repository.read(name)) is None or found[0] not in _TYPES:
            raise BadInputError(
                f"The recovered repository lacks object {name}, so its commits are not whole. "
                "Fetch it as it is with `replaybox download`.",
                reason="OBJECT_MISSING",
            )
        yield UnpackedObject(_TYPES[found[0]], sha=bytes.fromhex(name), decomp_chunks=[found[1]])


def _wanted(repository: Repository, have: list[str]) -> list[str]:
    tips = list(named_tips(repository).values())
    tags = []
    for name in tips:
        while name not in tags and (found := repository.read(name)) and found[0] == b"tag":
            tags.append(name)
            name = text_of(found[1][7:47])
    commits = list(repository.ancestry(map(repository.peel, tips), have))
    seen: set[str] = set()
    _collect(repository, have, seen)
    return [*tags, *commits, *_collect(repository, commits, seen)]


def _collect(repository: Repository, commits: list[str], seen: set[str]) -> list[str]:
    """The trees and blobs of these commits that are not yet in `seen`, which gains them."""
    todo = [(FOLDER, commit.tree) for commit in map(repository.commit, commits) if commit]
    found = []
    while todo:
        mode, name = todo.pop()
        if mode != SUBMODULE and name not in seen:
            seen.add(name)
            found.append(name)
            if mode == FOLDER:
                todo += repository.entries(name).values()
    return found
