"""Offers to do what cargo and uv did to manifests and lockfiles, as of the step's time.

sandbox-image/standins/locks carries out the order. It names the index entries that it lacks, and
those are fetched for another attempt.
"""

import json
import posixpath
import re
import shlex
import time
from collections.abc import Iterator
from datetime import UTC, datetime

from replaybox.core.execution import STANDINS
from replaybox.core.patterns import regex
from replaybox.core.tools import FOLDER, Toolbox, Unavailable
from replaybox.logs.events import Bash
from replaybox.replay.bash.fetched import versions
from replaybox.replay.bash.fetched.offers import Offer, Script
from replaybox.replay.bash.lockfiles import Locking, locking
from replaybox.replay.files.record import Cause, Contradicted, Doubt
from replaybox.replay.state.attempt import Attempt, BashStep, StandinCall
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.places import Footprint

_MAX_PINS = 1000
_HORIZON = 60  # events, in which logged versions count as this step's
_PYTHON = regex(r"Using C?Python (3\.\d+\.\d+)")
_IGNORES_LOCK = regex(r"\bcargo (\+\S+ )?install\b|\buvx\b|\buv (pip|tool)\b|--with\b")
_MOVES_LOCK = regex(r"\b(cargo|uv)\b[^\n;&|]* (update|generate-lockfile|--upgrade|-U|-P)\b")


def offers(context: ReplayContext, step: BashStep, call: StandinCall) -> Iterator[Offer]:
    if (one := locking(context, step, call)) is None:
        return
    run, paths = _Run(one), [one.lock]
    if one.does.kind == "scaffold":
        paths = [run.new_folder, *one.manifests(context.space.tree)]
    elif one.last_result() is not None:
        return
    elif one.does.kind == "edit":
        paths += one.manifests(context.space.tree) or [f"{one.folder}/{one.manager.manifest}"]
    if context.inside(paths[0]):
        yield Offer(
            one.program,
            Footprint(tuple(paths)),
            run.prepare,
            owns=tuple(paths),
            sized=False,  # most other versions would take as many bytes
            supply=run.supply,
            entered=run.entered,
        )


class _Run:
    def __init__(self, one: Locking) -> None:
        self._one, self._context, self._step = one, one.context, one.step
        self._before = min(one.step.event.time, time.time())
        self._asked: set[str] = set()

    @property
    def new_folder(self) -> str:
        return posixpath.normpath(posixpath.join(self._one.folder, self._one.does.makes))

    def prepare(self, toolbox: Toolbox) -> Script | Unavailable | None:
        context, one = self._context, self._one
        held = any(context.space.kind(f"{up}/{one.manager.manifest}") for up in one.folders)
        if not (held or one.follows_an_edit):
            return None
        wanted = versions.choose(context, self._step, one.program, one.folder, one.call.key)
        fetched = toolbox.program(wanted)
        if isinstance(fetched, Unavailable):
            return fetched
        order = {
            "args": one.does.args,
            "folder": one.does.folder,
            "bin": fetched.bin,
            "index": f"{FOLDER}/index/{one.manager.registry}",
            "before": self._before,
            "pins": self._pins(),
            "python": self._python() if one.program == "uv" else "",
            "despite_failure": one.does.kind == "follow",  # a build fails after it has resolved
        }
        start = f"PYTHONPATH={STANDINS} exec /usr/bin/python3 -P -s -m locks"
        text = f'{start} {shlex.quote(json.dumps(order))} "$@"'
        return Script(text, fetched.version, wanted.version)

    def supply(self, toolbox: Toolbox, attempt: Attempt) -> bool | Unavailable:
        one = self._one
        notes = (n for n in attempt.notes if n.kind == "unfetched" and n.cwd == one.call.cwd)
        entries = {e for n in notes if n.argv[0] == one.program for e in n.argv[1:]} - self._asked
        if not entries:
            return False
        self._asked |= entries
        return toolbox.index(one.manager.registry, sorted(entries), self._before) or True

    def entered(self, attempt: Attempt) -> None:
        context, one = self._context, self._one
        calls = {(note.cwd, note.key) for note in attempt.notes if note.kind == "locked"}
        worked = (one.call.cwd, one.call.key) in calls
        if one.does.kind == "scaffold":
            if worked and context.ledger.is_missing(self.new_folder):
                context.ledger.forget(self.new_folder)
            return
        # A manifest that the command changed may have changed after this call.
        if one.does.kind == "follow" and one.manifests(attempt.before) == one.manifests(
            attempt.after
        ):
            context.state.standins.resolved[one.lock] = one.digest(), worked
        if worked and one.lock in attempt.changed:
            self._check_versions(one.lock)

    def _check_versions(self, lock: str) -> None:
        text = (self._context.space.read(lock) or b"").decode(errors="replace").lower()
        held = set(re.findall(r'^name = "(.*)"\r?\nversion = "(.*)"', text, re.M))
        names = {name for name, _ in held}
        for name, version in self._shown_by(self._step.event):
            if name in names and (name, version.lower()) not in held:
                reason = f"the command's output shows {name} {version}, which it lacks"
                doubt = Doubt(self._step.index, Cause.CONTRADICTED, reason)
                self._context.ledger.tell(lock, Contradicted(doubt))
                return

    def _shown_by(self, event: Bash) -> list[tuple[str, str]]:
        if _IGNORES_LOCK.search(event.command):
            return []
        found = self._one.manager.versions.findall(event.output)
        if self._one.program == "uv":
            found = [(re.sub(r"[-_.]+", "-", name), version) for name, version in found]
        return [(name.lower(), version) for name, version in found]

    def _following(self) -> Iterator[Bash]:
        timeline, index = self._context.timeline, self._step.index
        for later in range(index + 1, min(index + _HORIZON, len(timeline))):
            if isinstance(event := timeline[later], Bash) and self._context.inside(event.cwd):
                yield event

    def _pins(self) -> dict[str, list[str]]:
        """What this step and the next ones show, the nearest first, until one moves the lock."""
        pairs = self._shown_by(self._step.event)
        for event in self._following():
            if _MOVES_LOCK.search(event.command):
                break
            pairs += self._shown_by(event)
        pins: dict[str, list[str]] = {}
        for name, version in list(dict.fromkeys(pairs))[:_MAX_PINS]:
            pins.setdefault(name, []).append(version)
        return pins

    def _python(self) -> str:
        """The user's version: as asked for, pinned, logged or required, else that year's."""
        one = self._one

        def texts(name: str) -> str:
            held = (self._context.space.read(f"{up}/{name}") or b"" for up in one.folders)
            return b"\n".join(held).decode(errors="replace")

        said = (_PYTHON.findall(event.output) for event in (self._step.event, *self._following()))
        hints = [
            one.does.python,
            *re.findall(r"^[^#\n]+", texts(".python-version"), re.M),
            *(version for found in said for version in found),
            *re.findall(r"requires-python.*?[>=~]=\s*([\d.]+)", texts("pyproject.toml")),
            f"3.{datetime.fromtimestamp(self._before, UTC).year - 2012}",
        ]
        found = re.findall(r"(?<![\d.])(3\.\d+)(\.\d+)?", " ".join(hints))[0]
        return f"{found[0]}{found[1] or '.0'}"
