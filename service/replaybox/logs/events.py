"""What the logs say happened, as frozen values.

Paths are absolute, normalised and spelt as in the sandbox (`C:\\x` is `/c/x`). Times are seconds
since the epoch. Text holds no lone surrogate. Lines carry no line ending.
"""

import enum
from typing import Literal, TypeAlias

import msgspec

from replaybox.core.hunks import Hunk


class Status(enum.StrEnum):
    OK = "ok"
    FAILED = "failed"  # a file tool changed nothing; a command ran and reported an error
    DENIED = "denied"  # never began
    INTERRUPTED = "interrupted"  # began, and was stopped part-way
    UNKNOWN = "unknown"  # the logs do not say whether it ran


class Value(msgspec.Struct, frozen=True, gc=False):
    pass


class Replacement(Value, frozen=True):
    old: str
    new: str
    everywhere: bool = False


class Window(Value, frozen=True):
    start: int  # counts from 1
    lines: tuple[str, ...]


class FileDiff(Value, frozen=True):
    """What the client saw a command do to one file. Tabs and CRs are intact."""

    path: str
    kind: Literal["created", "changed", "deleted"]
    hunks: tuple[Hunk, ...] | None = None  # None when the client left them out


class Backup(Value, frozen=True):
    path: str
    name: str | None  # None when the file did not exist
    key: str | None = None  # for `Timeline.backup`; None when the backup was not supplied


class Base(Value, frozen=True, kw_only=True, tag=True):
    time: float  # when it began
    ended: float  # when its result came; equals `time` without one
    session: str
    log: str  # file and line, for messages
    line: int
    client: tuple[int, ...] = ()  # Claude Code's version
    status: Status = Status.OK
    agent: str = ""  # empty in the main conversation
    # While this number stays the same, the client gives notice of any change to a file that the
    # conversation has written. It is 0 where the log shows no such notice.
    watch: int = 0


class Write(Base, frozen=True, kw_only=True):
    path: str
    content: str
    created: bool | None = None  # whether the file was new; None when the result does not say
    before: str | None = None  # the whole text just before, where the result has it
    verbatim: bool = False  # another program wrote it, with none of the client's habits


class Edit(Base, frozen=True, kw_only=True):
    """Edit or MultiEdit."""

    path: str
    replacements: tuple[Replacement, ...]
    before: str | None = None
    hunks: tuple[Hunk, ...] = ()  # each leading tab shows as two spaces
    # Set if another program made it, which takes the first match and ends every line with this.
    newline: str = ""


class NotebookEdit(Base, frozen=True, kw_only=True):
    path: str
    mode: Literal["replace", "insert", "delete"]
    source: str
    cell_id: str | None = None  # the cell named by the input
    cell_type: str | None = None
    new_cell_id: str | None = None
    before: str | None = None
    after: str | None = None


class View(Base, frozen=True, kw_only=True):
    """Text of a file as the model was shown it: CRLF as LF, and no BOM.

    A whole view has `text`. Otherwise there are `windows`, in which a final newline counts as one
    more, empty line. A view with neither only shows that the file existed.
    """

    path: str
    origin: Literal["read", "notice", "mention"]  # a notice says that the file has just changed
    text: str | None = None
    windows: tuple[Window, ...] = ()
    total_lines: int | None = None  # len(text.split("\n")), where known
    data: bytes | None = None  # the exact bytes, where the client logged them, as for a PDF
    lossy: bool = False  # bytes were not valid UTF-8, or long lines were cut
    cut: bool = False  # a notice that leaves some of the changes out


class Absence(Base, frozen=True, kw_only=True):
    """The client found that a file, or the working directory, did not exist."""

    path: str


class Hit(Value, frozen=True):
    """A line that a search printed."""

    path: str
    number: int | None
    text: str


class Listing(Base, frozen=True, kw_only=True):
    """Files that a search tool found. It shows nothing about other files."""

    paths: tuple[str, ...]
    hits: tuple[Hit, ...] = ()
    pattern: str = ""  # each of the files has a match, by this expression in ripgrep's syntax


