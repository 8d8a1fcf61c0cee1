"""The commands that the hooks run, and whether they work."""

import json
import os
import re
import shlex
import sys
from collections.abc import Callable, Sequence
from datetime import datetime
from pathlib import Path

from replaybox import hooks
from replaybox.cli._claude_settings import ClaudeSettings
from replaybox.cli._server import Server
from replaybox.client import BadInputError, Check
from replaybox.core.patterns import regex
from replaybox.display.facts import when
from replaybox.hooks.background import last_sync, plugin_flags, state_of
from replaybox.hooks.health import troubles
from replaybox.recorder import snapshots

_SCRIPT = str(Path(hooks.__file__).with_name("hook.sh"))
_PROGRAM = ["-P", "-m", "replaybox.hooks"]  # -P keeps the project's own modules out
_CURRENT = regex(rf"export REPLAYBOX_HOME=.*/hook\.sh.* {' '.join(_PROGRAM)} .*", re.DOTALL)
_RELEASED = regex(  # by the first release; it archives logs, and no more
    r"cat >/dev/null; nohup env .* -P -m replaybox hook .* >/dev/null 2>&1 </dev/null &", re.DOTALL
)
_LATE_SECONDS = 600
_REINSTALL = "run `replaybox archive install`"


def is_ours(command: str) -> bool:
    return bool(_CURRENT.fullmatch(command) or _RELEASED.fullmatch(command))


def hook_commands(
    claude: Path, server: Server, *, guard: bool, sync_flags: Sequence[str] = ()
) -> Callable[[str], str]:
    """By event. Each ends with status 0, and goes where it is told, whatever the environment."""
    from replaybox.settings import load_settings

    if server.address and not server.token_file and os.environ.get("REPLAYBOX_TOKEN"):
        raise BadInputError(
            "A hook cannot rely on REPLAYBOX_TOKEN, and a token does not belong in settings.json. "
            "Save it in a file, and name that with --token-file."
        )
    home, config = load_settings().home, os.environ.get("REPLAYBOX_CONFIG", "")
    variables = [f"REPLAYBOX_HOME={home}", "REPLAYBOX_SERVER="]
    variables.append(f"REPLAYBOX_CONFIG={config and os.path.abspath(os.path.expanduser(config))}")
    exports = " ".join(f"{n}={shlex.quote(v)}" for n, _, v in (e.partition("=") for e in variables))
    flags = ["--claude-dir", str(claude), *server.flags(), *sync_flags]
    program = [sys.executable, *_PROGRAM, "guard" if guard else "no-guard", *flags]
    gone = f"replaybox is gone, so nothing is being recorded. Install it, and {_REINSTALL}."

    def command(event: str) -> str:
        run = f"exec {shlex.join(['/bin/sh', _SCRIPT, event, *program])}"
        # Its input is read to the end, or the writer could meet a closed pipe.
        line = f"export {exports}; test -r {shlex.quote(_SCRIPT)} && {run}; cat >/dev/null"
        if event == "SessionStart":
            line += f"; echo {shlex.quote(json.dumps({'systemMessage': gone}))}"
        return line

    return command


def what_is_kept(server: Server, *, guard: bool, send_ignored: bool) -> list[str]:
    from replaybox.settings import load_settings

    home = load_settings().home
    lines = [
        "The hooks keep Claude Code's logs, and snapshots of each project that it works in: the "
        "files, the git history, and small ignored files such as .env.",
        f"Snapshots are in {home / 'snapshots'}, and are thinned past "
        f"{snapshots.quota(home) / (1 << 30):.3g} GiB. `replaybox snapshots` lists, excludes and "
        "deletes them.",
    ]
    if server.address:
        ignored = "go too" if send_ignored else "stay here, unless you add --send-ignored"
        lines.append(f"Logs and snapshots go to {server.address}. Ignored files {ignored}.")
    if guard:
        lines.append(
            "You are asked before history is rewritten, or files that could not be saved are "
            "destroyed. --no-guard leaves that out."
        )
    return lines


def check_recording(claude: Path) -> Check:
    """The first check that fails, or else that of the hooks."""
    checks = recording_checks(claude)
    return next((check for check in checks if check.status == "failed"), checks[0])


def recording_checks(claude: Path) -> list[Check]:
    """The hooks, and the snapshots if there is anything to say of them."""
    from replaybox.settings import load_settings

    try:
        settings, home = ClaudeSettings(claude), load_settings().home
        status, detail, home = _judge(claude, settings, home)
    except BadInputError as error:
        return [Check(name="recording", status="warning", detail=str(error))]
    return [
        Check(name="recording", status=status, detail=detail),
        *(Check(name="snapshots", status=s, detail=text) for s, text in troubles(home)),
    ]


def _judge(claude: Path, settings: ClaudeSettings, home: Path) -> tuple[str, str, Path]:
    """Also returns the store that the hooks use."""
    commands, flags, changed = settings.commands(is_ours), plugin_flags(claude), 0.0
    state, kind = state_of(home, flags), "the plugin"
    if commands:
        line, changed = next(iter(commands.values()))[0], settings.path.stat().st_mtime
        words = shlex.split(line.removesuffix("&").partition("; cat >/dev/null")[0])
        home = Path(next(w for w in words if w.startswith("REPLAYBOX_HOME=")).partition("=")[2])
        python, (kind, *flags) = words[(at := words.index("-P")) - 1], words[at + 3 :]
        state = Path(flags[0]) if kind == "hook" else state_of(home, flags)
        for path in (python, *(word for word in words if word.endswith("/hook.sh"))):
            if not os.access(path, os.R_OK):
                return "failed", f"the hooks run {path}, which is gone; {_REINSTALL}", home
    elif not (_has_plugin(settings) or last_sync(state)[0]):
        return "warning", f"off, and Claude Code deletes logs after 30 days; {_REINSTALL}", home
    if settings.values.get("disableAllHooks"):
        return "failed", f"disableAllHooks is set in {settings.path}; remove it", home
    seconds, error = last_sync(state)
    ran = when(datetime.fromtimestamp(seconds))
    logs = (p.stat().st_mtime for p in claude.glob("projects/*/*.jsonl") if os.path.exists(p))
    since = seconds or changed
    where = flags[flags.index("--server") + 1] if "--server" in flags else "this machine"
    absent = [event for event in settings.events() if commands and event not in commands]
    if error:
        status, detail = "failed", f"the sync at {ran} failed: {error}"
    elif since and max(logs, default=0) > since + _LATE_SECONDS:
        status = "failed"
        detail = f"logs have grown and no hook ran; restart Claude Code, or {_REINSTALL}"
    elif kind == "hook":
        status, detail = "warning", f"logs only, to {where}; for snapshots too, {_REINSTALL}"
    elif absent:
        status, detail = "warning", f"no hook for {', '.join(absent)}; {_REINSTALL}"
    elif not seconds:
        status = "warning"
        detail = "installed, but no hook has run yet; start a new Claude Code session"
    else:
        how = {"guard": "", "no-guard": ", with no guard"}.get(kind, f", by {kind}")
        status, detail = "ok", f"to {where}{how}; a hook last synced at {ran}"
    return status, detail, home


def _has_plugin(settings: ClaudeSettings) -> bool:
    plugins = settings.values.get("enabledPlugins")
    return isinstance(plugins, dict) and any(
        name.startswith("replaybox@") and enabled for name, enabled in plugins.items()
    )
