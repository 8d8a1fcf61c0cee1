"""Fills the archive from this machine, and empties it."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from replaybox.client._baseline import LocalEntry
from replaybox.client._connection import DEADLINE_SECONDS, Connection
from replaybox.client._upload import Uploader
from replaybox.client._values import Progress
from replaybox.core.errors import BadInputError
from replaybox.display.facts import when
from replaybox.local.errors import reading
from replaybox.logs.discover import find_everything
from replaybox.v1 import archive_pb2 as pb
from replaybox.v1 import blobs_pb2, info_pb2, sessions_pb2
from replaybox.v1.archive_pb2_grpc import ArchiveServiceStub
from replaybox.v1.sessions_pb2_grpc import SessionServiceStub

# Each batch is durable by itself, so a sync that breaks off has not been in vain.
_BATCH_FILES, _BATCH_BYTES = 500, 128 << 20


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
    connection: Connection, local: Mapping[str, Path], on_progress: Callable[[Progress], None]
) -> Synced:
    waiting = _changed(local, _listing(connection))
    limits = connection.call(connection.info.GetServerInfo, info_pb2.GetServerInfoRequest()).limits
    total, done = sum(entry.status.st_size for entry in waiting.values()), 0
    added, unreadable = [], []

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
                    if not isinstance(error.__cause__, FileNotFoundError):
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


def select(
    connection: Connection, roots: Sequence[str], on_progress: Callable[[Progress], None]
) -> blobs_pb2.File:
    request = pb.SelectArchivedLogsRequest(source_roots=roots)
    found = connection.retry(
        lambda: connection.stub(ArchiveServiceStub).SelectArchivedLogs(request)
    )
    time = when(found.archive_time.ToDatetime(UTC))
    news = f"This project's logs were last archived at {time}. Later work is not in them."
    on_progress(Progress(phase="uploading", messages=(news,)))
    return found.logs


def projects(connection: Connection) -> list[str]:
    """The folders that archived sessions started in."""
    ask = connection.stub(SessionServiceStub).GetSessionStats
    found = connection.retry(lambda: ask(sessions_pb2.GetSessionStatsRequest()))
    return sorted(filter(None, found.stats.projects))


def prune(connection: Connection, request: pb.PruneArchiveRequest) -> ArchiveSize:
    gone = connection.retry(lambda: connection.stub(ArchiveServiceStub).PruneArchive(request))
    return ArchiveSize(sessions=gone.sessions, files=gone.files, size=gone.size_bytes)


def _listing(connection: Connection) -> list[pb.ArchivedFile]:
    def fetch() -> list[pb.ArchivedFile]:
        pages = connection.stub(ArchiveServiceStub).ListArchivedFiles(
            pb.ListArchivedFilesRequest(), timeout=DEADLINE_SECONDS
        )
        return [file for page in pages for file in page.files]

    return connection.retry(fetch)


def _changed(local: Mapping[str, Path], held: list[pb.ArchivedFile]) -> dict[str, LocalEntry]:
    known = {(file.path, file.sent_size_bytes, file.sent_mtime_ns) for file in held}
    found = {}
    for name, path in local.items():
        with reading(path), suppress(FileNotFoundError):  # Claude Code has just deleted it
            now = path.stat()
            if (os.fsencode(name), now.st_size, now.st_mtime_ns) not in known:
                found[name] = LocalEntry(now, path)
    return found
