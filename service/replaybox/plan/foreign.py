"""Keeps what other projects' sessions did elsewhere out of uploads, replays and pages."""

import io
import posixpath
from collections.abc import Collection, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import msgspec

from replaybox.logs import scope
from replaybox.logs.choose import opening
from replaybox.logs.kinds import ALL_KINDS
from replaybox.logs.limits import UNLIMITED, LogLimits
from replaybox.logs.namesakes import LISTING
from replaybox.logs.paths import Roots
from replaybox.logs.reader import Cache
from replaybox.logs.timeline import Files, Timeline, is_log, read_timeline
from replaybox.logs.trim import Trimmer, is_trimmed
from replaybox.plan import bearing

Changes = dict[str, bytes | None]  # each file's new content, or None to leave it out


def trim_for_upload(files: Files, roots: Sequence[str]) -> Changes:
    """Of a look-alike root's logs, only the finding that it looks alike is sent."""
    project = Roots(roots)
    openings = [opening(name, files[name], project) for name in filter(is_log, files)]
    if not scope.foreign(openings, project):
        return {}
    with closing(read_timeline(files, roots)) as timeline:
        changes = _trim(timeline, files)
        if timeline.namesakes:
            listed = [msgspec.structs.replace(one, logs=()) for one in timeline.namesakes]
            changes[LISTING] = msgspec.json.encode(listed)
    return changes


def read_trimmed(
    files: Files,
    roots: Sequence[str],
    *,
    kinds: Collection[str] = ALL_KINDS,
    spool_dir: Path | None = None,
    limits: LogLimits = UNLIMITED,
    every_call: bool = False,
    recorded: Sequence[float] = (),
    cache: Cache | None = None,
) -> Timeline:
    """As `read_timeline`. Logs from the archive, or from another client, arrive whole."""

    def read(some: Files) -> Timeline:
        return read_timeline(
            some,
            roots,
            kinds=kinds,
            spool_dir=spool_dir,
            limits=limits,
            every_call=every_call,
            recorded=recorded,
            cache=cache,
        )

    whole = read(files)
    if "trim" not in kinds or not _find_untrimmed(whole, files):
        return whole
    with closing(whole):
        changes = _trim(whole, files)
    trimmed = {name: partial(io.BytesIO, data) for name, data in changes.items() if data}
    timeline = read({name: files[name] for name in files if name not in changes} | trimmed)
    timeline.namesakes = whole.namesakes
    return timeline


def _find_untrimmed(timeline: Timeline, files: Files) -> set[str]:
    foreign = scope.foreign(timeline.logs, scope.widest(timeline.logs, timeline.project))
    return {name for name in foreign if not is_trimmed(files[name])}


def _trim(timeline: Timeline, files: Files) -> Changes:
    foreign = _find_untrimmed(timeline, files)
    trimmed: dict[str, bytes] = {}
    backups: set[str] = set()
    if foreign:
        project = scope.widest(timeline.logs, timeline.project)
        trimmer = Trimmer(timeline, project, bearing.choose(timeline, project, foreign))
        for log in (log for log in timeline.logs if log.name in foreign):
            with files[log.name]() as stream:
                lines = io.BufferedReader(stream, 1 << 18)  # type: ignore[type-var]
                trimmed[log.name] = trimmer.trim(log, lines)
        backups = trimmer.backups
    own = [log for log in timeline.logs if log.name not in foreign]
    own_logs = {log.name for log in own}
    sessions = {id for log in own for id in (*log.sessions, Path(log.name).stem)}
    stems = {posixpath.splitext(name)[0] for name in own_logs}

    def is_needed(name: str) -> bool:
        folder, _, base = name.rpartition("/")
        if folder.startswith("file-history/"):
            return posixpath.basename(folder) in sessions or base in backups
        if folder.endswith("/tool-results"):
            named = (base.encode(errors="replace") in data for data in trimmed.values())
            return posixpath.dirname(folder) in stems or any(named)
        return name in own_logs or not is_log(name)

    return {name: trimmed.get(name) for name in files if not is_needed(name)}
