"""Which of many logs a project needs, reading as little of them as it can."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import BinaryIO

from replaybox.core.chunks import THREADS
from replaybox.logs import namesakes, relations
from replaybox.logs.entries import Log
from replaybox.logs.paths import Roots
from replaybox.logs.records import Flaw, read_records
from replaybox.logs.scan import scan
from replaybox.logs.scope import concerning
from replaybox.logs.spool import EMPTY

Opener = Callable[[], BinaryIO]

_CHUNK = 1 << 20
_SHOW_OTHER_FOLDERS = ("worktree add", "readlink ", "realpath ", "pwd -P", "ln -s")
_SAMPLE = 2  # logs by which projects are compared
_NEEDLES = 6
_RENAMES = ("mv", "->", "me-item", "ve-item")


def choose_logs(files: Mapping[str, Opener], roots: Sequence[str]) -> list[Log]:
    """The logs of the sessions that touch `roots` or show a namesake, without their entries."""
    project = Roots(roots)
    logs = {name: opening(name, opener, project) for name, opener in files.items()}

    scanned: set[str] = set()

    def read_those_with(words: Sequence[str], names: set[str], *signs: bytes) -> None:
        needles = [word.lower().encode() for word in words]
        if not needles or not (unread := sorted(names - scanned)):
            return
        holds = _searcher(needles, signs)
        with ThreadPoolExecutor(THREADS) as pool:
            found = list(pool.map(holds, (files[name] for name in unread)))
        for name in compress(unread, found):
            scanned.add(name)
            with files[name]() as stream:
                logs[name] = scan(name, stream, project, lambda _: EMPTY)
            logs[name].entries.clear()
            logs[name].results.clear()

    def chosen() -> set[str]:
        return {log.name for log in concerning(list(logs.values()), project)}

    # Most logs are settled by where they start; only the rest are searched.
    for _ in range(relations.MAX_ROUNDS + 1):
        inside = chosen()
        if not (others := logs.keys() - inside):
            break
        names = [*project.spellings, *project.aliases, *project.sources]
        read_those_with([hint(name) for name in names], others)
        read_those_with(_SHOW_OTHER_FOLDERS, inside, *_signs_of_renaming(names))
        trees = {tree for log in logs.values() for tree in log.worktrees if not project.holds(tree)}
        read_those_with([hint(tree) for tree in trees], logs.keys() - chosen())
        if (wider := relations.widen(project, list(logs.values()), all_read=False)) is None:
            break
        project = wider
        scanned &= chosen()  # the others may name it in a way that meant nothing before
    own = chosen()
    if not own or not (apart := _latest_apart(logs.values(), project)):
        return [logs[name] for name in sorted(own)]
    # A namesake is found again from these logs, before they are left out of the upload.
    by_age = sorted(own, key=lambda name: min(logs[name].first_use.values(), default=0.0))
    read_those_with([""], {*by_age[:_SAMPLE], *by_age[-_SAMPLE:]})
    own_logs = [logs[name] for name in own]
    telling = sorted(namesakes.list_telling_files(own_logs, project.spellings[0]), key=len)
    commits = namesakes.list_commits(own_logs)
    read_those_with([*map(hint, telling[-_NEEDLES:]), *sorted(commits)[:_NEEDLES]], apart)
    found = namesakes.find_namesakes(project, own_logs, [logs[name] for name in sorted(apart)])
    return [logs[name] for name in sorted(own.union(*(one.logs for one in found)))]


def _latest_apart(logs: Iterable[Log], project: Roots) -> set[str]:
    """The last few logs of each other project."""
    by_start: dict[str, list[Log]] = {}
    for log in sorted(logs, key=lambda log: min(log.first_use.values(), default=0.0)):
        if log.start and "/agent-" not in log.name:
            by_start.setdefault(log.start, []).append(log)
    apart = (some for start, some in by_start.items() if namesakes.is_apart(start, project))
    return {log.name for some in apart for log in some[-_SAMPLE:]}


def _signs_of_renaming(folders: Sequence[str]) -> list[bytes]:
    """A move or a listed link that ends in one of the folders, or in one above it."""
    names = {re.escape(hint(part).lower()) for folder in folders for part in folder.split("/")}
    end = rf"(?:{'|'.join(sorted(names - {''}))})/?(?:[^\w/.-]|$)"
    return [rf"(?:{'|'.join(_RENAMES)}) [^\n;&|]{{0,200}}?{end}".encode()]


def opening(name: str, opener: Opener, project: Roots) -> Log:
    """A log as far as its first working directory shows it."""
    log = Log(name)
    with opener() as stream:
        for line, record in read_records(stream):
            if isinstance(record, Flaw):
                log.flaws = [(line, None, record)]
            elif record.cwd:
                log.start = record.cwd
                log.places.add(place := project.resolve(record.cwd))
                log.first_use[place] = record.timestamp.timestamp() if record.timestamp else 0.0
                log.sessions += filter(None, [record.session_id])
                break
    return log


def hint(root: str) -> str:
    """Text that every spelling of `root` holds, however it is quoted, escaped or composed."""
    name = root.rpartition("/")[2]
    return max(re.findall(r"[A-Za-z0-9_.-]+(?![^\x00-\x7f])", name), key=len, default="")


def mentions(opener: Opener, needles: Sequence[bytes]) -> bool:
    return _searcher(needles, ())(opener)


def _searcher(needles: Sequence[bytes], patterns: Sequence[bytes]) -> Callable[[Opener], bool]:
    """Tells if a file holds any of these, in any case. RE2 takes one pass, without the GIL."""
    import re2  # only where there are other logs to search

    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.case_sensitive, options.never_capture, options.log_errors = False, True, False
    search = re2.compile(b"|".join([*map(re2.escape, needles), *patterns]), options).search
    overlap = max(512, *map(len, needles))

    def holds(opener: Opener) -> bool:
        tail = b""
        with opener() as stream:
            while chunk := stream.read(_CHUNK):
                if search(text := tail + chunk.replace(b"\0", b"")):  # as UTF-16 pads ASCII
                    return True
                tail = text[-overlap:]
        return False

    return holds
