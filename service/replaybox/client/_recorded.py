"""Sends the recorder's snapshots as sightings of the whole project, each as a difference."""

import os
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec import Struct, field

from replaybox.client._connection import Connection
from replaybox.client._sightings import listed_names
from replaybox.client._snapshots import KINDS, Joined, listing
from replaybox.client._upload import Uploader
from replaybox.display.facts import when
from replaybox.recorder import snapshots as recorder
from replaybox.recorder.snapshots import DamageError, Entry, RecorderError, Snapshot
from replaybox.recorder.values import within
from replaybox.v1 import blobs_pb2, recovery_pb2

_State = Entry | Literal["passed over", "lost"] | None


class _Sighted(NamedTuple):
    root: str
    source: Joined
    snapshot: Snapshot
    changes: dict[str, _State]  # by the path from the root


class Recorded(Struct):
    sighted: list[_Sighted] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    news: list[str] = field(default_factory=list)

    def last(self) -> str:
        return _time(max(one.snapshot.time_ns for one in self.sighted))

    def upload(self, uploader: Uploader, listed: recovery_pb2.Sightings) -> None:
        sent: dict[str, blobs_pb2.File] = {}
        for root, source, snapshot, changes in self.sighted:
            one = listed.sightings.add(path=os.fsencode(root), source=f"snapshot {snapshot.id}")
            one.time.FromNanoseconds(snapshot.time_ns)
            one.tree.end_time.FromNanoseconds(snapshot.ended_ns)
            one.tree.call_id, one.tree.waited_for = snapshot.call_id, snapshot.reason == "before"
            others = {None: one.tree.removed, "passed over": one.tree.passed_over}
            for name, new in changes.items():
                if not isinstance(new, Entry):
                    others.get(new, one.tree.lost).append(os.fsencode(name))
                    continue
                try:
                    if new.size and new.kind == "file" and new.digest not in sent:
                        stored = source.stored(new.digest)
                        sent[new.digest] = stored or uploader.file(source.read(new.digest))
                except DamageError:
                    one.tree.lost.append(os.fsencode(name))
                    continue
                one.tree.changed.add(
                    path=os.fsencode(name),
                    kind=KINDS[new.kind],
                    content=sent.get(new.digest),
                    mode=new.mode,
                    mtime_ns=snapshot.time_ns if new.kind == "dir" else new.mtime_ns,
                    link_target=os.fsencode(new.target),
                )


class Recordings:
    """The projects of which there are snapshots, on this machine or on the server."""

    def __init__(self, home: Path, server: Connection | None) -> None:
        self._home, self._server = home, server

    @cached_property
    def projects(self) -> list[str]:
        pages = listing(self._server) if self._server else []
        remote = (os.fsdecode(page.snapshot.root) for page in pages)
        return sorted({*recorder.projects(self._home), *remote})

    def holder(self, path: str) -> str | None:
        """The innermost project that is, or holds, the path."""
        real = os.path.realpath(path) if os.path.isabs(path) else path
        return max((one for one in self.projects if within(real, one)), key=len, default=None)

    def gather(self, roots: Sequence[str], *, with_ignored: bool) -> Recorded:
        """Snapshots that cannot be read are named, and do not keep the logs from being used."""
        found, withheld = Recorded(), set[str]()
        for root in {os.path.realpath(root): root for root in reversed(roots)}.values():
            if (project := self.holder(root)) is None:
                continue
            inner = os.path.realpath(root)[len(project) + 1 :]
            try:
                source = Joined(self._server, self._home, project)
                own = list(_sighted(root, inner, source, None if with_ignored else withheld))
            except RecorderError as error:
                found.gaps.append(f"The snapshots of {project} were not used: {error}"[:2000])
                continue
            if any(isinstance(new, Entry) for one in own for new in one.changes.values()):
                found.sighted += own
                found.gaps += self._gaps(own, withheld)
                if inner:
                    found.news.append(f"The snapshots hold all of {project}, and {inner} is used.")
        if withheld:
            found.gaps.append(
                f"The snapshots' copies of {listed_names(sorted(withheld))} were not sent to the "
                "server, as git ignores them. To use them, add --send-ignored."
            )
        return found

    def _gaps(self, own: list[_Sighted], withheld: set[str]) -> Iterator[str]:
        source, last = own[-1].source, own[-1].snapshot
        outcome = recorder.last_outcome(self._home, last.project)
        if source.fault:
            yield f"Only the server's snapshots are used. {source.fault[:1000]}"
        elif outcome and outcome.time_ns > last.time_ns:
            why = outcome.error[:1000] or "It is deleted, damaged or still being taken."
            yield f"The snapshot of {_time(outcome.time_ns)} is not there to use. {why}"
        left_out = {left for one in own for left in one.snapshot.left_out}
        if unsent := sorted({path for path, why in left_out if why == "unsent"} - withheld):
            yield (
                f"The server's snapshots lack {listed_names(unsent)}, as they are ignored or "
                "secret. The machine that took them kept them."
            )


def _sighted(
    root: str, inner: str, source: Joined, withheld: set[str] | None
) -> Iterator[_Sighted]:
    """Of the folder `inner` of a project. Ignored files are added to `withheld`, if it is given."""
    prefix, steps = inner and f"{inner}/", list(source.changes())
    # A secret stays one though its ignore rule came late, or went in an accident.
    private = {
        (path, new.digest)
        for _, changes in (() if withheld is None else steps)
        for path, new in changes.items()
        if new and new.ignored and not source.stored(new.digest)
    }
    # A folder inside a repository has none of its own, though the replay may need one there.
    pending: dict[str, _State] = {f"{prefix}.git": "passed over"} if inner else {}
    left_out: dict[str, _State] = {}
    for snapshot, changes in steps:
        now: dict[str, _State] = {
            one.path: "lost" if one.surprising else "passed over" for one in snapshot.left_out
        }
        pending |= dict.fromkeys(left_out.keys() - now.keys()) | changes
        for path, new in changes.items():
            if new and new.kind != "dir" and (path, new.digest) in private:
                pending[path] = "passed over"
                if withheld is not None and path.startswith(prefix):
                    withheld.add(path)
        pending |= {p: why for p, why in now.items() if p in pending or left_out.get(p) != why}
        left_out = now
        if not any(not path or within(inner, path) for path in now):
            inside = sorted(path for path in pending if path and path.startswith(prefix))
            yield _Sighted(root, source, snapshot, {p[len(prefix) :]: pending[p] for p in inside})
            pending = {}


def _time(time_ns: int) -> str:
    return when(datetime.fromtimestamp(time_ns / 1e9, UTC))
