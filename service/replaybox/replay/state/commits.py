"""What a replay remembers of the commits that it has made."""

from typing import TypeAlias

from msgspec import Struct, field

from replaybox.core.tree import Entry

Span: TypeAlias = tuple[int, int]  # first and last second


class ReplayedCommit(Struct, omit_defaults=True, forbid_unknown_fields=True):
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
    unlogged: bool = False  # no logged call made it
    survived: bool = False  # a surviving repository has the original
    squashed: bool = False  # another branch has its work, but not the commit
    why: str = ""  # what kept it from proof; only for people


class CommitsState(Struct, omit_defaults=True, forbid_unknown_fields=True):
    made: list[ReplayedCommit] = field(default_factory=list)
    adds: list[tuple[int, str]] = field(default_factory=list)  # staged since the last commit
    identity: str = ""  # both are set once a commit is proven
    zone: int | None = None
    risk: float = 0.0  # the chance so far of one false proof
    behind: bool = False  # a fetch brought commits that the replay lacks
    open: bool = False  # the last commit is a working copy that Jujutsu still adds to
    base: str = ""  # the commit that stands for a history that did not survive
    originals: dict[str, Entry] = field(default_factory=dict)  # not yet in that commit
    checkpoints: list[tuple[int, str]] = field(default_factory=list)  # Entire's, by second
    guessed: list[str] = field(default_factory=list)  # digests that it holds
    recorded: list[str] | None = None  # the tips in the last snapshot, if there was one
