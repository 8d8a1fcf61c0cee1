"""A project's snapshots, whether this machine has them or only a server."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import msgspec

from replaybox.client._connection import DEADLINE_SECONDS, Connection
from replaybox.core.compression import zstd
from replaybox.core.errors import ReplayboxError
from replaybox.recorder import snapshots as recorder
from replaybox.recorder.snapshots import DamageError, Entry, LeftOut, Snapshot
from replaybox.recorder.values import name_of
from replaybox.v1 import archive_pb2, blobs_pb2
from replaybox.v1 import snapshots_pb2 as pb
from replaybox.v1.archive_pb2_grpc import ArchiveServiceStub
from replaybox.v1.snapshots_pb2_grpc import SnapshotServiceStub

Changes = dict[str, Entry | None]  # None is a path that went, or is now left out

_VERSION = 1
_CHUNKS_A_CALL = 1000
_RECORD_BYTES = 256 << 10
KINDS = {
    "file": blobs_pb2.ENTRY_KIND_FILE,
    "dir": blobs_pb2.ENTRY_KIND_DIRECTORY,
    "link": blobs_pb2.ENTRY_KIND_SYMLINK,
}


class _Record(msgspec.Struct):
    """What a server holds of a snapshot, unread, as MessagePack in one Zstandard frame."""

    version: int
    id: str
    ended_ns: int
    reason: recorder.Reason
    call_id: str
    left_out: list[tuple[bytes, str]]
    files: int
    size: int
    changed: int


@dataclass(eq=False)
class _Link:
    changes: Changes
    base: "_Link | None" = field(default=None, repr=False)


class Joined:
    """The snapshots of one project. One that both places have is read from this machine."""

    def __init__(self, connection: Connection | None, home: Path, root: str) -> None:
        self._connection = connection
        self._stored: dict[str, blobs_pb2.File] = {}
        self._local: dict[str, Snapshot] = {}  # by digest, a snapshot that has it
        found: dict[str, tuple[Snapshot, _Link]] = {}
        links: dict[str, _Link] = {}
        remote = listing(connection, [root], with_changes=True) if connection else []
        for page in remote:
            links[page.snapshot.key] = _Link(dict(map(self._change, page.changes)))
        for head in (page.snapshot for page in remote):
            if head.base and head.base not in links:
                raise _damaged(f"One of the server's snapshots of {root} is missing")
            links[head.key].base = links.get(head.base)
            found[head.key] = described(head), links[head.key]
        link = None
        self.fault = ""  # why this machine's are not used
        try:
            local = local_changes(home, root)
        except DamageError as error:
            if not remote:
                raise
            local, self.fault = [], str(error)
        for snapshot, changes in local:
            link = _Link(changes, link)
            found[key_of(snapshot)] = snapshot, link
            self._local.update((each.digest, snapshot) for each in changes.values() if each)
        self._found = sorted(found.values(), key=lambda each: each[0].time_ns)

    def changes(self) -> Iterator[tuple[Snapshot, Changes]]:
        """Each, with what differs from the one before. The server's own name no journal."""
        tree: dict[str, Entry] = {}
        last = None
        for snapshot, link in self._found:
            changes: Changes = {}
            at: _Link | None = link
            while at and at is not last:
                changes, at = at.changes | changes, at.base
            if at is not last:  # it does not count from the last one, so this is all of it
                changes = dict.fromkeys(tree) | changes
            changes = {path: entry for path, entry in changes.items() if tree.get(path) != entry}
            apply(tree, changes)
            yield snapshot, changes
            last = link

    def stored(self, digest: str) -> blobs_pb2.File | None:
        """Content that only the server has, which a job there can name without fetching it."""
        return self._sound.get(digest)

    @cached_property
    def _sound(self) -> dict[str, blobs_pb2.File]:
        """Asking has the server verify each chunk, and keep it for the job."""
        files = {name: file for name, file in self._stored.items() if name not in self._local}
        chunks = list({chunk.hash: chunk for f in files.values() for chunk in f.chunks}.values())
        missing: set[str] = set()
        for at in range(0, len(chunks), _CHUNKS_A_CALL):
            assert self._connection
            question = blobs_pb2.FindMissingBlobsRequest(digests=chunks[at : at + _CHUNKS_A_CALL])
            answer = self._connection.call(self._connection.blobs.FindMissingBlobs, question)
            missing.update(chunk.hash for chunk in answer.missing)
        return {n: f for n, f in files.items() if not any(c.hash in missing for c in f.chunks)}

    def read(self, digest: str) -> bytes:
        """Verified. What is damaged on this machine comes from the server, if that has it."""
        if snapshot := self._local.get(digest):
            try:
                return recorder.read(snapshot, digest)
            except recorder.RecorderError:
                if digest not in self._stored:
                    raise
        assert self._connection
        stub = self._connection.stub(ArchiveServiceStub)
        asks = (archive_pb2.ReadArchivedChunkRequest(digest=d) for d in self._stored[digest].chunks)
        try:
            data = b"".join(self._connection.call(stub.ReadArchivedChunk, ask).data for ask in asks)
        except ReplayboxError as error:
            if error.reason not in ("STORE_DAMAGED", "BLOBS_MISSING"):
                raise
            data = b""
        if hashlib.sha256(data).hexdigest() != digest:
            raise _damaged("A file of a snapshot on the server is damaged")
        return data

    def _change(self, change: pb.SnapshotChange) -> tuple[str, Entry | None]:
        given, ignored = change.entry, change.ignored
        path, mode, mtime = os.fsdecode(given.path), given.mode, given.mtime_ns
        if change.removed:
            return path, None
        if given.kind == KINDS["dir"]:
            return path, Entry("dir", mode, mtime, ignored=ignored)
        if given.kind == KINDS["link"]:
            target = os.fsdecode(given.link_target)
            return path, Entry("link", mode, mtime, target=target, ignored=ignored)
        self._stored[change.digest] = given.content
        size = sum(chunk.size_bytes for chunk in given.content.chunks)
        return path, Entry("file", mode, mtime, size, change.digest, "", ignored)


