"""Turns an event into observations. Pure: it sees neither the tree nor what is known of it."""

from collections.abc import Callable, Iterator

from replaybox.logs import events
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.outputs import observe_output
from replaybox.replay.evidence.searches import observe_hits
from replaybox.replay.files import lines

_SOURCES = {"read": "a Read", "notice": "a notice of a change", "mention": "an attached copy"}


def observe(event: events.Event, checkout_of: Callable[[str], str]) -> Iterator[Observation]:
    """What the event shows: of the time before a file call, and of the time after a command.

    `checkout_of` gives the top of the working tree around a folder, which git's paths start from.
    """
    match event:
        case events.View():
            yield from _observe_view(event)
        case events.Snapshot():
            for backup in event.backups:
                if backup.key is not None:
                    yield shows.Backup(backup.path, "a backup", backup.key)
            for backup in event.backups:
                if backup.name is None:
                    yield shows.Absent(backup.path, "the record of backups")
        case events.Absence():
            yield shows.Absent(event.path, "a failed call")
        case events.Listing():
            for path in event.paths:
                yield shows.Exists(path, "a search")
                if event.pattern:
                    yield shows.Matches(path, "a search", event.pattern)
            yield from observe_hits(event.hits) if event.hits else ()
        case events.Write(created=True):  # the client says so of an empty file too
            yield shows.Absent(event.path, "a Write that created it anew", or_empty=True)
        case events.Write() | events.Edit() | events.NotebookEdit() if event.before is not None:
            yield shows.Text(event.path, "the copy that an edit kept", event.before)
        case events.Edit() if event.hunks:
            windows = tuple(lines.side(hunk, "-") for hunk in event.hunks)
            yield shows.PatchContext(event.path, "an edit's patch", windows)
        case events.Bash() if event.status is not events.Status.DENIED:
            yield from observe_output(event, checkout_of)


def _observe_view(view: events.View) -> Iterator[Observation]:
    path, source = view.path, _SOURCES[view.origin]
    windows = () if view.lossy else view.windows
    if view.data is not None:
        yield shows.Bytes(path, source, view.data)
    elif view.text is not None and not view.lossy:
        yield shows.Text(path, source, view.text)
    elif view.origin == "notice":
        yield shows.Notice(path, source, windows, whole=bool(windows) and not view.cut)
    elif windows:
        yield shows.Lines(path, source, windows, view.total_lines)
    else:
        yield shows.Exists(path, source, listed=False)
