"""Reading an argument vector: options, operands and the wrappers around a program."""

import posixpath
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from replaybox.core.patterns import regex


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


class Arguments(NamedTuple):
    options: tuple[tuple[str, str], ...]  # name and value, which may be empty
    operands: tuple[str, ...]

    def has(self, wanted: str) -> bool:
        """Whether any of these space-separated options is given."""
        return bool(self.values(wanted))

    def values(self, wanted: str) -> list[str]:
        choices = wanted.split()
        return [value for name, value in self.options if name in choices]


def split(
    args: Sequence[str], valued: str = "", *, clusters: bool = False, stop: bool = False
) -> Arguments:
    """Sort words into options and operands.

    `valued` lists the options that take a value. With `clusters`, `-ab` is `-a -b`. With `stop`,
    the first operand ends the options.
    """
    takes = valued.split()
    options: list[tuple[str, str]] = []
    operands: list[str] = []
    words = iter(args)
    for word in words:
        if word == "--":
            operands.extend(words)
        elif word == "-" or not word.startswith("-"):
            operands.append(word)
            if stop:
                operands.extend(words)
        elif word.startswith("--") or not clusters:
            name, equals, value = word.partition("=")
            options.append((name, next(words, "") if name in takes and not equals else value))
        else:
            for end, letter in enumerate(word[1:], 2):
                if f"-{letter}" in takes:
                    options.append((f"-{letter}", word[end:] or next(words, "")))
                    break
                options.append((f"-{letter}", ""))
    return Arguments(tuple(options), tuple(operands))


def among(options: Arguments, allowed: Collection[str]) -> bool:
    return all(name in allowed for name, _ in options.options)


def move(cwd: str | None, to: str) -> str | None:
    """Where `cd to` leads. The start directory is the empty string."""
    if cwd is None and not to.startswith("/"):
        return None
    path = posixpath.normpath(posixpath.join(cwd or "", to))
    return "" if path == "." else path


# Programs that run the rest of their words, and their options that take a value.
_WRAPPERS = {
    "builtin": "",
    "caffeinate": "-t -w",
    "command": "",
    "env": "-u --unset -C --chdir",
    "exec": "-a",
    "gtimeout": "-s --signal -k --kill-after",
    "nice": "-n --adjustment",
    "noglob": "",
    "nohup": "",
    "setsid": "",
    "stdbuf": "-i -o -e",
    "sudo": "-u --user -g --group -p --prompt -D --chdir",
    "time": "-f --format -o --output",
    "timeout": "-s --signal -k --kill-after",
    "xargs": "-I -J -n -P -L -d -s -a -E --max-args --max-procs --delimiter --arg-file",
}
# Any other program in front of `git` and one of its everyday subcommands is taken for a proxy.
_PROXIED = names("""
    add branch checkout cherry-pick commit diff fetch log merge mv pull push rebase reset restore
    revert rm show stash status switch tag worktree
""")
_NOT_PROXIES = names("""
    echo printf man tldr help info which whereis type grep egrep rg ag ls cat cp mv rm mkdir touch
    git jj sl gh ssh mosh for in do then else elif if while until eval watch
""")
_ASSIGNMENT = regex(r"[A-Za-z_]\w*=")


class Peeled(NamedTuple):
    argv: tuple[str, ...]
    directories: tuple[str, ...]  # entered on the way, in order
    writes: tuple[str, ...]
    fed: bool  # xargs adds words that are not known
    placeholder: str  # which stands for them
    proxy: str = ""  # it stands in front of git, and may filter its output


def peel(words: Sequence[str]) -> Peeled:
    """The program that the wrappers at the front of `words` run in the end."""
    argv = tuple(words)
    directories: list[str] = []
    writes: list[str] = []
    fed, placeholder = False, ""
    while argv and (wrapper := posixpath.basename(argv[0])) in _WRAPPERS:
        given = split(argv[1:], _WRAPPERS[wrapper], clusters=True, stop=True)
        rest = given.operands[1:] if wrapper.endswith("timeout") else given.operands
        while rest and (_ASSIGNMENT.match(rest[0]) or rest[0] == "-"):
            rest = rest[1:]
        looks_up = wrapper == "command" and given.has("-v -V")
        if not rest or looks_up or (wrapper == "env" and given.has("-S --split-string")):
            break
        if wrapper in ("env", "sudo"):
            directories += given.values("-C -D --chdir")
        elif wrapper == "time":
            writes += given.values("-o --output")
        elif wrapper == "xargs":
            fed, placeholder = True, "".join(given.values("-I -J")[:1])
        argv = rest
    proxy = argv[0] if _is_proxied(argv) else ""
    argv = argv[1:] if proxy else argv
    return Peeled(argv, tuple(directories), tuple(writes), fed, placeholder, proxy)


def _is_proxied(argv: Sequence[str]) -> bool:
    if len(argv) < 3 or argv[1] != "git" or argv[0] in _NOT_PROXIES:
        return False
    call = split_git(argv[2:])
    return bool(call and call.subcommand in _PROXIED and re.fullmatch(r"\w[\w-]*", argv[0]))


class GitCall(NamedTuple):
    subcommand: str
    args: tuple[str, ...]
    directory: str = ""  # from -C
    settings: tuple[str, ...] = ()  # from -c, as key=value


def split_git(args: Sequence[str]) -> GitCall | None:
    valued = "-C -c --git-dir --work-tree --namespace --config-env --attr-source"
    given = split(args, valued, stop=True)
    if not given.operands:
        return None
    directory = posixpath.join("", *given.values("-C"))
    return GitCall(given.operands[0], given.operands[1:], directory, tuple(given.values("-c")))
