"""Asks later evidence whether a fetched program should have changed a file."""

from collections.abc import Mapping

from replaybox.core.tree import Entry
from replaybox.git.repository import find_repository
from replaybox.logs import events
from replaybox.logs.edits import EditMismatch, apply_call, decode
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.observe import observe
from replaybox.replay.files import lines
from replaybox.replay.files.ledger import conversation
from replaybox.replay.files.workspace import within
from replaybox.replay.state.attempt import Attempt
from replaybox.replay.state.context import ReplayContext

_HORIZON = 200  # events


def speaks_against(
    context: ReplayContext,
    index: int,
    attempt: Attempt,
    versions: Mapping[str, tuple[Entry, Entry | None]],
) -> set[str]:
    """Of files with and without the program's work, those that are better off without.

    `versions` has each first without. The first evidence that tells the two apart decides.
    """
    read, against = context.space.bytes_of, set()
    waiting = {path: (read(old) or b"", read(new) or b"") for path, (old, new) in versions.items()}
    repository = find_repository(attempt.after, context.objects, context.state.root)
    committed = {
        path
        for path, (old, _) in versions.items()
        if repository and repository.holds(repository.head(), path, old)
    }
    for later in range(index + 1, min(index + _HORIZON, context.events.stop)):
        if not waiting:
            break
        event = context.timeline[later]
        if isinstance(event, events.Prompt) or "commit" in getattr(event, "command", ""):
            committed.clear()  # a clean status may now follow a commit of the program's work
        for one in observe(event, context.checkout_of):
            if isinstance(one, shows.Unlisted):
                clean = {p for p in committed - one.listed if p in waiting and within(p, one.path)}
                against |= clean
                waiting = {p: pair for p, pair in waiting.items() if p not in clean}
            elif one.path in waiting:
                old, new = (_fits(context, event, one, data) for data in waiting[one.path])
                if old != new or isinstance(one, shows.Notice | shows.Text | shows.Backup):
                    against |= {one.path} if old and not new else set()
                    against |= {one.path} if _gives_all(context, event, one) else set()
                    del waiting[one.path]
        if isinstance(event, events.FileCall) and event.status is events.Status.OK:
            if pair := waiting.pop(event.path, None):
                if _applies(event, pair[0]) and not _applies(event, pair[1]):
                    against.add(event.path)
    return against


def _fits(context: ReplayContext, event: events.Event, one: shows.Observation, data: bytes) -> bool:
    match one:
        case shows.Backup():
            return data == context.timeline.backup(one.key)
        case shows.Text():
            return decode(data) == decode(one.text.encode())
        case shows.Trimmed():
            return decode(data).strip() == one.text.strip()
        case shows.Lines(after_blanks=False):
            return lines.fit(decode(data), one.windows, one.total)
        case shows.PatchContext():
            return lines.fit_loosely(decode(data), one.windows)
        case shows.Size():
            return len(data) == one.size
    return True


def _gives_all(context: ReplayContext, event: events.Event, one: shows.Observation) -> bool:
    """A notice of each change gives the true file, but only from the text that was last seen."""
    record = context.ledger.records.get(one.path)
    known = record is not None and conversation(event) in record.known_to
    return isinstance(one, shows.Notice) and one.whole and known


def _applies(call: events.FileCall, data: bytes) -> bool:
    try:
        apply_call(call, data)
    except EditMismatch:
        return False
    return True
