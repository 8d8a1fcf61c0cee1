"""The snapshots in a journal, as values."""

import os
from collections.abc import Iterator
from functools import lru_cache

from replaybox.recorder.journal import Journal
from replaybox.recorder.records import DIR, FILE, IGNORED, KIND, LINK, OUT, Blob, Row, Step, apply
from replaybox.recorder.values import DamageError, Entry, LeftOut, Snapshot, in_git, snapshot_id


class History:
    """All that precedes the first damaged record, if there is one."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.blobs: dict[int, Blob] = {}
        self.steps: dict[str, list[Step]] = {}
        self.damage: DamageError | None = None
        try:
            for offset, record in journal.scan():
                if isinstance(record, Blob):
                    self.blobs[offset] = record
                elif all(row[3] in self.blobs for row in record.rows.values() if row[3]):
                    self.steps.setdefault(record.root, []).append(record)
                else:
                    raise journal.damage(offset)
        except DamageError as error:
            self.damage = error
        self.offsets = {blob.digest: offset for offset, blob in self.blobs.items()}

    def rows(self, root: str, until_ns: int | None = None) -> dict[str, Row]:
        rows: dict[str, Row] = {}
        for step in self.steps.get(root, ()):
            if until_ns is not None and step.time_ns > until_ns:
                break
            apply(rows, step.rows)
        return rows

    def entry(self, row: Row) -> Entry | None:
        code, mode, mtime, offset, text = row
        kind, ignored = code & KIND, bool(code & IGNORED)
        if kind == FILE:
            blob = self.blobs[offset]
            return Entry("file", mode, mtime, blob.size, blob.digest.hex(), "", ignored)
        if kind == LINK:
            return Entry("link", mode, mtime, target=text, ignored=ignored)
        return Entry("dir", mode, ignored=ignored) if kind == DIR else None

    def snapshots(self, root: str) -> Iterator[tuple[Snapshot, Step]]:
        sizes: dict[str, int] = {}
        out: dict[str, LeftOut] = {}
        left_out: tuple[LeftOut, ...] = ()
        total = 0
        for step in self.steps.get(root, ()):
            differs = False
            for path, (code, _, _, offset, text) in step.rows.items():
                total -= sizes.pop(path, 0)
                differs |= out.pop(path, None) is not None
                if code & KIND == OUT:
                    out[path], differs = LeftOut(path, text), True
                elif code & KIND in (FILE, LINK) and not in_git(path):
                    sizes[path] = self.blobs[offset].size if offset else 0
                    total += sizes[path]
            if differs:
                left_out = tuple(sorted(out.values()))
            yield described(step, left_out, len(sizes), total, self.journal.path), step


def described(
    step: Step, left_out: tuple[LeftOut, ...], files: int, size: int, journal: str
) -> Snapshot:
    return Snapshot(
        project=step.root,
        id=snapshot_id(step.root, step.time_ns),
        time_ns=step.time_ns,
        ended_ns=step.time_ns + step.took_ms * 10**6,
        reason=step.reason,
        call_id=step.call_id,
        left_out=left_out,
        files=files,
        size=size,
        changed=len(step.rows),
        journal=journal,
    )


def current(path: str) -> History:
    """As the journal stands now. It is read again only once it has changed."""
    with Journal(path) as journal:
        return _read(path, journal.generation, journal.end, os.fstat(journal.fd).st_ctime_ns)


@lru_cache(maxsize=2)
def _read(path: str, *_version: object) -> History:
    return History(Journal(path))
