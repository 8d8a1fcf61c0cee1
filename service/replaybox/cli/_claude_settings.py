"""Claude Code's settings.json: its hooks are changed, and all else in it is kept."""

import json
import re
import secrets
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from replaybox.client import BadInputError, ReplayboxError
from replaybox.local.errors import reading
from replaybox.local.files import replacing
from replaybox.local.logs import newest_client

EVENTS = (
    "SessionStart",
    "UserPromptSubmit",
    "PreToolUse",
    "PostToolUse",
    "PostToolUseFailure",
    "Stop",
    "PreCompact",
    "SessionEnd",
)
# An old client ignores the whole file, permissions included, over an event that it does not know.
_KNOWN_SINCE = {"PostToolUseFailure": (2, 1), "UserPromptSubmit": (1, 0, 54)}
_MATCHERS = {"PreToolUse": {"matcher": "Bash"}}
_TIMEOUTS, _TIMEOUT = {"PreToolUse": 120}, 10  # seconds

IsOurs = Callable[[str], bool]  # of a hook's command


@dataclass(frozen=True)
class _Number:
    """Kept as it was written, since a float would round it or make it `Infinity`."""

    text: str


class ClaudeSettings:
    def __init__(self, claude: Path) -> None:
        self.path = claude / "settings.json"
        self._bytes = self._read()
        self._repeated: list[str] = []
        self._encoding = json.detect_encoding(self._bytes)
        try:
            self._text = self._bytes.decode(self._encoding)
            self.values: dict[str, Any] = json.loads(
                self._text.strip() or "{}",
                object_pairs_hook=self._object,
                parse_int=_Number,
                parse_float=_Number,
                parse_constant=_no_constant,
            )
        except (ValueError, RecursionError) as error:
            raise self._bad(f"is not JSON ({error})") from None
        if not isinstance(self.values, dict) or not isinstance(
            self.values.get("hooks") or {}, dict
        ):
            raise self._bad('must be an object, and so must its "hooks"')

    def events(self) -> list[str]:
        """Those to hook, for the Claude Code that was last used here."""
        client = newest_client(self.path.parent)
        return [e for e in EVENTS if not client or client >= _KNOWN_SINCE.get(e, ())]

    def commands(self, ours: IsOurs) -> dict[str, list[str]]:
        """Our own, by event."""
        found = {
            event: [hook["command"] for group in _list(groups) for hook in _own(group, ours)]
            for event, groups in (self.values.get("hooks") or {}).items()
        }
        return {event: commands for event, commands in found.items() if commands}

    def install(self, command_for: Callable[[str], str], ours: IsOurs) -> bool:
        """Returns whether anything changed, like `uninstall`."""
        events = self.events()
        if self.commands(ours) == {event: [command_for(event)] for event in events}:
            return False
        self._remove(ours)
        hooks = self.values["hooks"] = self.values.get("hooks") or {}
        for event in events:
            if not isinstance(groups := hooks.get(event) or [], list):
                raise self._bad(f'must have a list as "hooks"."{event}"')
            timeout = _TIMEOUTS.get(event, _TIMEOUT)
            hook = {"type": "command", "command": command_for(event), "timeout": timeout}
            hooks[event] = [*groups, {**_MATCHERS.get(event, {}), "hooks": [hook]}]
        self._write()
        return True

    def uninstall(self, ours: IsOurs) -> bool:
        if not self._remove(ours):
            return False
        if not self.values["hooks"]:
            del self.values["hooks"]
        self._write()
        return True

    def _remove(self, ours: IsOurs) -> bool:
        """A group or an event goes only if that leaves it empty."""
        events, hooks = self.commands(ours), self.values.get("hooks") or {}
        for event in events:
            for group in list(hooks[event]):
                if own := _own(group, ours):
                    group["hooks"] = [hook for hook in group["hooks"] if hook not in own]
                    if not group["hooks"]:
                        hooks[event] = [other for other in hooks[event] if other is not group]
            if not hooks[event]:
                del hooks[event]
        return bool(events)

    def _object(self, pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for key, value in pairs:
            if found.setdefault(key, value) != value:
                self._repeated.append(key)
            found[key] = value
        return found

    def _read(self) -> bytes:
        with reading(self.path):
            return self.path.read_bytes() if self.path.exists() else b""

    def _write(self) -> None:
        if self._repeated:
            key = json.dumps(self._repeated[0][:80])
            raise self._bad(f"has the duplicate key {key}, and saving would drop one of its values")
        indent = re.search(r"\n([ \t]+)\S", self._text)
        mark = secrets.token_hex()
        text = json.dumps(
            self.values,
            indent=indent[1] if indent else 2,
            ensure_ascii=False,
            default=lambda number: mark + number.text,
        )
        text = re.sub(f'"{mark}([^"]+)"', r"\1", text)
        ending = "\r\n" if "\r\n" in self._text else "\n"
        with replacing(self.path) as partial:
            with partial.open(
                "w", encoding=self._encoding, errors="backslashreplace", newline=ending
            ) as f:
                f.write(text + "\n")
            if self.path.exists():
                shutil.copymode(self.path, partial)
            if self._read() != self._bytes:
                raise ReplayboxError(f"Another program has just changed {self.path}. Try again.")

    def _bad(self, fault: str) -> BadInputError:
        return BadInputError(
            f"{self.path} {fault}. It was left as it is. Correct it and try again.",
            reason="BAD_CLAUDE_SETTINGS",
        )


def _no_constant(word: str) -> None:
    raise ValueError(f"it holds {word}")


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _own(group: object, ours: IsOurs) -> list[dict[str, Any]]:
    hooks = _list(group.get("hooks")) if isinstance(group, dict) else []
    return [hook for hook in hooks if isinstance(hook, dict) and ours(str(hook.get("command")))]
