"""Reads what git prints: diffs, commit summaries and status."""

import codecs
import re
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from replaybox.core.hunks import Hunk
from replaybox.core.objects import COMMIT_LINE, text_of
from replaybox.core.patterns import regex

_STAT = regex(
    r"^ (\d+) files? changed(?:, (\d+) insertions?\(\+\))?(?:, (\d+) deletions?\(-\))?", re.M
)
_MODE = regex(r"^ (create mode|delete mode|mode change \d+ =>) (\d+) (.+)$", re.M)
_HUNK = regex(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_SHORT = regex(r"([ MTADRCU?]{2}|[MTD]) (.+)")
_LOOSE = regex(r'(?:[MTADRC][ MTD]| [MTDA]|\?\?|UU) (?:\S+|".+")(?: -> \S+)?')
_ROW = regex(r"^ ?(\S[^|\n]*?) +\| +(?:(\d+) ?(\+*)-*|Bin\b.*)$", re.M)
_NUMSTAT = regex(r"^(\d+)\t(\d+)\t(.+)$", re.M)
_NAME_STATUS = regex(r"^([AMDT]|R\d{3})\t([^\t\n]+)(?:\t(.+))?$", re.M)
_RENAME = regex(r"^ rename (.+) \((\d+)%\)$", re.M)
_HEADING = regex(r"^(?:commit ([0-9a-f]{7,40})\b.*|([0-9a-f]{7,40}) (?:\(.*?\) )?(.+))$", re.M)
_LONG = regex(r"\t(?:([a-z ]+): {2,})?(.+)")


class Diff(Struct, frozen=True):
    name: str
    old_id: str
    new_id: str  # both are empty without an `index` line, and all zeros for no file
    mode: int | None
    hunks: tuple[Hunk, ...]


class Printed(Struct, frozen=True):
    """The line with which git announces a commit."""

    id: str
    branch: str
    subject: str
    root: bool


class Change(Struct, frozen=True):
    """What a list of changes says of one file."""

    name: str
    lines: int | None = None  # added and removed
    exists: bool | None = None  # afterwards; None where the list does not tell
    mode: int | None = None
    old_name: str = ""
    identical: bool = False  # to the file of the old name


class Shown(Struct, frozen=True):
    """A commit as `git log` or `git show` prints it."""

    id: str
    subject: str
    time: float | None
    changes: tuple[Change, ...]


def changes(output: str) -> list[Change]:
    """The files of --stat, --numstat, --name-status and --summary, but for shortened names."""
    rows = [(name, int(n) if n else None, bool(plus)) for name, n, plus in _ROW.findall(output)]
    rows += [(name, int(a) + int(b), a != "0") for a, b, name in _NUMSTAT.findall(output)]
    found = {
        unquote(name): Change(unquote(name), count, grew or None)
        for name, count, grew in rows
        if " => " not in name and not name.startswith("...")
    }
    for name, mode in file_modes(output).items():
        found[name] = Change(name, found[name].lines if name in found else None, bool(mode), mode)
    for code, first, second in _NAME_STATUS.findall(output):
        name, old = unquote(second or first), unquote(first) if second else ""
        found[name] = Change(name, None, code != "D", None, old, code == "R100")
    for names, share in _RENAME.findall(output):
        parts = re.fullmatch(r"(.*)\{(.*) => (.*)\}(.*)|()(.+) => (.+)()", names)
        if parts:
            start, old, new, end = (part for part in parts.groups() if part is not None)
            old, new = (unquote(start + x + end).replace("//", "/").lstrip("/") for x in (old, new))
            found[new] = Change(new, None, True, None, old, share == "100")
    return list(found.values())


def shown_commits(output: str) -> Iterator[Shown]:
    headings = list(_HEADING.finditer(output))
    ends = [heading.start() for heading in headings[1:]]
    for heading, end in zip(headings, [*ends, len(output)], strict=False):
        body = output[heading.end() : end].partition("\ndiff --git ")[0]
        subject = re.search(r"^ {4}(.+)", body, re.M)
        files = tuple(changes(body))
        name = heading[1] or heading[2]
        yield Shown(name, heading[3] or (subject[1] if subject else ""), _date(body), files)


def _date(header: str) -> float | None:
    found = re.search(r"^Date: +(.+)", header, re.M)
    try:
        return datetime.strptime(found[1], "%a %b %d %H:%M:%S %Y %z").timestamp() if found else None
    except ValueError:
        return None


def abridged_diffs(output: str) -> Iterator[tuple[str, tuple[Hunk, ...]]]:
    """Diffs as the proxy rtk prints them: without ids, leading context or the end of long hunks."""
    for name, body in re.findall(r"^📄 (.+)\n((?:  .*\n?)+)", output, re.M):
        found = re.findall(r"^  @@ -(\d+)\S* \+(\d+).*\n((?:  [-+ ].*\n?)+)(  \.\.\.)?", body, re.M)
        hunks = []
        for old, new, text, cut in found:
            rows = re.sub(r"(?m)^  \+\d+ -\d+\n?\Z", "", text).rstrip("\n").split("\n")
            hunks += [] if cut else [Hunk(int(old), int(new), tuple(row[2:] for row in rows))]
        yield name, tuple(hunks)


def new_modes(output: str) -> dict[str, int]:
    """The files whose mode a diff changes."""
    pattern = r"^diff --git [aic]/(.+) [bw]/\1\nold mode \d+\nnew mode ([0-7]+)$"
    return {name: int(mode, 8) for name, mode in re.findall(pattern, output, re.M)}


def status_rows(output: str) -> str:
    """The lines that look like those of a short status, out of what several programs printed."""
    return "\n".join(line for line in output.split("\n") if _LOOSE.fullmatch(line))


def status_renames(output: str) -> dict[str, str]:
    """The old name of each renamed file, by its new name."""
    rows = re.findall(r"^(?:R[ MT] |\trenamed: +)(.+) -> (.+)$", output, re.M)
    return {unquote(new): unquote(old) for old, new in rows}


def printed_commits(output: str) -> list[Printed]:
    return [
        Printed(name, branch, subject.rstrip(), bool(root))
        for branch, root, name, subject in COMMIT_LINE.findall(output)
    ]


def unquote(name: str) -> str:
    """git writes unusual names as C strings."""
    if not (name.startswith('"') and name.endswith('"')):
        return name
    return text_of(codecs.escape_decode(name[1:-1].encode())[0])


def totals(output: str) -> tuple[int, ...] | None:
    """Files, insertions and deletions, summed over the commits that the output announces."""
    after = COMMIT_LINE.split(output)[COMMIT_LINE.groups + 1 :: COMMIT_LINE.groups + 1]
    found = [match.groups("0") for text in after if (match := _STAT.search(text))]
    return tuple(sum(map(int, column)) for column in zip(*found, strict=True)) or None


def diffstat(output: str) -> dict[str, str]:
    """The lines changed in each file, from a merge's summary. Empty if it has renames."""
    rows = dict(re.findall(r"^ (\S.*?) +\| +(\d+|Bin)\b", output, re.M))
    return {} if any(" => " in name for name in rows) else rows


def file_modes(output: str) -> dict[str, int | None]:
    """The files that a commit's summary names, with their new mode; None when deleted."""
    return {
        unquote(name): None if kind == "delete mode" else int(mode, 8)
        for kind, mode, name in _MODE.findall(output)
    }


def file_diffs(output: str) -> Iterator[Diff]:
    for block in re.split(r"(?m)^diff --git ", output)[1:] if "diff --git " in output else ():
        header, _, body = block.partition("\n@@ ")
        name = re.search(r'^\+\+\+ ("?)[bw]/(.+?)\t?$', header, re.M)
        name = name or re.search(r'^Binary files .* and ("?)[bw]/(.+) differ$', header, re.M)
        ids = re.search(r"^index (\w+)\.\.(\w+)(?: ([0-7]+))?", header, re.M)
        mode = re.search(r"^new (?:file )?mode ([0-7]+)", header, re.M)
        if name and ids:
            number = mode[1] if mode else ids[3]
            hunks = tuple(_hunks(f"@@ {body}".split("\n")))
            yield Diff(
                unquote(name[1] + name[2]),
                ids[1],
                ids[2],
                int(number, 8) if number else None,
                hunks,
            )


def _hunks(lines: list[str]) -> Iterator[Hunk]:
    position = 0
    while position < len(lines) and (header := _HUNK.match(lines[position])):
        old, new, taken = int(header[2] or 1), int(header[4] or 1), list[str]()
        position += 1
        # Blank context at the very end is lost with the output's trailing whitespace.
        while (
            old > 0 or new > 0 or lines[position : position + 1] == ["\\ No newline at end of file"]
        ):
            line = (lines[position] if position < len(lines) else "") or " "
            if line[0] not in " +-\\" or position > len(lines) + 3:
                return
            old, new = old - (line[0] in " -"), new - (line[0] in " +")
            taken.append(line)
            position += 1
        yield Hunk(int(header[1]), int(header[3]), tuple(taken))


def status(output: str, *, short: bool) -> dict[str, str] | None:
    """Each path that `git status` lists: changed, new, deleted or untracked. None if unreadable."""
    found: dict[str, str] = {}
    if not short and not re.search(r"^(On branch|HEAD detached)", output, re.M):
        return None
    for line in output.split("\n"):
        if short and line and not line.startswith("## "):
            if not (match := _SHORT.fullmatch(line)):
                return None
            code = match[1]
            kind = "untracked" if "?" in code else "deleted" if "D" in code else "changed"
            kind = "new" if kind == "changed" and code[0] in "ARC" else kind
        elif not short and (match := _LONG.fullmatch(line)):
            kinds = {None: "untracked", "deleted": "deleted", "new file": "new", "renamed": "new"}
            kind = kinds.get(match[1], "changed")
        else:
            continue
        name = unquote(match[2].rpartition(" -> ")[2])
        found[name] = "untracked" if found.get(name) == "untracked" else kind
    return found
