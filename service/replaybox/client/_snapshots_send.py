"""Sends a server the snapshots that this machine has taken since the last one that it holds."""

import hashlib
import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from replaybox.client._connection import DEADLINE_SECONDS, Connection
from replaybox.client._snapshots import KINDS, apply, key_of, listing, local_changes, record_of
from replaybox.client._upload import Uploader
from replaybox.core.errors import ReplayboxError
from replaybox.recorder import snapshots as recorder
from replaybox.recorder.snapshots import Entry, LeftOut, RecorderError, Snapshot
from replaybox.recorder.values import within
from replaybox.v1 import blobs_pb2, info_pb2
from replaybox.v1 import snapshots_pb2 as pb
from replaybox.v1.snapshots_pb2_grpc import SnapshotServiceStub

_BYTES_A_MESSAGE = 256 << 10
_KEYS_A_MESSAGE = 5000
_OF_ONE_PROJECT = ("QUOTA_EXCEEDED", "LIMIT_EXCEEDED", "BAD_MANIFEST", "BLOBS_MISSING")


def send(connection: Connection, home: Path, *, with_ignored: bool) -> tuple[int, list[str]]:
    """Returns how many went, and why any project's did not. It stops no other's."""
    excluded = recorder.excluded(home)
    roots = [r for r in recorder.projects(home) if not any(within(r, path) for path in excluded)]
    if not roots:
        return 0, []
    held, damaged = {}, defaultdict[str, set[str]](set)
    for page in listing(connection, for_sending=True):
        held[page.snapshot.key] = page.snapshot.fingerprint
        damaged[os.fsdecode(page.snapshot.root)].update(page.damaged)
    limits = connection.call(connection.info.GetServerInfo, info_pb2.GetServerInfoRequest()).limits
    count, faults = 0, []
    for root in roots:
        inside = [os.path.relpath(path, root) for path in excluded if within(path, root)]
        sender = _Sender(connection, limits, home, root, inside)
        try:
            sender.send(held, damaged[root], with_ignored=with_ignored)
        except ReplayboxError as error:
            if error.reason == "UNIMPLEMENTED":
                return 0, ["The server is too old to keep snapshots. Ask its operator to upgrade."]
            if not isinstance(error, RecorderError) and error.reason not in _OF_ONE_PROJECT:
                raise
            if error.reason != "SNAPSHOT_GONE":  # thinned meanwhile; the next sync goes on
                faults.append(f"Not all snapshots of {root} were sent. {error}")
        count += sender.count
    return count, faults


class _View(Struct):
    """The part of a tree that may leave this machine."""

    entries: dict[str, Entry] = field(default_factory=dict)
    withheld: dict[str, str] = field(default_factory=dict)  # by path, a key of WHY

    def fingerprint(self) -> str:
        rows = [(path, *entry) for path, entry in sorted(self.entries.items())]
        return hashlib.sha256(ascii(rows).encode()).hexdigest()

    def left_out(self) -> Iterator[LeftOut]:
        for path, why in self.withheld.items():
            if os.path.dirname(path) not in self.withheld:
                yield LeftOut(path, why)


