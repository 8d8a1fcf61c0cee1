"""The command that the hooks run, and whether it works."""

import hashlib
import json
import os
import re
import shlex
import sys
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from replaybox.cli._claude_settings import ClaudeSettings
from replaybox.cli._server import Server
from replaybox.cli.hook import LAST_RUN
from replaybox.client import BadInputError, Check
from replaybox.display.facts import when

_PROGRAM = ["-P", "-m", "replaybox", "hook"]  # -P keeps the project's own modules out
# Its input is read to the end, or the writer could meet a closed pipe.
_BEFORE, _AFTER = "cat >/dev/null; nohup env ", " >/dev/null 2>&1 </dev/null &"
_OURS = re.compile(f"{re.escape(_BEFORE)}.* {' '.join(_PROGRAM)} .*{re.escape(_AFTER)}", re.DOTALL)
_LATE_SECONDS = 600
_REINSTALL = "run `replaybox archive install`"


def is_ours(command: str) -> bool:
    return _OURS.fullmatch(command) is not None


def hook_command(claude: Path, server: Server) -> str:
    """It returns at once with status 0, and goes where it is told whatever its environment says."""
    from replaybox.settings import load_settings

    if server.address and not server.token_file and os.environ.get("REPLAYBOX_TOKEN"):
        raise BadInputError(
            "A hook cannot rely on REPLAYBOX_TOKEN, and a token does not belong in settings.json. "
            "Save it in a file, and name that with --token-file."
        )
    home, config = load_settings().home, os.environ.get("REPLAYBOX_CONFIG", "")
    flags = ["--claude-dir", str(claude), *server.flags()]
    state = home / "hooks" / hashlib.sha256(os.fsencode(shlex.join(flags))).hexdigest()[:16]
    words = [f"REPLAYBOX_HOME={home}", "REPLAYBOX_SERVER="]
    words.append(f"REPLAYBOX_CONFIG={config and os.path.abspath(os.path.expanduser(config))}")
    return _BEFORE + shlex.join([*words, sys.executable, *_PROGRAM, str(state), *flags]) + _AFTER


def check_recording(claude: Path) -> Check:
    try:
        status, detail = _judge(claude, ClaudeSettings(claude))
    except BadInputError as error:
        status, detail = "warning", str(error)
    return Check(name="recording", status=status, detail=detail)


def _judge(claude: Path, settings: ClaudeSettings) -> tuple[str, str]:
    if not (commands := settings.commands(is_ours)):
        return "warning", f"off, and Claude Code deletes logs after 30 days; {_REINSTALL}"
    if settings.values.get("disableAllHooks"):
        return "failed", f"disableAllHooks is set in {settings.path}; remove it"
    words = shlex.split(next(iter(commands.values()))[0])
    python, state = words[words.index("-P") - 1], Path(words[words.index("hook") + 1])
    if not os.access(python, os.X_OK):
        return "failed", f"the hooks run {python}, which is gone; {_REINSTALL}"
    last = {"time": 0.0, "error": ""}
    with suppress(OSError, ValueError):
        last = json.loads((state / LAST_RUN).read_bytes())
    ran = when(datetime.fromtimestamp(seconds := float(str(last["time"]))))
    if last["error"]:
        return "failed", f"the sync at {ran} failed: {str(last['error']).removeprefix('Error: ')}"
    if absent := [event for event in settings.events() if event not in commands]:
        return "warning", f"no hook for {', '.join(absent)}; {_REINSTALL}"
    logs = (p.stat().st_mtime for p in claude.glob("projects/*/*.jsonl") if os.path.exists(p))
    if max(logs, default=0) > (seconds or settings.path.stat().st_mtime) + _LATE_SECONDS:
        return "failed", f"logs have grown and no hook ran; restart Claude Code, or {_REINSTALL}"
    if not seconds:
        return "warning", "installed, but no hook has run yet; start a new Claude Code session"
    where = words[words.index("--server") + 1] if "--server" in words else "this machine"
    return "ok", f"to {where}; a hook last synced at {ran}"
