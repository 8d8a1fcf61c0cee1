"""Finds the outputs that list the checked-out branch's commits, with none left out."""

import re
from datetime import datetime

from msgspec import Struct

from replaybox.core.patterns import regex
from replaybox.logs.events import Bash
from replaybox.replay.state.attempt import place_of
from replaybox.shell.messages import message_of
from replaybox.shell.syntax import Part, git_call, parse
from replaybox.shell.words import among, names, split

_ID = r"([0-9a-f]{7,40})"
_ONE_LINE = regex(
    rf"^(?:[*|\\/ ]*|HEAD is now at |.* WIP on \S+ ){_ID} "
    r"(?:\((?:HEAD|tag: |(?=\S+[,)]))[^)\n]*\) )?"
    r"(?:HEAD@\{\d+\}: [^:\n]*: )?(.+?)(?: \(\d+ \w+ ago\) <.*)?$",
    re.M,
)
_LONG = regex(rf"^commit {_ID}.*\n(?:\w+: .*\n)+\n((?: {{4}}\S.*\n?)+)", re.M)
_DATED = regex(rf"^commit {_ID}.*\n(?:Merge: .*\n)?Author: +(.+)\n\w*Date: +(.+)", re.M)
_JUJUTSU = regex(r"^[◆○◉] +[k-z]{8} .* ([0-9a-f]{8})\n[│~ ] +(?!\((?:no d|empty))(.+)$", re.M)
_STASHED = regex(rf"^Saved working directory and index state WIP on \S+ {_ID} ", re.M)
_LEAVES_NONE_OUT = names("""
    --oneline -n --max-count --decorate --no-decorate --graph --stat --shortstat --summary -p -s
    --no-patch --name-only --name-status --first-parent --no-color --color --abbrev-commit
    --format --pretty
""")
_FORMATS = regex(r"oneline|short|medium|full|fuller|(t?format:)?%[hH] %s")


class Listing(Struct, frozen=True):
    ids: tuple[str, ...]  # first seven digits, newest first
    folder: str
    branch: str  # empty where it is not known


def listed_commits(output: str) -> list[tuple[str, str]]:
    """The first seven digits and the subject of each commit that the output lists."""
    found = _LONG.findall(output) or _JUJUTSU.findall(output) or _ONE_LINE.findall(output)
    return [(name[:7], " ".join(map(str.strip, text.strip().split("\n")))) for name, text in found]


def dated_commits(output: str) -> dict[str, tuple[str, datetime]]:
    """The author and date of each commit in a long listing."""
    found = {}
    for name, author, date in _DATED.findall(output):
        try:
            found[name[:7]] = author.strip(), datetime.strptime(date, "%a %b %d %H:%M:%S %Y %z")
        except ValueError:
            continue  # another of git's date formats
    return found


def is_cut(subject: str) -> bool:
    return subject.endswith(("...", "…"))


def fits(shown: str, subject: str) -> bool:
    """Whether a listing could show the subject so: whole, cut short, or with a hook's trailer."""
    if is_cut(shown) and subject.startswith(shown.rstrip(".…")):
        return True
    return shown == subject or has_trailer(shown, subject)


def has_trailer(shown: str, subject: str) -> bool:
    rest = shown.removeprefix(subject)
    return rest != shown and re.fullmatch(r" \w+(-\w+)+: .+", rest) is not None


def find_listing(event: Bash) -> Listing | None:
    if not re.search(r"\b(log|show|stash)\b", event.command):
        return None
    branch = "" if event.branch == "HEAD" else event.branch
    parts = parse(event.command).parts
    listers = [number for number, part in enumerate(parts) if _lists(part)]
    if not listers:
        stashed = _STASHED.search(event.output)
        here = all(part.cwd == "" and "-C" not in part.argv for part in parts)
        return Listing((stashed[1][:7],), event.cwd, branch) if stashed and here else None
    part = parts[listers[0]]
    filters = (p for p in parts[listers[0] + 1 :][:1] if p.piped_in)
    if (
        len(listers) > 1
        or part.cwd is None
        or any(p.program not in ("head", "cat") for p in filters)
    ):
        return None
    if (folder := _folder_listed(part)) is None:
        return None
    output = re.sub(r"(?m)^(HEAD is now at|.* WIP on) .*", "", event.output)
    if "--graph" in part.argv:
        output = re.sub(r"(?m)^(?:[*|\\/] )+(?=commit |\w+: |$| {4})", "", output)
    ids = tuple(dict.fromkeys(short for short, _ in listed_commits(output)))
    return Listing(ids, place_of(event, part, folder), branch) if ids else None


def committed_in(event: Bash) -> str:
    """The folder in which the command made its last commit; empty if that is not known."""
    for part in reversed(parse(event.command).parts):
        if (call := git_call(part)) and call.subcommand == "commit":
            return "" if part.cwd is None else place_of(event, part, call.directory)
    return event.cwd


def hides_message(event: Bash) -> bool:
    """Whether the command commits under a message that it does not spell out."""
    for part in parse(event.command).parts if "commit" in event.command else ():
        if (call := git_call(part)) and call.subcommand == "commit":
            given = split(call.args, "-m --message", clusters=True)
            if not (message_of(given, part, event.command) or given.has("--no-edit")):
                return True
    return False


def _lists(part: Part) -> bool:
    if call := git_call(part):
        return call.subcommand in ("log", "show", "reflog", "cherry", "rev-list")
    return part.program == "jj" and "log" in part.argv


def _folder_listed(part: Part) -> str | None:
    """Where the part lists commits from HEAD down; None if it picks some, or rewords them."""
    call = git_call(part)
    if call is None:
        given = split(part.argv[1:], "-R --repository -r -n --limit")
        plain = among(given, names("-R --repository -r -n --limit --no-pager"))
        whole = given.operands == ("log",) and set(given.values("-r")) <= {"::@", "..@"}
        return "".join(given.values("-R --repository")) if plain and whole else None
    given = split([w for w in call.args if not re.fullmatch(r"-n?\d+", w)], "-n --max-count")
    plain = among(given, _LEAVES_NONE_OUT) and call.subcommand in ("log", "show")
    from_head = all(re.fullmatch(r"HEAD|[\w/~@{}-]+\.\.(HEAD)?", w) for w in given.operands)
    readable = all(map(_FORMATS.fullmatch, given.values("--format --pretty")))
    return call.directory if plain and from_head and readable else None
