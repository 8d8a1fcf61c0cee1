"""Git LFS pointers. The sandbox has no LFS, so its git checks out a pointer in place of a file.

Pointers stay while the replay runs, because commits hold them. The result never has one.
"""

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.replay.ending import copy_of
from replaybox.replay.files.record import EVERYTHING, Cause, Doubt, FileRecord, NotHeld
from replaybox.replay.state.context import ReplayContext

_POINTER = regex(
    rb"version https://(?:git-lfs|hawser)\.github\.com/spec/v1\r?\n(?:ext-.*\n)*"
    rb"oid sha256:([0-9a-f]{64})\r?\nsize \d+\s*"
)
_SIZES = range(110, 1024)
_ELSEWHERE = "its content is in Git LFS, and the input has only a pointer; `git lfs pull` gets it"


def doubt_pointers(context: ReplayContext) -> None:
    """So that a file's history, and what commands make from it, are in doubt too."""
    for path in _find_pointers(context):
        context.ledger.doubt(path, Doubt(-1, Cause.NOT_HELD, _ELSEWHERE))


def without_pointers(context: ReplayContext) -> ReplayContext:
    """Each pointer gives way to its content, if the repository has that. Else it is missing."""
    if not (pointers := _find_pointers(context)):
        return context
    context = copy_of(context)
    space, ledger = context.space, context.ledger
    stored = {entry.digest: entry for path, entry in space.tree.items() if "/lfs/objects/" in path}
    for path, digest in pointers.items():
        event = record.event if (record := ledger.records.get(path)) else -1
        ledger.forget(path)
        if content := stored.get(digest):
            space.place(path, replace(space.tree[path], size=content.size, digest=digest))
            found = FileRecord(event, "taken from the repository's Git LFS objects", "baseline")
            ledger.changed(path, found, EVERYTHING)
            for doubt in record.doubts if record else ():
                if doubt.message != _ELSEWHERE:
                    ledger.doubt(path, doubt)
        else:
            space.place(path, None)
            ledger.tell(path, NotHeld(Doubt(event, Cause.NOT_HELD, _ELSEWHERE)))
    return context


def _find_pointers(context: ReplayContext) -> dict[str, str]:
    """The SHA-256 that each names. One that the logs spell out is the file's real content."""
    space, found = context.space, {}
    for path in space.files(context.state.root):
        entry, record = space.tree[path], context.ledger.records.get(path)
        if entry.kind == "file" and entry.size in _SIZES:
            if not (record and record.origin in ("tool", "seen")):
                if match := _POINTER.fullmatch(space.content.get(entry.digest)):
                    found[path] = match[1].decode()
    return found
