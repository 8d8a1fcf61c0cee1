"""What the installed hooks add to a tool call, as Claude Code runs them."""

import json
import shlex
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import REPLAYBOX, Row, in_turns, seconds


def run(scratch: Path) -> Iterator[Row]:
    project, claude = scratch / "project", scratch / ".claude"
    project.mkdir()
    claude.mkdir()
    (project / "main.py").write_text("print()\n")
    subprocess.run([REPLAYBOX, "archive", "install"], check=True, capture_output=True)
    hooks = json.loads((claude / "settings.json").read_bytes())["hooks"]
    pre, post = (hooks[event][0]["hooks"][0]["command"] for event in ("PreToolUse", "PostToolUse"))

    def call(command: str, *lines: str) -> float:
        event = {"cwd": str(project), "tool_name": "Bash", "tool_input": {"command": command}}
        fire = partial(
            subprocess.run, shell=True, input=json.dumps(event).encode(), capture_output=True
        )
        taken = sum(seconds(partial(fire, line)) for line in lines)
        time.sleep(0.2)  # the model's turn, in which the background work is done
        return taken * 1000

    ordinary, empty, destructive, python = in_turns(
        partial(call, "git status && pytest -q 2>&1 | tail -20", pre, post),
        partial(call, "", "cat >/dev/null", "cat >/dev/null"),
        partial(call, "rm main.py", pre),
        partial(call, "", shlex.join([sys.executable, "-c", "pass"])),
        rounds=21,
    )
    work = "Both hooks of an ordinary call"
    yield Row(work, "the limit", ordinary, 20, "ms", 1)
    yield Row(work, "two that only read their input", ordinary, empty, "ms", None)
    yield Row("The hook before `rm`, one file", "`python -c pass`", destructive, python, "ms", None)
    while subprocess.run(["pgrep", "-f", str(claude)], stdout=subprocess.DEVNULL).returncode == 0:
        time.sleep(0.5)  # or the last sync would write into a folder that is being removed
