"""File-history backups: which file holds each, and when its bytes were true."""

import posixpath
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

import msgspec

from replaybox.logs.entries import FILE_TOOLS, Log, LogEntry, SnapshotBody, Tracked
from replaybox.logs.events import Backup
from replaybox.logs.fields import seconds
from replaybox.logs.paths import Roots
from replaybox.logs.records import Record

_CLOCK_SLACK = 2.0


def note_backups(log: Log, record: Record, line: int) -> SnapshotBody | None:
    """Enter the backups that a record names into its log, and return its snapshot if it has one."""
    if record.tracking_path:
        backup = record.tracking_path, msgspec.json.decode(record.backup, type=Tracked)
        log.backups.setdefault(backup, line)
        log.first_backups.add(backup)
    if record.tracking_path or not record.snapshot:
        return None
    body = msgspec.json.decode(record.snapshot, type=SnapshotBody)
    for backup in body.tracked_file_backups.items():
        if backup not in log.backups:
            log.backups[backup] = line
            if body.predates(backup[1]) or (record.is_snapshot_update and backup[1].version == 1):
                log.first_backups.add(backup)
    return body


class Backups:
    def __init__(
        self, logs: Sequence[Log], entries: Sequence[LogEntry], roots: Roots, files: Container[str]
    ) -> None:
        self._logs = {log.name: log for log in logs}
        self._roots = roots
        self._edits: dict[str, list[LogEntry]] = defaultdict(list)
        for entry in entries:
            if entry.kind in FILE_TOOLS:
                self._edits[entry.path].append(entry)
        self._prompts = {entry.key: entry for entry in entries if entry.kind == "prompt"}
        self._keys = _locate(logs, files)
        self._paths: dict[tuple[str, Tracked], str] = {}
        self._first: dict[str, Backup] = {}
        for log in logs:
            for logged, tracked in log.backups:
                if (logged, tracked) not in self._paths:
                    self._paths[logged, tracked] = self._path(log, logged, tracked)

    def placed(self) -> Iterator[tuple[LogEntry, LogEntry | None]]:
        """Each snapshot once, with the entry that it goes just before, if that is known."""
        seen = set()
        for log in self._logs.values():
            for entry in log.snapshots:
                if entry.key not in seen:
                    seen.add(entry.key)
                    entry.session = entry.session or next(iter(log.sessions), "")
                    yield entry, self._prompts.get(entry.key)
            for (logged, tracked), line in log.backups.items():
                key = f"{tracked.backup_time} {self._paths[logged, tracked]}"
                time = seconds(tracked.backup_time)
                if (logged, tracked) in log.first_backups and key not in self._first and time:
                    backup = self._first[key] = self._backup(logged, tracked)
                    session = next(reversed(log.sessions), "")
                    entry = LogEntry("backup", key, time, session, log.name, line)
                    yield entry, self._cause(backup.path, time)

    def of(self, entry: LogEntry, payload: bytes) -> tuple[Backup, ...]:
        if entry.kind == "backup":
            return (self._first[entry.key],)
        body = msgspec.json.decode(payload, type=SnapshotBody)
        return tuple(
            self._backup(logged, tracked)
            for logged, tracked in body.tracked_file_backups.items()
            if not body.predates(tracked)
        )

    def path_of(self, logged: str, tracked: Tracked) -> str:
        return self._paths.get((logged, tracked), logged)

    def _backup(self, logged: str, tracked: Tracked) -> Backup:
        name = tracked.backup_file_name
        return Backup(
            self._paths[logged, tracked], name, self._keys.get((name, tracked.backup_time))
        )

    def _path(self, log: Log, logged: str, tracked: Tracked) -> str:
        path = self._roots.resolve(logged, log.start)
        if path in self._edits:
            return path
        # A resumed session may have started in another folder than the one that named the file.
        if tracked.real_parent_dir:
            return self._roots.resolve(posixpath.basename(path), tracked.real_parent_dir)
        others = {self._roots.resolve(logged, cwd) for cwd in {e.cwd for e in log.entries}}
        return min(others & self._edits.keys(), default=path)

    def _cause(self, path: str, time: float) -> LogEntry | None:
        """The call that was under way on `path` when it was backed up."""
        near = [e for e in self._edits.get(path, ()) if e.time - _CLOCK_SLACK <= time]
        during = (e for e in near if e.result and time <= e.result.time)
        unanswered = (e for e in reversed(near) if not e.result and time <= e.order + _CLOCK_SLACK)
        just_done = (e for e in near if e.result and time <= e.result.time + _CLOCK_SLACK)
        return next(during, None) or next(unanswered, None) or next(just_done, None)


def _locate(logs: Sequence[Log], files: Container[str]) -> dict[tuple[str | None, str], str]:
    """Names repeat between sessions, so a backup is known by its name and its time."""
    latest: dict[str, tuple[str, str]] = {}
    for log in logs:
        own = log.name.rpartition("/")[2].removesuffix(".jsonl")
        for _, tracked in log.backups:
            if name := tracked.backup_file_name:
                keys = (f"file-history/{s}/{name}" for s in (own, *reversed(log.sessions)))
                if key := next((key for key in keys if key in files), None):
                    # A version number that is used again overwrites the earlier file.
                    latest[key] = max(latest.get(key, ("", "")), (tracked.backup_time, name))
    return {(name, time): key for key, (time, name) in reversed(latest.items())}