def local_changes(home: Path, root: str) -> list[tuple[Snapshot, Changes]]:
    """A secret counts as ignored also before its ignore rule came, and after that went."""
    steps = list(recorder.changes(home, root))
    private = {
        (path, entry.digest)
        for _, changes in steps
        for path, entry in changes.items()
        if entry and entry.ignored and entry.kind == "file"
    }
    for _, changes in steps:
        for path, entry in changes.items():
            if entry and not entry.ignored and (path, entry.digest) in private:
                changes[path] = entry._replace(ignored=True)
    return steps


def apply(tree: dict[str, Entry], changes: Changes) -> None:
    for path, entry in changes.items():
        if entry:
            tree[path] = entry
        else:
            tree.pop(path, None)


def key_of(snapshot: Snapshot) -> str:
    return name_of(snapshot.project)[:20] + snapshot.id


def listing(
    connection: Connection,
    roots: Sequence[str] = (),
    *,
    with_changes: bool = False,
    for_sending: bool = False,
) -> list[pb.ListSnapshotsResponse]:
    """One message for each snapshot on the server, oldest first."""
    request = pb.ListSnapshotsRequest(
        roots=map(os.fsencode, roots), with_changes=with_changes, for_sending=for_sending
    )

    def fetch() -> list[pb.ListSnapshotsResponse]:
        found = []
        stub = connection.stub(SnapshotServiceStub)
        for page in stub.ListSnapshots(request, timeout=DEADLINE_SECONDS):
            if page.HasField("snapshot"):
                found.append(page)
            else:
                found[-1].MergeFrom(page)
        return found

    try:
        return connection.retry(fetch)
    except ReplayboxError as error:
        if error.reason != "UNIMPLEMENTED":
            raise
        return []  # a server of the first release has none


def record_of(snapshot: Snapshot, left_out: Iterable[LeftOut]) -> bytes:
    rows = [(os.fsencode(path), why) for path, why in sorted(left_out)]
    fields = {name: getattr(snapshot, name, _VERSION) for name in _Record.__struct_fields__}
    while len(data := _packed(fields | {"left_out": rows})) > _RECORD_BYTES:
        rows = [(b"", "limit"), *rows[: len(rows) // 2]]  # so no absence passes for a deletion
    return data


def described(head: pb.Snapshot) -> Snapshot:
    try:
        fields = msgspec.msgpack.decode(zstd.decompress(head.record), type=dict[str, object])
        if fields.get("version") != _VERSION:
            raise ReplayboxError(
                "A later release of replaybox sent snapshots to this server. Upgrade this one.",
                reason="SNAPSHOT_TOO_NEW",
            )
        record = msgspec.convert(fields, _Record)
    except (zstd.ZstdError, msgspec.DecodeError):
        raise _damaged("The server's record of a snapshot is damaged") from None
    return Snapshot(
        project=os.fsdecode(head.root),
        id=record.id,
        time_ns=head.time_ns,
        ended_ns=record.ended_ns,
        reason=record.reason,
        call_id=record.call_id,
        left_out=tuple(LeftOut(os.fsdecode(path), why) for path, why in record.left_out),
        files=record.files,
        size=record.size,
        changed=record.changed,
        journal="",
    )


def _packed(fields: dict[str, object]) -> bytes:
    return zstd.compress(msgspec.msgpack.encode(fields))


def _damaged(what: str) -> DamageError:
    return DamageError(f"{what}. Ask its operator to run `replaybox store check`.")
