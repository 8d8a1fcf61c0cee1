"""What formatters and fixers say of their work, and how far their output can be believed."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from replaybox.core.patterns import regex
from replaybox.shell.places import Formatting

_COLOUR = regex(r"\x1b(\[[\d;]*[A-Za-z]|\(B)")
_BROKE = regex(r"(?i)\berror\b|not found|no such|not installed|cannot|failed to|missing")
_PATH_ALONE = r"^([^\s:][^:\n]*\.(?:go|tf|tfvars))$"


class Voice(NamedTuple):
    """Each is a regular expression. A group holds the count, or the file's name."""

    summary: str = ""  # a fixing run's, with the most files that it changed; no count means none
    counts_fixes: bool = False  # of which one file may take several
    checks_too: bool = False  # a check ends with a summary of the same form
    changed: str = ""  # a file that a fixing run changed
    visited: str = ""  # a file that it looked at, and may have changed
    unchanged: str = ""
    passed: str = ""  # a check's summary, if it found nothing
    faults: str = ""  # any sign that a check found something
    untidy: str = ""  # a file that a check would change
    faulted: str = ""  # a file of which it has any other complaint
    lists_with: str | None = None  # these options make it name each change; "" if it always does
    exits: bool = False  # a check that ends well found nothing to change
    settings: str = ""  # how the names of its own settings files begin


_COUNTED = Voice(
    summary=r"^(?:(\d+) files? reformatted|\d+ files? left unchanged)",
    changed=r"^reformatted (.+)$",
    passed=r"^\d+ files? (?:would be left unchanged|already formatted)",
    faults=r"(?i)would (?:be )?reformat|would fail|^error",
    untidy=r"^[Ww]ould reformat:? (.+)$",
    exits=True,
    settings="ruff.toml .ruff.toml",
)
_NAMES = Voice(changed=_PATH_ALONE, untidy=_PATH_ALONE, lists_with="")
_RUST = Voice(
    faults=r"^Diff in ",
    untidy=r"^Diff in (.+?)(?: at line |:)\d+",
    exits=True,
    settings="rustfmt.toml .rustfmt.toml",
)
_BIOME = Voice(
    summary=r"^(?:Checked|Formatted) \d+ files? in \S+ (?:No fixes applied|Fixed (\d+) files?)",
    passed=r"^Checked \d+ files? in \S+ No fixes applied",
    faults=r"^Found \d+ (?:error|warning|info)|×|━━━|exited with code",
    untidy=r"^(?: at )?(\S+?)(?::\d+:\d+)? (?:format|\S*organizeImports) .*━",
    faulted=r"^(?: at )?(\S+?\.\w+)(?::\d+:\d+)? \S+ .*━",
    checks_too=True,
    settings="biome.json",
)
_RUBOCOP = Voice(
    summary=r"^\d+ files? inspected, (?:no offenses|.* (\d+) offenses? corrected)",
    passed=r"^\d+ files? inspected, no offenses",
    counts_fixes=True,
    checks_too=True,
    settings=".rubocop",
)
_VOICES = {
    **dict.fromkeys(["biome check", "biome format", "biome lint"], _BIOME),
    **dict.fromkeys(["black", "ruff format"], _COUNTED),
    **dict.fromkeys(["go fmt", "terraform fmt", "tofu fmt"], _NAMES),
    **dict.fromkeys(["gofmt", "goimports", "gofumpt"], _NAMES._replace(lists_with="-l")),
    **dict.fromkeys(["cargo fmt", "rustfmt"], _RUST),
    "rubocop": _RUBOCOP,
    "prettier": Voice(
        visited=r"^(.+?) \d+ms$",
        unchanged=r"^(.+?) \d+ms \((?:unchanged|cached)\)",
        exits=True,
        passed=r"^All matched files use Prettier code style",
        faults=r"^\[(?:warn|error)\]",
        untidy=r"^\[warn\] (\S+)$",
        settings=".prettierrc prettier.config .prettierignore",
    ),
    "ruff check": Voice(
        summary=r"^(?:All checks passed!|Found \d+ errors?(?:\.| \((\d+) fixed))",
        passed=r"^All checks passed!",
        faults=r"^Found \d+ error",
        exits=True,
        counts_fixes=True,
        checks_too=True,
        settings=_COUNTED.settings,
    ),
    "isort": Voice(changed=r"^Fixing (.+)$", lists_with="", exits=True, settings=".isort"),
    "eslint": Voice(faults=r"\d+ problems?", exits=True, settings=".eslint eslint.config"),
    "mix format": Voice(exits=True, settings=".formatter.exs"),
    "dart format": Voice(summary=r"^Formatted \d+ files? \((\d+) changed\)"),
    "swiftformat": Voice(summary=r"^(\d+)/\d+ files formatted", settings=".swiftformat"),
    "php-cs-fixer fix": Voice(summary=r"^Fixed (\d+) of \d+ files", settings=".php-cs-fixer"),
}
# A passing run of the first leaves nothing for the others to do.
INCLUDES = {"biome check": ("biome format", "biome lint")}


