"""Reads a folder for an execution: all of it, or else it says what was left out."""

import io
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from msgspec import Struct, field

from replaybox.client import _baseline
from replaybox.client._baseline import LocalEntry
from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading
from replaybox.v1 import blobs_pb2
from replaybox.v1 import execution_pb2 as pb

PIECE_BYTES = 1 << 20
_KINDS = {
    stat.S_IFREG: blobs_pb2.ENTRY_KIND_FILE,
    stat.S_IFDIR: blobs_pb2.ENTRY_KIND_DIRECTORY,
    stat.S_IFLNK: blobs_pb2.ENTRY_KIND_SYMLINK,
}


class Copy(Struct):
    entries: dict[str, LocalEntry] = field(default_factory=dict)
    left_out: list[tuple[str, str]] = field(default_factory=list)  # a path, and why

    def messages(self) -> Iterator[pb.ExecuteRequest]:
        message, size = pb.ExecuteRequest(), 0
        for part in self._parts():
            message.parts.append(part)
            size += part.ByteSize()
            if size >= PIECE_BYTES:
                yield message
                message, size = pb.ExecuteRequest(), 0
        if size:
            yield message

    def _parts(self) -> Iterator[pb.TreePart]:
        for name, local in sorted(self.entries.items()):
            mode, source = local.status.st_mode, local.source
            yield pb.TreePart(
                entry=blobs_pb2.ManifestEntry(
                    path=os.fsencode(name),
                    kind=_KINDS[stat.S_IFMT(mode)],
                    mode=stat.S_IMODE(mode),
                    mtime_ns=local.status.st_mtime_ns,
                    link_target=os.fsencode(local.link_target),
                )
            )
            if stat.S_ISREG(mode):
                with (
                    reading(name),
                    io.BytesIO(source) if isinstance(source, bytes) else source.open("rb") as file,
                ):
                    while data := file.read(PIECE_BYTES):
                        yield pb.TreePart(data=data)


def scan(folder: Path) -> Copy:
    if not folder.is_dir():
        raise BadInputError(f"{folder} is not a folder. Name the one to copy.", reason="UNREADABLE")
    folder, copy = folder.resolve(), Copy()

    def skip(name: str, path: Path) -> bool:
        kind = stat.S_IFMT(path.lstat().st_mode)
        if kind == stat.S_IFLNK:
            if name != ".git" and _leaves(name, os.readlink(path)):
                copy.left_out.append((name, "is only a link: what it points to is not copied"))
        elif kind not in _KINDS:
            copy.left_out.append((name, "is a socket, pipe or device"))
            return True
        elif not os.access(path, os.R_OK | (os.X_OK if kind == stat.S_IFDIR else 0)):
            copy.left_out.append((name, "cannot be read"))
            return True
        return False

    with reading(folder):
        copy.entries.update(_baseline.walk(folder, "", skip))
        marker = folder / ".git"
        if not os.path.lexists(marker):
            if above := next((p for p in folder.parents if (p / ".git").exists()), None):
                copy.left_out.append((str(above / ".git"), "lies above the folder"))
        elif marker.is_symlink() or marker.is_file() or _needs_rewriting(marker):
            try:
                repository = _baseline.own_repository(folder)
            except BadInputError as error:
                if error.reason != "BAD_BASELINE":
                    raise
                copy.left_out.append((".git", "points to a repository that is gone"))
            else:
                files = {n: e for n, e in copy.entries.items() if not n.startswith(".git/")}
                copy.entries = files | repository
    return copy


def _leaves(name: str, target: str) -> bool:
    reached = os.path.normpath(os.path.join(os.path.dirname(name), target))
    return os.path.isabs(reached) or reached.split(os.sep)[0] == ".."


def _needs_rewriting(git_dir: Path) -> bool:
    return (git_dir / "objects/info/alternates").exists() or _baseline.has_reftable(git_dir)
