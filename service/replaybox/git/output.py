"""Reads what git prints: diffs, commit summaries and status."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass

from replaybox.core.hunks import Hunk
from replaybox.core.objects import COMMIT_LINE, text_of

_STAT = re.compile(
    r"^ (\d+) files? changed(?:, (\d+) insertions?\(\+\))?(?:, (\d+) deletions?\(-\))?", re.M
)
_MODE = re.compile(r"^ (create mode|delete mode|mode change \d+ =>) (\d+) (.+)$", re.M)
_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_SHORT = re.compile(r"([ MTADRCU?]{2}|[MTD]) (.+)")
_LONG = re.compile(r"\t(?:([a-z ]+): {2,})?(.+)")


@dataclass(frozen=True)
class Diff:
    name: str
    old_id: str
    new_id: str  # both are empty without an `index` line, and all zeros for no file
    mode: int | None
    hunks: tuple[Hunk, ...]


@dataclass(frozen=True)
class Printed:
    """The line with which git announces a commit."""

    id: str
    branch: str
    subject: str
    root: bool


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
