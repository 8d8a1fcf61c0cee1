"""The calls that list and delete snapshots of working trees."""

import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path

from replaybox.client._calls import RecoveryCalls
from replaybox.client._snapshots import Joined, described, key_of, listing
from replaybox.core.errors import BadInputError
from replaybox.local.paths import StrPath, local_path
from replaybox.recorder import snapshots as recorder
from replaybox.v1 import snapshots_pb2 as pb
from replaybox.v1.snapshots_pb2_grpc import SnapshotServiceStub

_KEYS_A_CALL = 20_000


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A project's files and git history at one time."""

    project: str
    id: str
    time: datetime
    reason: str
    """`start` of a session, after `work`, or `before` a command that may destroy something."""
    files: int
    size: int
    changed: int
    """Paths that differ from the snapshot before."""
    left_out: dict[str, str]
    """Why each path that was there is not in it."""
    local: bool
    on_server: bool
    key: str


class SnapshotCalls(RecoveryCalls):
    """These cover this machine's snapshots and, if the client has a server, those there too."""

    def snapshots(
        self, project: StrPath | None = None, *, on_damage: Callable[[str], None] | None = None
    ) -> list[Snapshot]:
        """Oldest first. `project` is its root or a path in it, and need not exist.

        A project whose snapshots cannot be read here is an error, unless `on_damage` takes it.
        """
        home, found = store_home(), {}
        pages = listing(self._connection) if self._address else []
        roots = {*recorder.projects(home), *(os.fsdecode(page.snapshot.root) for page in pages)}
        if project is not None:
            typed = local_path(project)
            paths = [p for at in (typed.resolve(), typed) for p in (at, *at.parents)]
            roots = set([str(path) for path in paths if str(path) in roots][:1])
        for head in (page.snapshot for page in pages):
            if os.fsdecode(head.root) in roots:
                found[head.key] = replace(_value(described(head)), on_server=True)
        for root in roots:
            try:
                for each in map(_value, recorder.list_snapshots(home, root)):
                    found[each.key] = replace(each, on_server=each.key in found)
            except recorder.DamageError as error:
                if not on_damage:
                    raise
                on_damage(str(error))
        return sorted(found.values(), key=lambda each: (each.time, each.key))

    def snapshots_hold(self, root: str, path: str) -> bool:
        """Whether any has this relative path. Not public."""
        recorded = Joined(self._connection if self._address else None, store_home(), root)
        return any(changes.get(path) for _, changes in recorded.changes())

    def delete_snapshots(self, snapshots: Sequence[Snapshot], *, path: str = "") -> None:
        """For good, with the content that only they held.

        With `path`, relative to the project, they stay, and it is erased from all the snapshots
        of their projects.
        """
        if path and not {"", ".", ".."}.isdisjoint(path.split("/")):
            raise BadInputError(f"{path!r} is not a path within a project, such as data/big.bin.")
        home, ids = store_home(), defaultdict(set)
        for each in snapshots:
            ids[each.project].add(each.id)
        # This machine's go first, or a sync in between would send them again.
        for root, some in ids.items():
            held = set()
            with suppress(recorder.DamageError):
                held = {each.id for each in recorder.list_snapshots(home, root)}
            if path or some & held:  # all of them can go even from a damaged or full store
                recorder.delete(home, root, None if some >= held else some, path=path)
        if not self._address:
            return
        # Listed anew, since a sync may have sent more of them meanwhile.
        wanted = {each.key for each in snapshots}
        heads = [page.snapshot for page in listing(self._connection)]
        keys = [h.key for h in heads if h.key in wanted or (path and os.fsdecode(h.root) in ids)]
        for at in range(0, len(keys), _KEYS_A_CALL):
            some_keys = keys[at : at + _KEYS_A_CALL]
            request = pb.DeleteSnapshotsRequest(keys=some_keys, path=os.fsencode(path))
            self._connection.call(self._stub(SnapshotServiceStub).DeleteSnapshots, request)


def store_home() -> Path:
    from replaybox.settings import load_settings

    return load_settings().home


def _value(snapshot: recorder.Snapshot) -> Snapshot:
    return Snapshot(
        project=snapshot.project,
        id=snapshot.id,
        time=datetime.fromtimestamp(snapshot.time_ns / 1e9, UTC),
        reason=snapshot.reason,
        files=snapshot.files,
        size=snapshot.size,
        changed=snapshot.changed,
        left_out=dict(snapshot.left_out),
        local=bool(snapshot.journal),
        on_server=False,
        key=key_of(snapshot),
    )
