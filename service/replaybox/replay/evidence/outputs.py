"""What the logged output of a command shows of the files."""

import re
from collections.abc import Callable, Iterator

from replaybox.core.patterns import regex
from replaybox.logs.events import Bash, Hit, Window
from replaybox.replay.evidence import listings
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.git_outputs import observe_git
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.printed import Section, final_parts, sections
from replaybox.replay.evidence.searches import observe_grep
from replaybox.replay.state.attempt import place_of
from replaybox.shell.syntax import Part, parse

_SOURCE = "a command's output"
_NOT_THERE = regex(
    r"^(?:ls|cat|head|tail|wc|find|stat): (?:cannot (?:access|open|statx?) )?"
    r"['‘]?(.+?)['’]?(?: for reading)?: (?:open: )?No such file or directory$",
    re.M,
)
_RANGE = regex(r"(head|tail)(?: (?:-n ?|-)(\d{1,9}))?|sed -n (\d{1,9}),(\d{1,9})p")
_ABRIDGED = regex(r"\.\.\. \(?\d+ (more lines|lines omitted)")  # by a proxy that saves tokens
_BLANKS = 5  # so many blank lines may have been trimmed off a range that seems to end early


def observe_output(event: Bash, checkout_of: Callable[[str], str]) -> Iterator[Observation]:
    script = parse(event.script or event.command)
    programs = {part.program for part in script.parts}
    if event.background or _TELLING.isdisjoint(programs):
        return
    for word in _NOT_THERE.findall(event.output) if "No such file" in event.output else ():
        for part in final_parts(script):
            if part.cwd is not None and word in part.argv and word not in part.expanding:
                yield shows.Absent(place_of(event, part, word), _SOURCE)
    found = list(sections(event, script))
    for section in found:
        if (reader := _READERS.get(section.part.program)) is None:
            continue
        if section.final:
            rivals = [one for one in found if one.shared and one.text is section.text]
            if sum(one.part.program == section.part.program for one in rivals) < 2:
                yield from reader(event, section)
        elif reader is _observe_text:
            whole = (one for one in reader(event, section) if isinstance(one, shows.Trimmed))
            yield from (shows.Probable(one.path, one.source, one.text) for one in whole)
    if "git" in programs:
        yield from observe_git(event, script, [one for one in found if not one.shared], checkout_of)


def _observe_text(event: Bash, section: Section) -> Iterator[Observation]:
    """`cat`, `head`, `tail` and `sed -n`, alone or with one of them after `cat`."""
    part, text = section.part, section.text.replace("\r\n", "\n")
    if not part.literal or section.shared or "\ufffd" in text or "\0" in text:
        return
    if _ABRIDGED.search(text) or len(part.argv) < 2 or part.argv[-1].startswith("-"):
        return
    path, program = place_of(event, part, part.argv[-1]), " ".join(part.argv[:-1])
    if program == "cat -n":
        yield from _observe_numbered(path, section, text)
    elif program == "cat" and len(section.filters) == 1:
        yield from _observe_range(path, _words(section.filters[0]), text)
    elif section.filters:
        return
    elif program == "cat":
        yield shows.Trimmed(path, "the output of cat", text.lstrip("\n"))
    elif part.program != "cat":
        yield from _observe_range(path, program, text)
    elif not any(word.startswith("-") for word in part.argv):
        first, *others = (place_of(event, part, word) for word in part.argv[1:])
        yield shows.Joined(first, "the output of cat", text, tuple(others))


def _words(part: Part) -> str:
    return " ".join(part.argv) if part.literal and not part.writes else ""


def _observe_range(path: str, program: str, text: str) -> Iterator[Observation]:
    if not (found := _RANGE.fullmatch(program)) or not text.strip():
        return
    start, rows = int(found[3] or 1), text.split("\n")
    wanted = int(found[4]) - start + 1 if found[4] else int(found[2] or 10)
    if start == 1 and len(rows) + _BLANKS <= wanted:
        yield shows.Trimmed(path, _SOURCE, text.lstrip("\n"))
        return
    yield shows.Exists(path, _SOURCE, listed=False)
    if found[1] == "tail":
        yield shows.Hits(path, _SOURCE, tuple(Hit(path, None, row) for row in rows))
    elif rows[1:-1] and not text.startswith("\n"):
        # The first and the last line may have lost white space, so they are left out.
        yield shows.Lines(path, _SOURCE, (Window(start, tuple(rows[1:-1])),), after_blanks=True)


def _observe_numbered(path: str, section: Section, text: str) -> Iterator[Observation]:
    rows = [re.fullmatch(r" *(\d{1,9})(?:\t(.*))?", row, re.S) for row in text.split("\n")]
    hits = tuple(Hit(path, int(row[1]), row[2] or "") for row in rows if row and int(row[1]))
    if len(hits) != len(rows):
        return
    if not section.filters:
        whole = "\n".join(hit.text for hit in hits)
        yield shows.Trimmed(path, "the output of cat", whole.lstrip("\n").rstrip())
    elif section.keeps_lines or all(_RANGE.fullmatch(_words(part)) for part in section.filters):
        yield shows.Hits(path, _SOURCE, hits)


_READERS = {
    **dict.fromkeys(("cat", "head", "tail", "sed"), _observe_text),
    **dict.fromkeys(("grep", "egrep", "fgrep", "rg"), observe_grep),
    "find": listings.observe_find,
    "ls": listings.observe_ls,
    "tree": listings.observe_tree,
    "wc": listings.observe_wc,
}
_TELLING = frozenset([*_READERS, "stat", "git"])
