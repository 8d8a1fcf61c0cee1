"""What a project's logs lack: files that cannot be read, and sessions whose logs are gone."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.logs import folders
from replaybox.logs.choose import mentions
from replaybox.logs.editions import Archived, Source
from replaybox.logs.fields import get
from replaybox.logs.paths import Roots, folder_name, sandbox_path
from replaybox.logs.records import Record, loads, read_records

_UUID = regex(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_SHOWN = 3
_SLACK_SECONDS = 3600  # between typing a prompt and the first record of its session
_TAKE_OVER = "If it was made under sudo or in a container, `sudo chown -R $USER` it"


def describe_unreadable(found: Mapping[Path, str]) -> list[str]:
    return [f"Cannot read {path}: {why}. {_TAKE_OVER}." for path, why in found.items()]


def find_gaps(
    claude_dir: Path,
    roots: Sequence[str],
    logs_dirs: Sequence[Path],
    archive: Sequence[Archived],
    chosen: Mapping[str, Source],
) -> list[str]:
    """Sentences for the user. What cannot be read and is plainly the project's own is refused."""
    logs = [file for name, file in chosen.items() if name.endswith(".jsonl")]
    firsts = {log: first for log in logs if (first := _first_message(log))}
    sessions = {log.stem for log in logs} | {r.session_id for r in firsts.values() if r.session_id}
    unreadable = folders.unreadable_logs(claude_dir, logs_dirs)
    known = [*folders.local_logs(claude_dir, logs_dirs).values(), *unreadable]
    held = {file.stem for file in known} | {file.stem for file in archive if file.is_log}
    names, copied = {*map(folder_name, roots), *sessions}, {log.stem for log in logs}
    blocked = {
        path: why
        for path, why in unreadable.items()
        if path in logs_dirs
        or (names & {*path.parts, path.stem} and not (path.suffix and path.stem in copied))
    }
    if blocked:
        path, why = min(blocked.items())
        raise BadInputError(
            f"Cannot read {path}: {why}. The project's logs are not whole without it. "
            f"{_TAKE_OVER}. To go on without it, move it away.",
            reason="UNREADABLE",
        )
    homes = folders.homes(claude_dir, logs)
    ids = sorted(filter(_UUID.fullmatch, sessions))
    backups = [home / "file-history" / id for home in homes for id in ids]
    unreadable |= folders.unreadable_in(backups, lambda _: False)  # a file's own turn comes later
    gaps = []
    if passed := [*unreadable, *(file for file in archive if file.is_damaged)]:
        gaps.append(f"Cannot read these, which may hold work on this project: {_some(passed)}.")
    # A log that was renamed stands for the session in it.
    held |= {
        first.session_id or ""
        for log, first in firsts.items()
        if not _UUID.fullmatch(log.stem) and not log.name.startswith("agent-")
    }
    began = min((r.timestamp.timestamp() for r in firsts.values() if r.timestamp), default=0.0)
    gone = dict(_typed_in(homes, Roots(roots), began))
    for session in _continued(firsts, held):
        gone.setdefault(session, session[:8] if _UUID.fullmatch(session) else session)
    if lost := [label for id, label in gone.items() if id not in held]:
        gaps.append(
            f"The logs of some sessions are gone, so their work may be missing: {_some(lost)}. "
            "Name a copy of them with --logs-dir, or what survived with --baseline."
        )
    return gaps


def _some(items: Sequence[object]) -> str:
    more = f" and {len(items) - _SHOWN:,} more" if len(items) > _SHOWN else ""
    return ", ".join(str(item)[:1000] for item in items[:_SHOWN]) + more


def _first_message(log: Source) -> Record | None:
    with folders.opener(log)() as stream:
        records = (record for _, record in read_records(stream) if isinstance(record, Record))
        return next((record for record in records if record.uuid and record.cwd), None)


def _continued(firsts: Mapping[Source, Record], held: set[str]) -> Iterator[str]:
    """The sessions that these logs were resumed from or, if a subagent's, belong to."""
    for log, first in firsts.items():
        if first.session_id and first.session_id not in held:
            # Clients leave a subagent's log behind even for a session in which nothing was said.
            if not log.name.startswith("agent-") or mentions(folders.opener(log), [b'"tool_use"']):
                yield first.session_id
        elif (parent := first.parent_uuid or first.logical_parent_uuid) and not first.is_sidechain:
            spellings = [f'"uuid":{gap}"{parent.lower()}"'.encode() for gap in ("", " ")]
            if not any(mentions(folders.opener(other), spellings) for other in firsts):
                yield f"the one that {log.stem[:8]} continues"


def _typed_in(homes: Iterable[Path], project: Roots, began: float) -> Iterator[tuple[str, str]]:
    """The id and a label of each session in which history.jsonl has a prompt for the project.

    That file outlives the logs. Old clients give no id, so there only the time can tell.
    """
    inside: dict[str, bool] = {}
    for path in (home / "history.jsonl" for home in homes):
        if not os.path.isfile(path):
            continue
        with folders.opener(path)() as stream:
            for line in stream:
                entry = loads(line.removeprefix(b"\xef\xbb\xbf"))
                folder, id = get(entry, "project", ""), get(entry, "sessionId", "")
                if folder not in inside:
                    inside[folder] = bool(folder) and project.holds(sandbox_path(folder))
                # A session of only `/resume` or `/exit` has no log to lose.
                if not inside[folder] or re.fullmatch(r"/[\w:-]+\s*", get(entry, "display", "")):
                    continue
                with suppress(ValueError, OverflowError, OSError):
                    seconds = get(entry, "timestamp", 0) / 1000
                    day = f"{datetime.fromtimestamp(seconds, UTC).astimezone():%Y-%m-%d}"
                    if id:
                        yield id, f"{id[:8]} ({day})"
                    elif 0 < seconds < began - _SLACK_SECONDS:
                        yield day, f"one on {day}"
