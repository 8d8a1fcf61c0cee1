"""What a replay remembers of the steps after which work was gone."""

import enum

from msgspec import Struct, field

from replaybox.core.tree import Entry


class Sign(enum.Flag):
    """What was measured of a step. `loss/judge.py` weighs these."""

    EDIT = 1  # it put other content in the same files
    GUTTED = 2  # and left little of one, or spoilt its text
    RESET = 4  # git put back an older state
    UNSEEN = 8  # only later evidence shows it
    NAMED = 16  # the command spells out each file
    ASKED = 32  # the request singled out what went
    WORKS_ON = 64  # its turn did other work too
    FRESH = 128  # what went was written in the same turn
    SCRATCH = 256
    MOVED = 512  # its work is in other commits, or in the tree
    ELSEWHERE = 1024  # it was pushed, or moved out of the project
    COMMITS = 2048  # it left commits that no ref keeps
    REPOSITORY = 4096
    EMPTIED = 8192  # nearly nothing of the project was left
    BY_HAND = 16384  # no call did it, and it looks like someone's own choice
    CUT = 32768  # an edit that took out more than it put in
    UNMEASURED = 65536  # the first release stored it; see `loss/upgrade.py`
    DATED = 131072  # a sighting shows that it happened just before its event


NO_SIGN = Sign(0)


class RestorePoint(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """A step, or a run of them. Files are named as in the report.

    One with nothing `lost` and no `commits` only took files that git holds, and is kept while a
    loss may begin with it.
    """

    event: int
    last: int  # the last event that is part of it, or that showed it
    reason: str
    signs: Sign
    command: str = ""
    moment: str = ""  # digest of the `Moment` just before; an ordinary edit has none
    after: dict[str, Entry | None] = field(default_factory=dict)  # each file that it changed
    lost: dict[str, int] = field(default_factory=dict)  # distinct lines
    absent: dict[str, list[int]] = field(default_factory=dict)  # hashes of those not yet back
    tips: dict[str, str] = field(default_factory=dict)  # dropped and not yet back, by ref
    commits: list[tuple[str, str]] = field(default_factory=list)  # id and subject
    labels: list[str] = field(default_factory=list)  # words by which people would name what went
    repairs_from: int = -1  # from this event on, the logs only go looking for it
    before_repairs: str = ""  # digest of the `Moment` there
    time: float = 0.0  # of the snapshot that showed it, if no event did it

    def has(self, signs: Sign) -> bool:
        """Whether any of these holds."""
        return self.signs._value_ & signs._value_ != 0  # ten times quicker than `&` of flags

    @property
    def is_loss(self) -> bool:
        return bool(self.lost or self.commits)
