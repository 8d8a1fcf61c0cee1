"""Which lockfile a call of cargo or uv bears on, and whether that is known to be up to date."""

import hashlib
import posixpath
import tomllib
from collections.abc import Mapping
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.core.tree import Entry
from replaybox.replay.files.record import Cause, Doubt
from replaybox.replay.state.attempt import Attempt, BashStep, StandinCall
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.managers import MANAGERS, Manager, Resolution, resolution
from replaybox.shell.places import Footprint, Site

_EDITS = regex(r"\b(cargo|uv)\b[^\n;&|]* (new|init|add|remove|rm|version)\b")


class Locking(Struct, frozen=True):
    context: ReplayContext
    step: BashStep
    call: StandinCall
    does: Resolution

    @property
    def program(self) -> str:
        return posixpath.basename(self.call.argv[0])

    @property
    def manager(self) -> Manager:
        return MANAGERS[self.program]

    @property
    def folder(self) -> str:
        return posixpath.normpath(posixpath.join(self.call.cwd, self.does.folder))

    @property
    def folders(self) -> tuple[str, ...]:
        """Those that it searches, the nearest first."""
        return (self.folder, *Site(self.folder, self.context.state.root).parents())

    @property
    def lock(self) -> str:
        """A workspace's members share the one at its root."""
        read, name = self.context.space.read, self.manager.manifest
        held = {up: data for up in self.folders if (data := read(f"{up}/{name}")) is not None}
        nearest = next(iter(held), self.folder)
        roots = (up for up, data in held.items() if _has_member(data, nearest[len(up) + 1 :]))
        return f"{next(roots, nearest)}/{self.manager.lock}"

    @property
    def follows_an_edit(self) -> bool:
        """Whether the command has a call that changes manifests, which a stand-in does not."""
        return _EDITS.search(self.step.text) is not None

    def manifests(self, tree: Mapping[str, Entry]) -> dict[str, str]:
        end, inside = f"/{self.manager.manifest}", self.context.inside
        return {
            path: one.digest for path, one in tree.items() if path.endswith(end) and inside(path)
        }

    def digest(self) -> str:
        """Of all that resolving depends on."""
        space = self.context.space
        lock = space.entry(self.lock)
        inputs = sorted(self.manifests(space.tree).items()), lock and lock.digest
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()[:16]

    def last_result(self) -> bool | None:
        """Whether resolving worked, if it was tried and nothing has changed since."""
        last = self.context.state.standins.resolved.get(self.lock)
        if last is None or self.does.kind != "follow" or self.follows_an_edit:
            return None
        return last[1] if last[0] == self.digest() else None


def locking(context: ReplayContext, step: BashStep, call: StandinCall) -> Locking | None:
    does = resolution(call.argv)
    return Locking(context, step, call, does) if does else None


def narrowed(
    context: ReplayContext, step: BashStep, call: StandinCall, prints: list[Footprint]
) -> list[Footprint]:
    """A call makes no lockfile but its workspace's, and leaves alone one that is up to date."""
    one = locking(context, step, call)
    if one is None or one.does.kind == "scaffold":
        return prints
    lock, manager = one.lock, one.manager
    own = () if one.last_result() else (lock,)

    def placed(paths: tuple[str, ...], *, surely: bool) -> tuple[str, ...]:
        locks = [path for path in paths if posixpath.basename(path) == manager.lock]
        # Where the replay lacks a manifest, that may be the workspace's.
        unsure = [
            path
            for path in locks
            if not (surely or context.space.kind(f"{posixpath.dirname(path)}/{manager.manifest}"))
        ]
        return (*(p for p in paths if p not in locks), *unsure, *own) if locks else paths

    return [
        replace(p, paths=placed(p.paths, surely=False), creates=placed(p.creates, surely=True))
        for p in prints
    ]


def doubt_stale(context: ReplayContext, step: BashStep, attempt: Attempt) -> None:
    """`uv run` brings the lockfile up to date before it starts the script that the replay ran."""
    records = context.ledger.records
    for call in attempt.notes:
        one = locking(context, step, call) if call.kind == "launched" else None
        if one and context.space.kind(lock := one.lock) and not one.last_result():
            since = records[lock].event if lock in records else -1
            manifests = one.manifests(context.space.tree)
            if any(path in records and records[path].event > since for path in manifests):
                reason = "`uv run` may have changed it, and could not run in the sandbox"
                context.ledger.doubt(lock, Doubt(step.index, Cause.STAND_IN, reason, program="uv"))


def _has_member(manifest: bytes, folder: str) -> bool:
    """Whether it defines a workspace that holds this folder, which is empty for its own."""
    try:
        table = tomllib.loads(manifest.decode("utf-8-sig"))
        workspace = table["workspace"] if "workspace" in table else table["tool"]["uv"]["workspace"]

        def lists(key: str, end: str) -> bool:
            patterns = map(posixpath.normpath, workspace.get(key, ()))
            return any(fnmatchcase(folder + end[:1], pattern + end) for pattern in patterns)

        # Cargo also takes in path dependencies, and refuses any other crate that is not excluded.
        member = "workspace" in table or lists("members", "")
        return not folder or (member and not lists("exclude", "/*"))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return False
