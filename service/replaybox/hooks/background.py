"""Work that no tool call waits for. However many hooks ask for it, one process does it."""

import fcntl
import hashlib
import json
import os
import shlex
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

LAST_RUN = "last.json"
_REST, _LONGEST_REST = 4, 30.0  # times as long as a sync took; seconds


def state_of(home: Path, words: Sequence[str]) -> Path:
    """The folder in which the hooks that do the same work take turns."""
    return home / "hooks" / hashlib.sha256(os.fsencode(shlex.join(words))).hexdigest()[:16]


def plugin_flags(claude: Path) -> list[str]:
    """Spelled unlike the installed hooks', so that `doctor` can tell whose state is whose."""
    return [f"--claude-dir={claude}"]


def fork() -> None:
    """Only a child returns. Claude Code waits for the pipes to close, so it lets go of them."""
    if os.fork():
        os._exit(0)
    null = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(null, stream)


def detach() -> None:
    with suppress(OSError):
        os.setsid()  # to outlive the session
    os.chdir("/")  # the project may be gone
    os.umask(0o077)


def in_turn(state: Path, work: Callable[[str], object], note: str = "") -> None:
    """Do the work, or have the process that is doing it do so once more, with the latest note."""
    state.mkdir(parents=True, exist_ok=True)
    wanted = state / "wanted"
    wanted.write_text(note)
    # Looking again after letting go catches a hook that came just before.
    while wanted.exists():
        with (state / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return
            if wanted.exists():
                work(wanted.replace(state / "taken").read_text())


def sync(state: Path, flags: Sequence[str]) -> None:
    """Runs `archive sync`, and leaves the outcome for `doctor`."""
    os.nice(10)
    in_turn(state, lambda _: time.sleep(min(_sync(state, flags) * _REST, _LONGEST_REST)))


def last_sync(state: Path) -> tuple[float, str]:
    """When it began, or 0, and its error."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        last = json.loads((state / LAST_RUN).read_bytes())
        return float(last["time"]), str(last["error"]).removeprefix("Error: ")
    return 0.0, ""


def _sync(state: Path, flags: Sequence[str]) -> float:
    """Returns the seconds taken."""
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
