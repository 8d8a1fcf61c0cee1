"""Before a command: the snapshots that it waits for, and the question, if there is one."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

from replaybox.hooks.harm import Harm
from replaybox.hooks.unsaved import is_scratch, unsaved
from replaybox.recorder import snapshots
from replaybox.recorder.snapshots import RecorderError, Snapshot
from replaybox.recorder.values import within

# Seconds. Claude Code gives the hook 120, and then runs the command unasked.
_SAVING, _LOOKING = 90, 10
_MOST_COUNTED, _MOST_NAMED = 1000, 5


def before(
    home: Path, command: str, cwd: str, projects: Sequence[str], call_id: str, *, guard: bool
) -> str:
    """Returns the question, or nothing. `projects` are the roots of the session's own."""
    deadline = time.monotonic() + _SAVING
    taken: list[Snapshot] = []
    failed: dict[str, str] = {}

    def take(root: str) -> None:
        left = max(deadline - time.monotonic(), 0.001)
        try:
            with _at_most(left, f"The snapshot took over {_SAVING} s. Exclude large folders."):
                taken.append(snapshots.take(home, root, "before", call_id, patience=left))
        except RecorderError as error:
            failed[root] = str(error).rstrip(".")

    try:
        harm = Harm(command, cwd)
    except Exception:
        for root in projects:
            take(root)
        raise
    if not harm.changes:
        return ""
    for root in projects:
        take(root)
    victims = [victim for victim in harm.victims if not is_scratch(victim.path, projects[0])]
    reached = [*map(os.path.realpath, harm.folders), *(victim.path for victim in victims)]
    for path in sorted(set(reached)):
        if os.path.islink(path) or any(within(path, each.project) for each in taken):
            continue
        root = snapshots.project_of(home, path)
        if os.path.lexists(f"{root}/.git") and root not in failed:
            if not is_scratch(root, projects[0]):
                take(root)
    if not guard:
        return ""

    lines, lost = [], {}
    files = (file for victim in dict.fromkeys(victims) for file in unsaved(victim, taken, failed))
    try:
        with _at_most(_LOOKING, "This reaches too much to tell in time what would be lost."):
            for rewrite in dict.fromkeys(harm.rewrites):
                from replaybox.hooks.history import at_stake

                lines.append(at_stake(*rewrite))
            lost = dict(islice(files, _MOST_COUNTED))
    except RecorderError as error:
        lines.append(str(error))
    if lost:
        lines += _naming(lost, cwd)
    elif lines:
        lines += [f"{cause}." for cause in failed.values()]
    return "\n".join(lines)


@contextmanager
def _at_most(seconds: float, complaint: str) -> Iterator[None]:
    def late(*_: object) -> None:
        raise RecorderError(complaint)

    usual = signal.signal(signal.SIGALRM, late)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)


def _naming(lost: dict[str, str], cwd: str) -> list[str]:
    lines, last = ["This may destroy files that no snapshot holds, so they cannot come back:"], ""
    for path, why in islice(lost.items(), _MOST_NAMED):
        name = os.path.relpath(path, cwd) if within(path, cwd) else path
        name = name if name.isprintable() else ascii(name)
        lines.append(f"- {name}" if why == last else f"- {name} ({why})")
        last = why
    if (more := len(lost) - _MOST_NAMED) > 0:
        lines.append(f"and {'at least ' * (len(lost) == _MOST_COUNTED)}{more:,} more.")
    return lines
