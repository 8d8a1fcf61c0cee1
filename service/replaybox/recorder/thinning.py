"""Removes snapshots, by writing a journal anew without them."""

import os
import time
from bisect import bisect_left
from collections.abc import Callable, Iterator
from contextlib import suppress

from replaybox.recorder.folder import Folder, publish, remove
from replaybox.recorder.history import History
from replaybox.recorder.journal import Journal, Writer
from replaybox.recorder.records import GONE, IGNORED, KIND, OUT, REMOVED, Row, Step, apply
from replaybox.recorder.values import DamageError, RecorderError, in_git, snapshot_id

NOTHING, SOME, MUCH = range(3)
_STEP_BYTES = 40  # about, for a snapshot or one of its rows


def rewrite(
    history: History,
    keeps: Callable[[Step], bool],
    drops: Callable[[str, str], bool] = lambda root, path: False,
    *,
    least: bool = False,
) -> None:
    """For the holder of the lock. `least` notes that thinning it again would gain nothing."""
    source, path = history.journal, history.journal.path
    if not any(keeps(step) for steps in history.steps.values() for step in steps):
        remove(path)
        remove(f"{path}.new")
        return
    moved: dict[int, int] = {}

    def move(writer: Writer, offset: int, like: int) -> int:
        blob = history.blobs[offset]
        if not blob.base or blob.base in moved:
            return writer.copy(source, blob, moved.get(blob.base, 0))
        return writer.put(source.read(offset), like)

    try:
        with Writer.create(f"{path}.new", source.root) as writer:
            for root, steps in history.steps.items():
                written: dict[str, Row] = {}
                pending: dict[str, Row] = {}
                for step in steps:
                    pending |= step.rows
                    if not keeps(step):
                        continue
                    rows = {}
                    for name, row in sorted(pending.items(), key=lambda item: item[1][3]):
                        last = written.get(name, REMOVED)
                        if row[0] != GONE and drops(root, name):
                            row = OUT | row[0] & IGNORED, 0, 0, 0, "excluded"
                            if drops(root, os.path.dirname(name)):
                                row = REMOVED
                        elif offset := row[3]:
                            try:
                                moved[offset] = moved.get(offset) or move(writer, offset, last[3])
                                row = *row[:3], moved[offset], ""
                            except DamageError:
                                row = OUT | row[0] & IGNORED, 0, 0, 0, "unreadable"
                        if row != last:
                            rows[name] = row
                    writer.add(step._replace(rows=rows))
                    apply(written, rows)
                    pending = {}
            writer.floor = writer.end if least else 0
            writer.commit()
        publish(path)
    finally:
        remove(f"{path}.new")


def salvage(folder: Folder, name: str) -> None:
    """Carry on from what precedes the damage. The damaged file stays, for whoever can read more."""
    path = folder.file("journals", name)
    os.link(path, aside := f"{path}.damaged-{time.time_ns()}")
    try:
        with Journal(path) as journal:
            rewrite(History(journal), lambda step: True)
    except DamageError:
        remove(path)
    except OSError:
        remove(aside)
        raise


def losses(history: History, root: str) -> list[int]:
    """For each snapshot, how much of it the next one lacks."""
    rows: dict[str, Row] = {}
    files, found, warned = 0, [], False
    for step in history.steps[root]:
        arrived = {row[3] for row in step.rows.values()}
        removed = replaced = 0
        wiped = rewritten = False
        had = files
        for path, row in step.rows.items():
            old = rows.get(path, REMOVED)[3]
            if in_git(path):
                wiped |= bool(old) and not row[3] and path.endswith(".git/HEAD")
                if old and ".git/logs/" in path:
                    size = history.blobs[row[3]].size if row[3] else 0
                    rewritten |= size < history.blobs[old].size
                continue
            files += bool(row[3]) - bool(old)
            if old and old not in arrived:
                removed += row[0] & KIND == GONE
                replaced += row[0] & KIND != GONE
        lost = removed + replaced
        much = wiped or removed >= min(20, max(1, had / 5)) or lost >= max(10, had / 2)
        if much or (warned and (rewritten or lost >= 3)):
            found.append(MUCH)
        else:
            found.append(SOME if removed or rewritten or (warned and lost) else NOTHING)
        warned = step.reason == "before" or (warned and not step.rows)
        apply(rows, step.rows)
    return [*found[1:], NOTHING]


