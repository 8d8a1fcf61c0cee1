"""What the logged output of a command shows of the files."""

import posixpath
import re
from collections.abc import Callable, Iterator

from replaybox.logs.events import Bash, Window
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.git_outputs import observe_git
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.printed import final_parts, sections
from replaybox.replay.state.attempt import place_of
from replaybox.shell.syntax import Part, parse
from replaybox.shell.words import split

_SOURCE = "a command's output"
_TELLING = frozenset("ls cat head tail wc find stat sed git".split())
_NOT_THERE = re.compile(
    r"^(?:ls|cat|head|tail|wc|find|stat): (?:cannot (?:access|open|statx?) )?"
    r"['‘]?(.+?)['’]?(?: for reading)?: (?:open: )?No such file or directory$",
    re.M,
)
_LONG_ROW = re.compile(
    r"([-dl])([-rwxsStT]{9})\S* +\d+ \S+ +\S+ +(\S+) +(?:\S+ +\S+ +[\d:]+|[\d-]{10} [\d:]+) (.+)"
)


def observe_output(event: Bash, checkout_of: Callable[[str], str]) -> Iterator[Observation]:
    script = parse(event.script or event.command)
    if event.background or _TELLING.isdisjoint(part.program for part in script.parts):
        return
    final = final_parts(script)
    for word in _NOT_THERE.findall(event.output):
        for part in final:
            if part.cwd is not None and word in part.argv and word not in part.expanding:
                yield shows.Absent(place_of(event, part, word), _SOURCE)
    for part, text in sections(event, script):
        if reader := _READERS.get(part.program):
            yield from reader(event, part, text)
    yield from observe_git(event, script, checkout_of)


def _observe_cat(event: Bash, part: Part, text: str) -> Iterator[Observation]:
    plain = len(part.argv) == 2 and not part.argv[1].startswith("-")
    if plain and "\ufffd" not in text and "\0" not in text:
        text = text.replace("\r\n", "\n").lstrip("\n").rstrip()
        yield shows.Trimmed(place_of(event, part, part.argv[1]), "the output of cat", text)


def _observe_range(event: Bash, part: Part, text: str) -> Iterator[Observation]:
    found = re.fullmatch(r"head (?:-n ?|-)?\d* ?(\S+)|sed -n (\d+),\d+p (\S+)", " ".join(part.argv))
    if not found or not text.strip() or "\ufffd" in text:
        return
    path = place_of(event, part, part.argv[-1])
    yield shows.Exists(path, _SOURCE, listed=False)
    # The first and the last line may have lost white space, so they are left out.
    shown = tuple(text.replace("\r\n", "\n").split("\n")[1:-1])
    if shown and not text.startswith("\n"):
        yield shows.Lines(path, _SOURCE, (Window(int(found[2] or 1), shown),), after_blanks=True)


def _observe_find(event: Bash, part: Part, text: str) -> Iterator[Observation]:
    if "-type f" in " ".join(part.argv) and "-exec" not in part.argv:
        for line in text.split("\n"):
            if line.startswith((".", "/")):
                yield shows.Exists(place_of(event, part, line), "a listing")


def _observe_ls(event: Bash, part: Part, text: str) -> Iterator[Observation]:
    given, source = split(part.argv[1:], clusters=True), "a listing"
    options = {name for name, _ in given.options}
    if len(given.operands) > 1 or not options <= {"-l", "-a", "-A", "-1", "-h", "-t", "-r"}:
        return
    folder = place_of(event, part, "".join(given.operands))
    rows = [row for row in text.split("\n") if row and not re.fullmatch(r"total \S+", row)]
    long = [_LONG_ROW.fullmatch(row) for row in rows] if "-l" in options else []
    if not all(long) or re.search(r"\x1b|\t", text):
        return
    names = [row[4].partition(" -> ")[0] for row in long if row] or rows
    if is_file := bool(names) and names == list(given.operands):
        folder, *names = posixpath.split(folder)
    if any("/" in name or "  " in name or "?" in name for name in names):
        return
    if not is_file:
        shown = frozenset(name.rstrip("*@") for name in names) - {".", ".."}
        yield shows.Children(folder, source, shown, hidden=bool(options & {"-a", "-A"}))
    for name, row in zip(names, long or [None] * len(names), strict=True):
        path = f"{folder}/{name}"
        if name not in (".", ".."):
            seems_file = row[1] != "d" if row else "." in name[1:]
            yield shows.Exists(path, source) if seems_file else shows.Folder(path, source)
        if row and row[1] == "-" and row[2] != "rwxrwxrwx":  # which a disk without modes shows
            yield shows.Mode(path, source, row[2][2] == "x")
        if row and row[1] == "-" and row[3].isdigit():
            yield shows.Size(path, source, int(row[3]))


_READERS = {
    "cat": _observe_cat,
    "find": _observe_find,
    "head": _observe_range,
    "ls": _observe_ls,
    "sed": _observe_range,
}
