"""Takes, reads and removes snapshots. `home` is REPLAYBOX_HOME, and a project is its root folder.

A tree's paths are relative, and hold bytes that are not UTF-8 as surrogate escapes. It includes
`.git` and nested repositories. Where `.git` only points outside the project, as in a linked
worktree, the tree has that repository in its place, with the worktree's HEAD and index.
"""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress

from replaybox.recorder import history, roots, taking, thinning
from replaybox.recorder.folder import PATIENCE, Folder, Settings, remove
from replaybox.recorder.history import History
from replaybox.recorder.journal import Journal
from replaybox.recorder.records import Step
from replaybox.recorder.values import (
    WHY,
    DamageError,
    Entry,
    LeftOut,
    Outcome,
    Reason,
    RecorderError,
    RefusedError,
    Snapshot,
    StrPath,
    name_of,
    snapshot_id,
    within,
)

__all__ = [
    "WHY",
    "DamageError",
    "Entry",
    "LeftOut",
    "Outcome",
    "Reason",
    "RecorderError",
    "RefusedError",
    "Snapshot",
    "before_accidents",
    "changes",
    "check",
    "chunks",
    "delete",
    "exclude",
    "excluded",
    "include",
    "last_outcome",
    "list_snapshots",
    "outcomes",
    "project_of",
    "projects",
    "protect",
    "protected",
    "quota",
    "read",
    "set_quota",
    "take",
    "tree",
    "usage",
]


def take(
    home: StrPath, folder: StrPath, reason: Reason, call_id: str = "", *, patience: float = PATIENCE
) -> Snapshot:
    """Record the project that holds `folder`. One that has been deleted gives an empty snapshot.

    It waits `patience` seconds for another snapshot of the project. Raises RefusedError for a
    home folder or an excluded project, and RecorderError if it fails.
    """
    return taking.take(Folder(home), folder, reason, call_id, patience)


def project_of(home: StrPath, folder: StrPath) -> str:
    """The root that `take` would record."""
    return roots.root_of(Folder(home), folder)


def projects(home: StrPath) -> list[str]:
    folder = Folder(home)
    return [
        project.root
        for project in folder.projects()
        if os.path.exists(folder.file("journals", project.journal))
    ]


def list_snapshots(home: StrPath, project: StrPath) -> list[Snapshot]:
    """Oldest first. Those after a damaged record are missing, which `check` reports."""
    root = roots.resolved(project)
    found = _history(home, root)
    return [snapshot for snapshot, _ in found.snapshots(root)] if found else []


def changes(home: StrPath, project: StrPath) -> Iterator[tuple[Snapshot, dict[str, Entry | None]]]:
    """Each snapshot with what differs from the one before it, in time linear in the differences.

    None is a path that went, or is now left out. Every path under a folder that went is listed.
    """
    root = roots.resolved(project)
    if found := _history(home, root):
        for snapshot, step in found.snapshots(root):
            yield snapshot, {path: found.entry(row) for path, row in step.rows.items()}


def tree(snapshot: Snapshot) -> dict[str, Entry]:
    found = _holding(snapshot)
    if all(step.time_ns != snapshot.time_ns for step in found.steps.get(snapshot.project, ())):
        raise _gone(snapshot)
    rows = sorted(found.rows(snapshot.project, snapshot.time_ns).items())
    return {path: entry for path, row in rows if (entry := found.entry(row))}


def chunks(snapshot: Snapshot, digest: str) -> Iterator[bytes]:
    """Content of any snapshot of the same project. If it is damaged, this raises before it ends."""
    found = _holding(snapshot)
    if not (offset := found.offsets.get(bytes.fromhex(digest))):
        raise _gone(snapshot)
    yield from found.journal.chunks(offset)


def read(snapshot: Snapshot, digest: str) -> bytes:
    return b"".join(chunks(snapshot, digest))


def before_accidents(home: StrPath, project: StrPath) -> set[str]:
    """The ids of the snapshots after which much went. Thinning never takes them."""
    root = roots.resolved(project)
    found = _history(home, root)
    if not found or root not in found.steps:
        return set()
    judged = zip(found.steps[root], thinning.losses(found, root), strict=True)
    return {snapshot_id(root, step.time_ns) for step, loss in judged if loss == thinning.MUCH}


def delete(
    home: StrPath, project: StrPath, ids: Collection[str] | None = None, *, path: str = ""
) -> int:
    """Delete these snapshots, or all, protected or not, and the content that only they held.

    With `path`, which is relative, they stay, and that path is erased from every snapshot.
    Returns how many snapshots went.
    """
    folder, root = Folder(home), roots.resolved(project)
    if not (known := folder.project(root)):
        return 0
    file, path = folder.file("journals", known.journal), path and os.path.normpath(path)

    def keeps(step: Step) -> bool:
        spared = ids is not None and snapshot_id(root, step.time_ns) not in ids
        return step.root != root or bool(path) or spared

    with folder.lock(known.journal):
        kept, everything = [], ids is None and not path
        try:
            with Journal(file) as journal:
                found = History(journal)
                if found.damage and not everything:
                    raise found.damage
                kept = [keeps(step) for step in found.steps.get(root, ())]
                if path or found.damage or not all(kept) or not found.steps:
                    thinning.rewrite(
                        found,
                        keeps,
                        lambda of, name: bool(path) and of == root and within(name, path),
                    )
        except FileNotFoundError:
            pass
        except DamageError:
            if not everything:
                raise
            remove(file)
        except OSError as error:
            raise RecorderError(
                f"Cannot write {file} anew: {error.strerror}. Deleting all of a project's "
                "snapshots needs no room."
            ) from error
        remove(folder.file("cache", name_of(root)))
        if not any(kept):
            folder.forget(root)
        if path or not any(kept):
            for aside in folder.set_aside(known.journal):
                remove(aside)
    return kept.count(False)


