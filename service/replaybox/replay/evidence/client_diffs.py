"""Compares an attempt with what the client saw the command do."""

from replaybox.logs.edits import decode
from replaybox.logs.events import Bash, FileDiff
from replaybox.replay.evidence.checker import Checker
from replaybox.replay.files import lines
from replaybox.replay.files.record import WHOLE_TEXT, Cause, Confirmed, Doubt
from replaybox.replay.state.attempt import Attempt

_SOURCE = "the client's diff"


def check_client_diffs(checker: Checker, event: Bash, attempt: Attempt | None) -> None:
    """`attempt` is None if the command was not reproduced."""
    context, healer = checker.context, checker.healer
    diffs = [diff for diff in event.diffs or () if not healer.is_overtaken(diff.path)]
    healer.remove([diff.path for diff in diffs if diff.kind == "deleted"], _SOURCE)
    for diff in diffs:
        if diff.kind != "deleted" and context.space.kind(diff.path) in (None, "file"):
            _check_diff(checker, diff, attempt)
    for path in event.stale:
        if attempt and path not in attempt.changed and context.space.kind(path):
            if (record := context.ledger.records.get(path)) and record.event != checker.index:
                reason = "the client saw the command change it, but the replay did not"
                context.ledger.doubt(path, _doubt(checker.index, reason, attempt))


def _check_diff(checker: Checker, diff: FileDiff, attempt: Attempt | None) -> None:
    space, ledger, path = checker.context.space, checker.context.ledger, diff.path
    current, created = space.read(path), diff.kind == "created"
    changed = attempt is not None and path in attempt.changed
    reproduced = attempt is not None and not attempt.standins
    if not diff.hunks:
        if current is None or not (changed or reproduced):
            reason = "a command changed it in a way that is not logged"
            ledger.flag(path, _doubt(checker.index, reason, attempt))
        return
    windows = [lines.side(hunk, "+") for hunk in diff.hunks]
    if reproduced and not created and current and lines.fit(decode(current), windows, None):
        return
    old = space.bytes_of(attempt.before.get(path)) if attempt else current
    expected = lines.patch(b"" if created else old or b"", diff.hunks)
    if expected is None or (not created and old is None):
        checker.contents.check_lines(path, windows, None, _SOURCE)
    elif expected not in (current, (current or b"") + b"\n"):
        earlier = [doubt for doubt in ledger.doubts(path) if doubt.event < checker.index]
        if not reproduced and current is not None:  # so the difference is no halt
            ledger.doubt(path, _doubt(checker.index, "a stand-in changed it", attempt))
        checker.healer.heal(path, expected, _SOURCE)
        for doubt in () if created else earlier:
            ledger.doubt(path, doubt)
    elif created:
        ledger.tell(path, Confirmed(WHOLE_TEXT))
    elif ledger.doubts(path):
        guess = (checker.index, Cause.REGENERATED, False)
        keeps = tuple(
            d for d in ledger.records[path].doubts if (d.event, d.cause, d.again) != guess
        )
        ledger.tell(path, Confirmed(WHOLE_TEXT, keeps))


def _doubt(index: int, message: str, attempt: Attempt | None) -> Doubt:
    program = next((call.argv[0] for call in attempt.standins), "") if attempt else ""
    return Doubt(index, Cause.CONTRADICTED, message, program=program)
