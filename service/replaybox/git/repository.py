"""Reads a git repository out of a tree, as data. Nothing in it is ever run."""

import io
import posixpath
import re
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from dulwich.errors import ChecksumMismatch, FileFormatException
from dulwich.object_format import SHA1
from dulwich.objects import ObjectID, parse_tree
from dulwich.pack import OFS_DELTA, Pack, PackData, load_pack_index_file
from msgspec import Struct

from replaybox.core.entire import is_checkpoint_ref
from replaybox.core.objects import bytes_of, object_id, text_of
from replaybox.core.patterns import regex
from replaybox.core.tree import Content, Entry, paths_under

MAX_OBJECT = 256 << 20
FOLDER, SUBMODULE = 0o40000, 0o160000
LOOSE = regex(r"(.*)/objects/([0-9a-f]{2})/([0-9a-f]{38})")
KINDS = {1: b"commit", 2: b"tree", 3: b"blob", 4: b"tag"}
_ODD = frozenset(["", ".", ".."])
_ID = regex(r"[0-9a-f]{40}")
_LOGGED = regex(r"(?m)^([0-9a-f]{40}) ([0-9a-f]{40}) [^\t\n]*> (\d+) [+-]\d{4}\t?(.*)$")
_COMMIT = regex(
    rb"tree (\w{40})\n((?:parent \w{40}\n)*)"
    rb"author ([^\n]*) (\d+) ([+-]\d{4})\ncommitter ([^\n]*) (\d+) ([+-]\d{4})\n(.*)",
    re.DOTALL,
)


class Signature(Struct, frozen=True):
    identity: str
    time: int
    zone: str  # +HHMM

    def __str__(self) -> str:
        return f"{self.identity} {self.time} {self.zone}"


class Commit(Struct, frozen=True):
    """Keeps every byte, which is what lets a changed copy be hashed as git would."""

    tree: str
    parents: tuple[str, ...]
    author: Signature
    committer: Signature
    rest: str  # further headers, a blank line and the message

    @property
    def subject(self) -> str:
        message = ("\n" + self.rest).partition("\n\n")[2]
        return " ".join(message.strip().partition("\n\n")[0].split("\n"))

    def encode(self) -> bytes:
        parents = "".join(f"parent {parent}\n" for parent in self.parents)
        people = f"author {self.author}\ncommitter {self.committer}\n"
        return bytes_of(f"tree {self.tree}\n{parents}{people}{self.rest}")


class RefChange(Struct, frozen=True):
    old: str
    new: str
    time: int
    action: str


class ObjectCache:
    """Parsed objects by id, which holds for any tree that has them."""

    def __init__(self, content: Content) -> None:
        self.content = content
        self.commits: dict[str, Commit] = {}
        self.trees: dict[str, dict[str, tuple[int, str]]] = {}
        self.packs: dict[str, Pack] = {}
        self._blob_ids: dict[str, str] = {}

    def blob_id(self, entry: Entry) -> str:
        if entry.kind == "link":
            return object_id(b"blob", bytes_of(entry.target))
        if entry.digest not in self._blob_ids:
            self._blob_ids[entry.digest] = object_id(b"blob", self.content.get(entry.digest))
        return self._blob_ids[entry.digest]


