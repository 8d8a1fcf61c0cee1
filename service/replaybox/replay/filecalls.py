"""Applies Write, Edit, MultiEdit and NotebookEdit."""

from msgspec.structs import replace

from replaybox.logs.edits import EditMismatch, apply_call, is_old
from replaybox.logs.events import Edit, FileCall, NotebookEdit, Status, Write
from replaybox.replay.evidence.checker import Checker
from replaybox.replay.evidence.healer import crlf_share
from replaybox.replay.files import lines
from replaybox.replay.files.ledger import conversation, made_by
from replaybox.replay.files.record import NOTHING, WHOLE_TEXT, Cause, Glimpsed, NotHeld
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.state.points import Sign


def apply_file_call(checker: Checker, points: RestorePoints, call: FileCall) -> None:
    """Apply the call to the tree, which has been checked against what the call shows."""
    context, index = checker.context, checker.index
    space, ledger = context.space, context.ledger
    path, tool = space.resolve(call.path), type(call).__name__
    unsure = call.status is Status.UNKNOWN
    if context.alternatives.waiting and not unsure:
        context.alternatives.weigh(path, lambda data: _applies(call, data))
    current, old = space.read(path), ledger.records.get(path)
    earlier = space.entry(path) if unsure else None
    if isinstance(call, Write) and call.created is False and current is None:
        context.state.files.predates_logs |= context.inside(path)
    try:
        crlf = current is None and is_old(call.client) and crlf_share(context) > 0.5
        data = apply_call(call, current, crlf_neighbours=crlf)
    except EditMismatch:
        if not unsure:
            _record_misfit(checker, call, path)
        return

    whole = isinstance(call, Write) or current is None
    whole |= isinstance(call, NotebookEdit) and call.after is not None
    made = made_by(index, call, f"{tool} applied cleanly", "tool")
    record = replace(made, known_to=(conversation(call),), watch=call.watch)
    if old and old.lines and isinstance(call, Edit) and not whole:
        record = replace(record, lines=lines.follow_edits(old.lines, call.replacements))
    watched = current and context.inside(path) and points.watches_edit(index, path, current, data)
    before = space.snapshot() if watched else {}
    space.write(path, data)
    if watched:
        points.measure(index, before, f"{tool} of {context.name(path)}", signs=Sign.EDIT)
    ledger.changed(path, record, WHOLE_TEXT if whole else NOTHING)
    if lines.gains_redaction(current, data):
        reason = f"the text of this {tool} may have been redacted in the logs"
        ledger.doubt(path, checker.healer.doubt(Cause.REDACTED, reason))
    if unsure:
        reason = f"the log ends before the result of this {tool}"
        context.alternatives.open(index, {path: earlier}, reason)
    if context.trace:
        context.say("APPLY", index, f"{tool} {context.name(path)}")


def _record_misfit(checker: Checker, call: FileCall, path: str) -> None:
    context, healer = checker.context, checker.healer
    if context.space.kind(path) is None:
        reason = "it was edited, but the logs do not hold all of it"
        healer.add_missing(path, NotHeld(healer.doubt(Cause.NOT_HELD, reason), conversation(call)))
    else:
        reason = "a logged edit does not fit the replayed file"
        healer.refute(path, reason)
    known = context.ledger.records[path].lines or lines.KnownLines()
    edited = lines.follow_edits(known, call.replacements) if isinstance(call, Edit) else None
    context.ledger.tell(path, Glimpsed(edited or lines.unplace(known)))
    context.say("APPLY", checker.index, f"{type(call).__name__} {context.name(path)}: {reason}")


def _applies(call: FileCall, data: bytes | None) -> bool:
    try:
        apply_call(call, data)
    except EditMismatch:
        return False
    return True
