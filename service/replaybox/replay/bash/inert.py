"""Works out, without a process, how a command ends that only calls what the sandbox lacks.

Most logged commands are of that kind: tests, builds, `gh`, `ssh`. This mirrors the image's
`standin`, `soften` and `by-path`, and leaves to the sandbox whatever it is not sure of.
"""

import json
import posixpath
import shlex

from replaybox.core.execution import Outcome
from replaybox.core.objects import bytes_of
from replaybox.replay.state.attempt import AttemptOptions
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.chain import Link, chain_of
from replaybox.shell.readers import read_only
from replaybox.shell.words import names, split

_MAX_DEPTH = 5  # of package scripts that call each other
_SUCCEEDS = names("true : sleep wait export")
# Each with the options that take a value, and how many operands it has before any file.
_FILTERS = {
    "head": ("-n -c", 0),
    "tail": ("-n -c", 0),
    "cat": ("", 0),
    "sort": ("-k -t", 0),
    "uniq": ("", 0),
    "cut": ("-d -f -c", 0),
    "wc": ("", 0),
    "tr": ("", 2),
    "sed": ("", 1),
    "jq": ("", 1),
    "grep": ("-A -B -C -m", 1),
}
_LEADS_ELSEWHERE = names("sudo gsed ggrep gfind gtimeout source")
_RUNS_PYTHON = names("uv poetry pipenv pdm")
_PACKAGE_MANAGERS = names("npm pnpm yarn bun")


class _UnsureError(Exception):
    pass


def foresee(context: ReplayContext, text: str, cwd: str, options: AttemptOptions) -> Outcome | None:
    """What the sandbox would answer; None if only it can tell."""
    run = _Run(context, options)
    try:
        status = run.script(text, cwd, "", 0)
    except _UnsureError:
        return None
    return Outcome(status, bytes_of(run.output), {}, bytes_of(run.notes))


def does_nothing(context: ReplayContext, program: str) -> bool:
    """Whether a call of this name can only reach a stand-in that runs nothing in turn."""
    launches = program in _LEADS_ELSEWHERE | _RUNS_PYTHON | _PACKAGE_MANAGERS
    return not (launches or "/" in program or context.image.has(program))


class _Run:
    def __init__(self, context: ReplayContext, options: AttemptOptions) -> None:
        self._context, self._options = context, options
        self._folders: tuple[str, ...] = ()
        self.output = self.notes = ""

    def script(self, text: str, start: str, sink: str, depth: int) -> int:
        chain = chain_of(text)
        if chain is None:
            raise _UnsureError
        self._folders += chain.folders
        status, skipping = 0, False
        for link in chain.links:
            if link.part.cwd is None:
                raise _UnsureError
            cwd = posixpath.normpath(posixpath.join(start, link.part.cwd))
            if self._context.space.kind(cwd) != "dir" or (skipping and link.part.program == "cd"):
                raise _UnsureError
            if not skipping:
                into = "" if link.silenced else "pipe:[0]" if link.joint == "|" else sink
                status = self._call(link, cwd, into, status, depth)
            if link.joint == "&":
                status = 0
            if link.joint != "|":
                skipping = link.joint == ("&&" if status else "||")
        return status

    def _call(self, link: Link, cwd: str, sink: str, status: int, depth: int) -> int:
        words = link.words
        if not words or words[0] in _SUCCEEDS:
            return 0
        if words[0] == "cd" and len(words) == 2:
            if self._context.space.kind(posixpath.normpath(posixpath.join(cwd, words[1]))) == "dir":
                return 0
        elif words[0] == "echo":
            text = " ".join(words[1:]).replace("$?", str(status))
            if not sink and "\\" not in text and words[1:2] not in (("-n",), ("-e",)):
                self.output += "" if link.silenced else f"{text}\n"
                return 0
        elif words[0] in _FILTERS:
            return self._softened(words, cwd, sink, self._filter(link))
        elif self._is_absent(words[0], cwd):
            status = self._stand_in(words, cwd, sink, depth)
            return status if "/" in words[0] else self._softened(words, cwd, sink, status, depth)
        raise _UnsureError

    def _filter(self, link: Link) -> int:
        """The status of a filter that gets no input, since nothing here prints into a pipe."""
        program, args = link.words[0], link.words[1:]
        valued, most = _FILTERS[program]
        given = split(args, valued, clusters=True)
        if not link.part.piped_in or not read_only(link.part) or len(given.operands) > most:
            raise _UnsureError
        if program == "wc" or (program == "grep" and given.has("-c --count")):
            if link.joint == "|":
                raise _UnsureError
            self.output += "0\n"
        if program in ("grep", "jq") and given.has("-r -R -e -f" if program == "grep" else "-e -n"):
            raise _UnsureError
        return 1 if program == "grep" else 0

    def _is_absent(self, program: str, cwd: str) -> bool:
        image = self._context.image
        if "/" not in program:
            return program not in _LEADS_ELSEWHERE and not image.has(program, self._folders)
        folder, name = posixpath.split(posixpath.normpath(posixpath.join(cwd, program)))
        if image.has(name):
            return False
        if self._context.inside(folder):
            return self._context.space.kind(self._context.space.resolve(f"{folder}/{name}")) is None
        return not image.holds(folder, name)

    def _softened(
        self, words: tuple[str, ...], cwd: str, sink: str, status: int, depth: int = 0
    ) -> int:
        if status and words[0] in self._options.soft:
            return self._stand_in(words, cwd, sink, depth, "failed")
        return status

    def _stand_in(
        self, words: tuple[str, ...], cwd: str, sink: str, depth: int, kind: str = "absent"
    ) -> int:
        fails = " ".join(words) in self._options.failing
        if words[0] in _RUNS_PYTHON and words[1:2] == ("run",):
            if any(word in ("python", "python3") or word.endswith(".py") for word in words[2:3]):
                raise _UnsureError
        if words[0] in _PACKAGE_MANAGERS and not fails and depth < _MAX_DEPTH:
            if body := self._package_script(words, cwd):
                self._note("script", cwd, "", words)
                return self.script(body, cwd, sink, depth + 1)
        self._note(kind, cwd, sink, words)
        return self._options.status if fails else 0

    def _package_script(self, words: tuple[str, ...], cwd: str) -> str:
        """The script of package.json that the call runs, with its arguments."""
        program, verb, rest = words[0], "".join(words[1:2]), words[1:]
        if verb in ("run", "run-script"):
            rest = words[2:]
        elif (
            verb not in ("test", "start")
            if program == "npm"
            else verb in ("install", "add", "remove")
            or (program == "bun" and verb in ("test", "build"))
        ):
            return ""
        data = self._context.space.read(self._context.space.resolve(f"{cwd}/package.json"))
        if data is None or not rest:
            return ""
        try:
            body = json.loads(data).get("scripts", {}).get(rest[0])
        except (ValueError, AttributeError, RecursionError):
            raise _UnsureError from None
        if not body or not isinstance(body, str):
            return ""
        return f"{body} {shlex.join(rest[2:] if rest[1:2] == ('--',) else rest[1:])}"

    def _note(self, kind: str, cwd: str, sink: str, words: tuple[str, ...]) -> None:
        self.notes += "\x1f".join((kind, cwd, sink, *words)) + "\x1e"
