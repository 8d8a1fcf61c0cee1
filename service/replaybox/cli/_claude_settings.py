"""Claude Code's settings.json: its hooks are changed, and all else in it is kept."""

import json
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from replaybox.client import BadInputError, ReplayboxError
from replaybox.local.errors import reading
from replaybox.local.files import replacing

EVENTS = ("SessionStart", "PostToolUse", "Stop", "PreCompact", "SessionEnd")
_TIMEOUT_SECONDS = 5

IsOurs = Callable[[str], bool]  # of a hook's command


class ClaudeSettings:
    def __init__(self, claude: Path) -> None:
        self.path = claude / "settings.json"
        self._bytes = self._read()
        try:
            self.values: dict[str, Any] = json.loads(self._bytes) if self._bytes.strip() else {}
        except (ValueError, RecursionError) as error:
            raise self._bad(f"is not JSON ({error})") from None
        if not isinstance(self.values, dict) or not isinstance(
            self.values.get("hooks") or {}, dict
        ):
            raise self._bad('must be an object, and so must its "hooks"')

    def commands(self, ours: IsOurs) -> dict[str, list[str]]:
        """Our own, by event."""
        found = {
            event: [hook["command"] for group in _list(groups) for hook in _own(group, ours)]
            for event, groups in (self.values.get("hooks") or {}).items()
        }
        return {event: commands for event, commands in found.items() if commands}

    def install(self, command: str, ours: IsOurs) -> bool:
        """Returns whether anything changed, like `uninstall`."""
        if self.commands(ours) == {event: [command] for event in EVENTS}:
            return False
        self._remove(ours)
        hooks = self.values["hooks"] = self.values.get("hooks") or {}
        hook = {"type": "command", "command": command, "timeout": _TIMEOUT_SECONDS}
        for event in EVENTS:
            if not isinstance(groups := hooks.get(event) or [], list):
                raise self._bad(f'must have a list as "hooks"."{event}"')
            hooks[event] = [*groups, {"hooks": [hook]}]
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

    def _read(self) -> bytes:
        with reading(self.path):
            return self.path.read_bytes() if self.path.exists() else b""

    def _write(self) -> None:
        indent = re.search(rb"\n([ \t]+)\S", self._bytes)
        text = json.dumps(
            self.values, indent=indent[1].decode() if indent else 2, ensure_ascii=False
        )
        ending = "\r\n" if b"\r\n" in self._bytes else "\n"
        with replacing(self.path) as partial:
            with partial.open(
                "w", encoding="utf-8", errors="backslashreplace", newline=ending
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


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _own(group: object, ours: IsOurs) -> list[dict[str, Any]]:
    hooks = _list(group.get("hooks")) if isinstance(group, dict) else []
    return [hook for hook in hooks if isinstance(hook, dict) and ours(str(hook.get("command")))]
