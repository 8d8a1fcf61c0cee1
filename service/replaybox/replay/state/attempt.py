"""One logged command, and one attempt at reproducing it."""

import posixpath
from collections.abc import Mapping
from functools import cached_property

from msgspec import Struct, field

from replaybox.core.execution import Outcome
from replaybox.core.objects import text_of
from replaybox.core.text import one_line
from replaybox.core.tree import Entry, Tree
from replaybox.logs.events import Bash
from replaybox.replay.files.workspace import same
from replaybox.shell.syntax import Part, Script, parse

PRIVATE = "/tmp/.replaybox"  # the replay's own files in the sandbox


class BashStep(Struct, frozen=True, dict=True):
    index: int
    event: Bash
    text: str  # what is run, which an override may have cut down

    @cached_property
    def script(self) -> Script:
        return parse(self.text)

    @property
    def brief(self) -> str:
        return one_line(self.text[:400], 80)


def place_of(event: Bash, part: Part, word: str) -> str:
    """The absolute path that a word of this part names."""
    return posixpath.normpath(posixpath.join(event.cwd, part.cwd or "", word))


class Work(Struct, frozen=True):
    """A script that the stand-in for one call runs."""

    cwd: str
    key: str
    script: str


class AttemptOptions(Struct, frozen=True):
    """How one attempt differs from plainly running the command."""

    failing: frozenset[str] = frozenset()  # stand-in calls and git subcommands that must fail
    status: int = 1
    soft: frozenset[str] = frozenset()  # programs whose failure a stand-in covers
    lenient: bool = False  # git goes on past missing paths
    folders: frozenset[str] = frozenset()
    placeholders: tuple[str, ...] = ()  # files that existed, of unknown content
    inputs: Mapping[str, Entry | None] = field(default_factory=dict)
    other_shell: bool = False
    perturbed: bool = False  # vary all that the logs do not fix, to see what depends on it
    work: tuple[Work, ...] = ()  # of fetched programs
    kept: tuple[str, ...] = ()  # files that the `work` must leave as they are
    programs: Mapping[str, str] = field(default_factory=dict)  # scripts to put first on PATH


class StandinCall(Struct, frozen=True):
    """A note that a stand-in left."""

    kind: str  # absent, failed, script, launched, fetched, unadded, placeholder, or a lock's
    cwd: str
    sink: str  # where its output went, if not to the command's own
    argv: tuple[str, ...]

    @property
    def key(self) -> str:
        return " ".join(self.argv)


class Attempt(Struct, frozen=True, dict=True):
    options: AttemptOptions
    identity: str
    outcome: Outcome
    before: Tree  # with the options' inputs, without their placeholders
    after: Tree

    @cached_property
    def output(self) -> str:
        return self.outcome.output.decode(errors="replace")

    @cached_property
    def notes(self) -> list[StandinCall]:
        rows = (row.split("\x1f") for row in text_of(self.outcome.notes).split("\x1e"))
        return [StandinCall(row[0], row[1], row[2], tuple(row[3:])) for row in rows if len(row) > 3]

    @cached_property
    def standins(self) -> list[StandinCall]:
        return [call for call in self.notes if call.kind in ("absent", "failed")]

    @cached_property
    def unserved(self) -> list[StandinCall]:
        """The stand-ins, and launchers of which only the program that they start has run."""
        return [call for call in self.notes if call.kind in ("absent", "failed", "launched")]

    @cached_property
    def changed(self) -> list[str]:
        """Working files and links that differ afterwards."""
        return sorted(
            path
            for path in {*self.outcome.changes, *self.options.placeholders}
            if "/.git/" not in path + "/"
            and not path.startswith(PRIVATE)
            and not same(old := self.before.get(path), new := self.after.get(path))
            and any(entry and entry.kind != "dir" for entry in (old, new))
        )

    def differences(self, other: "Attempt") -> list[str]:
        paths = sorted({*self.changed, *other.changed})
        return [path for path in paths if not same(self.after.get(path), other.after.get(path))]
