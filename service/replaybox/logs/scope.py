"""Which logs concern a project."""

import posixpath
from collections.abc import Sequence

from replaybox.logs.entries import Log
from replaybox.logs.paths import Roots


def concerning(logs: Sequence[Log], roots: Roots) -> list[Log]:
    """The logs of every session that touches a root or a worktree made from one."""
    trees = (tree for log in logs for tree in log.worktrees)
    wider = Roots([*roots.spellings, *roots.sources, *roots.aliases, *trees])
    touching = {log.name for log in logs if log.names_root or any(map(wider.holds, log.places))}
    sessions = {session for log in logs if log.name in touching for session in log.sessions}
    # A log too damaged to name its project is reported with those beside it.
    folders = {posixpath.dirname(name) for name in touching}
    touching |= {
        log.name
        for log in logs
        if log.flaws and not log.places and posixpath.dirname(log.name) in folders
    }
    return [log for log in logs if log.name in touching or sessions.intersection(log.sessions)]
