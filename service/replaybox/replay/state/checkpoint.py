"""All that a replay remembers between events, grouped by the part that owns it."""

from typing import TypeAlias

from msgspec import Struct, field

from replaybox.core.tree import Entry, Tree
from replaybox.replay.files.ledger import FilesState

Span: TypeAlias = tuple[int, int]  # first and last second


class Stored(Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


class ReplayedCommit(Stored):
    """A commit that the replay made."""

    id: str
    gitdir: str
    event: int
    subject: str
    identity: str = ""  # the one that the replay supplied, and so may be wrong
    committed: Span | None = None  # None when the command itself set the date
    authored: Span | None = None  # None when it is fixed, or tied to `committed`
    tied: bool = False
    logged: str = ""
    refuted: bool = False  # it printed an id that no candidate has
    true_id: str = ""  # of the original, where that is known in full
    proven: bool = False
    tree_proven: bool = False
    cost: float = 0.0  # the chance that its proof is false
    no_match: bool = False  # a whole search found no time, zone or identity that gives its id
    why: str = ""  # what kept it from proof; only for people


class RestorePoint(Stored):
    """A step, or a run of them, after which work was gone."""

    event: int
    moment: str  # digest of the `Moment` just before
    reason: str
    total: int  # lines of work before it
    paths: list[str]
    lines: list[int]  # hashes of the lines lost
    unseen: int = 0  # a guess at the lines of files that the replay does not hold
    commits: int = 0
    repository: bool = False  # the repository itself went
    swept: bool = True  # not each file was named
    unlogged: bool = False  # no logged call did it
    asked: bool = False
    alarm: bool = False
    supposed: bool = False  # the step was skipped, so the lines are still there
    made_up: bool = False
    later: int = 0  # the most lines of new work seen since


class Join(Stored):
    """A baseline that is newer than the first events, and waits for the replay to reach it."""

    event: int  # it is brought in before this one
    sure: int  # it surely contains the events before this one
    moment: str  # digest of a `Moment` that holds it
    passed: dict[str, list[str]] = field(default_factory=dict)  # each file's digests so far


class Halt(Stored):
    event: int
    reason: str
    action: str
    path: str = ""


class CommitsState(Stored):
    made: list[ReplayedCommit] = field(default_factory=list)
    adds: list[tuple[int, str]] = field(default_factory=list)  # staged since the last commit
    identity: str = ""  # both are set once a commit is proven
    zone: int | None = None
    risk: float = 0.0  # the chance so far of one false proof
    behind: bool = False  # a fetch brought commits that the replay lacks
    base: str = ""  # the commit that stands for a history that did not survive
    originals: dict[str, Entry] = field(default_factory=dict)  # not yet in that commit
    guessed: list[str] = field(default_factory=list)  # digests that it holds


class StandinsState(Stored):
    stubs: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # programs that met a stand-in
    restores: dict[str, str] = field(default_factory=dict)  # command -> what it brings back
    assumed: dict[str, list[int]] = field(default_factory=dict)  # program -> events, if unknown


class BaselineState(Stored):
    tips: list[str] = field(default_factory=list)  # its commits end here
    join: Join | None = None
    merged_at: int = 0  # it already held the work before this event


class ReplayState(Stored):
    root: str
    position: int = 0
    started: bool = False
    files: FilesState = field(default_factory=FilesState)
    commits: CommitsState = field(default_factory=CommitsState)
    restore_points: list[RestorePoint] = field(default_factory=list)
    standins: StandinsState = field(default_factory=StandinsState)
    baseline: BaselineState = field(default_factory=BaselineState)
    halts: list[Halt] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    journal: list[str] = field(default_factory=list)  # digests of its chunks

    @property
    def has_unknown_past(self) -> bool:
        """Whether the project held files that neither the logs nor a baseline give."""
        return self.files.predates_logs and not self.baseline.tips


class Moment(Stored):
    """The project and what was known of it at one point."""

    tree: Tree
    state: ReplayState
