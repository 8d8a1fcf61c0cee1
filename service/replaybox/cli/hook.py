"""replaybox hook: what Claude Code's hooks start in the background. Users' settings name it."""

import fcntl
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import click

LAST_RUN = "last.json"
_REST, _LONGEST_REST = 4, 30.0  # times as long as a sync took; seconds


@click.command("hook", hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("state", type=click.Path(path_type=Path))
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
def command(state: Path, flags: tuple[str, ...]) -> None:
    """Run `archive sync` with FLAGS, or have the hook that is running it do so once more."""
    with suppress(OSError):
        os.setsid()  # to outlive the session
    os.chdir("/")  # the project may be gone
    os.umask(0o077)
    os.nice(10)
    state.mkdir(parents=True, exist_ok=True)
    wanted = state / "wanted"
    wanted.touch()
    # Looking again after letting go catches a hook that came just before.
    while wanted.exists():
        with (state / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            wanted.unlink(missing_ok=True)
            time.sleep(min(_sync(state, flags) * _REST, _LONGEST_REST))


def _sync(state: Path, flags: tuple[str, ...]) -> float:
    """Leaves the outcome for `doctor`, and returns the seconds taken."""
    began = time.time()
    words = [sys.executable, "-P", "-m", "replaybox", "archive", "sync", *flags]
    done = subprocess.run(words, capture_output=True, text=True, errors="replace")
    error = (
        (done.stderr.strip()[-500:] or f"exit code {done.returncode}") if done.returncode else ""
    )
    partial = state / "partial"
    partial.write_text(json.dumps({"version": 1, "time": began, "error": error}))
    partial.replace(state / LAST_RUN)
    return max(time.time() - began, 0)
