"""Carries out the model's tool calls, all of them inside the sandbox.

The client only ever names the next action. A tool that is not known here is refused, so nothing
that the model asks for has a way to this machine.
"""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

from replaybox.client import Ran, Workplace
from replaybox.core.execution import NOTES
from replaybox.core.patterns import regex
from replaybox.core.programs import PACKAGE_OF

FILE_TOOLS = ("Read", "Write", "Edit", "MultiEdit", "NotebookEdit", "Glob", "Grep")
_PLANNING_TOOLS = ("TodoWrite", "TaskCreate", "TaskUpdate")
_DEFAULT_SECONDS, _MOST_SECONDS = 120.0, 600.0  # as in the client
_MOST_CHARACTERS = 30_000
_MOST_READ = 100_000
# $1 is the folder, and the command comes on standard input, since an argument holds only 128 KiB.
_SHELL = f"""
command_not_found_handle() {{
    printf 'M%s\\0' "$1" >>{NOTES}; echo "bash: $1: command not found" >&2; return 127
}}
export -f command_not_found_handle
export GIT_EDITOR=true
cd -- "$1" 2>/dev/null; shift
trap 'printf "D%s\\0" "$PWD" >>{NOTES}' EXIT
replaybox_command=$(cat); exec </dev/null
eval "$replaybox_command"
"""
# How sh, make, env, xargs, Python and Node say that something is not installed.
_NOT_INSTALLED = regex(
    r"(?m): (?:line )?\d+: (\S+): (?:not found|No such file or directory)$"
    r"|^(?:make\S*|\S*env|xargs|timeout):.*? \W?([\w./+-]+)\W?: No such file or directory$"
    r"|No module named '?([\w.]+)|Cannot find (?:module|package) '([^./'][^']*)'"
)


@dataclass(frozen=True)
class Result:
    text: str
    failed: bool = False
    missing: tuple[str, ...] = ()  # programs that the sandbox lacks
    refused: bool = False  # the tool is not one that can be carried out


@dataclass(frozen=True)
class Verification:
    command: str
    exit_code: int
    output: str
    missing: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """A pipe or an `|| true` can hide that the program which checks never ran."""
        return self.exit_code == 0 and not self.missing


class Hands:
    def __init__(self, place: Workplace, cwd: str, skills: Mapping[str, str]) -> None:
        self._place, self._cwd, self._skills = place, cwd or place.root, skills
        self._file_tools = files(__package__).joinpath("file_tools.py").read_text("utf-8")

    def carry_out(self, tool: str, given: Mapping[str, Any], seconds: float) -> Result:
        """Takes `seconds` at most."""
        if tool == "Bash":
            return self._bash(given, seconds)
        if tool in FILE_TOOLS:
            argv = ["/usr/bin/python3", "-I", "-c", self._file_tools]
            stdin = json.dumps([tool, given, self._cwd]).encode()
            ran = self._place.run(argv, stdin=stdin, timeout=min(seconds, _DEFAULT_SECONDS))
            return Result(_shortened(_said(ran), _MOST_READ), failed=ran.exit_code != 0)
        if tool in _PLANNING_TOOLS:
            return Result("Noted.")
        if tool == "Skill" and (text := self._skills.get(str(given.get("skill")).lstrip("/"))):
            return Result(text.replace("$ARGUMENTS", str(given.get("args", ""))))
        usable = "Use Bash, Read, Write and Edit, which have no network."
        return Result(f"{tool} is not available here. {usable}", failed=True, refused=True)

    def verify(self, command: str) -> Verification:
        ran, missing, _ = self._shell(command, self._place.root, None)
        return Verification(command, ran.exit_code, _said(ran), missing)

    def _bash(self, given: Mapping[str, Any], most: float) -> Result:
        command, asked = given.get("command"), given.get("timeout")
        if not isinstance(command, str):
            return Result("The parameter 'command' is missing.", failed=True)
        seconds = asked / 1000 if isinstance(asked, int | float) and asked > 0 else _DEFAULT_SECONDS
        seconds = max(min(seconds, _MOST_SECONDS, most), 0.001)
        ran, missing, self._cwd = self._shell(command, self._cwd, seconds)
        lines = [f"Exit code {ran.exit_code}"] if ran.exit_code else []
        lines.append(_shortened(_said(ran), _MOST_CHARACTERS))
        if given.get("run_in_background"):
            lines.append("Nothing can run in the background here, so this ran to its end.")
        text = "\n".join(filter(None, lines)) or "(Bash completed with no output)"
        return Result(text, ran.exit_code != 0, missing)

    def _shell(
        self, command: str, cwd: str, seconds: float | None
    ) -> tuple[Ran, tuple[str, ...], str]:
        """Also what it found missing, and the folder that it ended in."""
        stdin, wanted = command.encode(errors="replace"), set(re.findall(r"[\w-]+", command))
        ran = self._place.run(
            ["bash", "-c", _SHELL, "bash", cwd],
            stdin=stdin,
            timeout=seconds,
            programs=sorted(wanted & PACKAGE_OF.keys()),
        )
        notes = os.fsdecode(ran.notes).split("\0")
        missing = [note[1:] for note in notes if note.startswith("M")]
        if ran.exit_code:
            missing += map("".join, _NOT_INSTALLED.findall(_said(ran)[-10_000:]))
        ended = next((note[1:] for note in notes if note.startswith("D")), cwd)
        inside = f"{ended}/".startswith(f"{self._place.root}/")
        return ran, tuple(dict.fromkeys(missing)), ended if inside else self._place.root


def _said(ran: Ran) -> str:
    output = ran.output.decode(errors="replace").rstrip("\n")
    return f"{output}\nStopped: {ran.reason}.".lstrip("\n") if ran.reason else output


def _shortened(text: str, most: int) -> str:
    if len(text) <= most:
        return text
    return f"{text[: most // 2]}\n[{len(text) - most} characters left out]\n{text[-most // 2 :]}"
