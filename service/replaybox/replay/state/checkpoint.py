"""All that a replay remembers between events, grouped by the part that owns it."""

from msgspec import Struct, field
from msgspec.structs import replace

from replaybox.core.tree import Tree
from replaybox.replay.files.ledger import FilesState
from replaybox.replay.state.commits import CommitsState
from replaybox.replay.state.points import RestorePoint
from replaybox.replay.state.standins import StandinsState


class Stored(Struct, omit_defaults=True, forbid_unknown_fields=True):
    pass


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


class BaselineState(Stored):
    tips: list[str] = field(default_factory=list)  # its commits end here
    join: Join | None = None
    merged_at: int = 0  # it already held the work before this event
    checkout: str = ""  # digest of a `Moment` that holds it, if it is the project as it is now
    survivor: str = ""  # digest of a `Moment` that holds it as it was given, if it has a `.git`
    seen_until: float = 0.0  # what that repository shows up to this time has been weighed
    at_revision: bool = False  # the user chose a commit, so its later state is not wanted


class ReplayState(Stored):
    root: str
    position: int = 0
    started: bool = False
    sighted: int = -1  # the sightings before this event have been weighed
    files: FilesState = field(default_factory=FilesState)
    commits: CommitsState = field(default_factory=CommitsState)
    restore_points: list[RestorePoint] = field(default_factory=list)
    standins: StandinsState = field(default_factory=StandinsState)
    baseline: BaselineState = field(default_factory=BaselineState)
    halts: list[Halt] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)  # the remarks that ask the user to act
    journal: list[str] = field(default_factory=list)  # digests of its chunks

    @property
    def has_unknown_past(self) -> bool:
        """Whether the project held files that neither the logs nor a baseline give."""
        return self.files.predates_logs and not self.baseline.tips

    def without_past(self) -> "ReplayState":
        """What a `Moment` needs. It shares its parts with this state."""
        return replace(self, restore_points=[], baseline=replace(self.baseline, join=None))


class Moment(Stored):
    """The project and what was known of it at one point."""

    tree: Tree
    state: ReplayState
