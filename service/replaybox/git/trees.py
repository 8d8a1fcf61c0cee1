"""Writes git trees."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

from dulwich.objects import ObjectID, Tree

from replaybox.core.objects import bytes_of
from replaybox.git.repository import FOLDER, Repository

Files: TypeAlias = dict[str, tuple[int, str]]  # relative path -> mode and id


def with_files(
    repository: Repository,
    tree: str | None,
    files: Mapping[str, tuple[int, str]],
    store: Callable[[bytes, bytes], str],
) -> str:
    """Store `tree` with the `files` (path -> mode and id) that it lacks, and return the new id.

    `store(kind, data)` keeps one object and returns its id.
    """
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
            entries[name] = (FOLDER, with_files(repository, subtree, inner, store))
    made = Tree()
    for name, (mode, target) in entries.items():
        made.add(bytes_of(name), mode, ObjectID(target.encode()))
    return store(b"tree", made.as_raw_string())


def flatten(repository: Repository, tree: str, prefix: str = "") -> Files:
    """Every file, link and submodule of a tree."""
    files: Files = {}
    for name, item in repository.entries(tree).items():
        if item[0] == FOLDER:
            files |= flatten(repository, item[1], f"{prefix}{name}/")
        else:
            files[prefix + name] = item
    return files


def write_tree(files: Files, store: Callable[[bytes, bytes], str]) -> str:
    """Store the tree of just these files, and return its id."""
    made, folders = Tree(), dict[str, Files]()
    for path, item in files.items():
        first, _, rest = path.partition("/")
        if rest:
            folders.setdefault(first, {})[rest] = item
        else:
            made.add(bytes_of(first), item[0], ObjectID(item[1].encode()))
    for name, inner in folders.items():
        made.add(bytes_of(name), FOLDER, ObjectID(write_tree(inner, store).encode()))
    return store(b"tree", made.as_raw_string())
