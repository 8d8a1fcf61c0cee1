"""Which version of a program the user had: by a pin, else by the logs, else by the date."""

import re
from weakref import WeakKeyDictionary

from replaybox.core.tools import Wanted
from replaybox.logs.events import Bash
from replaybox.logs.timeline import Timeline
from replaybox.replay.state.attempt import BashStep
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.fetchable import FETCHABLE, VERSION
from replaybox.shell.places import Site

_SAID: WeakKeyDictionary[Timeline, dict[str, list[tuple[int, str]]]] = WeakKeyDictionary()


def choose(context: ReplayContext, step: BashStep, name: str, cwd: str, call: str) -> Wanted:
    """`call` may name one itself, as `npx prettier@3.1.0` and `cargo +1.80 fmt` do."""
    named = re.search(rf"(?:\b{name}(?:@|==)|^(?:cargo|{name}) \+){VERSION}", call)
    version = named[1] if named else _pinned(context, name, cwd) or _said(context, step, name)
    return Wanted(name, version, step.event.time)


def _pinned(context: ReplayContext, name: str, cwd: str) -> str:
    folders = (cwd, *Site(cwd, context.state.root).parents())
    for file, pattern in FETCHABLE[name].pins:
        for folder in folders:
            text = (context.space.read(f"{folder}/{file}") or b"").decode("utf-8-sig", "replace")
            if found := re.search(pattern, text, re.MULTILINE):
                return found[1]
    return ""


def _said(context: ReplayContext, step: BashStep, name: str) -> str:
    """The last version that a command printed up to this step, or else the first after it."""
    timeline = context.timeline
    known = _SAID.setdefault(timeline, {})
    if name not in known:
        pattern = re.compile(FETCHABLE[name].says or "(?!)", re.MULTILINE)
        known[name] = [
            (index, found[1])
            for index, head in enumerate(timeline.heads)
            if head.kind is Bash and isinstance(event := timeline[index], Bash)
            if (found := pattern.search(event.output))
        ]
    earlier = [version for index, version in known[name] if index <= step.index]
    return earlier[-1] if earlier else next((version for _, version in known[name]), "")