def exclude(home: StrPath, path: StrPath) -> None:
    """Record nothing at or under this path from now on: a project, or a path in one."""
    _mark(home, "excluded", roots.resolved(path), True)


def include(home: StrPath, path: StrPath) -> bool:
    """Undo `exclude`. Returns whether exactly this path was excluded."""
    return _mark(home, "excluded", roots.resolved(path), False)


def excluded(home: StrPath) -> list[str]:
    return list(Folder(home).settings().excluded)


def protect(home: StrPath, snapshot: Snapshot, keep: bool = True) -> None:
    """Keep a snapshot from thinning, or let it go again."""
    _mark(home, "protected", snapshot.id, keep)


def protected(home: StrPath) -> set[str]:
    return set(Folder(home).settings().protected)


def quota(home: StrPath) -> int:
    return Folder(home).settings().quota


def set_quota(home: StrPath, size: int) -> str:
    """Set the bytes that all snapshots may take, and thin to that. Returns a warning, or ""."""
    folder = Folder(home)
    with folder.lock("settings"):
        folder.save_settings(folder.settings()._replace(quota=size))
    if folder.usage() > size:
        thinning.fit(folder, afresh=True)
    return thinning.overflow(folder, size)


def usage(home: StrPath) -> int:
    return Folder(home).usage()


def last_outcome(home: StrPath, project: StrPath) -> Outcome | None:
    folder, root = Folder(home), roots.resolved(project)
    outcome = folder.outcome(root)
    if outcome and outcome.error == taking.INTERRUPTED and (known := folder.project(root)):
        try:
            with folder.lock(known.journal, 0):
                return folder.outcome(root)
        except RecorderError:  # it is still being taken
            return outcome._replace(error="")
    return outcome


def outcomes(home: StrPath) -> list[Outcome]:
    found = (last_outcome(home, project.root) for project in Folder(home).projects())
    return [outcome for outcome in found if outcome]


def check(home: StrPath) -> list[str]:
    """Read everything back. Returns a sentence for each fault."""
    folder, faults = Folder(home), []
    for name in (None, *folder.names("projects")):
        try:
            folder.project_named(name) if name else folder.settings()
        except (RecorderError, OSError) as error:
            faults.append(str(error))
    for name in folder.names("journals"):
        try:
            with suppress(FileNotFoundError), Journal(folder.file("journals", name)) as journal:
                found = list(_faults(History(journal)))
        except (RecorderError, OSError) as error:
            found = [str(error)]
        for project in folder.projects() if found else ():
            if project.journal == name:  # so that the next snapshot stores sound copies
                with suppress(OSError):
                    remove(folder.file("cache", name_of(project.root)))
        faults += found
    return faults


def _faults(found: History) -> Iterator[str]:
    if found.damage:
        yield (
            f"{found.journal.path} is damaged: the later snapshots of {found.journal.root} cannot "
            "be read. The next snapshot carries on from the earlier ones."
        )
    bad = {digest for digest, offset in found.offsets.items() if not found.journal.sound(offset)}
    for root, steps in found.steps.items():
        for step in steps:
            for path, row in step.rows.items():
                if row[3] and found.blobs[row[3]].digest in bad:
                    yield (
                        f"{root}/{path} is damaged in snapshot {snapshot_id(root, step.time_ns)}, "
                        "and until its next version. The next snapshot stores it afresh."
                    )


def _history(home: StrPath, root: str) -> History | None:
    folder = Folder(home)
    if project := folder.project(root):
        with suppress(FileNotFoundError):
            return history.current(folder.file("journals", project.journal))
    return None


def _holding(snapshot: Snapshot) -> History:
    try:
        return history.current(snapshot.journal)
    except FileNotFoundError:
        raise _gone(snapshot) from None


def _gone(snapshot: Snapshot) -> RecorderError:
    return RecorderError(
        f"Snapshot {snapshot.id} has been deleted or thinned meanwhile. Try again.",
        reason="SNAPSHOT_GONE",
    )


def _mark(home: StrPath, field: str, value: str, on: bool) -> bool:
    folder = Folder(home)
    with folder.lock("settings"):
        settings = folder.settings()._asdict()
        had = set(settings[field])
        settings[field] = sorted(had | {value} if on else had - {value})
        folder.save_settings(Settings(**settings))
    return value in had
