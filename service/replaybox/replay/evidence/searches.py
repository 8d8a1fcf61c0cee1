"""What searches show: lines of files, and that a file has a match."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import re2

from replaybox.core.patterns import regex
from replaybox.logs.events import Bash, Hit
from replaybox.logs.hits import named_hits, numbered_hits
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.printed import Section
from replaybox.replay.files.workspace import within
from replaybox.replay.state.attempt import place_of
from replaybox.shell.words import Arguments, among, names, split

_SOURCE = "a search"
_CONTEXT = "-A -B -C --context --after-context --before-context"
_VALUED = f"{_CONTEXT} -e -m -g -t --include --exclude --exclude-dir --glob --type --max-count"
# These leave each printed line whole.
_PLAIN = names(f"{_VALUED} -n -i -E -F -P -w -x -v -s -I -H -l -R -r --line-number --hidden")
_UNLIKE_RE2 = regex(r"\\[<>]|\\b\{|&&|--|~~|REDACTED")


def observe_hits(hits: Sequence[Hit]) -> Iterator[Observation]:
    by_path: dict[str, list[Hit]] = {}
    for hit in hits:
        by_path.setdefault(hit.path, []).append(hit)
    return (shows.Hits(path, _SOURCE, tuple(found)) for path, found in by_path.items())


def observe_grep(event: Bash, section: Section) -> Iterator[Observation]:
    part, text = section.part, section.text
    given = split(part.argv[1:], _VALUED, clusters=True)
    if not section.keeps_lines or not among(given, _PLAIN) or "\x1b" in text:
        return
    if part.program == "rg" and given.has("-r -I -E"):  # which mean other things there
        return
    words = given.operands if given.has("-e") else given.operands[1:]
    numbered = given.has("-n --line-number")
    one_file = len(words) == 1 and words[0] not in part.expanding and not given.has("-H -l")
    hits: list[Hit] = []
    if one_file and numbered:
        hits = numbered_hits(text, place_of(event, part, words[0]))
    elif one_file and not given.has(f"-r -R -v {_CONTEXT}") and part.program != "rg":
        path, pattern = place_of(event, part, words[0]), _as_extended(part.program, given)
        rows = [row for row in text.split("\n") if "\ufffd" not in row]
        plain = part.literal and text and not text.startswith("Binary file")
        if plain and _compile(pattern) and all(may_match(pattern, row) for row in rows):
            yield from observe_hits([Hit(path, None, row) for row in rows])
        return
    if not hits and given.has("-l"):
        hits = [Hit(row, None, "") for row in text.split("\n") if row and " " not in row]
    elif not hits and (numbered or not given.has(_CONTEXT)):
        hits = named_hits(text, numbered=numbered)
    else:
        yield from observe_hits(hits)
        return
    # A name counts only if it is one that the search can have printed.
    starts = [re.split(r"[*?\[{]", word)[0] for word in words] or [""]
    found = [hit for hit in hits if hit.path.startswith(tuple(starts))]
    places = {name: place_of(event, part, name) for name in {hit.path for hit in found}}
    if words or part.program == "rg" or given.has("-r -R"):
        inside = (hit for hit in found if words or within(places[hit.path], event.cwd))
        yield from observe_hits([Hit(places[hit.path], hit.number, hit.text) for hit in inside])


def _as_extended(program: str, given: Arguments) -> str:
    patterns = given.values("-e") or given.operands[:1]
    if program == "fgrep" or given.has("-F"):
        return "|".join(map(re.escape, patterns))
    if program == "egrep" or given.has("-E -P"):
        return "|".join(patterns)

    def swap(found: re.Match[str]) -> str:
        if found[0][-1] not in "|(){}+?":
            return found[0]
        return found[0][1:] or f"\\{found[0]}"

    return "|".join(re.sub(r"\\.|[|(){}+?]", swap, pattern) for pattern in patterns)


def may_match(pattern: str, text: str) -> bool:
    """False only if ripgrep would find no match, whatever its options."""
    if "REDACTED" in text or (re.search(r"\\[wdsbWDSB]", pattern) and not text.isascii()):
        return True  # ripgrep's classes take in all of Unicode
    compiled = _compile(pattern)
    return compiled is None or compiled.search(text.encode(errors="replace")) is not None


@lru_cache(maxsize=64)
def _compile(pattern: str) -> Any:
    """With RE2, since a pattern from the logs could keep a backtracking engine busy for ever."""
    options = re2.Options()
    options.log_errors = False
    try:
        return (
            None
            if _UNLIKE_RE2.search(pattern)
            else re2.compile(f"(?ims){pattern}".encode(), options)
        )
    except re2.error:
        return None
