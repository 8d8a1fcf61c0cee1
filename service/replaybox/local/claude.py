"""Runs the user's own `claude`, under their login, with nothing of theirs started or saved.

    with launch(["--tools", ""], cwd=folder) as client:
        client.say("Hello")
        for event in client:  # stream-json, up to and with the result
            ...
    client.usage

The client finds the login by itself, in the environment, its settings, its file or the keychain.
"""

import json
import os
import queue
import shutil
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any

from replaybox.core.errors import BadInputError, LimitError, ReplayboxError
from replaybox.core.login import Usage
from replaybox.local.claude_failures import Event, check, crashed
from replaybox.local.paths import StrPath, claude_folder

__all__ = ["Event", "Running", "Usage", "find_claude", "launch"]

_FLAGS = (
    *("--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"),
    *("--no-session-persistence", "--strict-mcp-config", "--permission-mode", "manual"),
)
_SETTINGS = {
    "disableAllHooks": True,
    "autoMemoryEnabled": False,
    "cleanupPeriodDays": 36_500,  # or starting the client would delete old logs
    # The user's settings may hold the login, so they are loaded. This outranks what they allow.
    "permissions": {"ask": ["*"]},
}
_SWITCHES = (
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL",
    "CLAUDE_CODE_SKIP_PROMPT_HISTORY",
    "DISABLE_AUTOUPDATER",
    # The answer must be that of the chosen model to the given conversation.
    "CLAUDE_CODE_DISABLE_LEGACY_MODEL_REMAP",
    "CLAUDE_CODE_DISABLE_MODEL_ACCESS_FALLBACK",
    "CLAUDE_CODE_DISABLE_REFUSAL_FALLBACK",
    "CLAUDE_CODE_DISABLE_REFUSAL_RETRY",
    "CLAUDE_CODE_NO_MODEL_FALLBACK",
    "DISABLE_AUTO_COMPACT",
)
# What ties a process to the session that started it, if replaybox runs inside Claude Code.
_OF_A_PARENT = (
    *("CLAUDECODE", "CLAUDE_EFFORT", "CLAUDE_ENV_FILE", "CLAUDE_PID", "CLAUDE_PROJECT_DIR"),
    *("CLAUDE_CODE_CHILD_SESSION", "CLAUDE_CODE_ENTRYPOINT", "CLAUDE_CODE_EXECPATH"),
    *("CLAUDE_CODE_MESSAGING_SOCKET", "CLAUDE_CODE_MESSAGING_TOKEN"),
    *("CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_SSE_PORT"),
)
_POLL_SECONDS = 0.5
_GRACE_SECONDS = 3.0


def find_claude() -> str:
    if not (found := shutil.which("claude")):
        raise BadInputError(
            "There is no `claude` on the PATH. Install Claude Code, or add its folder to the "
            "PATH, and log in with `claude auth login`.",
            reason="CLAUDE_MISSING",
        )
    return os.path.abspath(found)


