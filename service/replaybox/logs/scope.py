"""Which logs concern a project."""

import posixpath
from collections.abc import Sequence

from replaybox.logs.entries import Log
from replaybox.logs.paths import Roots, sandbox_path


def widest(logs: Sequence[Log], roots: Roots) -> Roots:
    """The project under all its names, and the worktrees made from it."""
    trees = (tree for log in logs for tree in log.worktrees)
    return Roots([*roots.spellings, *roots.sources, *roots.aliases, *trees])


def foreign(logs: Sequence[Log], roots: Roots) -> set[str]:
    """The logs of the sessions that were started outside the project."""
    placed = [log for log in logs if log.start]
    apart = [log for log in placed if not roots.holds(sandbox_path(log.start))]
    names = {log.name for log in apart}
    # A subagent may start elsewhere than its session, and goes with the session.
    mains = [log for log in placed if "/agent-" not in log.name]
    own = {id for log in mains if log.name not in names for id in log.sessions}
    others = {id for log in mains if log.name in names for id in log.sessions}
    names.update(log.name for log in placed if others.intersection(log.sessions))
    return names - {log.name for log in placed if own.intersection(log.sessions)}


def concerning(logs: Sequence[Log], roots: Roots) -> list[Log]:
    """The logs of every session that touches a root or a worktree made from one."""
    wider = widest(logs, roots)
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
