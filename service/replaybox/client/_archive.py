"""Fills the archive from this machine, and empties it."""

import hashlib
import itertools
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path, PurePosixPath

from replaybox.client._baseline import LocalEntry
from replaybox.client._connection import DEADLINE_SECONDS, Connection
from replaybox.client._upload import Uploader
from replaybox.client._values import Progress
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.local.errors import reading
from replaybox.logs.discover import Archived, find_everything, find_unreadable
from replaybox.v1 import archive_pb2 as pb
from replaybox.v1 import blobs_pb2, info_pb2
from replaybox.v1.archive_pb2_grpc import ArchiveServiceStub

# Each batch is durable by itself, so a sync that breaks off has not been in vain.
_BATCH_FILES, _BATCH_BYTES = 500, 128 << 20
_CHUNKS_KEPT = 64  # choosing among logs reads each more than once


@dataclass(frozen=True, kw_only=True)
class Synced:
    files: int
    """That added anything."""
    size: int
    """The bytes that they added."""
    rewritten: int
    """Files that had been cut or changed. The archive keeps what they were too."""
    unreadable: tuple[str, ...]
    """Why each file that was left out could not be read."""
    snapshots: int = 0
    """That were sent to the server."""
    unsent: tuple[str, ...] = ()
    """Why some snapshots were not."""


@dataclass(frozen=True, kw_only=True)
class ArchiveSize:
    sessions: int
    files: int
    size: int


@dataclass(frozen=True, kw_only=True)
class ArchiveStatus(ArchiveSize):
    last_added: datetime | None
    waiting: int
    """Files on this machine that are new or have changed since they were archived."""


def everything(claude: Path, folders: Sequence[Path]) -> dict[str, Path]:
    with reading(claude):
        return find_everything(claude, folders)


def status(connection: Connection, local: Mapping[str, Path]) -> ArchiveStatus:
    held = _listing(connection)
    return ArchiveStatus(
        sessions=len({file.session for file in held}),
        files=len(held),
        size=sum(file.size_bytes for file in held),
        last_added=max((file.archive_time.ToDatetime(UTC) for file in held), default=None),
        waiting=len(_changed(local, held)),
    )


def sync(
    connection: Connection,
    claude: Path,
    folders: Sequence[Path],
    on_progress: Callable[[Progress], None],
) -> Synced:
    unreadable = find_unreadable(claude, folders, backups=True)
    waiting = _changed(everything(claude, folders), _listing(connection))
    limits = connection.call(connection.info.GetServerInfo, info_pb2.GetServerInfoRequest()).limits
    total, done = sum(entry.status.st_size for entry in waiting.values()), 0
    added = []

    def on_read(more: int) -> None:
        on_progress(Progress(phase="uploading", done=min(done + more, total), total=total))

    # Logs go last, so that a sync that breaks off leaves none without its backups.
    names = sorted(waiting, key=lambda name: (name.endswith(".jsonl"), name), reverse=True)
    while names:
        request, size = pb.ArchiveFilesRequest(), 0
        with Uploader(connection, limits, on_read, compress=True) as uploader:
            while names and size < _BATCH_BYTES and len(request.entries) < _BATCH_FILES:
                entry = waiting[name := names.pop()]
                size += entry.status.st_size
                try:
                    content = uploader.file(entry.source)
                except BadInputError as error:
                    if error.reason != "UNREADABLE":
                        raise
                    told = any(f" {entry.source!s}: " in each for each in unreadable)
                    if not told and not isinstance(error.__cause__, FileNotFoundError):
                        unreadable.append(str(error))
                else:
                    path, mtime = os.fsencode(name), entry.status.st_mtime_ns
                    request.entries.add(path=path, content=content, mtime_ns=mtime)
        added.append(connection.call(connection.stub(ArchiveServiceStub).ArchiveFiles, request))
        done += size
    return Synced(
        files=sum(each.files for each in added),
        size=sum(each.size_bytes for each in added),
        rewritten=sum(each.rewritten_files for each in added),
        unreadable=tuple(unreadable),
    )


def archived(connection: Connection, roots: Sequence[str] = ()) -> list[Archived]:
    """Every file or, with `roots`, those of a project. Their bytes are fetched when read."""
    stub = connection.stub(ArchiveServiceStub)

    @lru_cache(_CHUNKS_KEPT)
    def fetch(chunk: tuple[str, int]) -> bytes | None:
        digest = blobs_pb2.Digest(hash=chunk[0], size_bytes=chunk[1])
        try:
            request = pb.ReadArchivedChunkRequest(digest=digest)
            data: bytes = connection.call(stub.ReadArchivedChunk, request).data
        except ReplayboxError as error:
            if error.reason not in ("BLOBS_MISSING", "STORE_DAMAGED"):
                raise
            return None
        return data if hashlib.sha256(data).hexdigest() == chunk[0] else None

    listed = _listing(connection, with_content=True, roots=roots)
    if any(file.size_bytes and not file.content.chunks for file in listed):
        raise BadInputError(
            "The server is too old to give out its archive. Upgrade it, or add --no-archive.",
            reason="UNIMPLEMENTED",
        )
    return [
        Archived(
            path=PurePosixPath(os.fsdecode(file.path)),
            session=file.session,
            chunks=tuple((each.hash, each.size_bytes) for each in file.content.chunks),
            sent=(file.sent_size_bytes, file.sent_mtime_ns),
            archived_ns=file.archive_time.ToNanoseconds(),
            fetch=fetch,
        )
        for file in listed
    ]


def joined(*archives: Sequence[Archived]) -> list[Archived]:
    """Oldest first, without the editions that an earlier archive has too."""
    found: dict[object, Archived] = {}
    for file in itertools.chain(*archives):
        found.setdefault((file.path, file.chunks), file)
    return sorted(found.values(), key=lambda file: file.archived_ns)


def prune(connection: Connection, request: pb.PruneArchiveRequest) -> ArchiveSize:
    gone = connection.retry(lambda: connection.stub(ArchiveServiceStub).PruneArchive(request))
    return ArchiveSize(sessions=gone.sessions, files=gone.files, size=gone.size_bytes)


def _listing(
    connection: Connection, *, with_content: bool = False, roots: Sequence[str] = ()
) -> list[pb.ArchivedFile]:
    request = pb.ListArchivedFilesRequest(with_content=with_content, source_roots=roots)

    def fetch() -> list[pb.ArchivedFile]:
        pages = connection.stub(ArchiveServiceStub).ListArchivedFiles(
            request, timeout=DEADLINE_SECONDS
        )
        return [file for page in pages for file in page.files]

    return connection.retry(fetch)


def _changed(local: Mapping[str, Path], held: list[pb.ArchivedFile]) -> dict[str, LocalEntry]:
    known = {(file.path, file.sent_size_bytes, file.sent_mtime_ns) for file in held}
    found = {}
    for name, path in local.items():
        # Claude Code has just deleted it, or `find_unreadable` tells.
        with reading(path), suppress(FileNotFoundError, PermissionError):
            now = path.stat()
            if (os.fsencode(name), now.st_size, now.st_mtime_ns) not in known:
                found[name] = LocalEntry(now, path)
    return found
