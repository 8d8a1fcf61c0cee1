"""A filesystem as a value: entries by path, with contents held by digest."""

from collections.abc import Iterable, Mapping
from typing import Literal, Protocol, TypeAlias

import msgspec


class Entry(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """One file, folder or symlink."""

    kind: Literal["file", "dir", "link"]
    mode: int  # permission bits only
    mtime_ns: int = 0
    size: int = 0
    digest: str = ""  # hex SHA-256 of a file's bytes
    target: str = ""  # of a link


# Paths are POSIX and normalised. Bytes that are not UTF-8 are held as surrogate escapes, so
# whatever stores or sends a path must encode it with errors="surrogateescape".
Tree: TypeAlias = dict[str, Entry]

# None removes the path, with all that lies under it.
Changes: TypeAlias = Mapping[str, Entry | None]


class Content(Protocol):
    """Content-addressed bytes. What is put becomes durable with the next checkpoint."""

    def put(self, data: bytes) -> str:
        """Store the bytes and return their hex SHA-256."""

    def get(self, digest: str) -> bytes: ...

    def __contains__(self, digest: str) -> bool: ...


class LiveTree(dict[str, Entry]):
    """A tree that keeps the listings asked of it up to date. Change it by `put` and `drop` only."""

    _MAX_LISTINGS = 16

    def __init__(self, tree: Mapping[str, Entry]) -> None:
        super().__init__(tree)
        self._listings: dict[tuple[str, tuple[str, ...]], dict[str, None]] = {}

    def put(self, path: str, entry: Entry) -> None:
        if path not in self:
            for (prefix, but), listing in self._listings.items():
                if path.startswith(prefix) and not path.startswith(but):
                    listing[path] = None
        self[path] = entry

    def drop(self, path: str) -> None:
        if self.pop(path, None):
            for listing in self._listings.values():
                listing.pop(path, None)

    def listing(self, prefix: str, but: tuple[str, ...]) -> list[str]:
        if (found := self._listings.pop((prefix, but), None)) is None:
            found = dict.fromkeys(_starting(self, prefix, but))
        self._listings[prefix, but] = found
        if len(self._listings) > self._MAX_LISTINGS:
            del self._listings[next(iter(self._listings))]  # the one unused for longest
        return list(found)


def _starting(paths: Iterable[str], prefix: str, but: tuple[str, ...]) -> list[str]:
    return [path for path in paths if path.startswith(prefix) and not path.startswith(but)]


def paths_under(tree: Mapping[str, Entry], folder: str, but: Iterable[str] = ()) -> list[str]:
    """In the tree's order, and without what is inside the subfolders `but`."""
    prefix = folder.rstrip("/") + "/"
    left_out = tuple(f"{prefix}{name}/" for name in but)
    if isinstance(tree, LiveTree):
        return tree.listing(prefix, left_out)
    return _starting(tree, prefix, left_out)


def subtree(tree: Mapping[str, Entry], root: str) -> Tree:
    """What lies under `root`, by relative path."""
    prefix = root.rstrip("/") + "/"
    return {path[len(prefix) :]: entry for path, entry in tree.items() if path.startswith(prefix)}
