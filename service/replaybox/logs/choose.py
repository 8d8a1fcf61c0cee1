"""Which of many logs a project needs, reading as little of them as it can."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import BinaryIO

from replaybox.logs.entries import Log
from replaybox.logs.paths import Roots
from replaybox.logs.records import Flaw, read_records
from replaybox.logs.scan import scan
from replaybox.logs.scope import concerning
from replaybox.logs.spool import EMPTY

Opener = Callable[[], BinaryIO]

_CHUNK = 1 << 20


def choose_logs(files: Mapping[str, Opener], roots: Sequence[str]) -> list[Log]:
    """The logs of the sessions that touch `roots`, by name, without their entries."""
    project = Roots(roots)
    logs = {name: opening(name, opener, project) for name, opener in files.items()}

    def read_those_with(words: Sequence[str], names: set[str]) -> None:
        needles = [word.lower().encode() for word in words]
        for name in names:
            if needles and mentions(files[name], needles):
                with files[name]() as stream:
                    logs[name] = scan(name, stream, project, lambda _: EMPTY)
                logs[name].entries.clear()
                logs[name].results.clear()

    def chosen() -> set[str]:
        return {log.name for log in concerning(list(logs.values()), project)}

    # Most logs are settled by where they start; only the rest are searched.
    inside = chosen()
    if others := logs.keys() - inside:
        read_those_with([hint(root) for root in project.spellings], others)
        read_those_with(["worktree add"], inside)
        trees = {tree for log in logs.values() for tree in log.worktrees if not project.holds(tree)}
        read_those_with([hint(tree) for tree in trees], logs.keys() - chosen())
    return [logs[name] for name in sorted(chosen())]


def opening(name: str, opener: Opener, project: Roots) -> Log:
    """A log as far as its first working directory shows it."""
    log = Log(name)
    with opener() as stream:
        for line, record in read_records(stream):
            if isinstance(record, Flaw):
                log.flaws = [(line, None, record)]
            elif record.cwd:
                log.start = record.cwd
                log.places.add(project.resolve(record.cwd))
                log.sessions += filter(None, [record.session_id])
                break
    return log


def hint(root: str) -> str:
    """Text that every spelling of `root` holds, however it is quoted, escaped or composed."""
    name = root.rpartition("/")[2]
    return max(re.findall(r"[A-Za-z0-9_.-]+(?![^\x00-\x7f])", name), key=len, default="")


def mentions(opener: Opener, needles: Sequence[bytes]) -> bool:
    overlap, tail = max(map(len, needles)), b""
    with opener() as stream:
        while chunk := stream.read(_CHUNK):
            text = tail + chunk.lower().replace(b"\0", b"")  # as UTF-16 pads ASCII
            if any(needle in text for needle in needles):
                return True
            tail = text[-overlap:]
    return False
