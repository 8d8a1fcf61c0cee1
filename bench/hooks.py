"""What the installed hooks add to a tool call, as Claude Code runs them."""

import json
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import REPLAYBOX, Row, in_turns, seconds

_BUDGET = 0.020


def run(scratch: Path) -> Iterator[Row]:
    project, claude = scratch / "project", scratch / ".claude"
    project.mkdir()
    claude.mkdir()
    (project / "main.py").write_text("print()\n")
    subprocess.run([REPLAYBOX, "archive", "install"], check=True, capture_output=True)
    hooks = json.loads((claude / "settings.json").read_bytes())["hooks"]

    def call(command: str, *events: str) -> float:
        event = {"cwd": str(project), "tool_name": "Bash", "tool_input": {"command": command}}
        fire = partial(
            subprocess.run, shell=True, input=json.dumps(event).encode(), capture_output=True
        )
        taken = sum(seconds(partial(fire, hooks[e][0]["hooks"][0]["command"])) for e in events)
        time.sleep(0.3)  # the model's turn, in which the background work is done
        return taken

    ordinary, destructive = in_turns(
        partial(call, "git status && pytest -q 2>&1 | tail -20", "PreToolUse", "PostToolUse"),
        partial(call, "rm main.py", "PreToolUse"),
        rounds=15,
    )
    budget = "the budget of an ordinary call"
    yield Row("Both hooks of an ordinary call", budget, ordinary * 1e3, _BUDGET * 1e3, "ms", 1)
    yield Row(
        "The hook before `rm`, one file", budget, destructive * 1e3, _BUDGET * 1e3, "ms", None
    )
    time.sleep(10)  # or the last sync would write into a folder that is being removed
