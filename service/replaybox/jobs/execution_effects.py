"""What a command did, from the trees before and after it. Repositories are only read, as data."""

import posixpath
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from replaybox.core.patterns import regex
from replaybox.core.tree import Content, Entry, Tree
from replaybox.git.repository import ObjectCache, Repository, find_repository

_TYPES = {"file": stat.S_IFREG, "dir": stat.S_IFDIR, "link": stat.S_IFLNK}
# Git's bookkeeping is told as refs and commits instead.
_BOOKKEEPING = regex(r"/\.git/(?!(modules/.+/)?(config$|hooks/|info/(?!refs$)))")


@dataclass(frozen=True)
class PathChange:
    path: str
    old_mode: int
    new_mode: int


@dataclass(frozen=True)
class RefChange:
    repository: str
    name: str
    old: str
    new: str


@dataclass(frozen=True)
class Unreachable:
    repository: str
    id: str
    subject: str
    destroyed: bool


@dataclass(frozen=True)
class Notice:
    text: str


Effect = PathChange | RefChange | Unreachable | Notice


def effects(before: Tree, after: Tree, root: str, content: Content) -> Iterator[Effect]:
    """Both trees are by absolute path."""
    changed = sorted(
        path
        for path in before.keys() | after.keys()
        if _essence(before.get(path)) != _essence(after.get(path))
    )
    for path in changed:
        name = path.removeprefix(f"{root}/")
        temporary = name.startswith("/tmp/") and path != root
        if not temporary and not _BOOKKEEPING.search(f"/{name}"):
            yield PathChange(name, _mode(before.get(path)), _mode(after.get(path)))
    if not changed:
        return
    # Parsed commits are not shared between the two, as the command may have destroyed some.
    old_cache, new_cache = ObjectCache(content), ObjectCache(content)
    new_cache.packs = old_cache.packs
    folders = {path[:-5] for path in (*before, *after) if path.endswith("/.git")}
    seen = set()
    for folder in sorted({root, *(each for each in folders if each.startswith(f"{root}/"))}):
        name = posixpath.relpath(folder, root)
        try:
            old, new = _open(before, old_cache, folder), _open(after, new_cache, folder)
            if not (either := old or new):
                continue
            touched = [p for p in changed if p.startswith(f"{either.gitdir}/")]
            if old and new and touched in ([], [f"{either.gitdir}/index"]):
                continue
            # A linked worktree has a HEAD of its own, and shares the rest.
            shared = either.gitdir in seen
            seen.add(either.gitdir)
            yield from _compare(name, old, new, only_head=shared)
            unknown = f"{either.gitdir}/reftable" in (before if old else after)
            legible = not unknown and len(either.head() or "") <= 40
        except Exception:  # the command may have left anything, and dulwich has no one error type
            legible = False
        if not legible:
            yield Notice(
                f"The repository in {name!r} is damaged, or uses reftable or SHA-256, so what "
                "happened to its refs and commits is not fully known."
            )


def _essence(entry: Entry | None) -> object:
    return entry and (_mode(entry), entry.digest, entry.target)


def _mode(entry: Entry | None) -> int:
    if entry is None:
        return 0
    return _TYPES[entry.kind] | (0o777 if entry.kind == "link" else entry.mode)


def _open(tree: Tree, cache: ObjectCache, folder: str) -> Repository | None:
    if f"{folder}/HEAD" in tree and f"{folder}/objects" in tree:
        return Repository(tree, cache, folder)
    found = find_repository(tree, cache, folder)
    return found if found and found.work == folder else None


def _refs(repository: Repository | None) -> dict[str, str]:
    if repository is None:
        return {}
    return {"HEAD": repository.branch() or repository.head() or "", **repository.refs()}


def _reachable(repository: Repository | None) -> list[str]:
    return list(repository.ancestry(repository.tips())) if repository else []


def _compare(
    name: str, old: Repository | None, new: Repository | None, *, only_head: bool
) -> Iterator[Effect]:
    was, now = _refs(old), _refs(new)
    for ref in ["HEAD"] if only_head else sorted(was.keys() | now.keys()):
        if was.get(ref) != now.get(ref):
            yield RefChange(name, ref[:4096], was.get(ref, "")[:4096], now.get(ref, "")[:4096])
    if only_head or old is None:
        return
    kept = set(_reachable(new))
    for lost in reversed(_reachable(old)):
        if lost not in kept and (commit := old.commit(lost)):
            yield Unreachable(name, lost, commit.subject[:200], not (new and new.commit(lost)))
