"""The rule classifier. It rules out only what is plainly useless: when unsure, it executes."""

import re
from functools import lru_cache
from typing import Literal

import msgspec

from replaybox.logs.events import Bash, Status
from replaybox.shell.readers import read_only, serves
from replaybox.shell.syntax import Part, git_call, parse


class Decision(msgspec.Struct, frozen=True, gc=False):
    action: Literal["execute", "skip", "check"]
    reason: str
    source: Literal["rule", "override", "model"] = "rule"
    command: str | None = None  # a substring to run instead of the whole
    effectful: bool = False  # skipped, though it ran and could have changed files


def classify(event: Bash) -> Decision:
    if event.status is Status.DENIED:
        return Decision("skip", "it was denied and never ran")
    command = event.script or event.command
    judge = _judge if len(command) > 1000 else _judge_again
    return judge(command, event.status is Status.UNKNOWN)


def _judge(command: str, unanswered: bool) -> Decision:
    script = parse(command)
    if not script.understood:
        return Decision("execute", "its syntax is unusual, so it may change files")
    serving = False
    for part in script.parts:
        # A server's own log in the temporary folder is no work to recover.
        if serves(part) and all(path.startswith("/tmp/") for path in part.writes):
            serving = True
        elif not read_only(part):
            return Decision("execute", _why(part))
    if serving:
        return Decision("skip", "it only serves, watches or stops a process")
    if unanswered:
        return Decision("skip", "it only reads, and has no result to check")
    return Decision("check", "it only reads")


_judge_again = lru_cache(maxsize=4096)(_judge)


def _why(part: Part) -> str:
    if part.writes:
        return "it redirects output to a file"
    if call := git_call(part):
        name = call.subcommand if re.fullmatch(r"[a-z-]{1,20}", call.subcommand) else "command"
        return f"git {name} may change the repository"
    plain = re.fullmatch(r"[\w.+-]{1,40}", part.program)
    return f"{part.program if plain else 'it'} may change files"
