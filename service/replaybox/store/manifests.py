"""Trees as stored: a chain of differences that ends at a whole listing."""

from collections.abc import Iterable, Mapping
from typing import Literal

import msgspec

from replaybox.core.objects import bytes_of, text_of
from replaybox.core.tree import Content, Entry, Tree

_Row = tuple[bytes, Literal["file", "dir", "link"], int, int, int, str, bytes]
_LINK_COST = 16  # reading one more link costs about as much as this many rows


class _Manifest(msgspec.Struct, array_like=True):
    version: Literal[1]
    parent: str  # empty for a whole listing
    changed: list[_Row]
    removed: list[bytes]


class Manifests:
    """Stores each tree as its difference from the one last stored or loaded."""

    def __init__(self, content: Content) -> None:
        self._content = content
        self._digest = ""
        self._tree: Tree = {}
        self._cost = 0  # of the differences since the last whole listing

    def save(self, tree: Mapping[str, Entry]) -> str:
        before = self._tree
        changed = [
            path
            for path, entry in tree.items()
            if (old := before.get(path)) is not entry and old != entry
        ]
        removed = list(before.keys() - tree.keys())
        parent, cost = self._digest, self._cost + _LINK_COST + len(changed) + len(removed)
        # Starting afresh here keeps a load within about twice the cost of a whole listing.
        if not parent or cost > len(tree):
            parent, cost, changed, removed = "", 0, list(tree), []
        rows = [_row(path, tree[path]) for path in sorted(changed)]
        manifest = _Manifest(1, parent, rows, sorted(map(bytes_of, removed)))
        self._digest = self._content.put(msgspec.msgpack.encode(manifest))
        self._tree, self._cost = dict(tree), cost
        return self._digest

    def load(self, digest: str) -> Tree:
        chain = [self._read(digest)]
        while chain[-1].parent:
            chain.append(self._read(chain[-1].parent))
        tree: Tree = {}
        for link in reversed(chain):
            for raw in link.removed:
                del tree[text_of(raw)]
            for raw, kind, mode, mtime_ns, size, content, target in link.changed:
                tree[text_of(raw)] = Entry(kind, mode, mtime_ns, size, content, text_of(target))
        self._digest, self._tree = digest, tree
        self._cost = sum(_LINK_COST + len(link.changed) + len(link.removed) for link in chain[:-1])
        return dict(sorted(tree.items()))

    def digests(self, manifests: Iterable[str]) -> set[str]:
        """The file contents that these manifests and their parents name."""
        named: set[str] = set()
        seen = {""}
        for digest in manifests:
            while digest not in seen:
                seen.add(digest)
                link = self._read(digest)
                named.update(row[5] for row in link.changed if row[1] == "file")
                digest = link.parent
        return named

    def _read(self, digest: str) -> _Manifest:
        return msgspec.msgpack.decode(self._content.get(digest), type=_Manifest)


def _row(path: str, entry: Entry) -> _Row:
    # A command can set any time at all, and MessagePack holds 64 bits.
    mtime_ns = max(-(2**63), min(entry.mtime_ns, 2**63 - 1))
    target = bytes_of(entry.target)
    return bytes_of(path), entry.kind, entry.mode, mtime_ns, entry.size, entry.digest, target
