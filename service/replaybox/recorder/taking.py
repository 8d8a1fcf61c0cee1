"""Takes one snapshot."""

import marshal
import os
import sys
import time
import zlib
from contextlib import suppress
from typing import NamedTuple

from replaybox.recorder import roots, scan, thinning
from replaybox.recorder.folder import Folder, Project, publish, remove
from replaybox.recorder.gitdir import Repository
from replaybox.recorder.history import History, described
from replaybox.recorder.journal import Journal, Writer
from replaybox.recorder.records import Blob, Row, Step
from replaybox.recorder.values import (
    DamageError,
    Outcome,
    Reason,
    RecorderError,
    Snapshot,
    StrPath,
    name_of,
)

INTERRUPTED = "The last snapshot was interrupted. The next one will make up for it."
_CACHE = f"1 {sys.implementation.cache_tag} {sys.hash_info.width}"


class _Last(NamedTuple):
    """A project's last snapshot: as the cache has it, or else as rows."""

    time_ns: int
    folders: dict[str, scan.Folder]
    rows: dict[str, Row]


def take(folder: Folder, start: StrPath, reason: Reason, call_id: str, patience: float) -> Snapshot:
    root = roots.resolved(start)
    try:
        root, settings = roots.root_of(folder, root), folder.settings()
        roots.admit(folder, root, settings.excluded)
        known, repository = folder.project(root), Repository(root)
        main = repository.common.removesuffix("/.git") if repository.exists else root
        was = bool(known and known.repository)
        project = Project(root, known.journal if known else name_of(main), was or repository.exists)
        if reason != "before" and folder.usage() > settings.quota:
            thinning.fit(folder)
        with folder.lock(project.journal, patience):
            folder.save_outcome(Outcome(root, time.time_ns(), INTERRUPTED))
            if project != folder.project(root):
                folder.save_project(project)
            excluded = [*settings.excluded, folder.home if folder.home != root else folder.path]
            try:
                snapshot = _append(folder, project, main, excluded, reason, call_id)
            except DamageError:
                thinning.salvage(folder, project.journal)
                snapshot = _append(folder, project, main, excluded, reason, call_id)
            warning = thinning.overflow(folder, settings.quota)
            for aside in folder.set_aside(project.journal):
                warning = (
                    f"Some earlier snapshots were lost to damage. Their file is set aside as "
                    f"{aside}: delete it to end this warning."
                )
            missed = tuple(each for each in snapshot.left_out if each.surprising)
            folder.save_outcome(
                Outcome(root, snapshot.time_ns, "", warning, missed[:10], len(missed))
            )
            return snapshot
    except OSError as error:
        failure = RecorderError(
            f"No snapshot of {root} was taken: {error.strerror or error}. Make room in "
            f"{folder.path}, and see that you can write there."
        )
        folder.save_outcome(Outcome(root, time.time_ns(), str(failure)))
        raise failure from error
    except RecorderError as error:
        if error.reason not in ("NOT_A_PROJECT", "EXCLUDED"):
            folder.save_outcome(Outcome(root, time.time_ns(), str(error)))
        raise


def _append(
    folder: Folder, project: Project, main: str, excluded: list[str], reason: Reason, call_id: str
) -> Snapshot:
    root, path = project.root, folder.file("journals", project.journal)
    cache = folder.file("cache", name_of(root))
    remove(f"{path}.new")
    if not os.path.exists(path):
        with Writer.create(f"{path}.new", main) as writer:
            writer.commit()
        publish(path)
    with Writer(path) as writer:
        if reason == "start":  # or what follows a damaged record would be unreadable, unnoticed
            _checked(writer)
        last = _cached(cache, writer, root) or _recorded(writer, root)
        now = time.time_ns()
        for _ in range(3):
            reading = scan.Scan(root, writer, last.folders, last.rows, excluded, now)
            rows = reading.run()
            if not reading.repacked:
                break
        took = max(0, -((now - time.time_ns()) // 10**6))
        step = Step(root, max(now, last.time_ns + 1), took, reason, call_id, rows)
        writer.add(step)
        writer.commit()
        _save_cache(cache, writer, step.time_ns, reading.folders)
    files = sum(each.files for each in reading.folders.values())
    size = sum(each.size for each in reading.folders.values())
    return described(step, reading.left_out(), files, size, path)


def _checked(journal: Journal) -> History:
    history = History(journal)
    if history.damage:
        raise history.damage
    return history


def _recorded(writer: Writer, root: str) -> _Last:
    history = _checked(writer)
    writer.know(b"", history.blobs.items())
    steps = history.steps.get(root)
    return _Last(steps[-1].time_ns if steps else 0, {}, history.rows(root))


def _cached(path: str, writer: Writer, root: str) -> _Last | None:
    try:
        with open(path, "rb") as file:
            checksum, data = file.read(4), file.read()
    except OSError:
        return None
    if checksum != _checksum(data, writer):
        return None
    end, time_ns, index, folders = marshal.loads(data)
    if not end <= writer.end <= os.fstat(writer.fd).st_size:
        return None
    since = list(writer.scan(end))  # by other worktrees, or by a snapshot that was then killed
    if any(isinstance(record, Step) and record.root == root for _, record in since):
        return None
    writer.know(index, ((at, record) for at, record in since if isinstance(record, Blob)))
    return _Last(time_ns, {name: scan.Folder(*each) for name, each in folders.items()}, {})


def _save_cache(path: str, writer: Writer, time_ns: int, folders: dict[str, scan.Folder]) -> None:
    plain = {name: tuple(each) for name, each in folders.items()}
    data = marshal.dumps((writer.end, time_ns, writer.index(), plain))
    # In place: some filesystems flush a file that replaces another, and the checksum finds a tear.
    with suppress(OSError), open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(_checksum(data, writer))
        file.write(data)
        file.truncate()


def _checksum(data: bytes, writer: Writer) -> bytes:
    return zlib.crc32(data, zlib.crc32(_CACHE.encode() + writer.generation)).to_bytes(4)
