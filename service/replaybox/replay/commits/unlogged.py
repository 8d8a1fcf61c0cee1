"""Finds the commits that `git log` shows and no logged command explains."""

from collections.abc import Sequence

from replaybox.replay.state.clues import Clues
from replaybox.replay.state.commits import ReplayedCommit


def unlogged_child(clues: Clues, made: Sequence[ReplayedCommit], logged: str) -> str | None:
    """The commit that `git log` shows on top of this one, if no logged command explains it."""
    child = clues.children.get(logged[:7])
    if child is None or any(record.logged[:7] == child for record in made):
        return None
    subject = clues.subjects[child]
    printed = any(line.id[:7] == child for lines in clues.printed.values() for line in lines)
    spelt = any(subject[:30] in command for command in clues.commands.values())
    return None if printed or spelt or subject.startswith(("Merge ", "Revert ")) else child
