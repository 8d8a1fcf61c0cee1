"""What stays in memory of a log after its one pass. Payloads are spans of the spool."""

from typing import Literal

import msgspec

from replaybox.logs.records import Flaw
from replaybox.logs.spool import EMPTY, Span

FILE_TOOLS = frozenset({"Write", "Edit", "MultiEdit", "NotebookEdit"})
SEARCH_TOOLS = frozenset({"Glob", "Grep"})
TOOLS = FILE_TOOLS | SEARCH_TOOLS | {"Bash", "Read"}
COMMANDS = frozenset({"Bash", "shell", "Monitor", "PowerShell", "PowerShell program"})

# Where an entry for a call comes from, best first.
CALLED, STARTED, ANSWERED = range(3)


class Result(msgspec.Struct, array_like=True, gc=False):
    time: float
    cwd: str
    text: Span  # what the model was shown
    details: Span  # `toolUseResult`
    error: str | None = None  # the start of the message
    denial: str = ""
    shown: Span = EMPTY  # `text` even where the details repeat it, if every call is wanted


class LogEntry(msgspec.Struct, array_like=True, gc=False):
    """A tool call, or another record that may become an event."""

    kind: str  # a tool's name, or a lower-case word
    key: str  # the same in every copy
    time: float
    session: str
    log: str
    line: int
    client: tuple[int, ...] = ()
    agent: str = ""
    cwd: str = ""
    branch: str = ""
    turn: str = ""  # the prompt that it answers
    path: str = ""
    payload: Span = EMPTY
    compactions: int = 0  # of the conversation before it
    source: int = CALLED
    follows: str = ""  # the call before it in the same reply
    result: Result | None = None
    began: bool | None = None  # None when the log does not record that
    declined: bool = False
    order: float = 0.0  # the time by which conversations are merged
    tool: str = ""  # the name in a call, whatever its kind
    start: str = ""  # the folder that an MCP server works in, as logged
    swap: Span = EMPTY  # the input that a hook gave the call


class Relation(msgspec.Struct, frozen=True, gc=False):
    """A path that was moved to another, or is a link to it."""

    kind: Literal["move", "link"]
    old: str
    new: str
    time: float


class Tracked(msgspec.Struct, rename="camel", frozen=True, gc=False):
    """One backup, as the log names it."""

    backup_file_name: str | None
    backup_time: str = ""
    version: int = 1
    real_parent_dir: str | None = None


class SnapshotBody(msgspec.Struct, rename="camel", gc=False):
    tracked_file_backups: dict[str, Tracked] = {}
    timestamp: str = ""

    def predates(self, backup: Tracked) -> bool:
        """Whether `backup` was added afterwards. A resume or fork rewrites snapshots that way."""
        return backup.version == 1 and backup.backup_time > self.timestamp > ""


class Log(msgspec.Struct):
    name: str
    entries: list[LogEntry] = []
    results: dict[str, Result] = {}
    started: dict[str, float] = {}
    declined: set[str] = set()
    quoted: list[
        LogEntry
    ] = []  # declined calls as their notices give them, if every call is wanted
    snapshots: list[LogEntry] = []  # one per prompt
    backups: dict[tuple[str, Tracked], int] = {}  # each one named, with its first line
    first_backups: set[tuple[str, Tracked]] = set()  # those made just before an edit
    rewinds: dict[str, list[str]] = {}  # a prompt, and the turns that it abandons
    flaws: list[tuple[int, float | None, Flaw]] = []
    sessions: list[str] = []
    first: float | None = None
    last: float = 0.0
    start: str = ""  # the start directory, as logged
    places: set[str] = set()  # working directories and files
    first_use: dict[str, float] = {}  # of each place
    relations: list[Relation] = []
    notices: bool = False  # the client reported a changed file at least once
    names_root: bool = False
    worktrees: set[str] = set()
    platform: str = ""
    shell: str = ""
    git_status: list[str] = []
