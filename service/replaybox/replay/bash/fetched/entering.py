"""Enters what fetched programs made, which is a guess until evidence confirms it."""

import posixpath

from msgspec.structs import replace

from replaybox.replay.bash import formatting
from replaybox.replay.bash.fetched.running import Fetching, Taken, use_of
from replaybox.replay.files.ledger import made_by
from replaybox.replay.files.record import BYTES, EVERYTHING, WHOLE_TEXT, Cause, Confirmed, Doubt
from replaybox.replay.state.attempt import Attempt, BashStep
from replaybox.replay.state.context import ReplayContext


def enter(context: ReplayContext, step: BashStep, attempt: Attempt, fetching: Fetching) -> None:
    """Call once the ledger has the command, with the doubts that its stand-ins left."""
    if not fetching.offers:
        return
    records, index = context.ledger.records, step.index
    doubted = [path for path, one in records.items() if any(d.event == index for d in one.doubts)]
    worked = [one for one in fetching.offers if one.worked]
    for one in fetching.offers:
        for path in () if one.worked else one.offer.scope.select(doubted):
            use_of(context, one.offer.tool).awaited[path] = index
    makers = {path: one for one in worked for path in one.offer.scope.select(fetching.otherwise)}
    for path in fetching.otherwise if worked else ():
        _take(context, step, attempt, path, makers.get(path, worked[0]), placed=fetching.is_real)
    # That a program left a file alone is a guess as well, since its version may be another.
    for one in () if fetching.is_real else worked:
        for path in one.offer.scope.select(doubted):
            held = context.space.kind(path) and path not in fetching.otherwise
            if held and path not in attempt.options.kept:
                _answer(context, index, path, one, changed=False)
    for one in fetching.offers:
        if one.script and one.offer.entered:
            one.offer.entered(attempt)


def _take(
    context: ReplayContext, step: BashStep, attempt: Attempt, path: str, by: Taken, *, placed: bool
) -> None:
    ledger, entry = context.ledger, attempt.after.get(path)
    if not placed:
        context.space.place(path, entry)
    if entry is None or entry.kind == "dir":
        if not placed:
            ledger.forget(path)
        return
    if not placed:
        old = ledger.records.get(path)
        origin = old.origin if old and not old.missing else "program"
        record = made_by(step.index, step.event, f"made by a fetched {by.offer.tool}", origin)
        doubts = old.doubts if old and not old.missing else ()
        ledger.changed(path, replace(record, doubts=doubts), EVERYTHING)
        formatting.carry_marks(context, step.index, path)
    _answer(context, step.index, path, by, changed=True)


def _answer(context: ReplayContext, index: int, path: str, by: Taken, *, changed: bool) -> None:
    """Put the doubt of a guess in place of the one that the call's stand-in left."""
    assert by.script is not None
    ledger, tool = context.ledger, by.offer.tool
    program = posixpath.basename(by.call.argv[0])
    causes = (Cause.STAND_IN, Cause.SKIPPED, *([Cause.CONTRADICTED] if changed else []))
    if record := ledger.records.get(path):
        left = tuple(
            doubt
            for doubt in record.doubts
            if doubt.again
            or (doubt.event, doubt.program) != (index, program)
            or doubt.cause not in causes
        )
        if left == record.doubts and not changed:
            return
        ledger.tell(path, Confirmed(EVERYTHING, keeps=left))
    did = "wrote it" if changed else "left it as it was"
    message = f"a fetched {tool} {by.script.version} {did}, and nothing later confirms that"
    # On Windows a program may end its lines otherwise than here.
    about = BYTES if changed and context.timeline.machine.platform == "windows" else WHOLE_TEXT
    doubt = Doubt(index, Cause.REGENERATED, message, about, tool, pieced=by.offer.sized)
    ledger.doubt(path, doubt)