class Repository:
    def __init__(
        self, tree: Mapping[str, Entry], cache: ObjectCache, gitdir: str, work: str = ""
    ) -> None:
        self._tree, self._cache = tree, cache
        self.work = work
        self._own = gitdir  # a linked worktree has its own HEAD, and shares the rest
        self.gitdir = posixpath.normpath(posixpath.join(gitdir, self._text(f"{gitdir}/commondir")))
        self._packs: list[Pack] | None = None

    def loose_path(self, name: str) -> str:
        return f"{self.gitdir}/objects/{name[:2]}/{name[2:]}"

    def read(self, name: str) -> tuple[bytes, bytes] | None:
        """An object's kind and bytes; None if it is absent or damaged."""
        try:
            if entry := self._tree.get(self.loose_path(name)):
                raw = zlib.decompressobj().decompress(self._bytes(entry), MAX_OBJECT)
                header, _, data = raw.partition(b"\0")
                return header.partition(b" ")[0], data
            for pack in self.packs():
                if _ID.fullmatch(name) and (key := ObjectID(name.encode())) in pack:
                    number, data = pack.get_raw(key)
                    return KINDS[number], data
        except (zlib.error, ChecksumMismatch, FileFormatException, KeyError, AssertionError):
            pass
        return None

    def has(self, name: str) -> bool:
        if self.loose_path(name) in self._tree:
            return True
        key = ObjectID(name.encode())
        return _ID.fullmatch(name) is not None and any(key in pack for pack in self.packs())

    def expand(self, prefix: str) -> str | None:
        """The id of an object that starts with these digits."""
        return next(iter(self.starting(prefix)), None)

    def starting(self, prefix: str) -> list[str]:
        """The ids of all objects that start with these digits."""
        start = self.loose_path(prefix)
        loose = paths_under(self._tree, f"{self.gitdir}/objects")
        found = [prefix[:2] + path[-38:] for path in loose if path.startswith(start)]
        for pack in self.packs():
            keys = pack.index.iter_prefix(bytes.fromhex(prefix[: len(prefix) // 2 * 2]))
            found += [key.hex() for key in keys if key.hex().startswith(prefix)]
        return list(dict.fromkeys(found))

    def stored_commits(self) -> Iterator[str]:
        """Every commit, reachable or not. Of other objects only the first bytes are read."""
        for path, entry in self._tree.items():
            if (loose := LOOSE.fullmatch(path)) and loose[1] == self.gitdir:
                with suppress(zlib.error):
                    if zlib.decompressobj().decompress(self._bytes(entry), 7) == b"commit ":
                        yield loose[2] + loose[3]
        for path in self._pack_paths():
            pack, data, kinds = self._pack(path), self._bytes(self._tree[path]), dict[int, int]()
            for key, offset, _ in sorted(pack.index.iterentries(), key=lambda one: one[1]):
                kind, _, end = _varint(data, offset)
                if (kind := kind >> 4 & 7) == OFS_DELTA:
                    kind = kinds.get(offset - _varint(data, end)[1], 0)
                kinds[offset] = kind
                if KINDS.get(kind) == b"commit":
                    yield key.hex()

    def blob(self, name: str | None) -> bytes | None:
        found = self.read(name) if name else None
        return found[1] if found and found[0] == b"blob" else None

    def commit(self, name: str | None) -> Commit | None:
        if name is None or name in self._cache.commits:
            return self._cache.commits.get(name or "")
        found = self.read(name)
        if not found or found[0] != b"commit" or not (match := _COMMIT.fullmatch(found[1])):
            return None
        tree, parents, *people, rest = map(text_of, match.groups())
        author = Signature(people[0], int(people[1]), people[2])
        committer = Signature(people[3], int(people[4]), people[5])
        commit = Commit(tree, tuple(parents.split()[1::2]), author, committer, rest)
        self._cache.commits[name] = commit
        return commit

    def entries(self, tree: str) -> dict[str, tuple[int, str]]:
        if tree not in self._cache.trees:
            if not (found := self.read(tree)) or found[0] != b"tree":
                return {}
            items = parse_tree(found[1], sha_len=20)
            self._cache.trees[tree] = {text_of(n): (m, s.decode()) for n, m, s in items}
        return self._cache.trees[tree]

    def lookup(self, commit: str | None, path: str) -> tuple[int, str] | None:
        """The mode and id that a commit has for an absolute path in the working tree."""
        found = self.commit(commit)
        item = (FOLDER, found.tree) if found else None
        names = path[len(self.work) + 1 :].split("/")
        if not (self.work and path.startswith(f"{self.work}/") and _ODD.isdisjoint(names)):
            names = posixpath.relpath(path, self.work).split("/")
        for name in names:
            item = self.entries(item[1]).get(name) if item and item[0] == FOLDER else None
        return item

    def holds(self, commit: str | None, path: str, entry: Entry | None) -> bool:
        """Whether the commit has just this file or link at that path."""
        item = self.lookup(commit, path)
        if entry is None or item is None or entry.kind == "dir":
            return False
        executable = entry.kind == "file" and bool(entry.mode & 0o100)
        return item[1] == self._cache.blob_id(entry) and executable == (item[0] == 0o100755)

    def files(self, commit: str | None) -> dict[str, tuple[int, str]]:
        """Every file of a commit, by relative path."""
        found = self.commit(commit)
        files, todo = {}, [("", found.tree)] if found else []
        while todo:
            prefix, tree = todo.pop()
            for name, (mode, item) in self.entries(tree).items():
                if mode == FOLDER:
                    todo.append((f"{prefix}{name}/", item))
                elif mode != SUBMODULE:
                    files[prefix + name] = (mode, item)
        return files

    def refs(self) -> dict[str, str]:
        packed = (
            line.split(" ", 1) for line in self._text(f"{self.gitdir}/packed-refs").split("\n")
        )
        refs = {pair[1]: pair[0] for pair in packed if len(pair) == 2}
        for path in paths_under(self._tree, f"{self.gitdir}/refs"):
            refs[path[len(self.gitdir) + 1 :]] = self._text(path)
        return {name: value for name, value in sorted(refs.items()) if _ID.fullmatch(value)}

    def branch(self) -> str:
        """The full name of the current branch; empty when HEAD is detached."""
        return self._text(f"{self._own}/HEAD").partition("ref: ")[2]

    def head(self) -> str | None:
        if branch := self.branch():
            return self._text(f"{self.gitdir}/{branch}") or self.refs().get(branch)
        return self._text(f"{self._own}/HEAD") or None

    def peel(self, name: str) -> str:
        while not self.commit(name) and (found := self.read(name)) and found[0] == b"tag":
            name, last = text_of(found[1][7:47]), name
            if name == last:
                break
        return name

    def reflog(self, ref: str) -> list[RefChange]:
        """Oldest first."""
        text = self._text(f"{self._own if ref == 'HEAD' else self.gitdir}/logs/{ref}")
        return [
            RefChange(old, new, int(time), why) for old, new, time, why in _LOGGED.findall(text)
        ]

    def stashes(self) -> list[str]:
        return [change.new for change in self.reflog("refs/stash")]

    def tips(self, *, stashes: bool = True) -> list[str]:
        """The commits that branches, tags, HEAD and the stash point at. Entire's logs are none."""
        names = [self.head() or ""]
        refs = {ref: value for ref, value in self.refs().items() if not is_checkpoint_ref(ref)}
        names += [value for ref, value in refs.items() if ref != "refs/stash"]
        if stashes:
            for name in self.stashes():
                if stash := self.commit(name):
                    names += [name, *stash.parents[1:]]
        return list(dict.fromkeys(tip for tip in map(self.peel, names) if self.commit(tip)))

    def ancestry(self, tips: Iterable[str], stop: Iterable[str] = ()) -> Iterator[str]:
        """Commits that the tips reach without passing `stop`, parents first."""
        seen, todo = set(stop), [(tip, False) for tip in tips]
        while todo:
            name, ready = todo.pop()
            if ready:
                yield name
            elif name not in seen and (commit := self.commit(name)):
                seen.add(name)
                todo += [(name, True), *((parent, False) for parent in commit.parents[::-1])]

    def packs(self) -> list[Pack]:
        if self._packs is None:
            self._packs = [self._pack(name) for name in self._pack_paths()]
        return self._packs

    def _pack_paths(self) -> list[str]:
        names = paths_under(self._tree, f"{self.gitdir}/objects/pack")
        return [n for n in names if n.endswith(".pack") and n[:-4] + "idx" in self._tree]

    def _pack(self, path: str) -> Pack:
        entry = self._tree[path]
        if entry.digest not in self._cache.packs:
            listing = io.BytesIO(self._bytes(self._tree[path[:-4] + "idx"]))
            data = PackData(path, SHA1, file=io.BytesIO(self._bytes(entry)), size=entry.size)
            index = load_pack_index_file(path, listing, SHA1)
            self._cache.packs[entry.digest] = Pack.from_objects(data, index)
        return self._cache.packs[entry.digest]

    def _bytes(self, entry: Entry | None) -> bytes:
        return self._cache.content.get(entry.digest) if entry and entry.kind == "file" else b""

    def _text(self, path: str) -> str:
        return text_of(self._bytes(self._tree.get(path))).strip()


def _varint(data: bytes, at: int) -> tuple[int, int, int]:
    """The first byte of a number in a pack, its value as an offset, and where it ends."""
    first, value = data[at], data[at] & 127
    while data[at] & 128:
        at += 1
        value = (value + 1) << 7 | data[at] & 127
    return first, value, at + 1


def find_repository(tree: Mapping[str, Entry], cache: ObjectCache, path: str) -> Repository | None:
    """The repository whose working tree holds `path`."""
    while path.strip("/"):
        gitdir = f"{path}/.git"
        if (entry := tree.get(gitdir)) and entry.kind == "file":
            pointer = text_of(cache.content.get(entry.digest)).removeprefix("gitdir:").strip()
            gitdir = posixpath.normpath(posixpath.join(path, pointer))
        if f"{gitdir}/HEAD" in tree:
            return Repository(tree, cache, gitdir, path)
        path = posixpath.dirname(path)
    return None
