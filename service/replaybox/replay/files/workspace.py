"""The replayed filesystem. It lives here, and reaches a container only when a command needs it."""

import hashlib
import posixpath
import time
from collections.abc import Callable, Iterable, Iterator, Mapping

from replaybox.core.execution import Command, Outcome, Sandbox
from replaybox.core.tree import Content, Entry, LiveTree, Tree, paths_under

MAX_LINKS = 40


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def difference(old: Mapping[str, Entry], new: Mapping[str, Entry]) -> dict[str, Entry | None]:
    """The changes that turn `old` into `new`."""
    if old == new:  # the usual case, which is told without a loop in Python
        return {}
    changes: dict[str, Entry | None] = dict.fromkeys(sorted(old.keys() - new.keys()))
    for path, entry in new.items():
        was = old.get(path)
        if was is not entry and was != entry:
            changes[path] = entry
    return changes


def same(a: Entry | None, b: Entry | None) -> bool:
    """Whether two entries are equal in all but their times."""
    if a is None or b is None:
        return a is b
    return (a.kind, a.mode, a.digest, a.target) == (b.kind, b.mode, b.digest, b.target)


class Workspace:
    def __init__(self, tree: Tree, content: Content, open_sandbox: Callable[[], Sandbox]) -> None:
        self.content = content
        self._tree = LiveTree(tree)
        # Most versions of a file are replaced before anything needs their hash.
        self._drafts: dict[str, bytes] = {}
        self._open = open_sandbox
        self._sandbox: Sandbox | None = None
        self._mirrored: Tree = {}  # what the container holds
        self._unsent: set[str] = set()  # where it may differ from that, once it is open
        self.touched: set[str] = set()  # since the journal last looked
        self.rewritten = bool(tree)  # files have new inodes, which git's index has not seen

    @property
    def tree(self) -> Mapping[str, Entry]:
        for path in list(self._drafts):
            self.entry(path)
        return self._tree

    def entry(self, path: str) -> Entry | None:
        if (data := self._drafts.pop(path, None)) is not None:
            draft = self._tree[path]
            digest = self.content.put(data)
            self._tree.put(path, Entry("file", draft.mode, draft.mtime_ns, len(data), digest))
        return self._tree.get(path)

    def draft(self, path: str) -> tuple[Entry | None, bytes]:
        """The entry, and the content if it has no digest yet."""
        return self._tree.get(path), self._drafts.get(path, b"")

    def digest(self, path: str) -> str | None:
        """That of the path's entry. A draft is not stored for it."""
        if (data := self._drafts.get(path)) is not None:
            return hashlib.sha256(data).hexdigest()
        return entry.digest if (entry := self._tree.get(path)) else None

    def kind(self, path: str) -> str | None:
        entry = self._tree.get(path)
        return entry.kind if entry else None

    def read(self, path: str) -> bytes | None:
        data = self._drafts.get(path)
        return self.bytes_of(self._tree.get(path)) if data is None else data

    def bytes_of(self, entry: Entry | None) -> bytes | None:
        return self.content.get(entry.digest) if entry and entry.kind == "file" else None

    def under(self, folder: str, but: Iterable[str] = ()) -> list[str]:
        return paths_under(self._tree, folder, but)

    def files(self, folder: str) -> Iterator[str]:
        """Files and links at or under a path, outside any `.git`."""
        for path in self.under(folder) if self.kind(folder) == "dir" else [folder]:
            if self.kind(path) in ("file", "link") and "/.git/" not in path + "/":
                yield path

    def resolve(self, path: str) -> str:
        """The path with every link followed."""
        if self.kind(path) in ("file", "dir"):
            return path
        done, todo, links = "/", path.split("/")[::-1], 0
        while todo:
            step = posixpath.normpath(posixpath.join(done, todo.pop()))
            entry = self._tree.get(step)
            if entry and entry.kind == "link" and links < MAX_LINKS:
                links += 1
                done = "/" if entry.target.startswith("/") else done
                todo += entry.target.split("/")[::-1]
            else:
                done = step
        return done

    def write(self, path: str, data: bytes, mode: int | None = None) -> None:
        old = self._tree.get(path)
        if old is None or old.kind != "file":
            self.place(path, old := Entry("file", 0o644))
        # The real clock, as commands stamp their files with it too, and make compares the two.
        self._set(path, Entry("file", mode or old.mode, time.time_ns()))
        self._drafts[path] = data

    def place(self, path: str, entry: Entry | None) -> None:
        if self.kind(path) == "dir" and (entry is None or entry.kind != "dir"):
            for child in self.under(path):
                self._set(child, None)
        if entry is not None:
            self.make_folder(posixpath.dirname(path))
        self._set(path, entry)

    def _set(self, path: str, entry: Entry | None) -> None:
        self.touched.add(path)
        self._unsent.add(path)
        self._drafts.pop(path, None)
        if entry is None:
            self._tree.drop(path)
        else:
            self._tree.put(path, entry)

    def make_folder(self, path: str) -> None:
        if path.strip("/") and self.kind(path) != "dir":
            self.place(path, Entry("dir", 0o755))

    def move(self, old: str, new: str) -> None:
        for path in [old, *self.under(old)]:
            self.place(new + path[len(old) :], self.entry(path))
        self.place(old, None)
        self.rewritten = True

    def view(self, tree: Tree) -> "Workspace":
        """Another tree over the same contents, to be read."""
        return Workspace(tree, self.content, self._open)

    def snapshot(self) -> Tree:
        return dict(self.tree)

    def restore(self, snapshot: Mapping[str, Entry]) -> None:
        changes = difference(self._tree, snapshot)
        self.touched.update(changes)
        self._unsent.update(changes)
        self._drafts.clear()
        self._tree = LiveTree(snapshot)
        self.rewritten |= bool(changes)

    def run(self, command: Command) -> Outcome:
        if self._sandbox is None:
            self._sandbox = self._open()
            self._unsent.update(self._tree)
        tree, mirrored = self.tree, self._mirrored
        first = {
            path: new for path in self._unsent if (new := tree.get(path)) != mirrored.get(path)
        }
        outcome = self._sandbox.run(command, first)
        for path, entry in outcome.changes.items():
            self._set(path, entry)
            if entry is not None:
                self.make_folder(posixpath.dirname(path))
        for path in self._unsent:
            if entry := tree.get(path):
                mirrored[path] = entry
            else:
                mirrored.pop(path, None)
        self._unsent.clear()
        return outcome

    def close(self) -> None:
        if self._sandbox is not None:
            self._sandbox.close()