class Account(NamedTuple):
    """What the log tells of one run. Names are as printed."""

    finished: bool = False  # each file in its scope is now formatted, but for the `faulted`
    most: int | None = None  # no more files than this changed
    changed: frozenset[str] = frozenset()  # by a check: would be changed
    unchanged: frozenset[str] = frozenset()
    only: frozenset[str] | None = None  # no other file changed
    faulted: frozenset[str] = frozenset()


def voice_of(run: Formatting) -> Voice:
    return _VOICES.get(run.tool, Voice())


def read_accounts(
    runs: Sequence[Formatting], output: str, *, whole: bool, succeeded: bool
) -> list[Account]:
    """One account for each run of a command, in order. `succeeded` is the command's own status."""
    text = _COLOUR.sub("", output).replace("\r", "")
    accounts = []
    for number, run in enumerate(runs):
        voice = voice_of(run)
        heard = whole and text.count("\n") + 1 < run.shown
        ended_well = succeeded and run.decides
        alike = [n for n, other in enumerate(runs) if voice_of(other) == voice]
        if run.fixes:
            quiet = succeeded and run.always and run.shown > 0 and not _BROKE.search(text)
            speakers = [n for n in alike if runs[n].fixes or voice.checks_too]
            counts = _counts(voice, text)
            most = counts[speakers.index(number)] if len(counts) == len(speakers) else None
            finished = ended_well or quiet or most is not None
            alone = sum(runs[n].fixes for n in alike) == 1
            account = _of_fix(run, text, heard=heard and finished) if alone else Account()
            accounts.append(account._replace(finished=finished, most=most))
        elif any(runs[n].fixes for n in alike):
            accounts.append(Account())  # its words cannot be told from the fixing run's
        else:
            silent = succeeded and run.always and run.shown > 0 and whole and not text.strip()
            accounts.append(
                _of_check(run, text, len(alike), heard=heard, ended_well=ended_well or silent)
            )
    return accounts


def _find(pattern: str, text: str) -> list[str]:
    # A pattern that starts with `^` is tried at every character, unlike a plain word.
    if not pattern or _opening(pattern) not in text:
        return []
    return re.findall(pattern, text, re.MULTILINE)


@cache
def _opening(pattern: str) -> str:
    """Words that every match begins with, if the pattern plainly has some."""
    found = None if "|" in pattern else re.match(r"\^([\w ]+)(?![?*{])", pattern)
    return found[1] if found else ""


def _counts(voice: Voice, text: str) -> list[int]:
    # The client repeats the output of some failed commands.
    half = len(text) // 2
    text = text[:half] if text[:half].strip() == text[half:].strip() else text
    return [int(count or 0) for count in _find(voice.summary, text)]


def _lists(run: Formatting) -> bool:
    options = voice_of(run).lists_with
    return options is not None and (not options or options in run.options)


def _of_fix(run: Formatting, text: str, *, heard: bool) -> Account:
    voice = voice_of(run)
    visited = frozenset(_find(voice.visited, text))
    unchanged = frozenset(_find(voice.unchanged, text)) - visited
    if voice.lists_with is not None and not _lists(run):
        return Account()
    changed = frozenset(_find(voice.changed, text))
    complete = heard and (_lists(run) or bool(visited or unchanged))
    # Older releases do not mark the files that they left alone.
    changed |= visited if unchanged else frozenset()
    return Account(
        changed=changed, unchanged=unchanged, only=changed | visited if complete else None
    )


def _of_check(run: Formatting, text: str, runs: int, *, heard: bool, ended_well: bool) -> Account:
    voice = voice_of(run)
    untidy, faulted = _find(voice.untidy, text), _find(voice.faulted, text)
    if not (untidy or _find(voice.faults, text)):
        said = len(_find(voice.passed, text)) >= runs and not run.filtered
        listed = _lists(run) and heard and (ended_well or not _BROKE.search(text)) and run.always
        # A linter ends well in spite of warnings, which only its output shows.
        exits = voice.exits or (not voice.faults and "--check" in run.options)
        exited = exits and ended_well and (heard or not voice.faults)
        return Account(finished=said or listed or exited)
    if voice.faulted:
        found = _find(r"^Found (\d+) (?:error|warning|info)", text)
        complete = bool(found) and sum(map(int, found)) == len(faulted) and not run.filtered
    else:
        complete = heard and bool(untidy) and not re.search(r"(?im)^\[?error", text)
    return Account(
        finished=complete and runs == 1,
        changed=frozenset(untidy),
        faulted=frozenset([*untidy, *faulted]),
    )
