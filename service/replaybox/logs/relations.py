"""Other names of a project: those that it had before a rename, and those that links give it."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence

from replaybox.core.patterns import regex
from replaybox.logs.entries import Log, LogEntry, Relation
from replaybox.logs.events import Transfer
from replaybox.logs.paths import Roots, home_of, sandbox_path
from replaybox.logs.powershell import read_command

MAY_RELATE = regex(r"\b(?:mv|ln|readlink|realpath|pwd|ls +-\w*l\w*|ll)\b")
CLIENT_WORKTREE = regex(r"(.*)/\.claude/worktrees/([^/]+)")
_MOVES = regex(r"""(?:^|[;&\n])\s*(?:cd|pushd)\s+("[^"]*"|'[^']*'|[^\s;&|]+)""")
_ARROW = regex(r"^l[-rwx]{9}.* (?:\d\d:\d\d|\d{4}) (.+?)@? -> (.+)$", re.MULTILINE)
MAX_ROUNDS = 4  # of names that lead to further names
_LONGEST = 2000


def folder_after(command: str, cwd: str) -> str:
    for move in _MOVES.findall(command.partition("<<")[0]):
        cwd = _place(move.strip("\"'"), cwd)
    return cwd


def of_call(call: LogEntry, command: str, output: str) -> Iterator[Relation]:
    """The moves and links that a command which succeeded made or showed."""
    if call.kind != "PowerShell":
        yield from _of_bash(command, call.cwd, output, call.time)
        return
    for effect in read_command(command, call.cwd, sandbox_path).effects:
        if isinstance(effect, Transfer) and not effect.copies:
            yield Relation("move", effect.path, effect.to, call.time)


def _of_bash(command: str, cwd: str, output: str, time: float) -> Iterator[Relation]:
    printed = [line for line in output.split("\n")[:50] if line.startswith("/")]
    asked: list[str] = []  # what each printed path resolves; empty where that is no link
    listed: list[str] = []
    for program, *words in _split(command):
        paths = [_place(word, cwd) for word in words if not word.startswith("-")]
        flags = "".join(word for word in words if word.startswith("-"))
        if program == "cd" and paths:
            cwd = paths[0]
        elif program == "mv" and len(paths) == 2:
            yield Relation("move", paths[0], paths[1], time)
            yield Relation("move", paths[0], f"{paths[1]}/{posixpath.basename(paths[0])}", time)
        elif program == "ln" and "s" in flags and len(paths) == 2:
            target = next(word for word in words if not word.startswith("-"))
            link = paths[1]
            if words[-1].endswith(("/", ".")) or link == home_of(link):
                link += f"/{posixpath.basename(paths[0])}"
            yield Relation("link", link, _place(target, posixpath.dirname(link)), time)
        elif program in ("readlink", "realpath"):
            asked += paths
        elif program == "pwd":
            asked.append(cwd if "P" in flags else "")
        elif program in ("ls", "ll"):
            listed += paths or [cwd]
    if len(asked) == len(printed):
        for link, target in zip(asked, printed, strict=True):
            if link:
                yield Relation("link", link, sandbox_path(target.strip()), time)
    for name, target in _ARROW.findall(output) if listed and " -> " in output else ():
        if (link := _place(name, cwd)) not in listed:
            if len(listed) > 1:
                continue
            link = _place(name, listed[0])
        yield Relation("link", link, _place(target, posixpath.dirname(link)), time)


def widen(project: Roots, logs: Sequence[Log], *, all_read: bool = True) -> Roots | None:
    """The project with the other names that the logs prove; None if they prove no more.

    Unless the logs are `all_read`, whatever was moved to the project may have been worked in.
    """
    relations = [one for log in logs for one in log.relations if one.old != one.new]
    aliases, former, sources = dict(project.aliases), dict(project.former), set(project.sources)
    moved = {one.old for one in relations if one.kind == "move"}
    targets: dict[str, set[str]] = {}
    for one in relations:
        if one.kind == "link":
            targets.setdefault(one.old, set()).add(one.new)
    for root in project.spellings:
        if found := CLIENT_WORKTREE.fullmatch(root):
            sources.add(found[1])
        for link, (target, *others) in targets.items():
            if not others and link not in moved:
                for one_name, other in ((link, target), (target, link)):
                    if _within(root, one_name):
                        alias = other + root[len(one_name) :]
                        if not project.holds(alias) and not _within(root, alias):
                            aliases.setdefault(alias, root)
        for one in relations:
            if one.kind == "move" and _within(root, one.new):
                old = one.old + root[len(one.new) :]
                if project.holds(old) or _within(root, old):
                    continue
                # Onto a folder that was in use, it is no rename, though the files may count.
                was_used = _worked_in(logs, old, one.time)
                if was_used and not _worked_in(logs, root, one.time):
                    former[old] = one.time
                elif was_used or not all_read:
                    sources.add(old)
    if (aliases, former, sources) == (project.aliases, project.former, project.sources):
        return None
    return Roots(project.given, aliases, former, sources)


def _worked_in(logs: Sequence[Log], folder: str, before: float) -> bool:
    return any(
        time < before and _within(place, folder)
        for log in logs
        for place, time in log.first_use.items()
    )


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder}/")


def _place(word: str, cwd: str) -> str:
    word = re.sub(r"^(?:\$PWD\b|\$\{PWD\}|\$\(pwd\))", ".", word)
    return sandbox_path(re.sub(r"^\$\{?HOME\}?", "~", word), cwd)


def _split(command: str) -> Iterator[list[str]]:
    text = re.sub(r"\d?>[>&]? ?\S+", "", command.partition("<<")[0][:_LONGEST])
    for piece in re.split(r"[;&|\n]+", text):
        try:
            words = shlex.split(piece) if re.search(r"""["'\\]""", piece) else piece.split()
        except ValueError:
            continue
        if words := words[1:] if words[:1] == ["sudo"] else words:
            yield words
