"""Reads the logs in Entire's branch of a repository or bundle, as data. Git is never run."""

import os
import shutil
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from dulwich.object_store import DiskObjectStore
from dulwich.objects import ObjectID, parse_tree
from msgspec import Struct, field

from replaybox.core.entire import BRANCH, is_checkpoint_ref
from replaybox.core.patterns import regex
from replaybox.local.paths import StrPath, claude_folder, local_path
from replaybox.logs.discover import Archived, Copies

# A long log is cut at line ends into numbered parts.
_LOG = regex(r"(.*/(?:full\.jsonl|full\.log|agent-[\w-]+\.jsonl))(?:\.(\d{3}))?")
_REF = regex(rb"(?m)^([0-9a-f]{40}) (\S+)\r?$")
_DEPTH = 6  # of ID[:2]/ID[2:]/N/tasks/CALL/agent-ID.jsonl


class Checkpoints(Struct):
    logs: list[Archived] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)


def read_checkpoints(
    baseline: Path,
    claude_dir: StrPath | None,
    logs_dirs: Sequence[StrPath],
    archive: Sequence[Archived],
    packed_refs: bytes = b"",
) -> Checkpoints:
    """The copies that hold something which neither the logs at hand nor a longer copy does.

    `packed_refs` stands in for the refs of a repository that keeps them in another format.
    """
    found = Checkpoints()
    try:
        with _opened(baseline, packed_refs) as (objects, tips):
            if objects is not None:
                folders = [local_path(folder) for folder in logs_dirs]
                copies = Copies(claude_folder(claude_dir), folders, archive)
                _Reader(objects, found).read(tips, copies)
    except Exception as error:  # dulwich has no one error type for a damaged pack
        found.gaps.append(f"Cannot read the logs in the baseline's {BRANCH}: {error!r:.200}.")
    return found


class _Reader:
    def __init__(self, objects: DiskObjectStore, found: Checkpoints) -> None:
        self._objects, self._found = objects, found
        self._unreadable: set[ObjectID] = set()

    def read(self, tips: Iterable[ObjectID], copies: Copies) -> None:
        editions = dict.fromkeys(blobs for tip in tips for blobs in self._logs_at(tip))
        foreign = 0
        for name, blobs in editions:
            is_log = copies.offer(name, partial(self._join, blobs))
            foreign += not is_log and self._unreadable.isdisjoint(blobs)
        self._found.logs = copies.needed()
        if self._unreadable:
            self._found.gaps.append(
                f"The baseline lacks objects of {BRANCH} ({len(self._unreadable):,}), so logged "
                "work may be missing. Give a whole clone, made with no --filter."
            )
        if foreign:
            self._found.gaps.append(
                f"Some logs in {BRANCH} ({foreign:,}) are not Claude Code's, so their work may "
                "be missing."
            )

    def _logs_at(self, tip: ObjectID) -> Iterator[tuple[str, tuple[ObjectID, ...]]]:
        """The file name and the parts of each log."""
        parts = defaultdict(list)
        if commit := self._get(tip):
            for path, blob in self._walk(ObjectID(commit[len("tree ") :][:40]), ""):
                if match := _LOG.fullmatch(path):
                    parts[match[1]].append((match[2] or "", blob))
        for path, numbered in parts.items():
            yield PurePosixPath(path).name, tuple(blob for _, blob in sorted(numbered))

    def _walk(self, tree: ObjectID, folder: str) -> Iterator[tuple[str, ObjectID]]:
        for name, mode, item in parse_tree(self._get(tree), sha_len=20):
            path = f"{folder}/{os.fsdecode(name)}"
            if stat.S_ISREG(mode):
                yield path, ObjectID(item)
            elif stat.S_ISDIR(mode) and path.count("/") < _DEPTH:
                yield from self._walk(ObjectID(item), path)

    def _join(self, blobs: Iterable[ObjectID]) -> bytes:
        return b"".join(part.removesuffix(b"\n") + b"\n" for part in map(self._get, blobs) if part)

    def _get(self, name: ObjectID) -> bytes:
        try:
            return self._objects.get_raw(name)[1]
        except Exception:  # absent, or damaged in one of many ways
            self._unreadable.add(name)
            return b""


@contextmanager
def _opened(
    baseline: Path, packed_refs: bytes
) -> Iterator[tuple[DiskObjectStore | None, list[ObjectID]]]:
    """The objects, if there is such a branch, and its local and remote tips."""
    if baseline.is_file():
        with baseline.open("rb") as file:
            lines = iter(partial(file.readline, 4096), b"") if file.read(3) == b"# v" else ()
            header = b"".join(takewhile(lambda line: line != b"\n", lines))
            if not (tips := _tips(header)):
                yield None, []
                return
            with TemporaryDirectory() as scratch, closing(DiskObjectStore.init(scratch)) as objects:
                pack, index, _ = objects.add_pack()
                shutil.copyfileobj(file, pack)
                index()
                yield objects, tips
        return
    shared = _shared_folder(baseline)
    if (shared / "packed-refs").is_file():
        packed_refs += (shared / "packed-refs").read_bytes()
    for ref in sorted(shared.glob(f"refs/**/{BRANCH}")):
        name = os.fsencode(ref.relative_to(shared))
        packed_refs += b"\n%s %s" % (ref.read_bytes().strip(), name)
    if not (tips := _tips(packed_refs)):
        yield None, []
        return
    with closing(DiskObjectStore(shared / "objects")) as objects:
        yield objects, tips


def _tips(listing: bytes) -> list[ObjectID]:
    refs = {os.fsdecode(name): ObjectID(tip) for tip, name in _REF.findall(listing)}
    return sorted({tip for name, tip in refs.items() if is_checkpoint_ref(name)})


def _shared_folder(folder: Path) -> Path:
    """Where the refs and objects are, for a checkout, a linked worktree or a bare repository."""
    place = folder / ".git" if (folder / ".git").exists() else folder
    for name in ("", "commondir"):
        if (pointer := place / name).is_file():
            target = pointer.read_bytes().removeprefix(b"gitdir:").strip()
            place = pointer.parent / os.fsdecode(target)
    return place
