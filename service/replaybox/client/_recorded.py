"""Sends the recorder's snapshots as sightings of the whole project, each as a difference."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, NamedTuple

from replaybox.client._connection import Connection
from replaybox.client._snapshots import KINDS, Joined, listing
from replaybox.client._upload import Uploader
from replaybox.display.facts import when
from replaybox.recorder import snapshots
from replaybox.recorder.snapshots import DamageError, Entry, Snapshot
from replaybox.recorder.values import within
from replaybox.v1 import blobs_pb2, recovery_pb2

_State = Entry | Literal["passed over", "lost"] | None
_SHOWN = 5


class Taken(NamedTuple):
    snapshot: Snapshot
    changes: Mapping[str, Entry | None]  # since the one before it
    content: Joined


class _Sighted(NamedTuple):
    root: str
    taken: Taken
    changes: dict[str, _State]  # by the path from the root


@dataclass
class Recorded:
    sighted: list[_Sighted] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    news: list[str] = field(default_factory=list)

    def last(self) -> str:
        return _time(max(one.taken.snapshot.time_ns for one in self.sighted))

    def upload(self, uploader: Uploader, listed: recovery_pb2.Sightings) -> None:
        sent: dict[str, blobs_pb2.File] = {}
        for root, (snapshot, _, content), changes in self.sighted:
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
                    if new.kind == "file" and new.digest not in sent:
                        sent[new.digest] = content.stored(new.digest) or uploader.file(
                            content.read(new.digest) if new.size else b""
                        )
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
    """The projects of which there are snapshots, on this machine or on the `server`."""

    def __init__(self, home: Path, server: Connection | None = None) -> None:
        self._home, self._server = home, server
        sent = (os.fsdecode(page.snapshot.root) for page in (listing(server) if server else ()))
        self.projects = list(dict.fromkeys([*snapshots.projects(home), *sent]))

    def holder(self, path: str) -> str | None:
        """The innermost project that is, or holds, the path."""
        real = os.path.realpath(path) if os.path.isabs(path) else path
        return max((one for one in self.projects if within(real, one)), key=len, default=None)

    def snapshots(self, project: str) -> list[Snapshot]:
        return snapshots.list_snapshots(self._home, project)

    def gather(self, roots: Sequence[str], *, with_ignored: bool) -> Recorded:
        found, withheld = Recorded(), set[str]()
        for root in {os.path.realpath(root): root for root in reversed(roots)}.values():
            if (project := self.holder(root)) is None:
                continue
            inner = os.path.realpath(root)[len(project) + 1 :]
            joined = Joined(self._server, self._home, project)
            taken = (Taken(snapshot, changes, joined) for snapshot, changes in joined.changes())
            own = list(_sighted(root, inner, taken, None if with_ignored else withheld))
            if not any(isinstance(new, Entry) for one in own for new in one.changes.values()):
                continue
            found.sighted += own
            if inner:
                found.news.append(f"The snapshots hold all of {project}, and {inner} is used.")
            outcome, last = snapshots.last_outcome(self._home, project), own[-1].taken.snapshot
            if outcome and outcome.time_ns > last.time_ns and outcome.error:
                found.gaps.append(
                    f"The last snapshot is of {_time(last.time_ns)}. A later one failed: "
                    f"{outcome.error[:1000]}"
                )
            if joined.fault:
                found.gaps.append(f"Only the server's snapshots are used. {joined.fault[:1000]}")
            left_out = {left for one in own for left in one.taken.snapshot.left_out}
            if unsent := {path for path, why in left_out if why == "unsent"} - withheld:
                found.gaps.append(
                    f"The server's snapshots lack {_some(unsent)}, as git ignores them. The "
                    "machine that took them kept them."
                )
        if withheld:
            found.gaps.append(
                f"The snapshots' copies of {_some(withheld)} were not sent to the server, as git "
                "ignores them. To use them, add --send-ignored."
            )
        return found


def _sighted(
    root: str, inner: str, all_taken: Iterable[Taken], withheld: set[str] | None
) -> Iterator[_Sighted]:
    """Of the folder `inner` of a project. Ignored paths are added to `withheld`, if it is given."""
    prefix = inner and f"{inner}/"
    # A folder inside a repository has none of its own, though the replay may need one there.
    pending: dict[str, _State] = {f"{prefix}.git": "passed over"} if inner else {}
    left_out: dict[str, _State] = {}
    for taken in all_taken:
        now: dict[str, _State] = {
            one.path: "lost" if one.surprising else "passed over" for one in taken.snapshot.left_out
        }
        pending |= dict.fromkeys(left_out.keys() - now.keys())
        for path, new in sorted(taken.changes.items()):
            # What comes from the server's own snapshots has been sent already.
            if withheld is None or not (new and new.ignored and taken.snapshot.journal):
                pending[path] = new
            else:
                pending[path] = "passed over"
                if path.startswith(prefix) and new.kind != "dir":
                    withheld.add(path)
        pending |= {p: why for p, why in now.items() if p in pending or left_out.get(p) != why}
        left_out = now
        if not any(not path or within(inner, path) for path in now):
            own = {
                p[len(prefix) :]: new for p, new in pending.items() if p and p.startswith(prefix)
            }
            yield _Sighted(root, taken, own)
            pending = {}


def _some(paths: set[str]) -> str:
    names = ", ".join(name[:200] for name in sorted(paths)[:_SHOWN])
    return names + (f" and {len(paths) - _SHOWN:,} more" if len(paths) > _SHOWN else "")


def _time(time_ns: int) -> str:
    return when(datetime.fromtimestamp(time_ns / 1e9, UTC))
