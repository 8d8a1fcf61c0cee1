"""What the client returns, and how each is read from the wire. Fields and words may be added."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from replaybox.v1 import info_pb2, recovery_pb2


@dataclass(frozen=True, kw_only=True)
class Recovery:
    id: str
    state: str
    """queued, running, complete, halted, failed, cancelled or interrupted."""
    done: bool
    """Neither queued nor running."""
    source_roots: tuple[str, ...]
    dry_run: bool
    created: datetime
    updated: datetime
    checkpoints: int
    halt_event: int | None
    cause: str
    """Why it halted or failed. May quote the logs."""
    phase: str
    """As in `Progress`, like the two counts."""
    progress_done: int
    progress_total: int


@dataclass(frozen=True, kw_only=True)
class Progress:
    phase: str
    """uploading (in bytes), queued, reading, planning, building_image, replaying (in events),
    finishing or reconnecting."""
    done: int = 0
    total: int = 0
    """0 if unknown."""
    command: str = ""
    """The start of the logged command that is running, if one is."""
    seconds_left: int = 0
    """An estimate for this phase; 0 if unknown."""
    messages: tuple[str, ...] = ()
    """News for someone who is waiting."""
    trace: tuple[str, ...] = ()
    """CLASSIFY, APPLY and CHECK lines, which quote the logs."""


@dataclass(frozen=True, kw_only=True)
class Checkpoint:
    number: int
    next_event: int
    created: datetime


@dataclass(frozen=True, kw_only=True)
class Check:
    name: str
    status: str
    """ok, warning or failed."""
    detail: str


@dataclass(frozen=True, kw_only=True)
class RestorePoint:
    event: int
    """The number that `undo`, `keep` and `cutoff` take."""
    time: datetime | None
    verdict: str
    """accident or meant."""
    why: str
    """The sign that decided the verdict."""
    reason: str
    """The step and what went, in words."""
    command: str
    """Or the tool; empty if no logged call did it."""
    request: str
    """The prompt behind it."""
    files: tuple[str, ...]
    lines: int
    commits: tuple[tuple[str, str], ...]
    """The id and subject of each that it dropped."""
    in_effect: bool
    """What went was still gone at the end of the logs."""
    undone: bool
    """The result has it back."""


def _word(names: Sequence[tuple[str, int]], prefix: str, value: int) -> str:
    """A newer server may send a value that this release has no name for."""
    name = next((name for name, number in names if number == value), "unknown")
    return name.removeprefix(prefix).lower()


def _phase(now: recovery_pb2.Progress) -> str:
    return _word(recovery_pb2.Phase.items(), "PHASE_", now.phase) if now.phase else "queued"


def recovery(wire: recovery_pb2.Recovery) -> Recovery:
    return Recovery(
        id=wire.id,
        state=_word(recovery_pb2.RecoveryState.items(), "RECOVERY_STATE_", wire.state),
        done=wire.done,
        source_roots=tuple(wire.source_roots),
        dry_run=wire.dry_run,
        created=wire.create_time.ToDatetime(UTC),
        updated=wire.update_time.ToDatetime(UTC),
        checkpoints=wire.checkpoint_count,
        halt_event=wire.halt.event if wire.HasField("halt") else None,
        cause=wire.failure.message or wire.halt.reason,
        phase=_phase(wire.progress),
        progress_done=wire.progress.done,
        progress_total=wire.progress.total,
    )


def progress(wire: recovery_pb2.WatchRecoveryResponse) -> Progress:
    now, trace = wire.recovery.progress, recovery_pb2.MESSAGE_KIND_TRACE
    return Progress(
        phase=_phase(now),
        done=now.done,
        total=now.total,
        command=now.command,
        seconds_left=now.seconds_left,
        messages=tuple(message.text for message in wire.messages if message.kind != trace),
        trace=tuple(message.text for message in wire.messages if message.kind == trace),
    )


def checkpoint(wire: recovery_pb2.Checkpoint) -> Checkpoint:
    created = wire.create_time.ToDatetime(UTC)
    return Checkpoint(number=wire.number, next_event=wire.next_event, created=created)


def restore_points(report: Mapping[str, Any]) -> list[RestorePoint]:
    """A stored report of release 0.1.0 has only its loss and the candidates, with fewer keys."""
    loss = report.get("loss")
    rows = [*report.get("loss_candidates", ()), *report.get("restore_points", ())]
    rows += [{"verdict": "accident", "undone": True, **loss}] if loss else []
    by_event = {row["event"]: row for row in rows}
    return [_restore_point(by_event[event]) for event in sorted(by_event)]


def _restore_point(row: Mapping[str, Any]) -> RestorePoint:
    return RestorePoint(
        event=row["event"],
        time=datetime.fromisoformat(row["time"]) if row["time"] else None,
        verdict=row.get("verdict", "meant"),
        why=row.get("why", ""),
        reason=row["reason"],
        command=row.get("command", ""),
        request=row.get("request", ""),
        files=tuple(row["files"]),
        lines=row.get("lines", 0),
        commits=tuple((commit["id"], commit["subject"]) for commit in row.get("commits", ())),
        in_effect=row.get("in_effect", True),
        undone=row.get("undone", False),
    )


def check(wire: info_pb2.Check) -> Check:
    status = _word(info_pb2.CheckStatus.items(), "CHECK_STATUS_", wire.status)
    return Check(name=wire.name, status=status, detail=wire.detail)