class Snapshot(Base, frozen=True, kw_only=True):
    """Exact bytes that these files had at this point of the timeline."""

    backups: tuple[Backup, ...]


class Bash(Base, frozen=True, kw_only=True):
    command: str  # as logged, unless there is `asked`
    cwd: str  # before it ran
    script: str | None = None  # what the shell really got, where that differs from `command`
    exit_code: int | None = None  # None when the log does not fix it
    output: str = ""  # without the client's own remarks
    output_whole: bool = True
    background: bool = False  # it went on past its result
    by_user: bool = False  # a `!` command, whose status is not logged
    branch: str = ""  # the client's idea of the git branch, which can be stale
    commit: str = ""  # the short id of a commit that the client saw it make
    diffs: tuple[FileDiff, ...] | None = None  # None when the client did not look
    stale: tuple[str, ...] = ()  # files that the client says it changed
    asked: str = ""  # the call's own command, if a hook swapped it or it was PowerShell's


class Transfer(Value, frozen=True):
    path: str
    to: str
    copies: bool = False
    into: bool = False  # if `to` is a folder, it goes inside
    wild: bool = False  # `path` is a pattern
    deep: bool = True  # a folder takes its files along


class Remove(Value, frozen=True):
    path: str
    wild: bool = False


class MakeFolder(Value, frozen=True):
    path: str


class MakeFile(Value, frozen=True):
    path: str
    content: str
    replaces: bool


class Substitute(Value, frozen=True):
    """A replacement by a regular expression, with a template as Python's."""

    path: str
    pattern: str
    template: str
    everywhere: bool
    newline: str


class AddWorktree(Value, frozen=True):
    path: str
    branch: str


class RemoveWorktree(Value, frozen=True):
    path: str
    branch: str


class MayChange(Value, frozen=True):
    """The call names this, and the logs do not say what became of it."""

    path: str
    folder: bool = False  # if it is one, any file in it may have changed
    exists: bool = False  # it is surely a file's name
    wild: bool = False
    containing: str = ""  # only files with this word


class Unrun(Value, frozen=True):
    """A command, spelt for Bash, that the call ran and the replay cannot."""

    command: str
    path: str  # its working directory


Effect: TypeAlias = (Transfer | Remove | MakeFolder | MakeFile | Substitute) | (
    AddWorktree | RemoveWorktree | MayChange | Unrun
)


class Change(Base, frozen=True, kw_only=True):
    """Any other call, or a hook, that may have changed files."""

    tool: str
    cwd: str
    effects: tuple[Effect, ...]
    command: str = ""  # PowerShell's


class Prompt(Base, frozen=True, kw_only=True):
    """What the user typed."""

    text: str
    queued: bool = False  # typed while the agent worked, so it begins no turn

    @classmethod
    def at(cls, time: float) -> "Prompt":
        """Stands for a moment at which nothing was logged."""
        return cls(time=time, ended=time, session="", log="", line=0, text="")


class Rewind(Base, frozen=True, kw_only=True):
    """The conversation went back. The client may or may not have undone these file edits."""

    abandoned: tuple[int, ...]  # event numbers, ascending


FileCall: TypeAlias = Write | Edit | NotebookEdit
Event: TypeAlias = FileCall | View | Absence | Listing | Snapshot | Bash | Change | Prompt | Rewind


class Head(Value, frozen=True):
    """The part of an event that stays in memory."""

    kind: type[Event]
    time: float
    path: str  # the file; the working directory of a Bash or Change event; else empty
    status: Status | None = None  # of a file call; None for any other event


class Damage(Value, frozen=True):
    log: str
    line: int
    reason: str  # holds no log content
    time: float | None = None  # of the nearest intact record before it
    lost: bool = True  # False when all that it held survives elsewhere
    path: str | None = None  # the file that a lost call names, where that much is legible


class Machine(Value, frozen=True):
    """The machine that wrote the logs."""

    platform: Literal["linux", "darwin", "windows"]
    shell: Literal["bash", "zsh"]
    home: str
    git_status: tuple[str, ...] = ()  # the client's summaries at session start: user, recent ids
