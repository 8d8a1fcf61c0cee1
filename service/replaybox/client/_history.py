"""Looks into a finished recovery: its steps, their diffs, and each version of a file."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TypeVar

from replaybox.client._calls import RecoveryCalls
from replaybox.client._connection import DEADLINE_SECONDS
from replaybox.client._values import RestorePoint, restore_points
from replaybox.local.paths import StrPath
from replaybox.v1 import history_pb2 as pb
from replaybox.v1.history_pb2_grpc import HistoryServiceStub

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class Step:
    number: int
    """Its event number."""
    time: datetime
    session: str
    tool: str
    summary: str
    status: str
    """As logged: ok, failed, denied, interrupted or unknown."""
    changed_files: int
    log: str = ""
    line: int = 0
    """These two say where the logs have it."""


@dataclass(frozen=True, kw_only=True)
class Diff:
    step: Step
    command: str
    output: str
    """These three are the first step's. A prompt's text counts as its command."""
    patch: bytes
    """As `git apply` takes it."""
    touched: tuple[str, ...]
    """The files that the session has changed up to the last step."""
    other_sessions: tuple[str, ...]
    """Those whose changes are in the patch too."""
    warnings: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class FileVersion:
    path: str
    step: Step | None
    """The step that left it so, if any did."""
    state: str
    """present, doubtful, absent or unknown."""
    reason: str
    mode: int
    """As git has it; 0 if there is no content."""
    sha256: str
    size: int = 0
    loss: str = ""
    """accident or meant, if its step is a restore point that took some of the file."""
    content: bytes | None
    """A link's is its target. None in a listing, and if the file is absent or unknown."""


class HistoryCalls(RecoveryCalls):
    def steps(self, id: str, *, session: str = "") -> list[Step]:
        """The steps of a finished recovery, or only those of the session with this full id."""
        request = pb.ListStepsRequest(id=id, session=session)
        pages = self._parts(self._stub(HistoryServiceStub).ListSteps, request)
        return [_step(step) for page in pages for step in page.steps]

    def restore_points(self, id: str) -> list[RestorePoint]:
        """The steps of a finished recovery after which some work existed nowhere, oldest first."""
        return restore_points(self.report(id))

    def diff(self, id: str, first: int, last: int | None = None, *, session: str = "") -> Diff:
        """What step `first` did, or the steps from it to `last`, both included."""
        request = pb.DiffStepsRequest(id=id, first=first, last=last, session=session)
        parts = self._parts(self._stub(HistoryServiceStub).DiffSteps, request)
        return Diff(
            step=_step(parts[0].step),
            command=b"".join(part.command for part in parts).decode(),
            output=b"".join(part.output for part in parts).decode(),
            patch=b"".join(part.patch for part in parts),
            touched=tuple(os.fsdecode(path) for part in parts for path in part.touched),
            other_sessions=tuple(other for part in parts for other in part.other_sessions),
            warnings=tuple(warning for part in parts for warning in part.warnings),
        )

    def file_versions(
        self, id: str, path: StrPath, *, before: datetime | None = None
    ) -> list[FileVersion]:
        """Oldest first, under the file's earlier and later names too."""
        request = pb.ListFileVersionsRequest(id=id, path=os.fsencode(path))
        if before:
            request.before.FromDatetime(before.astimezone(UTC))
        pages = self._parts(self._stub(HistoryServiceStub).ListFileVersions, request)
        return [_version(version, None) for page in pages for version in page.versions]

    def files_before(self, id: str, step: int) -> list[FileVersion]:
        """Each file that the replay ever held, as `step` found it. No step, size or content."""
        request = pb.ListFilesBeforeRequest(id=id, step=step)
        pages = self._parts(self._stub(HistoryServiceStub).ListFilesBefore, request)
        return [_version(file, None) for page in pages for file in page.files]

    def read_file(
        self, id: str, path: StrPath, *, step: int | None = None, before: datetime | None = None
    ) -> FileVersion:
        """That path just after `step`; without one, the file's last content under any name.

        With neither `step` nor `before`, the accidents that the recovery undid are undone in it.
        """
        request = pb.ReadFileVersionRequest(id=id, path=os.fsencode(path), step=step)
        if before:
            request.before.FromDatetime(before.astimezone(UTC))
        parts = self._parts(self._stub(HistoryServiceStub).ReadFileVersion, request)
        version = parts[0].version
        return _version(version, b"".join(part.data for part in parts) if version.mode else None)

    def _parts(self, method: Callable[..., Iterable[T]], request: object) -> list[T]:
        return self._connection.retry(lambda: list(method(request, timeout=DEADLINE_SECONDS)))


def _step(wire: pb.HistoryStep) -> Step:
    return Step(
        number=wire.number,
        time=wire.time.ToDatetime(UTC),
        session=wire.session,
        tool=wire.tool,
        summary=wire.summary,
        status=wire.status,
        changed_files=wire.changed_files,
        log=wire.log,
        line=wire.line,
    )


def _version(wire: pb.FileVersion, content: bytes | None) -> FileVersion:
    return FileVersion(
        path=os.fsdecode(wire.path),
        step=_step(wire.step) if wire.HasField("step") else None,
        state=wire.state,
        reason=wire.reason,
        mode=wire.mode,
        sha256=wire.sha256,
        size=wire.size,
        loss=wire.loss,
        content=content,
    )
