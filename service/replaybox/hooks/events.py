"""Answers one of Claude Code's events."""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from replaybox.recorder import snapshots
from replaybox.recorder.snapshots import Reason, RecorderError
from replaybox.recorder.values import within


def handle(event: str, home: Path, flags: Sequence[str], *, guard: bool) -> None:
    """Reads the event from stdin. `flags` are those of `archive sync`."""
    given: dict[str, Any] = {}
    with suppress(ValueError, TypeError, RecursionError):
        given = dict(json.loads(sys.stdin.buffer.read()))
    cwd = os.path.realpath(str(given["cwd"])) if given.get("cwd") else ""
    projects, call_id = _projects(home, cwd), str(given.get("tool_use_id") or "")
    if event == "PreToolUse":
        if projects and (command := given.get("tool_input", {}).get("command")):
            _before(home, command, cwd, projects, call_id, guard=guard)
        return

    from replaybox.hooks import background, health

    state = background.state_of(home, flags)
    if event == "SessionStart":
        news = [line for root in projects for line in health.news(home, root)]
        if error := background.last_sync(state)[1]:
            news.append(f"The last sync of the archive failed: {error}")
        if news:
            _say({"systemMessage": _signed(news)})
        background.fork()
    background.detach()
    for root in projects:
        take = partial(_take, home, root, "start" if event == "SessionStart" else "work")
        with suppress(OSError):
            background.in_turn(background.state_of(home, [root]), take, call_id)
    background.sync(state, flags)


def _projects(home: Path, cwd: str) -> list[str]:
    """Where the session started, and the repository or added folder that it has moved to."""
    if not cwd:
        return []
    start = os.path.realpath(os.environ.get("CLAUDE_PROJECT_DIR") or cwd)
    try:
        first, now = (snapshots.project_of(home, folder) for folder in (start, cwd))
    except (RecorderError, OSError):  # taking the snapshot meets this again, and reports it
        return [start]
    own = os.path.lexists(f"{now}/.git") or not within(now, first)
    return [first, now] if own and now != first else [first]


def _take(home: Path, root: str, reason: Reason, call_id: str) -> None:
    with suppress(RecorderError):  # the recorder has noted it
        snapshots.take(home, root, reason, call_id)


def _before(
    home: Path, command: str, cwd: str, projects: Sequence[str], call_id: str, *, guard: bool
) -> None:
    from replaybox.hooks.guard import before

    try:
        question = before(home, command, cwd, projects, call_id, guard=guard)
    except Exception as error:
        _say({"systemMessage": _signed([f"This command could not be checked: {error!r}"])})
        return
    if question:
        answer = {"hookEventName": "PreToolUse", "permissionDecision": "ask"}
        answer["permissionDecisionReason"] = _signed(question.split("\n"))
        _say({"hookSpecificOutput": answer})


def _signed(lines: Sequence[str]) -> str:
    """Names of files and branches are in it, and it is shown in a terminal."""
    plain = ("".join(c if c.isprintable() else " " for c in line) for line in lines)
    return "replaybox: " + "\n".join(plain)


def _say(answer: dict[str, Any]) -> None:
    print(json.dumps(answer), flush=True)
