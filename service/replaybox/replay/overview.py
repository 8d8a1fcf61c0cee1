"""Ranks the doubtful and missing files, and groups them by cause. Pure.

The summary and the page both show this order and these groups.
"""

from collections import Counter
from collections.abc import Mapping

from msgspec import Struct

from replaybox.replay.files.record import Aspect, Cause, Doubt, Verdict
from replaybox.replay.state.report_format import FileGroup

_REASONS = {
    Cause.CONTRADICTED: "contradicted by the logs",
    Cause.NOT_HELD: "never whole in the logs",
    Cause.DAMAGED_LOG: "the logs are damaged",
    Cause.UNDECIDED: "a step may not have finished",
    Cause.REDACTED: "redacted in the logs",
    Cause.UNSTABLE: "differs from run to run",
    Cause.DERIVED: "made from a file in doubt",
    Cause.STAND_IN: "a program could not run",
    Cause.SKIPPED: "a command was skipped",
    Cause.REGENERATED: "made by a fetched tool",
    Cause.OUTDATED: "only an older copy is known",
    Cause.UNSHOWN: "mode or white space unknown",
    Cause.APPENDED: "its start may be lacking",
    Cause.FORESEEN: "only seen after the cutoff",
}
_ORDER = {cause: number for number, cause in enumerate(Cause)}
# Why a command did not run says nothing of how likely it was to change a file.
_ORDER[Cause.SKIPPED] = _ORDER[Cause.STAND_IN]


class Flagged(Struct, frozen=True):
    verdict: Verdict
    edited: bool  # a logged step changed it
    disposable: bool


def rank_files(files: Mapping[str, Flagged]) -> list[str]:
    """The names, with those likeliest to be wrong first and build output last.

    Missing files lead. Then the surest doubt decides, then whether the logs changed the file, and
    then the weight of all its doubts. A step that casts doubt on n files weighs 1/n on each, since
    a lockfile that one command names is likelier to differ than each file that a formatter covers.
    """
    reach = _count_reach(files)

    def key(name: str) -> tuple[object, ...]:
        file, doubts = files[name], files[name].verdict.doubts
        weight = sum(sorted(1 / reach[event] for event in {doubt.event for doubt in doubts}))
        held, surest = file.verdict.word != "missing", min(map(_rate, doubts))
        return file.disposable, held, surest, not file.edited, -weight, name.startswith("."), name

    return sorted(files, key=key)


def group_files(files: Mapping[str, Flagged]) -> list[FileGroup]:
    """Each file once, under its surest doubt. Groups and their files are in the order of rank."""
    reach = _count_reach(files)
    groups: dict[object, FileGroup] = {}
    for name in rank_files(files):
        file = files[name]
        doubt = min(file.verdict.doubts, key=lambda one: (_rate(one), reach[one.event]))
        program = doubt.program if doubt.cause is Cause.STAND_IN else ""
        reason = _REASONS.get(doubt.cause, doubt.message)
        reason = f"{program} could not run" if program else reason
        key = file.verdict.word, doubt.cause, program, file.disposable
        group = FileGroup(file.verdict.word, doubt.cause, program, reason, file.disposable, [])
        groups.setdefault(key, group).files.append(name)
    return list(groups.values())


def _rate(doubt: Doubt) -> tuple[bool, int]:
    """Lower is surer. A doubt about the text outweighs any about mode or white space."""
    return not doubt.about & Aspect.TEXT, _ORDER[doubt.cause]


def _count_reach(files: Mapping[str, Flagged]) -> Counter[int]:
    """How many files each event casts doubt on."""
    return Counter(e for file in files.values() for e in {d.event for d in file.verdict.doubts})