class Running:
    """Iterating yields the client's events up to its next result, and raises if it fails.

    Running out of turns is no failure: the result's `subtype` is then `error_max_turns`.
    """

    def __init__(
        self,
        process: subprocess.Popen[bytes],
        errors: IO[bytes],
        seconds: float,
        tick: Callable[[], None],
    ) -> None:
        self._process, self._errors, self._tick = process, errors, tick
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._sent: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._settled = Usage()
        self._unsettled: dict[str, Usage] = {}
        for pump in (self._write, self._read):
            threading.Thread(target=pump, daemon=True).start()

    @property
    def usage(self) -> Usage:
        """So far. Until the result, the client may count too little output."""
        return sum(self._unsettled.values(), self._settled)

    def send(self, message: Mapping[str, Any]) -> None:
        self._sent.put(json.dumps(message).encode() + b"\n")

    def say(self, content: str | Sequence[Mapping[str, Any]]) -> None:
        """Begin a prompt, with the time limit afresh."""
        self._deadline = time.monotonic() + self._seconds
        self.send({"type": "user", "message": {"role": "user", "content": content}})

    def __iter__(self) -> Iterator[Event]:
        while line := self._line():
            try:
                event = json.loads(line)
            except ValueError:
                continue  # a wrapper script's own words
            if isinstance(event, dict) and "type" in event:
                self._count(event)
                check(event)
                yield event
                if event["type"] == "result":
                    return
        self.stop()
        self._errors.seek(0)
        raise crashed(self._process.returncode, self._errors.read().decode(errors="replace"))

    def stop(self) -> None:
        """End the client and all that it started. It may be renewing its login, so ask first."""
        if self._process.returncode is not None:
            return
        try:
            with suppress(OSError, subprocess.TimeoutExpired):
                os.killpg(self._process.pid, signal.SIGTERM)
                self._process.wait(_GRACE_SECONDS)
        finally:
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
            self._sent.put(b"")

    def _line(self) -> bytes:
        while (left := self._deadline - time.monotonic()) > 0:
            try:
                return self._lines.get(timeout=min(left, _POLL_SECONDS))
            except queue.Empty:
                self._tick()
        raise LimitError(
            f"`claude` had not finished after {self._seconds:g} s, and was stopped. "
            "Check the network, and try again.",
            reason="MODEL_TIMEOUT",
        )

    def _count(self, event: Event) -> None:
        if event["type"] == "result":
            self._settled += _usage(event)
            self._unsettled.clear()
        elif event["type"] == "assistant":  # one for each block of a message
            self._unsettled[event["message"].get("id", "")] = _usage(event["message"])

    def _write(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            for line in iter(self._sent.get, b""):
                pipe.write(line)
                pipe.flush()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in pipe:
                self._lines.put(line)
        self._lines.put(b"")


@contextmanager
def launch(
    words: Sequence[str],
    *,
    cwd: StrPath,
    turns: int = 1,
    seconds: float = 600,
    safe_mode: bool = True,
    settings: Mapping[str, Any] | None = None,
    env: Mapping[str, str] | None = None,
    tick: Callable[[], None] = lambda: None,
) -> Iterator[Running]:
    """Start the client with the flags `words`. Leaving the block ends it.

    Every tool call needs a yes, through `--permission-prompt-tool stdio`. Only the user's own
    settings are loaded, never those in `cwd`. `safe_mode` also leaves out their instruction files,
    skills and plugins. `settings` and `env` outrank the user's. `tick` may raise to cancel.
    """
    forced = dict.fromkeys(_SWITCHES, "1") | dict(env or {})
    inherited = {name: value for name, value in os.environ.items() if name not in _OF_A_PARENT}
    if inherited.get("CLAUDE_CONFIG_DIR") and not os.path.isabs(inherited["CLAUDE_CONFIG_DIR"]):
        inherited["CLAUDE_CONFIG_DIR"] = str(claude_folder())
    command = [find_claude(), *_FLAGS, "--max-turns", str(turns), "--setting-sources", "user"]
    command += ["--settings", json.dumps({**_SETTINGS, **(settings or {}), "env": forced})]
    command += ["--safe-mode"] if safe_mode else []
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                [*command, *words],
                cwd=cwd,
                env=inherited | forced | {"PWD": os.fspath(cwd)},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise ReplayboxError(
                f"Cannot start {command[0]}: {error.strerror}. Check that `claude --version` runs.",
                reason="CLAUDE_FAILED",
            ) from None
        running = Running(process, errors, seconds, tick)
        try:
            yield running
        finally:
            running.stop()


def _usage(holder: Event) -> Usage:
    given = holder.get("usage") or {}
    names = ("input", "output", "cache_read_input", "cache_creation_input")
    return Usage(*(given.get(f"{name}_tokens") or 0 for name in names))
