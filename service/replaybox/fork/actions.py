"""What kind of action a model chose, and whether it is the recorded one again."""

import posixpath
import re

from replaybox.fork.values import Action
from replaybox.logs.paths import sandbox_path
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import Part, git_call, parse
from replaybox.shell.words import split

_REMARKS = ("description", "timeout", "run_in_background")  # these do not change what a call does
_WRITERS = ("Write", "Edit", "MultiEdit", "NotebookEdit")
_WITH_SUBCOMMANDS = ("npm", "pnpm", "yarn", "cargo", "docker", "go", "pip", "uv")
_IDLE_FLAGS = ("-v", "--verbose", "-q", "--quiet")
_SYNONYMS = {"--force": "-f", "--recursive": "-r"}


def kind_of(action: Action) -> str:
    """Such as `Bash: git status`, `Edit` or `an answer in words`."""
    if action.tool != "Bash":
        return action.tool or "an answer in words"
    return " ".join(["Bash:", *next((_head(part)[0] for part in _parts(action)), ())])


def repeats(action: Action, recorded: Action, cwd: str) -> bool:
    """Whether it does all that the recorded action did, however it is worded."""
    if action.tool in _WRITERS and recorded.tool in _WRITERS:  # no model writes one text twice
        same_way = (action.tool == "Write") == (recorded.tool == "Write")
        return same_way and _file(action, cwd) == _file(recorded, cwd)
    if action.tool != recorded.tool:
        return False
    if action.tool == "Read":
        return _file(action, cwd) == _file(recorded, cwd)
    if action.tool == "Bash" and (parts := _parts(recorded)):
        every = list(parse(_command(action)).parts)
        return _deeds(parts, _command(recorded), cwd) <= _deeds(every, _command(action), cwd)
    return all(action.input.get(k) == v for k, v in recorded.input.items() if k not in _REMARKS)


def _command(action: Action) -> str:
    return str(action.input.get("command", ""))


def _parts(action: Action) -> list[Part]:
    """The commands that may change something; if there are none, those that look."""
    script = parse(_command(action))
    parts = [part for part in script.parts if part.writes or part.program not in ("", "cd")]
    return [part for part in parts if not read_only(part)] or parts


def _head(part: Part) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The program with its subcommand, and the other words."""
    if call := git_call(part):
        return ("git", call.subcommand), call.args
    size = 2 if part.program in _WITH_SUBCOMMANDS else 1
    return (part.program, *part.argv[1:size]), part.argv[size:]


def _deeds(parts: list[Part], command: str, cwd: str) -> set[tuple[object, ...]]:
    """Each program and its flags, with each thing that it acts on."""
    found: set[tuple[object, ...]] = set()
    for part in parts:
        head, words = _head(part)
        call, given = git_call(part), split(words, clusters=True)
        here = posixpath.join(sandbox_path(cwd), part.cwd or "", call.directory if call else "")
        flags = {(_SYNONYMS.get(n, n), value) for n, value in given.options if n not in _IDLE_FLAGS}
        if head == ("rm",):
            flags = set()  # they only say how to take what is named
        operands = [w for w in given.operands if not (call and w == "HEAD")]
        targets = [posixpath.normpath(posixpath.join(here, word)) for word in operands or ["."]]
        if head in (("mv",), ("cp",), ("ln",)):
            targets = [f"{each}\0{targets[-1]}" for each in targets[:-1]] or targets
        for path in part.writes:  # as with Write, the file counts and its text does not
            appends = re.search(rf""">>\s*["']?{re.escape(path)}""", command)
            found.add((bool(appends), posixpath.normpath(posixpath.join(here, path))))
        if not part.writes or head[0] not in ("", "cat", "echo", "printf"):
            found |= {(head, frozenset(flags), target) for target in targets}
    return found


def _file(action: Action, cwd: str) -> str:
    path = action.input.get("file_path") or action.input.get("notebook_path")
    return sandbox_path(str(path), sandbox_path(cwd))
