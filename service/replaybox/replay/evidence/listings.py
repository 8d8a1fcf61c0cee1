"""What `ls`, `find`, `tree` and `wc` show: names, sizes, modes and counts."""

import posixpath
import re
from collections.abc import Iterator
from itertools import takewhile

from msgspec import structs
from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.logs.events import Bash
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.printed import Section, passes_lines
from replaybox.replay.evidence.searches import observe_grep
from replaybox.replay.state.attempt import place_of
from replaybox.shell.syntax import Part
from replaybox.shell.words import among, names, split

_SOURCE = "a listing"
_LONG_ROW = regex(
    r"([-dl])([-rwxsStT]{9})\S* +\d+ \S+ +\S+ +(\S+) +(?:\S+ +\S+ +[\d:]+|[\d-]{10} [\d:]+) (.+)"
)
_LS_OPTIONS = names("-l -a -A -1 -h -t -r -R -S -d")
_FIND_PRINTS = names("-exec -execdir -ok -printf -ls -print0")
_BARE_FILES = names("Makefile Dockerfile Gemfile Procfile Rakefile Justfile LICENSE README NOTICE")
_BRANCH = regex(r"((?:[│| \xa0][ \xa0]{3})*)[├└|`][─-]{2} (.+)")


def observe_ls(event: Bash, section: Section) -> Iterator[Observation]:
    part = section.part
    given = split(part.argv[1:], clusters=True)
    long, operands = given.has("-l"), given.operands
    if not among(given, _LS_OPTIONS) or not all(map(passes_lines, section.filters)):
        return
    if (section.shared and not long) or re.search(r"\x1b|\t", section.text):
        return
    if any(re.search(r"[$`~]", word) for word in part.expanding):
        return
    simple = len(operands) <= 1 and part.literal and not given.has("-R -d")
    if not simple and not section.keeps_start:
        return  # the headings that say which folder a name is in may be gone
    for number, block in enumerate([section.text] if simple else section.text.split("\n\n")):
        rows = [row for row in block.split("\n") if row and not re.fullmatch(r"total \S+", row)]
        if not simple and rows and rows[0].endswith(":"):
            folder, rows = place_of(event, part, rows[0][:-1]), rows[1:]
        elif number:
            return
        elif len(operands) <= 1 and part.literal and not given.has("-d"):
            folder = place_of(event, part, "".join(operands))
        else:
            folder = ""  # the files among the operands come first, as they were spelt
        matched = [_LONG_ROW.fullmatch(row) for row in rows] if long else []
        if not all(matched) and not section.shared:
            return
        details = {row[4].partition(" -> ")[0]: row for row in matched if row}
        found = list(details) if long else rows
        if found and found == list(operands):
            folder = ""
        if any("  " in name or "?" in name or (folder and "/" in name) for name in found):
            return
        if folder and not section.filters and not section.shared:
            shown = frozenset(name.rstrip("*@") for name in found) - {".", ".."}
            yield shows.Children(folder, _SOURCE, shown, hidden=given.has("-a -A"))
        starts = tuple(re.split(r"[*?\[{]", word)[0] for word in operands)
        for name in found:
            # With one operand's complaint hidden, the other's files come without a heading.
            named = name in operands or (
                not part.literal and name.startswith(starts) and "." in name
            )
            if name not in (".", "..") and (folder or named):
                path = f"{folder}/{name}" if folder else place_of(event, part, name)
                yield from _observe_entry(path, details.get(name))


def _observe_entry(path: str, row: re.Match[str] | None = None) -> Iterator[Observation]:
    name = posixpath.basename(path)
    seems_file = row[1] != "d" if row else "." in name[1:] or name in _BARE_FILES
    yield shows.Exists(path, _SOURCE) if seems_file else shows.Folder(path, _SOURCE)
    if row and row[1] == "-" and row[2] != "rwxrwxrwx":  # which a disk without modes shows
        yield shows.Mode(path, _SOURCE, row[2][2] == "x")
    if row and row[1] == "-" and row[3].isdigit():
        yield shows.Size(path, _SOURCE, int(row[3]))


def observe_find(event: Bash, section: Section) -> Iterator[Observation]:
    part, words = section.part, " ".join(section.part.argv)
    if section.filters and section.filters[0].fed:
        fed = structs.replace(section, part=section.filters[0], filters=section.filters[1:])
        if fed.part.program == "wc":
            yield from observe_wc(event, fed)
        elif fed.part.program == "grep":
            yield from observe_grep(event, structs.replace(fed, part=_given_files(fed, section)))
        return
    if not section.keeps_lines or not _FIND_PRINTS.isdisjoint(part.argv) or "-type d" in words:
        return
    starts = _starts(section)
    rows = [row for row in section.text.split("\n") if row.startswith(starts)]
    folders = {posixpath.dirname(row) for row in rows}
    for row in rows:
        if "-type f" in words and " -o " not in words:
            yield shows.Exists(place_of(event, part, row), _SOURCE)
        elif row not in folders:
            yield from _observe_entry(place_of(event, part, row))


def _starts(find: Section) -> tuple[str, ...]:
    """What each name that `find` prints starts with."""
    words = takewhile(lambda word: word[:1] not in "-(!", find.part.argv[1:])
    return tuple(word for word in words if word not in find.part.expanding) or ("./",)


def _given_files(grep: Section, find: Section) -> Part:
    return replace(grep.part, argv=(*grep.part.argv, "-H", *_starts(find)))


def observe_tree(event: Bash, section: Section) -> Iterator[Observation]:
    given = split(section.part.argv[1:], "-L -I -P", clusters=True)
    plain = among(given, ("-L", "-I", "-P", "-a", "--dirsfirst", "--gitignore"))
    if not (plain and section.keeps_start and section.part.literal) or len(given.operands) > 1:
        return
    rows = filter(None, map(_BRANCH.fullmatch, section.text.split("\n")))
    trail, paths = list[str](), []
    for row in rows:
        trail[len(row[1]) // 4 :] = [row[2].partition(" -> ")[0]]
        paths.append(place_of(event, section.part, posixpath.join(*given.operands, *trail)))
    folders = set(map(posixpath.dirname, paths))
    for path in paths:
        if path not in folders:
            yield from _observe_entry(path)


def observe_wc(event: Bash, section: Section) -> Iterator[Observation]:
    part = section.part
    given = split(part.argv[1:], clusters=True)
    if not among(given, ("-l", "-w", "-c")) or not all(map(passes_lines, section.filters)):
        return
    columns = [name for name in ("-l", "-w", "-c") if given.has(name) or not given.options]
    for row in section.text.split("\n"):
        *counts, name = row.split(None, len(columns)) or [""]
        if len(counts) != len(columns) or not all(re.fullmatch(r"\d{1,15}", n) for n in counts):
            continue
        if name not in given.operands and (part.literal or section.shared or name == "total"):
            continue
        path, counted = place_of(event, part, name), dict(zip(columns, counts, strict=True))
        if any(map(int, counts)):  # a folder counts as nothing
            yield shows.Exists(path, "wc")
            if "-l" in counted:
                yield shows.LineCount(path, "wc", int(counted["-l"]))
            if "-c" in counted:
                yield shows.Size(path, "wc", int(counted["-c"]))