def fit(folder: Folder, *, afresh: bool = False) -> None:
    """Thin to four fifths of the quota, the projects longest untouched first."""
    quota = folder.settings().quota
    ages = {}
    for name in folder.names("journals"):
        with suppress(FileNotFoundError):
            ages[name] = os.stat(folder.file("journals", name)).st_mtime_ns
    for name in sorted(ages, key=ages.__getitem__):
        if (excess := folder.usage() - quota * 4 // 5) <= 0:
            break
        # One that is busy or damaged, or has no room to be rewritten, waits for the next time.
        with (
            suppress(RecorderError, OSError),
            folder.lock(name, 0),
            Writer(folder.file("journals", name)) as journal,
        ):
            if afresh or journal.end > journal.floor * 1.1:
                _thin(journal, journal.end - excess, folder.settings().protected)


def overflow(folder: Folder, quota: int) -> str:
    """A warning, if thinning cannot keep up. A journal is thinned again once a tenth larger."""
    if (used := folder.usage()) <= quota * 1.1:
        return ""
    return (
        f"Snapshots take {used / 2**20:,.0f} MiB, over their quota of {quota / 2**20:,.0f} MiB: "
        "each project's last one, and those before an accident, are never thinned. Delete some, "
        "or raise the quota, with `replaybox snapshots`."
    )


def _thin(journal: Writer, goal: int, protected: tuple[str, ...]) -> None:
    history = History(journal)
    if history.damage:
        return
    fixed: set[tuple[str, int]] = set()
    spare: tuple[list[Step], list[Step]] = ([], [])
    for root, steps in history.steps.items():
        for step, loss in zip(steps, losses(history, root), strict=True):
            if step is steps[-1] or loss == MUCH or snapshot_id(root, step.time_ns) in protected:
                fixed.add(step[:2])
            else:
                spare[loss].append(step)
    spans = list(_spans(history))
    for chosen in _fewer(*(sorted(step[:2][::-1] for step in steps) for steps in spare)):
        kept = fixed | {(root, time_ns) for time_ns, root in chosen}
        if _size(history, spans, kept) <= goal:
            break
    if len(kept) < sum(map(len, history.steps.values())):
        rewrite(history, lambda step: step[:2] in kept, least=not chosen)
    else:
        journal.floor = journal.end
        journal.commit()


_Moments = list[tuple[int, str]]
_Span = tuple[str, int, float, int]  # a root held some content from one time until another


def _fewer(ordinary: _Moments, lossy: _Moments) -> Iterator[_Moments]:
    """Ever fewer: half of them the latest, and half spread over the past."""
    for moments, spared in ((ordinary, lossy), (lossy, [])):
        count = len(moments)
        while count := count * 2 // 3:
            older, spread = moments[: count // 2 - count], count // 2
            latest = moments[len(older) :]
            yield [*spared, *latest, *(older[n * len(older) // spread] for n in range(spread))]
        yield spared


def _spans(history: History) -> Iterator[_Span]:
    for root, steps in history.steps.items():
        held: dict[str, tuple[int, int]] = {}
        for step in steps:
            for path, row in step.rows.items():
                if since := held.pop(path, None):
                    yield root, since[0], step.time_ns, since[1]
                if row[3]:
                    held[path] = step.time_ns, row[3]
        yield from ((root, start, float("inf"), offset) for start, offset in held.values())


def _size(history: History, spans: list[_Span], kept: set[tuple[str, int]]) -> int:
    """An estimate. A delta is charged for the bases that go, since it takes them in."""
    times = {root: sorted(when for of, when in kept if of == root) for root in history.steps}
    needed, rows = set(), len(kept)
    for root, start, end, offset in spans:
        if bisect_left(times[root], start) < bisect_left(times[root], end):
            rows += 1
            needed.add(offset)
    total, owed = rows * _STEP_BYTES, dict[int, int]()
    for offset, blob in history.blobs.items():
        cost = blob.start - offset + min(blob.size, blob.end - blob.start + owed.get(blob.base, 0))
        if offset in needed:
            total += cost
        else:
            owed[offset] = cost - (blob.start - offset)
    return total
