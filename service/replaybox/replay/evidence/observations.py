"""What the logs can show of a file, as data. `observe` finds these and `checker` weighs them."""

from typing import Literal

from msgspec import Struct

from replaybox.git.output import Diff
from replaybox.logs.events import Window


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


class Text(Observation, frozen=True):
    """The whole text, which may hide line endings and the encoding."""

    text: str


class Trimmed(Observation, frozen=True):
    """The whole text, without its leading blank lines and trailing white space."""

    text: str


class Lines(Observation, frozen=True):
    windows: tuple[Window, ...]
    total: int | None = None
    after_blanks: bool = False  # the window comes after whatever blank lines lie at its start


class PatchContext(Observation, frozen=True):
    """Lines from one of the client's patches, which do not keep indentation exact."""

    windows: tuple[Window, ...]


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


class Unlisted(Observation, frozen=True):
    """A complete git status of the checkout at `path` names no file but these."""

    listed: frozenset[str]


class Tip(Observation, frozen=True):
    """The commit that was checked out at `path`."""

    id: str
    branch: str


class NoRepository(Observation, frozen=True):
    pass
