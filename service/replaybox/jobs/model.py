"""What a recovery is asked to do, and how far it got. Stored as MessagePack."""

from enum import StrEnum
from typing import Literal, Self

import msgspec

from replaybox.logs.kinds import FIRST_RELEASE_KINDS
from replaybox.replay.state.options import Options
from replaybox.store.records import Job

KIND = "recovery"

Chunks = list[tuple[str, int]]  # the hash and size of each uploaded blob of a file


class InputFile(msgspec.Struct, frozen=True, array_like=True):
    path: bytes
    chunks: Chunks
    kind: Literal["file", "dir", "link"] = "file"
    mode: int = 0o644
    mtime_ns: int = 0
    target: bytes = b""


class BaselineInput(msgspec.Struct, frozen=True):
    tree: list[InputFile] | None = None
    bundle: Chunks | None = None
    revision: str = ""
    verbatim: bool = False


class TreeInput(msgspec.Struct, frozen=True, array_like=True):
    """A folder, as the difference from its last sighting."""

    changed: list[InputFile]
    removed: list[bytes]
    passed_over: list[bytes]
    lost: list[bytes]
    call: str
    waited_for: bool
    ended: float


class SightingInput(msgspec.Struct, frozen=True, array_like=True):
    time: float
    path: bytes
    source: str
    chunks: Chunks | None  # None if there was no such file
    executable: bool | None = None
    tree: TreeInput | None = None


class Inputs(msgspec.Struct, frozen=True):
    logs: list[InputFile]
    baseline: BaselineInput | None = None
    version: Literal[1] = 1
    sightings: list[SightingInput] | msgspec.UnsetType = msgspec.UNSET

    def chunks(self) -> Chunks:
        baseline = self.baseline or BaselineInput()
        files = self.logs + (baseline.tree or [])
        seen = [chunk for one in self.sightings or () for chunk in one.chunks or ()]
        trees = (one.tree for one in self.sightings or () if one.tree)
        seen += dict.fromkeys(c for tree in trees for file in tree.changed for c in file.chunks)
        return [chunk for file in files for chunk in file.chunks] + (baseline.bundle or []) + seen

    def recorded(self) -> list[float]:
        """When the whole project was sighted."""
        return [one.time for one in self.sightings or () if one.tree]


class Override(msgspec.Struct, frozen=True):
    execute: bool
    command: str | None = None


class Classifier(msgspec.Struct, frozen=True):
    intents: list[str] = []
    refresh: bool = False
    cached_only: bool = False


class Spec(msgspec.Struct, frozen=True, kw_only=True):
    roots: list[str]
    options: Options = msgspec.field(default_factory=Options)
    overrides: dict[int, Override] = {}
    # Only the logs can show that an override is wrong. It waits here until a plan accepts it, so
    # that a mistyped one does not fail every later run.
    untried: dict[int, Override] = {}
    no_bash: bool = False
    image: str = ""
    classifier: Classifier | None = None
    dry_run: bool = False
    debug: bool = False
    version: Literal[1] = 1
    # Set by the service when it makes the job. While unset it is not encoded, so a request has the
    # fingerprint that it had under the first release.
    event_kinds: list[str] | msgspec.UnsetType = msgspec.UNSET
    log_gaps: list[str] | msgspec.UnsetType = msgspec.UNSET
    fetch_tools: bool | msgspec.UnsetType = msgspec.UNSET

    def counted_kinds(self) -> frozenset[str]:
        """The kinds of event by which this job numbers its logs."""
        if self.event_kinds is msgspec.UNSET:
            return FIRST_RELEASE_KINDS
        return frozenset(self.event_kinds)


class Amendment(msgspec.Struct, frozen=True):
    """What a resume changes."""

    overrides: dict[int, Override] = {}
    options: dict[str, bool] = {}  # by field of `Options`
    debug: bool | None = None

    def apply(self, spec: Spec) -> Spec:
        return msgspec.structs.replace(
            spec,
            options=msgspec.structs.replace(spec.options, **self.options),
            untried=spec.untried | self.overrides,
            debug=spec.debug if self.debug is None else self.debug,
        )


class Phase(StrEnum):
    UNSPECIFIED = "unspecified"
    READING = "reading"
    PLANNING = "planning"
    CLASSIFYING = "classifying"
    BUILDING_IMAGE = "building_image"
    REPLAYING = "replaying"
    FINISHING = "finishing"


class JobHalt(msgspec.Struct, frozen=True):
    event: int
    reason: str


class Failure(msgspec.Struct, frozen=True):
    reason: str
    message: str
    bad_input: bool


class JobStatus(msgspec.Struct, frozen=True):
    phase: Phase = Phase.UNSPECIFIED
    done: int = 0
    total: int = 0
    halt: JobHalt | None = None
    failure: Failure | None = None
    report: str = ""  # the digest of its JSON
    result: str = ""  # the digest of its manifest
    command: str = ""  # text from a log, so it is only for the job's owner
    seconds_left: int = 0
    fetch_failed: bool = False  # so the result is not reused
    version: Literal[1] = 1


class Message(msgspec.Struct, frozen=True, array_like=True):
    kind: Literal["info", "trace"]
    text: str


class Recovery(msgspec.Struct, frozen=True):
    job: Job
    spec: Spec
    status: JobStatus

    @classmethod
    def of(cls, job: Job) -> Self:
        decode = msgspec.msgpack.decode
        return cls(job, decode(job.spec, type=Spec), decode(job.status, type=JobStatus))


def stored_roots(job: Job) -> tuple[list[str], list[str]]:
    """The manifests and the other blobs that a job's status names."""
    status = Recovery.of(job).status if job.kind == KIND else JobStatus()
    return [status.result] if status.result else [], [status.report] if status.report else []


def sendable(text: str, limit: int = 8000) -> str:
    """Text from a log, made short enough for a message and valid as UTF-8."""
    short = text if len(text) <= limit else text[: limit - 1] + "…"
    return short.encode("utf-8", "backslashreplace").decode()
