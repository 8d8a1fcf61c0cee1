"""Which of a command's victims no snapshot holds."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from replaybox.hooks.harm import Victim
from replaybox.recorder import policy
from replaybox.recorder.snapshots import WHY, Snapshot
from replaybox.recorder.values import within

_TEMPORARY = ("/tmp", "/var/tmp", "/var/folders", "/dev")


def is_scratch(path: str, project: str) -> bool:
    """In a temporary folder, but not in the part of it where the project or the user lives."""
    lived_in = os.path.realpath(project), os.path.realpath(os.path.expanduser("~"))
    for folder in map(os.path.realpath, (os.environ.get("TMPDIR") or "/tmp", *_TEMPORARY)):
        if path != folder and within(path, folder):
            top = os.path.join(folder, os.path.relpath(path, folder).split("/")[0])
            return not any(within(place, top) for place in lived_in)
    return False


def unsaved(
    victim: Victim, taken: Sequence[Snapshot], failed: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    """Each file, and why it is not held. `failed` has the projects with no snapshot."""
    files = _unheld(victim.path, taken, failed)
    if victim.only and next(files, None):
        from replaybox.hooks.history import paths_that_are

        paths = (
            path if within(path, victim.path) else victim.path
            for path in paths_that_are(victim.only, victim.path)
            if within(path, victim.path) or within(victim.path, path)
        )
        files = (found for path in paths for found in _unheld(path, taken, failed))
    above = len(os.path.dirname(victim.path))
    for path, why in files:
        names = path[above:].split("/")
        if not victim.named or any(fnmatchcase(n, p) for n in names for p in victim.named):
            yield path, why


def _unheld(
    path: str, taken: Sequence[Snapshot], failed: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    pending = [(path, "")]
    while pending:
        path, why = pending.pop()
        holders = [] if why else [each for each in taken if within(path, each.project)]
        if holders:
            snapshot = max(holders, key=lambda each: len(each.project))
            for out in filter(lambda each: each.precious, snapshot.left_out):
                gap = os.path.normpath(os.path.join(snapshot.project, out.path))
                if within(gap, path) or within(path, gap):
                    pending.append((max(gap, path, key=len), WHY[out.why]))
            continue
        try:
            found = os.lstat(path)
            names = os.listdir(path) if stat.S_ISDIR(found.st_mode) else []
        except PermissionError:
            yield path, WHY["unreadable"]
            continue
        except OSError:
            continue
        if _is_made_again(path, names, is_dir=stat.S_ISDIR(found.st_mode)):
            continue
        pending += [(os.path.join(path, name), why) for name in sorted(names, reverse=True)]
        if stat.S_ISREG(found.st_mode) and found.st_size:
            causes = (cause for root, cause in failed.items() if within(path, root))
            yield path, why or next(causes, "it is outside the project")


def _is_made_again(path: str, names: Sequence[str], *, is_dir: bool) -> bool:
    *folders, name = path.split("/")
    return (
        policy.is_output(name, is_dir)
        or name.endswith(".log")
        or policy.is_marked(names)
        or not {*policy.CACHES, ".cache", "Caches"}.isdisjoint(folders)
    )
