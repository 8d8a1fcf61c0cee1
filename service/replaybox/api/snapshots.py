"""SnapshotService."""

import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import grpc

from replaybox.api import requests
from replaybox.api.calls import Calls
from replaybox.api.limits import LIMITS, within
from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.jobs.inputs import require
from replaybox.store.garbage import collect
from replaybox.store.scrub import scrub
from replaybox.store.snapshots import Changes, Head, Item, SnapshotRows
from replaybox.store.store import Store
from replaybox.v1 import blobs_pb2, snapshots_pb2_grpc
from replaybox.v1 import snapshots_pb2 as pb

if TYPE_CHECKING:
    from replaybox.jobs.service import Service

_BYTES_A_MESSAGE = 128 << 10
_RECORD_BYTES = 256 << 10
_MOST_ROOTS = 500
_KEY = regex(r"[0-9a-f]{32}")
_KINDS = {
    "file": blobs_pb2.ENTRY_KIND_FILE,
    "dir": blobs_pb2.ENTRY_KIND_DIRECTORY,
    "link": blobs_pb2.ENTRY_KIND_SYMLINK,
}


def register(server: grpc.Server, call: Calls, service: "Service") -> str:
    """Add the service to `server`, and return its full name."""
    servicer = SnapshotService(call, service.store)
    snapshots_pb2_grpc.add_SnapshotServiceServicer_to_server(servicer, server)
    return "replaybox.v1.SnapshotService"


class SnapshotService(snapshots_pb2_grpc.SnapshotServiceServicer):
    def __init__(self, call: Calls, store: Store) -> None:
        self._call, self._store = call, store

    def ListSnapshots(
        self, request: pb.ListSnapshotsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListSnapshotsResponse]:
        with self._call(context) as owner:
            within(len(request.roots), _MOST_ROOTS, "Roots", "Ask in batches.")
            rows, roots = SnapshotRows(self._store.database, owner), list(request.roots)
            bad = rows.damaged_files() if request.for_sending and scrub(self._store, owner) else {}
            found: Iterable[tuple[Head, Changes]] = (
                rows.with_changes(roots)
                if request.with_changes
                else ((head, {}) for head in rows.heads(roots))
            )
            for head, changes in found:
                head = head._replace(record=b"") if request.for_sending else head
                yield from _pages(head, changes, sorted(bad.get(head.key, ())))

    def AddSnapshot(
        self, request_iterator: Iterable[pb.AddSnapshotRequest], context: grpc.ServicerContext
    ) -> pb.AddSnapshotResponse:
        with self._call(context) as owner:
            store, head, size = self._store, None, 0
            changes: Changes = {}
            protect: list[str] = []
            for request in request_iterator:
                size += request.ByteSize()
                within(size, LIMITS.max_manifest_bytes, "Bytes in a manifest", "Exclude a folder.")
                head = head or _head(request.snapshot)
                changes.update(map(_change, request.changes))
                protect += _keys(request.protect)
            head = head or _head(pb.Snapshot())
            require(store.uploads, owner, [c for it in changes.values() if it for c in it.chunks])
            store.quota.require_room(owner)
            rows = SnapshotRows(store.database, owner)
            rows.add(head, changes, protect)
            share = store.quota.for_snapshots
            if thinned := rows.thin(share) if share else 0:
                collect(store)
            return pb.AddSnapshotResponse(thinned=thinned)

    def DeleteSnapshots(
        self, request: pb.DeleteSnapshotsRequest, context: grpc.ServicerContext
    ) -> pb.DeleteSnapshotsResponse:
        with self._call(context) as owner:
            rows, keys, count = SnapshotRows(self._store.database, owner), _keys(request.keys), 0
            if request.path:
                rows.erase(keys, request.path)
            else:
                count = rows.delete(keys)
            collect(self._store)
            return pb.DeleteSnapshotsResponse(snapshots=count)


def _keys(given: Iterable[str]) -> list[str]:
    if not all(map(_KEY.fullmatch, keys := list(given))):
        raise BadInputError("A snapshot's key is 32 lower-case hex digits.", reason="BAD_MANIFEST")
    return keys


def _head(given: pb.Snapshot) -> Head:
    _keys([given.key, given.base or given.key])
    within(len(given.record), _RECORD_BYTES, "Bytes in a snapshot's record", "Shorten it.")
    if not (0 < len(given.root) <= 4096 and re.fullmatch(r"[ -~]{0,64}", given.fingerprint)):
        raise BadInputError(
            "A snapshot needs a root of up to 4,096 bytes, and its fingerprint is up to 64 "
            "printable ASCII characters.",
            reason="BAD_MANIFEST",
        )
    return Head(given.key, given.root, given.time_ns, given.base, given.fingerprint, given.record)


def _change(given: pb.SnapshotChange) -> tuple[bytes, Item | None]:
    file = requests.manifest_entry(given.entry)
    if given.removed:
        return file.path, None
    digest = requests.digest(blobs_pb2.Digest(hash=given.digest))[0] if file.kind == "file" else ""
    return file.path, Item(
        file.kind, file.mode, file.mtime_ns, file.chunks, digest, file.target, given.ignored
    )


def _pages(head: Head, changes: Changes, bad: list[str]) -> Iterator[pb.ListSnapshotsResponse]:
    snapshot = pb.Snapshot(
        key=head.key,
        root=head.root,
        time_ns=head.time,
        base=head.base,
        fingerprint=head.fingerprint,
        record=head.record,
    )
    page, size = pb.ListSnapshotsResponse(snapshot=snapshot), 0
    for path, item in changes.items():
        if size >= _BYTES_A_MESSAGE:
            yield page
            page, size = pb.ListSnapshotsResponse(), 0
        change = page.changes.add(entry=blobs_pb2.ManifestEntry(path=path), removed=not item)
        if item:
            change.digest, change.ignored, entry = item.digest, item.ignored, change.entry
            entry.kind, entry.mode, entry.mtime_ns = _KINDS[item.kind], item.mode, item.mtime_ns
            entry.link_target = item.target
            for name, length in item.chunks:
                entry.content.chunks.add(hash=name, size_bytes=length)
        size += change.ByteSize()
    yield page
    for at in range(0, len(bad), 1000):
        yield pb.ListSnapshotsResponse(damaged=bad[at : at + 1000])
