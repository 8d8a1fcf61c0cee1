"""Counts work: the distinct lines of files and commits, and the commits that refs keep."""

import zlib
from array import array
from collections.abc import Iterable, Iterator, Mapping

from replaybox.core.objects import bytes_of
from replaybox.core.tree import Entry, Tree
from replaybox.git.repository import Repository, find_repository
from replaybox.replay.files.record import Cause, FileRecord
from replaybox.replay.files.workspace import within
from replaybox.replay.state.checkpoint import Moment
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.stored import decode, encode

Lines = frozenset[int]
NO_LINES = Lines()
STASH = "refs/stash"
_TO_WORDS = bytes(n if n > 127 or chr(n).isalnum() else 32 for n in range(256))


def lines_of(data: bytes) -> Lines:
    return frozenset(_hashes(data))


def _hashes(data: bytes) -> list[int]:
    if len(data) > 1 << 20 or b"\0" in data[:8000]:
        return [zlib.crc32(data)]
    return list(map(zlib.crc32, filter(None, map(bytes.strip, data.split(b"\n")))))


def words_of(data: bytes) -> set[bytes]:
    return set(data[: 1 << 20].translate(_TO_WORDS).split())


def is_gutted(old: Entry, new: Entry) -> bool:
    return new.size * 3 < old.size


def is_working_file(path: str, entry: Entry | None) -> bool:
    return entry is not None and entry.kind != "dir" and "/.git/" not in path + "/"


def kept_tips(repository: Repository | None) -> dict[str, str]:
    """The commits that keep work, by ref. A remote's refs are left out, as nobody looks there."""
    if repository is None:
        return {}
    refs = repository.refs()
    tips = {
        ref: repository.peel(name)
        for ref, name in refs.items()
        if ref.startswith(("refs/heads/", "refs/tags/"))
    }
    if not repository.branch():
        tips["HEAD"] = repository.head() or ""
    tips |= {f"{STASH}/{name[:7]}": name for name in repository.stashes()}
    return {ref: name for ref, name in tips.items() if repository.commit(name)}


def reachable(repository: Repository | None) -> set[str]:
    return set(repository.ancestry(kept_tips(repository).values())) if repository else set()


def fork_point(repository: Repository, tip: str, kept: set[str]) -> str | None:
    """The newest commit below `tip` that is still kept."""
    commit = repository.commit(tip)
    while commit and commit.parents and commit.parents[0] not in kept:
        commit = repository.commit(commit.parents[0])
    return commit.parents[0] if commit and commit.parents else None


def files_of_tip(repository: Repository, ref: str, tip: str) -> dict[str, tuple[int, str]]:
    """A stash holds its untracked files in a third parent."""
    commit = repository.commit(tip)
    untracked = commit.parents[2:] if commit and ref.startswith(STASH) else ()
    return repository.files(next(iter(untracked), None)) | repository.files(tip)


class Work:
    def __init__(self, context: ReplayContext) -> None:
        self.context = context
        self._lines: dict[str, Lines] = {}  # by digest or blob
        self._held: dict[str, tuple[Entry, str, array[int]]] = {}  # by path
        self._moments: dict[str, Moment] = {}

    def path(self, name: str) -> str:
        return f"{self.context.state.root}/{name}"

    def lines(self, entry: Entry | None) -> Lines:
        if entry is None or entry.kind != "file":
            return lines_of(bytes_of(entry.target)) if entry else NO_LINES
        if entry.digest not in self._lines:
            self._lines[entry.digest] = lines_of(self.context.space.content.get(entry.digest))
        return self._lines[entry.digest]

    def held_lines(self, path: str) -> Iterable[int]:
        """Those of a file as it is now. Only its latest are kept, and in little room."""
        space = self.context.space
        entry, known = space.draft(path)[0], self._held.get(path)
        if entry is None or entry.kind != "file":
            return self.lines(entry)
        if known is None or known[0] is not entry:
            digest = space.digest(path) or ""
            same = known is not None and known[1] == digest
            lines = known[2] if known and same else array("I", _hashes(space.read(path) or b""))
            known = self._held[path] = entry, digest, lines
        return known[2]

    def blob_lines(self, repository: Repository, blob: str) -> Lines:
        if blob not in self._lines:
            self._lines[blob] = lines_of(repository.blob(blob) or b"")
        return self._lines[blob]

    def counts(self, path: str, record: FileRecord | None, *, generated: bool = False) -> bool:
        """Whether the file is somebody's work, and not what a program can make again."""
        origin = record.origin if record else "seen"
        made = origin == "program" and not generated
        if record and record.event < 0 and any(d.cause is Cause.OUTDATED for d in record.doubts):
            made = not generated  # last sighted before the logs, and perhaps long gone
        return origin == "tool" or not (made or self.context.is_disposable(path))

    def files(self, tree: Mapping[str, Entry]) -> Iterator[str]:
        prefix = f"{self.context.state.root}/"
        return (
            p for p, entry in tree.items() if p.startswith(prefix) and is_working_file(p, entry)
        )

    def repository(self, tree: Mapping[str, Entry], folder: str = "") -> Repository | None:
        return find_repository(tree, self.context.objects, folder or self.context.state.root)

    def not_in_tree(self, lines: Lines) -> Lines:
        tree, records = self.context.space.tree, self.context.ledger.records
        left = set(lines)
        for path in self.files(tree):
            if not left:
                break
            if self.counts(path, records.get(path), generated=True):
                left.difference_update(self.held_lines(path))
        return Lines(left)

    def in_commits(self, repository: Repository, commits: Iterable[str], name: str) -> Lines:
        """The lines that these commits have in one file."""
        found = (repository.lookup(commit, f"{repository.work}/{name}") for commit in commits)
        blobs = {item[1] for item in found if item}
        return NO_LINES.union(*(self.blob_lines(repository, blob) for blob in blobs))

    def keep(self, tree: Tree) -> str:
        """Store the project as `tree` has it, with what is now known of it."""
        state = self.context.state
        own = {path: entry for path, entry in tree.items() if within(path, state.root)}
        return self.context.space.content.put(encode(Moment(own, state.without_past())))

    def moment(self, digest: str) -> Moment:
        """A stored moment, to be read only, moved to where the project is now."""
        root = self.context.state.root
        if digest not in self._moments or self._moments[digest].state.root != root:
            moment = decode(self.context.space.content.get(digest), Moment)
            if (old := moment.state.root) != root:
                moment.tree = {root + path[len(old) :]: e for path, e in moment.tree.items()}
                moment.state.files.keep_under(old, root)
                moment.state.root = root
            self._moments = {digest: moment}
        return self._moments[digest]
