"""What a recovery's restore points mean for one file."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

from replaybox.core.objects import bytes_of
from replaybox.core.tree import Tree
from replaybox.history.steps import Steps
from replaybox.history.versions import Version
from replaybox.logs import events
from replaybox.replay.state.journal import LINK


@dataclass(frozen=True, slots=True)
class Loss:
    event: int  # the restore point, which may begin some steps before it takes the file
    verdict: str  # accident or meant
    lasting: bool  # what went is neither back nor undone


@dataclass(frozen=True, slots=True)
class Mended:
    """A file as the result has it, where undoing an accident made it differ from the last step."""

    version: Version
    data: bytes
    reason: str


class Losses:
    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._undone = {file["path"]: file for file in steps.report.get("undone_files", [])}
        self._points: defaultdict[str, list[Loss]] = defaultdict(list)
        for point in steps.report.get("restore_points", []):
            lasting = point.get("in_effect", True) and not point.get("undone")
            for path in point["files"]:
                self._points[path].append(Loss(point["event"], point["verdict"], lasting))

    def behind(self, version: Version) -> Loss | None:
        """The restore point that left the file so, if one did."""
        versions, heads = self._steps.versions, self._steps.timeline.heads
        begun = [loss for loss in self._points.get(version.path, ()) if loss.event <= version.event]
        loss = max(begun, key=lambda loss: loss.event, default=None)
        if loss is None or loss.event == version.event:
            return loss
        old = versions.at(version.path, version.event - 1)
        in_a_row = all(heads[n].kind is events.Bash for n in range(loss.event, version.event + 1))
        if in_a_row and old.event < loss.event:
            shrank = len(versions.read(version)) < len(versions.read(old))
            return loss if shrank else None
        return None

    def undone_at(self, path: str) -> int | None:
        """The accident whose undoing changed this file."""
        return self._undone[path]["event"] if path in self._undone else None

    def mended(self, path: str, result: Tree) -> Mended | None:
        entry, undone = result.get(path), self._undone[path]
        if entry is None or entry.kind == "dir":
            return None
        versions = self._steps.versions
        if entry.kind == "link":
            mode, data = LINK, bytes_of(entry.target)
        else:
            mode = 0o100755 if entry.mode & 0o100 else 0o100644
            data = versions.read(Version(path, -1, mode, entry.digest))
        said = self._steps.report["files"].get(path, {})
        doubt = said["reason"] if said.get("verdict") == "doubtful" else ""
        digest = hashlib.sha256(data).hexdigest()
        same = (v for v in versions.by_path.get(path, ()) if (v.mode, v.digest) == (mode, digest))
        event = max((version.event for version in same), default=-1)
        later = ", and later work merged in" if undone["action"] in ("merged", "conflict") else ""
        reason = f"with the accident at step {undone['event']} undone{later}"
        return Mended(Version(path, event, mode, digest, doubt), data, reason)
