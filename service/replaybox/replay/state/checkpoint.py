"""All that a replay remembers between events, and its stored form."""

import json
from typing import Any, Literal, TypeAlias, TypeVar

import msgspec
from msgspec import field

from replaybox.core.errors import BadInputError
from replaybox.core.tree import Entry, Tree

VERSION = 1

# tool: Write or Edit. command: spelt out by a shell command. program: a program's output.
# seen: older than the logs or made outside them. baseline: from what survived.
Origin: TypeAlias = Literal["tool", "command", "program", "seen", "baseline"]
Span: TypeAlias = tuple[int, int]  # first and last second


class Record(msgspec.Struct, omit_defaults=True):
    pass


class Doubt(Record):
    event: int
    reason: str
    program: str = ""  # the missing program that caused it
    lasting: bool = False  # about the mode or the encoding, so seeing the text does not lift it
    staged: bool = False  # a later `git add` took the file in


class Sketch(Record):
    """The known lines of a file that is not known whole."""

    lines: dict[int, str] = field(default_factory=dict)
    total: int | None = None
    scraps: list[str] = field(default_factory=list)  # text that was put in at an unknown place


class Note(Record):
    """Why one file is as it is."""

    event: int
    reason: str
    origin: Origin
    ended: float = 0.0  # when the last change was complete
    by: str = ""  # the conversation that made it
    known_to: list[str] = field(default_factory=list)  # conversations that have seen it since
    watch: int = 0  # see `logs.events.Base.watch`
    exact: bool = False
    missing: bool = False
    appended: bool = False  # made by appending, which is only right if it did not exist before
    foresight: int = -1  # the later event whose evidence gave the content
    doubt: Doubt | None = None
    sketch: Sketch | None = None


class Question(Record):
    """A step that may or may not have taken effect, with the other way each file could be."""

    event: int
    other: dict[str, Entry | None]
    doubts: dict[str, Doubt | None]  # what stood against each file before


class Made(Record):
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
    why: str = ""  # what kept it from proof


class Candidate(Record):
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
    asked: bool = False
    alarm: bool = False
    supposed: bool = False  # the step was skipped, so the lines are still there
    made_up: bool = False
    later: int = 0  # the most lines of new work seen since


class Join(Record):
    """A baseline that is newer than the first events, and waits for the replay to reach it."""

    event: int  # it is brought in before this one
    sure: int  # it surely contains the events before this one
    moment: str  # digest of a `Moment` that holds it
    passed: dict[str, list[str]] = field(default_factory=dict)  # each file's digests so far


class Halt(Record):
    event: int
    reason: str
    action: str
    path: str = ""


class State(Record):
    root: str
    position: int = 0
    started: bool = False
    inherited: bool = False  # the project held files that the logs did not make
    notes: dict[str, Note] = field(default_factory=dict)
    tainted: dict[str, Doubt] = field(default_factory=dict)  # by digest, to follow copies
    questions: list[Question] = field(default_factory=list)
    undo: dict[str, Entry | None] = field(default_factory=dict)  # before edits later rewound
    halts: list[Halt] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    stubs: list[str] = field(default_factory=list)
    absent: list[str] = field(default_factory=list)  # programs that met a stand-in
    restores: dict[str, str] = field(default_factory=dict)  # command -> what it brings back
    made: list[Made] = field(default_factory=list)
    adds: list[tuple[int, str]] = field(default_factory=list)  # staged since the last commit
    identity: str = ""  # both are set once a commit is proven
    zone: int | None = None
    risk: float = 0.0  # the chance so far of one false proof
    behind: bool = False  # a fetch brought commits that the replay lacks
    base: str = ""  # the commit that stands for a history that did not survive
    originals: dict[str, Entry] = field(default_factory=dict)  # not yet in that commit
    guessed: list[str] = field(default_factory=list)  # digests that it holds
    inherited_tips: list[str] = field(default_factory=list)  # the baseline's commits end here
    join: Join | None = None
    journal: list[str] = field(default_factory=list)  # digests of its chunks
    candidates: list[Candidate] = field(default_factory=list)


class Moment(Record):
    """The project and what was known of it at one point."""

    tree: Tree
    state: State


Stored = TypeVar("Stored", State, Moment)


def encode(value: State | Moment) -> bytes:
    # The standard encoder is used because paths may hold surrogate escapes.
    return json.dumps({"version": VERSION, "value": msgspec.to_builtins(value)}).encode()


def decode(data: bytes, kind: type[Stored]) -> Stored:
    stored: dict[str, Any] = json.loads(data)
    if stored["version"] > VERSION:
        raise BadInputError("A newer replaybox wrote this checkpoint. Upgrade to resume it.")
    return msgspec.convert(stored["value"], kind, str_keys=True)
