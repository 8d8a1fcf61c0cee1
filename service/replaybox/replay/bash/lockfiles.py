"""Which lockfile a call of cargo or uv bears on, and whether that is known to be up to date."""

import hashlib
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from replaybox.core.tree import Entry
from replaybox.replay.state.attempt import BashStep, StandinCall
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.managers import MANAGERS, Manager, Resolution, resolution
from replaybox.shell.places import Footprint, Site

_WORKSPACE = re.compile(rb"^\s*\[(tool\.uv\.)?workspace[.\]]", re.M)
_EDITS = re.compile(r"\b(cargo|uv)\b[^\n;&|]* (new|init|add|remove|rm|version)\b")


@dataclass(frozen=True)
class Locking:
    context: ReplayContext
    step: BashStep
    call: StandinCall
    does: Resolution

    @property
    def program(self) -> str:
        return self.call.argv[0]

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
        roots = [folder for folder, data in held.items() if _WORKSPACE.search(data)]
        own = [up for up in list(held)[:1] if self.context.space.kind(f"{up}/{self.manager.lock}")]
        return f"{(*own, *roots, *held, self.folder)[0]}/{self.manager.lock}"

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
    end, lock = f"/{one.manager.lock}", one.lock
    own = () if one.last_result() else (lock,)

    def placed(paths: tuple[str, ...]) -> tuple[str, ...]:
        others = tuple(path for path in paths if not path.endswith(end))
        return paths if others == paths else (*others, *own)

    return [replace(p, paths=placed(p.paths), creates=placed(p.creates)) for p in prints]
