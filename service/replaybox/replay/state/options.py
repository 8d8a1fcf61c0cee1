"""What goes into a replay and what comes out of it."""

import enum

import msgspec
from msgspec import UNSET, UnsetType

from replaybox.core.tree import Entry, Tree
from replaybox.replay.state.report_format import Report


class Options(msgspec.Struct, frozen=True, kw_only=True):
    author: str = ""  # "Name <email>", given on purpose
    default_author: str = ""  # from the client's git config
    zone_hint: str = ""  # the client's time zone, as an IANA name or +HHMM
    cutoff: float | None = None  # drop events at or after this time
    find_loss: bool = True  # without a cutoff, undo accidents
    start: float | None = None
    from_index: int = 0
    until_index: int | None = None  # drop this event and all later ones
    stop_on_halt: bool = False
    strict: bool = False
    strict_reads: bool = False
    # These are not encoded while unset, so a request has the fingerprint that it had in 0.1.0.
    cutoff_event: int | UnsetType = UNSET  # drop this event and all later ones
    undo: tuple[int, ...] | UnsetType = UNSET  # restore points to treat as accidents
    keep: tuple[int, ...] | UnsetType = UNSET  # and as meant
    undo_no_others: bool | UnsetType = UNSET
    list_edits: bool | UnsetType = UNSET  # ordinary edits are restore points too
    from_checkout: bool | UnsetType = UNSET  # the baseline is the project as it is now
    rewind_checkout: bool | UnsetType = UNSET  # and is wanted as it was at the cutoff


class Baseline(msgspec.Struct, frozen=True):
    """What survived: a tree by relative path, or a git bundle by digest."""

    tree: Tree | None = None
    bundle: str = ""
    revision: str = ""
    verbatim: bool = False  # the target's own content, which is the state at the first event


class Unseen(enum.Enum):
    """Why a sighting of a folder says nothing of a path in it."""

    PASSED_OVER = enum.auto()  # it is ignored, excluded or withheld
    LOST = enum.auto()  # it is work, and could not be kept


class SightedTree(msgspec.Struct, frozen=True):
    """All that a folder held, as the difference from its last such sighting."""

    changes: dict[str, Entry | Unseen | None]  # by relative path
    call: str = ""  # the id of the tool call that it follows
    waited_for: bool = False  # that call came after it, and waited
    ended: float = 0.0  # when reading it ended
    # The schedule sets these.
    number: int = 0  # among the sightings of folders
    calm: bool = True  # no command was under way, so what it lacks was not there
    in_flux: frozenset[str] = frozenset()  # what a step under way may have written


class Sighting(msgspec.Struct, frozen=True):
    """What a path held at one time, exactly."""

    time: float
    path: str
    source: str  # only for people, as in "a save in VS Code"
    digest: str = ""  # empty if there was no such file
    executable: bool | None = None  # None if the source does not show it
    tree: SightedTree | None = None  # if the path is a folder


class Saved(msgspec.Struct, frozen=True):
    """All that a replay needs to go on, in any process and container."""

    tree: Tree  # every writable mount, by absolute path
    state: bytes  # versioned; may name further digests of the same `Content`
    root: str  # where the project is in `tree`
    next_event: int


class Result(msgspec.Struct, frozen=True):
    tree: Tree  # the project, by relative path, with hooks disabled
    report: Report
