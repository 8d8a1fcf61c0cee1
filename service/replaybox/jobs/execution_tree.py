"""The tree that an execution starts from. None of it enters the store."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from replaybox.core.errors import BadInputError, LimitError
from replaybox.core.execution import Layout
from replaybox.core.objects import text_of
from replaybox.core.patterns import regex
from replaybox.core.tree import Content, Entry, Tree, subtree
from replaybox.jobs.model import Recovery
from replaybox.jobs.outputs import source_tree
from replaybox.sandbox.frames import is_normal
from replaybox.store.errors import explained
from replaybox.store.manifests import Manifests
from replaybox.store.store import Store

COPY_ROOT = "/workspace/project"
_HOME = regex(r"(/[a-z])?/(home|Users)/[^/]+(?=/)|/root(?=/)")


class Scratch:
    """A `Content` in a file with no name, which not even a crash leaves behind."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        with explained(folder):
            self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._index: dict[str, tuple[int, int]] = {}
        self._hash = hashlib.sha256()
        self.unsealed = 0  # bytes
        self.under: Content | None = None  # is read for what was never put here

    def put(self, data: bytes) -> str:
        if (digest := hashlib.sha256(data).hexdigest()) not in self._index:
            self._index[digest] = self._append(data), len(data)
        return digest

    def extend(self, piece: bytes) -> None:
        """Add to a file that arrives in pieces. Nothing may be `put` until it is sealed."""
        self._append(piece)
        self._hash.update(piece)
        self.unsealed += len(piece)

    def seal(self) -> str:
        digest, start = self._hash.hexdigest(), self._file.seek(0, os.SEEK_END) - self.unsealed
        self._index.setdefault(digest, (start, self.unsealed))
        self._hash, self.unsealed = hashlib.sha256(), 0
        return digest

    def _append(self, data: bytes) -> int:
        with explained(self._folder):
            start = self._file.seek(0, os.SEEK_END)
            self._file.write(data)
            self._file.flush()
        return start

    def get(self, digest: str) -> bytes:
        if digest not in self._index and self.under is not None:
            return self.under.get(digest)
        start, length = self._index[digest]
        self._file.seek(start)
        return self._file.read(length)

    def __contains__(self, digest: str) -> bool:
        return digest in self._index or (self.under is not None and digest in self.under)

    def close(self) -> None:
        self._file.close()


class CopyLimits(Struct, frozen=True):
    files: int
    tree_bytes: int
    file_bytes: int
    name_bytes: int  # of paths and link targets, which stay in memory


class Part(Struct, frozen=True):
    path: str
    entry: Entry | None  # None goes on with the last file
    data: bytes


def receive(parts: Iterable[Part], content: Scratch, limits: CopyLimits) -> Tree:
    """Each part is checked before it is kept, and no file is held in memory."""
    tree: Tree = {}
    file, total, names = "", 0, 0

    def end_file() -> None:
        if file:
            size = content.unsealed
            tree[file] = replace(tree[file], size=size, digest=content.seal())

    for part in parts:
        if part.entry:
            end_file()
            _check(part.path, part.entry, tree)
            tree[part.path] = part.entry
            file = part.path if part.entry.kind == "file" else ""
            names += len(part.path) + len(part.entry.target)
        if part.data and not file:
            raise BadInputError("The copy has bytes that belong to no file.", reason="BAD_MANIFEST")
        total += len(part.data)
        for amount, limit, what in (
            (len(tree), limits.files, "paths"),
            (total, limits.tree_bytes, "bytes"),
            (content.unsealed + len(part.data), limits.file_bytes, "bytes in one file"),
            (names, limits.name_bytes, "bytes of names"),
        ):
            if amount > limit:
                raise LimitError(
                    f"The copy is past the limit of {limit:,} {what}. Choose a smaller folder."
                )
        if part.data:
            content.extend(part.data)
    end_file()
    return tree


def _check(path: str, entry: Entry, tree: Tree) -> None:
    parent = path.rpartition("/")[0]
    if not is_normal(f"/{path}") or len(f"{COPY_ROOT}/{path}") >= 4096:
        fault = "is not a plain relative path"
    elif path in tree:
        fault = "is listed twice"
    elif parent and (parent not in tree or tree[parent].kind != "dir"):
        fault = "does not follow its parent folder"
    elif bool(entry.target) != (entry.kind == "link") or "\0" in entry.target:
        fault = "must have a link target if, and only if, it is a symlink"
    else:
        return
    raise BadInputError(f"In the copy, {path[:200]!r} {fault}.", reason="BAD_MANIFEST")


def recovered(store: Store, recovery: Recovery, number: int, content: Content) -> tuple[Tree, str]:
    """The project of checkpoint `number`, or for 0 of the result, and its original path."""
    manifest, root = source_tree(store, recovery, number)
    tree = Manifests(content).load(manifest)
    if root is not None:
        return subtree(tree, root), root
    last = store.records.checkpoint(recovery.job.id, recovery.job.checkpoints)
    return tree, text_of(last.root) if last else COPY_ROOT


def layout_for(root: str) -> Layout:
    return Layout(_home_for(root), (root,))


def _home_for(root: str) -> str:
    """The home folder that the project's path implies, and never one inside the project."""
    if match := _HOME.match(root):
        return match[0]
    return "/tmp/home" if "/home/user/".startswith(f"{root}/") else "/home/user"
