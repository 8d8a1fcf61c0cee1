"""Applies Write, Edit, MultiEdit and NotebookEdit."""

import re

from replaybox.logs.edits import EditMismatch, apply_call, decode
from replaybox.logs.events import Edit, FileCall, NotebookEdit, Status, Write
from replaybox.replay.evidence.checker import Evidence, crlf_share
from replaybox.replay.files import alternatives, lines
from replaybox.replay.files.ledger import conversation
from replaybox.replay.state.checkpoint import Doubt

_REDACTED_NAME = re.compile(r"/\[?REDACTED\]?(\.\w+)?$")


def is_redacted(path: str) -> bool:
    return "REDACTED" in path and _REDACTED_NAME.search(path) is not None


def apply_file_call(evidence: Evidence, call: FileCall) -> None:
    scene, index = evidence.scene, evidence.index
    space, ledger = scene.space, scene.ledger
    path = space.resolve(call.path)
    _check_before(evidence, call, path)
    current = space.read(path)
    tool = type(call).__name__
    unsure = call.status is Status.UNKNOWN
    earlier = space.entry(path) if unsure else None
    try:
        crlf = current is None and call.client < (2, 1) and crlf_share(scene) > 0.5
        data = apply_call(call, current, crlf_neighbours=crlf)
    except EditMismatch:
        if not unsure:
            _could_not_apply(evidence, call, path)
        return

    whole = isinstance(call, Write) or current is None
    whole |= isinstance(call, NotebookEdit) and call.after is not None
    old = ledger.notes.get(path)
    space.write(path, data)
    note = ledger.changed(path, index, call, f"{tool} applied cleanly", "tool", whole=whole)
    note.known_to.append(conversation(call))
    note.watch = call.watch
    if old and old.sketch and note.doubt and isinstance(call, Edit):
        note.sketch = old.sketch
        for replacement in call.replacements:
            lines.redraw(note.sketch, replacement)
    if unsure:
        reason = f"the log ends before the result of this {tool}"
        alternatives.ask(scene, index, {path: earlier}, reason)
    if scene.trace:
        scene.say("APPLY", index, f"{tool} {scene.name(path)}")


def _check_before(evidence: Evidence, call: FileCall, path: str) -> None:
    scene = evidence.scene
    absent = scene.space.kind(path) is None
    if isinstance(call, Write) and call.created:
        if scene.space.read(path):  # the client also calls it "create" over an empty file
            evidence.vanished([path], "a Write that created it anew")
    elif call.before is not None:
        if call.before or not absent:
            evidence.whole(path, call.before, "the copy that an edit kept")
    elif isinstance(call, Write):
        scene.state.inherited |= absent and call.created is False and scene.inside(path)
    elif isinstance(call, Edit) and call.hunks and not absent:
        windows = [lines.side(hunk, "-") for hunk in call.hunks]

        def fits(data: bytes | None) -> bool:
            return data is not None and lines.fit_loosely(decode(data), windows)

        alternatives.weigh(scene, path, fits)
        if (held := scene.space.read(path)) is not None and not fits(held):
            evidence.refute(path, "an edit's patch shows other lines than the replay has")


def _could_not_apply(evidence: Evidence, call: FileCall, path: str) -> None:
    scene, index = evidence.scene, evidence.index
    alternatives.weigh(scene, path, lambda data: _applies(call, data))
    if _applies(call, scene.space.read(path)):
        apply_file_call(evidence, call)
        return
    if scene.space.kind(path) is None:
        reason = "it was edited, but the logs do not hold all of it"
        sketch = scene.ledger.lacks(path, Doubt(index, reason))
        scene.state.notes[path].by = conversation(call)
        for replacement in call.replacements if isinstance(call, Edit) else ():
            lines.redraw(sketch, replacement)
    else:
        reason = "a logged edit does not fit the replayed file"
        evidence.refute(path, reason)
        scene.ledger.doubt(path, Doubt(index, reason))
    scene.say("APPLY", index, f"{type(call).__name__} {scene.name(path)}: {reason}")


def _applies(call: FileCall, data: bytes | None) -> bool:
    try:
        apply_call(call, data)
    except EditMismatch:
        return False
    return True
