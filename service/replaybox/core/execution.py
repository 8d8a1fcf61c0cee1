"""The seam between the replay and a container."""

from collections.abc import Callable, Mapping
from typing import Literal, Protocol, TypeAlias

from msgspec import Struct, field

from replaybox.core.tree import Changes, Content

STANDINS = "/opt/replaybox/standins"  # where the image keeps sandbox-image/standins
SCRATCH = "/run/replaybox"  # writable and executable, but never scanned or checkpointed
NOTES = f"{SCRATCH}/notes"  # stand-ins append here; returned and emptied after each command
WITHOUT_SANDBOX = (
    "Or recover with --no-bash, which needs no Docker: it runs no logged command, and flags what "
    "one could have changed."
)

Limit: TypeAlias = Literal["time", "memory", "disk", "processes", "output"]

MAX_STDIN_BYTES = 64 << 20


class Layout(Struct, frozen=True):
    """What one container must offer."""

    home: str  # the user's home folder, in passwd and $HOME
    required: tuple[str, ...]  # must be writable, movable and removable, or opening fails
    optional: tuple[str, ...] = ()  # made writable where the image allows it


class Command(Struct, frozen=True):
    argv: tuple[str, ...]
    cwd: str
    seconds: float  # time limit; the sandbox may cap it
    env: Mapping[str, str] = field(default_factory=dict)  # over PATH, HOME, USER and LANG
    stdin: bytes = b""
    clock: float | None = None  # what the wall clock reads at the start; None is the real time
    grace: float = 0.0  # how long processes that outlive the command may go on
    # Gets the output as it is produced, with 1 or 2 for its stream. The `Outcome` then has none.
    on_output: Callable[[int, bytes], None] | None = None


class Outcome(Struct, frozen=True):
    exit_code: int  # 128 + n after signal n
    output: bytes  # stdout and stderr, interleaved
    changes: Changes  # names every removed path, not only the topmost; contents are stored
    notes: bytes = b""
    limit: Limit | None = None  # the limit that ended the command
    reason: str = ""  # that limit in words, with its size
    left_running: bool = False  # something outlived the grace and was killed


class Sandbox(Protocol):
    """One running container. Its writable mounts start empty. Paths are absolute."""

    def writable(self, path: str) -> bool:
        """Whether the path lies inside a scanned mount."""

    def apply(self, changes: Changes) -> None:
        """Make paths as given, whatever is there now. No later `Outcome` reports these changes.

        Removals come first, then parents before children. Links are never followed. Paths that
        are not writable are ignored, and a mount point is only emptied.
        """

    def run(self, command: Command, first: Changes | None = None) -> Outcome:
        """`first` is applied before it, in the same exchange."""

    def close(self) -> None: ...


OpenSandbox: TypeAlias = Callable[[Layout, Content], Sandbox]
