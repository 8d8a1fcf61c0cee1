"""A filesystem as a value: entries by path, with contents held by digest."""

from collections.abc import Mapping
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


def subtree(tree: Mapping[str, Entry], root: str) -> Tree:
    """What lies under `root`, by relative path."""
    prefix = root.rstrip("/") + "/"
    return {path[len(prefix) :]: entry for path, entry in tree.items() if path.startswith(prefix)}
