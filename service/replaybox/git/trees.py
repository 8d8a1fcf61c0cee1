"""Writes git trees."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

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
    return store(b"tree", encode_tree(entries))


def encode_tree(entries: Mapping[str, tuple[int, str]]) -> bytes:
    """Git sorts a folder as if its name ended in a slash."""
    rows = []
    for text, (mode, target) in entries.items():
        name = bytes_of(text)
        row = b"%o %s\0%s" % (mode, name, bytes.fromhex(target))
        rows.append((name + b"/" if mode == FOLDER else name, row))
    return b"".join([row for _, row in sorted(rows)])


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
    entries, folders = Files(), dict[str, Files]()
    for path, item in files.items():
        first, _, rest = path.partition("/")
        if rest:
            folders.setdefault(first, {})[rest] = item
        else:
            entries[first] = item
    for name, inner in folders.items():
        entries[name] = FOLDER, write_tree(inner, store)
    return store(b"tree", encode_tree(entries))
