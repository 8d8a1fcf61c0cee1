"""Keeps in doubt whatever a step of a redacted log put in a file, by any tool or command."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from replaybox.core.entire import MARKER
from replaybox.logs.events import Bash, Event, Write
from replaybox.replay.bash import possible_writes
from replaybox.replay.files.record import Aspect, Cause, Doubt
from replaybox.replay.state.attempt import BashStep
from replaybox.replay.state.context import ReplayContext

_MARKER = MARKER.encode()
_REASON = "it comes from Entire's copy of a log, in which text is redacted"


@contextmanager
def distrusting(context: ReplayContext, index: int) -> Iterator[None]:
    """Wraps the replay of one event."""
    is_copy = context.timeline.entries[index].session in context.timeline.redacted
    if not is_copy or _MARKER not in msgspec.msgpack.encode(event := context.timeline[index]):
        yield
        return
    space, ledger = context.space, context.ledger
    before = space.snapshot()
    doubted = {path for path in ledger.records if ledger.doubts(path, Aspect.TEXT)}
    yield
    doubt = Doubt(index, Cause.REDACTED, _REASON)
    altered = _runs_altered(context, index, event)
    shown = "" if isinstance(event, Write) else space.resolve(context.timeline.heads[index].path)
    for path, record in list(ledger.records.items()):
        old, new = before.get(path), space.entry(path)
        if new is None or new.kind != "file":
            continue
        changed = old is None or old.digest != new.digest
        # What hides a part of a file cannot answer a doubt about all of it.
        cleared = path in doubted and not (record.exact or ledger.doubts(path, Aspect.TEXT))
        if changed or cleared:
            real = set() if path in doubted or old is None else _marked(space.bytes_of(old))
            gained = _marked(space.bytes_of(new)) - real
            if gained or (changed and altered) or (cleared and path == shown):
                ledger.doubt(path, doubt)
    if altered and isinstance(event, Bash):  # `sed s/REDACTED/x/` changes nothing here
        prints = possible_writes.of_command(context, BashStep(index, event, event.command))
        possible_writes.flag(context, prints, doubt, event.cwd, succeeded=False)


def _runs_altered(context: ReplayContext, index: int, event: Event) -> bool:
    """Whether the command that ran here is not the one that the user ran."""
    runs = context.plan.decision(index).action == "execute"
    return runs and isinstance(event, Bash) and MARKER in event.command


def _marked(data: bytes | None) -> set[bytes]:
    return {line for line in (data or b"").splitlines() if _MARKER in line}
