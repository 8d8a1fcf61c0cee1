"""One file through a replay: its versions under every name, and what is known of it at a step."""

import difflib
import posixpath
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace

from replaybox.core.errors import BadInputError
from replaybox.history.losses import Loss, Losses
from replaybox.history.steps import EVIDENCE, Steps
from replaybox.history.versions import Version
from replaybox.logs import events
from replaybox.logs.paths import Roots, has_drive

_MAX_COMPARED = 50  # candidates for a rename that also changed the content


@dataclass(frozen=True, slots=True)
class Finding:
    version: Version
    state: str  # present, doubtful, absent or unknown
    reason: str = ""
    loss: Loss | None = None  # the restore point that left the file so
    data: bytes | None = None  # its content, if that comes from the result


class Files:
    def __init__(self, steps: Steps) -> None:
        self._steps, self._versions, self._timeline = steps, steps.versions, steps.timeline
        self._losses = Losses(steps)

    def name(self, typed: str) -> str:
        """The replay's name for a path, however it was typed."""
        roots = Roots(self._timeline.roots)
        for root in self._timeline.roots:
            roots.resolve(root)  # fixes its spelling
        path = roots.resolve(typed, "" if has_drive(typed) else self._steps.state.root)
        holders = [root for root in roots.spellings if path.startswith(f"{root}/")]
        if not holders:
            raise _no_file(f"{typed} is not a file inside {self._steps.state.root}. Name one.")
        name, known = path[len(min(holders, key=len)) + 1 :], self._versions.by_path
        if name in known:
            return name
        if any(other.startswith(f"{name}/") for other in known):
            raise _no_file(f"{name} is a folder. Name a file in it, or use `replaybox recover`.")
        composed = unicodedata.normalize("NFC", name)
        return next((n for n in known if unicodedata.normalize("NFC", n) == composed), name)

    def at(self, name: str, step: int) -> Finding:
        self._steps.require(step)
        return self._after(name, step)

    def before(self, step: int) -> list[Finding]:
        """Every file that the replay ever held, as this step found it."""
        return [self._after(name, step - 1) for name in sorted(self._versions.by_path)]

    def _after(self, name: str, step: int) -> Finding:
        now = self._versions.at(name, step)
        found = self._judge(now)
        if found.state in ("doubtful", "unknown") or now.event == step:
            return found
        later = (v for v in self._versions.by_path.get(name, []) if v.event > step)
        after = next((v for v in later if not v.same_file(now) or not v.mode), None)
        event = self._timeline[after.event] if after else None
        if now.mode:
            if after and not after.source and isinstance(event, EVIDENCE):
                why = f"step {after.event} found it changed, and the logs do not say since when"
                return Finding(now, "doubtful", why)
            return found
        if after is None:
            return found if now.event >= 0 else Finding(now, "unknown", self._never(name))
        if isinstance(event, events.Bash):
            made = bool(after.mode) and (
                now.event >= 0 or not self._steps.state.files.predates_logs
            )
        elif isinstance(event, events.Edit):
            made = not event.before and any(not each.old for each in event.replacements[:1])
        else:
            made = isinstance(event, events.Write) and bool(event.created)
        if made:
            return Finding(now, "absent", found.reason or f"step {after.event} created it")
        return Finding(
            now, "unknown", f"it may have existed, but first shows at step {after.event}"
        )

    def history(self, name: str, before: float | None) -> list[Finding]:
        own = self._versions.by_path.get(name)
        if not own:
            raise _no_file(f"{name} is unknown: {self._never(name)}.")
        found = self._earlier(own[0])
        for version, following in zip(own, [*own[1:], None], strict=True):
            until = following.event if following else self._steps.numbers.stop
            found += self._later(version, until)
        if before is None:
            return found
        heads = enumerate(self._timeline.heads)
        stop = next((n for n, head in heads if head.time >= before), len(self._timeline))
        if kept := [
            each
            for each in found
            if (each.version.time < before if each.version.source else each.version.event < stop)
        ]:
            return kept
        first = found[0].version.event
        raise _no_file(f"{name} first shows at step {first}, after that time. Give a later one.")

    def last(self, name: str, before: float | None) -> Finding:
        """The newest content with accidents undone, and a word on what else became of the file."""
        if before is None and (mended := self._mended(name)):
            return mended
        history = self.history(name, before)
        end = history[-1]
        if before is None and (moved := end.version.path) != name:
            # An accident that put this file in another's place is undone to that other file.
            arrived = next(each.version.event for each in history if each.version.path == moved)
            if self._losses.undone_at(moved) != arrived and (mended := self._mended(moved)):
                return mended
        contents = [each for each in history if each.version.mode] or [end]
        while not end.version.mode and contents[1:] and _is_damaged(contents[-1]):
            contents.pop()
        held = contents[-1]
        if held is not end and end.state == "unknown":
            why = f"its content from step {end.version.event} on is unknown: {end.reason}"
            return replace(held, state="doubtful", reason=why)
        notes = [held.reason, "" if held is end else end.reason]
        if lost := [e.loss for e in contents if e.loss and (e.loss.lasting or before is not None)]:
            notes.append(f"it lacks what step {lost[-1].event} took, which an earlier version has")
        return replace(held, reason="; ".join(filter(None, notes)))

    def read(self, found: Finding) -> bytes:
        return self._versions.read(found.version) if found.data is None else found.data

    def _mended(self, name: str) -> Finding | None:
        if self._losses.undone_at(name) is None:
            return None
        if not (file := self._losses.mended(name, self._steps.load_result())):
            return None
        reason = "; ".join(filter(None, [file.version.doubt, file.reason]))
        state = "doubtful" if file.version.doubt else "present"
        return Finding(file.version, state, reason, data=file.data)

    def _judge(self, version: Version) -> Finding:
        loss = self._losses.behind(version)
        if not version.mode and version.doubt:
            return Finding(version, "unknown", version.doubt, loss)
        if not version.mode:
            gone = f"step {version.event} removed it" if version.event >= 0 else ""
            return Finding(version, "absent", gone, loss)
        reason = version.doubt or (version.source and f"taken from {version.source}")
        return Finding(version, "doubtful" if version.doubt else "present", reason, loss)

    def _never(self, name: str) -> str:
        known = self._versions.by_path
        alike = [n for n in known if posixpath.basename(n) == posixpath.basename(name)]
        alike = alike[:3] or difflib.get_close_matches(name, known, cutoff=0.8)
        hint = f"did you mean {' or '.join(alike)}" if alike else "check its spelling"
        return f"no step shows such a file ({hint})"

    def _earlier(self, first: Version) -> list[Finding]:
        """The versions that a file had under other names before it got this one."""
        found: list[Finding] = []
        while first.mode and (source := self._counterpart(first, arriving=False)):
            life = [v for v in self._versions.by_path[source] if v.event < first.event]
            born = max((n + 1 for n, v in enumerate(life) if not v.mode), default=0)
            found[:0] = map(self._judge, life[born:])
            first = life[born]
        return found

    def _later(self, version: Version, until: int) -> list[Finding]:
        """This version or, if it is the file's departure, what it became before step `until`."""
        found, todo = [], [version]
        while todo:
            version = todo.pop()
            old = self._versions.at(version.path, version.event - 1)
            gone = old.mode and not version.mode
            if gone and (
                name := self._counterpart(replace(old, event=version.event), arriving=True)
            ):
                own = self._versions.by_path[name]
                todo = [v for v in reversed(own) if version.event <= v.event < until]
                moved = self._judge(todo.pop())
                found.append(replace(moved, reason=moved.reason or f"renamed from {old.path}"))
            else:
                found.append(self._judge(version))
                if gone and not (todo and todo[-1].same_file(old)):
                    break  # whatever takes that name later is another file
        return found

    def _counterpart(self, file: Version, *, arriving: bool) -> str | None:
        """The other end of a rename at `file.event`: a path that arrived then, or one that left."""
        if file.event < 0:
            return None
        pairs = self._versions.changes(file.event, file.event)
        if arriving:
            sides = [new for old, new in pairs if new.mode]
            fresh = [new for old, new in pairs if new.mode and not old.mode]
        else:
            sides = fresh = [old for old, new in pairs if old.mode and not new.mode]
        if not sides:
            return None
        data = self._versions.read(file)
        equal = [side for side in sides if side.digest == file.digest]
        if not data:  # empty files are all alike, so only a name can link them
            base = posixpath.basename(file.path)
            equal = [s for s in equal if posixpath.basename(s.path) == base or len(pairs) == 2]
        if equal:
            return max(equal, key=lambda side: _likeness(side.path, file.path)).path
        lines = Counter(data.splitlines())
        scores = []
        for side in fresh if len(fresh) <= _MAX_COMPARED else []:
            other = Counter(self._versions.read(side).splitlines())
            shared = sum(len(line) * count for line, count in (lines & other).items())
            whole = sum(len(line) * count for line, count in (lines | other).items())
            scores.append((shared / (whole or 1), side.path))
        score, path = max(scores, default=(0, ""))
        return path if score >= 0.5 else None


def _is_damaged(found: Finding) -> bool:
    return found.loss is not None and found.loss.verdict == "accident"


def _likeness(a: str, b: str) -> tuple[int, int]:
    return len(posixpath.commonprefix([a[::-1], b[::-1]])), len(posixpath.commonprefix([a, b]))


def _no_file(message: str) -> BadInputError:
    return BadInputError(message, reason="NO_SUCH_FILE")
