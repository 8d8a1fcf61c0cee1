"""What has gone wrong with snapshots, for `doctor` and the start of a session."""

import os
from pathlib import Path

from replaybox.recorder import roots, snapshots
from replaybox.recorder.folder import Folder
from replaybox.recorder.snapshots import Outcome, RecorderError
from replaybox.recorder.taking import INTERRUPTED


def troubles(home: Path) -> list[tuple[str, str]]:
    """A status and a sentence for each, in the projects that still exist."""
    try:
        outcomes = [each for each in snapshots.outcomes(home) if os.path.isdir(each.project)]
    except (RecorderError, OSError) as error:
        return [("failed", str(error))]
    return [trouble for outcome in outcomes for trouble in _of(outcome)]


def news(home: Path, root: str) -> list[str]:
    """For a session that starts in this project."""
    try:
        folder = Folder(home)
        roots.admit(folder, root, folder.settings().excluded)
        outcome = snapshots.last_outcome(home, root)
        # A store that cannot be written could not note that either.
        os.makedirs(folder.path, 0o700, exist_ok=True)
        if not os.access(folder.path, os.W_OK) or not os.statvfs(folder.path).f_bavail:
            return [f"Recording has stopped: {folder.path} is full or cannot be written."]
    except RecorderError as error:
        return [] if error.reason == "EXCLUDED" else [str(error)]
    except OSError as error:
        return [f"Recording has stopped: {error}."]
    return [text for _, text in _of(outcome)] if outcome else []


def _of(outcome: Outcome) -> list[tuple[str, str]]:
    found = []
    if outcome.error == INTERRUPTED:
        found.append(("warning", f"{outcome.project}: {outcome.error}"))
    elif outcome.error:
        found.append(("failed", f"Recording of {outcome.project} has stopped. {outcome.error}"))
    if outcome.warning:
        found.append(("warning", outcome.warning))
    if named := outcome.left_out[:3]:
        more = outcome.left_out_count - len(named)
        listed = "; ".join(map(str, named)) + (f"; and {more:,} more" if more else "")
        advice = "`replaybox snapshots exclude PATH` ends this warning."
        found.append(("warning", f"Snapshots of {outcome.project} leave out {listed}. {advice}"))
    return found
