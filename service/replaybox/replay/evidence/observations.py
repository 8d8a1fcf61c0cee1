"""What the logs can show of a file, as data. `observe` finds these and `checker` weighs them."""

from typing import Literal

from msgspec import Struct

from replaybox.core.hunks import Hunk
from replaybox.git.output import Change, Diff, Shown
from replaybox.logs.events import Hit, Window


class Observation(Struct, frozen=True):
    path: str
    source: str  # what showed it; only for people


class Exists(Observation, frozen=True):
    listed: bool = True  # it is one name among many, which may be build output


class Absent(Observation, frozen=True):
    or_empty: bool = False


class Children(Observation, frozen=True):
    """All the names in a folder."""

    names: frozenset[str]
    hidden: bool  # those that start with a dot are among them


class Folder(Observation, frozen=True):
    """It existed, and was probably a folder."""


class Backup(Observation, frozen=True):
    """The exact bytes."""

    key: str  # for `Timeline.backup`


class Bytes(Observation, frozen=True):
    data: bytes


class Text(Observation, frozen=True):
    """The whole text, which may hide line endings and the encoding."""

    text: str


class Trimmed(Observation, frozen=True):
    """The whole text, without its leading blank lines and trailing white space."""

    text: str


class Probable(Observation, frozen=True):
    """Like `Trimmed`, but of an earlier moment, so of use only for a file that is missing."""

    text: str


class Joined(Observation, frozen=True):
    """Like `Trimmed`, of this file and some more, one after the other."""

    text: str
    others: tuple[str, ...]


class Hits(Observation, frozen=True):
    """Single lines, whose outer white space may be lost."""

    hits: tuple[Hit, ...]


class Matches(Observation, frozen=True):
    pattern: str  # in ripgrep's syntax


class LineCount(Observation, frozen=True):
    newlines: int


class Lines(Observation, frozen=True):
    windows: tuple[Window, ...]
    total: int | None = None
    after_blanks: bool = False  # the window comes after whatever blank lines lie at its start


class PatchContext(Observation, frozen=True):
    """Lines from one of the client's patches, which do not keep indentation exact."""

    windows: tuple[Window, ...]


class Hunks(Observation, frozen=True):
    """Some of the changes that the working file had, at places that are only roughly known."""

    hunks: tuple[Hunk, ...]


class Notice(Observation, frozen=True):
    """It changed since the conversation last saw it. With `whole`, the windows show each change."""

    windows: tuple[Window, ...]
    whole: bool


class Mode(Observation, frozen=True):
    executable: bool


class Size(Observation, frozen=True):
    size: int


class BlobId(Observation, frozen=True):
    """A git diff, whose new side is the working tree, the index or HEAD, or some other commit."""

    diff: Diff
    side: Literal["working", "latest", "other"]


class GitStatus(Observation, frozen=True):
    kind: str  # changed, new, deleted or untracked


class Tracked(Observation, frozen=True):
    """git's index had it."""


class Renamed(Observation, frozen=True):
    old: str
    identical: bool


class Differs(Observation, frozen=True):
    """The working file differed by this many lines, from HEAD or from the index."""

    lines: int


class Committed(Observation, frozen=True):
    """A commit that the command made has the file with this mode."""

    executable: bool


class InCommit(Observation, frozen=True):
    """A commit of the current branch, in the checkout at `top`, changed the file."""

    top: str
    commit: Shown
    change: Change
    latest: bool  # no later commit changed the file


class Unlisted(Observation, frozen=True):
    """A complete git status of the checkout at `path` names no file but these."""

    listed: frozenset[str]
    untracked: bool  # such files are among them


class Tip(Observation, frozen=True):
    """The commit that was checked out at `path`."""

    id: str
    branch: str


class NoRepository(Observation, frozen=True):
    pass
