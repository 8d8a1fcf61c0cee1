"""Commands for the user to paste. Each is whole and quoted, and works in any folder."""

import itertools
import os
import shlex
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from replaybox.cli._server import Server
from replaybox.core.objects import bytes_of
from replaybox.display.facts import folder
from replaybox.local.paths import claude_folder


class Rerun(Struct, frozen=True, kw_only=True):
    """How a recovery was run, so that a command can run it again or go on from it."""

    server: Server
    roots: Sequence[str]
    flags: Sequence[str] | None = None
    """The others that shaped the result. None if they are unknown, as a job does not keep them."""
    place: Path | None = None
    """Where the first result went."""
    baseline: Path | None = None
    starting_tree: Path | None = None
    """A copy of what the target held, if the replay started from that."""

    def write_overruling(self, flag: str, event: int) -> str:
        """Return a `recover` command that gives `event` to --undo or --keep, with a free target."""
        target = str(self._choose_target(f"{flag.lstrip('-')}-{event}"))
        flags = list(self.flags or ())
        for at in range(len(flags) - 2, -1, -1):
            if flags[at : at + 2] in (["--undo", str(event)], ["--keep", str(event)]):
                del flags[at : at + 2]
        words = [word for root in self.roots for word in ("--source-root", root)]
        words += [*flags, flag, str(event), "--target", target]
        variables = {}
        if os.environ.get("CLAUDE_CONFIG_DIR") and "--claude-dir" not in words:
            variables["CLAUDE_CONFIG_DIR"] = claude_folder()
        command = write_command(self.server, ["recover", *words], variables)
        if self.starting_tree:
            return f"{_join(['cp', '-a', str(self.starting_tree), target])} && {command}"
        return command

    def choose_page(self, job_id: str) -> Path:
        """Beside the result. The job's id keeps it from any file but an earlier copy of itself."""
        return (self.place.parent if self.place else Path.cwd()) / f"replaybox-{job_id}.html"

    def find_survivor(self) -> Path | None:
        """A folder on this machine that holds what is left of the project."""
        for path in filter(None, [self.baseline, *map(Path, self.roots)]):
            is_bare = os.path.isfile(path / "HEAD") and os.path.isdir(path / "objects")
            if path.is_absolute() and os.path.isdir(path) and not is_bare and path != self.place:
                return path
        return None

    def _choose_target(self, suffix: str) -> Path:
        place = self.place or Path(folder(self.roots[0])).absolute()
        name = f"{place.name.removesuffix('.tar.gz').removesuffix('.tgz')}-{suffix}"
        names = itertools.chain([name], (f"{name}-{number}" for number in itertools.count(2)))
        return next(place.parent / n for n in names if not os.path.lexists(place.parent / n))


def write_command(
    server: Server, words: Sequence[str], variables: Mapping[str, Path] | None = None
) -> str:
    """Return the line that runs replaybox with `words`, on the same server or store."""
    variables, words = dict(variables or {}), [*_program(), *words]
    if server.address:
        words += server.flags()
    elif os.environ.get("REPLAYBOX_HOME"):  # it may have been set for this one command
        variables["REPLAYBOX_HOME"] = server.store()[0][1]
    if variables:
        words = ["env", *(f"{name}={value}" for name, value in variables.items()), *words]
    return _join(words)


def write_local_command(server: Server, words: Sequence[str]) -> str:
    """Return the line for a command that takes no --server, and runs where the service does."""
    return _join([*(["replaybox"] if server.address else _program()), *words])


def _join(words: Sequence[str]) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    """A terminal is shown no control character, and without it the word would name another file."""
    if word.isprintable():
        return shlex.quote(word)
    spelt = (chr(b) if 32 <= b < 127 and b not in b"'\\!" else f"\\{b:03o}" for b in bytes_of(word))
    return f"$'{''.join(spelt)}'"


def _program() -> list[str]:
    started, on_path = sys.argv[0], shutil.which("replaybox")
    if Path(started).name != "replaybox":
        return [sys.executable, "-m", "replaybox"]
    if on_path and os.path.realpath(on_path) == os.path.realpath(started):
        return ["replaybox"]
    return [os.path.abspath(started)]