class _Sender:
    def __init__(
        self,
        connection: Connection,
        limits: info_pb2.Limits,
        home: Path,
        root: str,
        excluded: Sequence[str],
    ) -> None:
        self._connection, self._limits = connection, limits
        self._home, self._root, self._excluded = home, root, excluded
        self.count = 0

    def send(self, held: dict[str, str], damaged: set[str], *, with_ignored: bool) -> None:
        steps = local_changes(self._home, self._root)
        keys = [key_of(snapshot) for snapshot, _ in steps]
        # Earlier ones that the server lacks were thinned or deleted there.
        anchor = max((n for n, key in enumerate(keys) if key in held), default=-1)
        if steps and damaged:
            self._mend(steps[-1][0], damaged)
        if not steps or (anchor == len(steps) - 1 and not with_ignored):
            return
        ids = recorder.before_accidents(self._home, self._root) | recorder.protected(self._home)
        protect = [key for key, step in zip(keys, steps, strict=True) if step[0].id in ids]
        tree: dict[str, Entry] = {}
        base, sent = "", _View()
        for number, (snapshot, changes) in enumerate(steps):
            apply(tree, changes)
            if number < anchor:
                continue
            view = self._view(tree, with_ignored=with_ignored)
            if number == anchor:
                fingerprint = held[keys[anchor]]
                if view.fingerprint() == fingerprint:
                    base, sent = keys[anchor], view
                    continue
                other = self._view(tree, with_ignored=not with_ignored)
                if other.fingerprint() != fingerprint:
                    continue  # what it holds is not known here, so the next one goes whole
                if not with_ignored:
                    base, sent = keys[anchor], other
                    continue
            self._add(snapshot, view, base, sent, protect)  # the anchor, to add its ignored files
            base, sent = keys[number], view

    def _view(self, tree: dict[str, Entry], *, with_ignored: bool) -> _View:
        view = _View()
        for path, entry in tree.items():
            if any(within(path, each) for each in self._excluded):
                view.withheld[path] = "excluded"
            elif entry.ignored and not with_ignored:
                view.withheld[path] = "unsent"
            else:
                view.entries[path] = entry
        for path in list(view.entries):  # an ignored folder may hold tracked files
            while view.withheld.pop(path := os.path.dirname(path), None):
                view.entries[path] = tree[path]
        return view

    def _add(
        self, snapshot: Snapshot, view: _View, base: str, sent: _View, protect: list[str]
    ) -> None:
        changes = []
        with self._uploader() as uploader:
            for path, entry in list(view.entries.items()):
                if sent.entries.get(path) != entry:
                    try:
                        changes.append(self._change(uploader, snapshot, path, entry))
                    except recorder.DamageError:
                        del view.entries[path]
                        view.withheld[path] = "unreadable"
        changes += (
            pb.SnapshotChange(entry=blobs_pb2.ManifestEntry(path=os.fsencode(path)), removed=True)
            for path in sent.entries.keys() - view.entries.keys()
        )
        head = pb.Snapshot(
            key=key_of(snapshot),
            root=os.fsencode(self._root),
            time_ns=snapshot.time_ns,
            base=base,
            fingerprint=view.fingerprint(),
            record=record_of(snapshot, [*snapshot.left_out, *view.left_out()]),
        )
        stub = self._connection.stub(SnapshotServiceStub)
        self._connection.retry(
            lambda: stub.AddSnapshot(_messages(head, changes, protect), timeout=DEADLINE_SECONDS)
        )
        self.count += 1

    def _change(
        self, uploader: Uploader, snapshot: Snapshot, path: str, entry: Entry
    ) -> pb.SnapshotChange:
        given = blobs_pb2.ManifestEntry(
            path=os.fsencode(path),
            kind=KINDS[entry.kind],
            mode=entry.mode,
            mtime_ns=entry.mtime_ns,
            link_target=os.fsencode(entry.target),
        )
        if entry.kind == "file":
            given.content.CopyFrom(self._upload(uploader, snapshot, entry.digest))
        return pb.SnapshotChange(entry=given, digest=entry.digest, ignored=entry.ignored)

    def _mend(self, snapshot: Snapshot, digests: set[str]) -> None:
        with self._uploader() as uploader:
            for digest in digests:
                with suppress(RecorderError):  # this machine has lost it too
                    self._upload(uploader, snapshot, digest)

    def _upload(self, uploader: Uploader, snapshot: Snapshot, digest: str) -> blobs_pb2.File:
        """In the chunks of any other upload, so that they are shared, and never whole in memory."""
        file, rest = blobs_pb2.File(), b""
        for piece in recorder.chunks(snapshot, digest):
            rest += piece
            whole = len(rest) - len(rest) % self._limits.chunk_bytes
            file.MergeFrom(uploader.file(rest[:whole]))
            rest = rest[whole:]
        file.MergeFrom(uploader.file(rest))
        return file

    def _uploader(self) -> Uploader:
        return Uploader(self._connection, self._limits, lambda _: None, compress=True)


def _messages(
    head: pb.Snapshot, changes: list[pb.SnapshotChange], protect: list[str]
) -> Iterator[pb.AddSnapshotRequest]:
    message, size = pb.AddSnapshotRequest(snapshot=head), 0
    for change in changes:
        message.changes.append(change)
        if (size := size + change.ByteSize()) >= _BYTES_A_MESSAGE:
            yield message
            message, size = pb.AddSnapshotRequest(), 0
    yield message
    for at in range(0, len(protect), _KEYS_A_MESSAGE):
        yield pb.AddSnapshotRequest(protect=protect[at : at + _KEYS_A_MESSAGE])
