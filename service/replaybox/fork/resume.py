"""Starts the user's `claude` on a fork's history, with no word added to it."""

import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from replaybox.fork import instructions
from replaybox.fork.values import Fork, Message
from replaybox.local.claude import Running, launch
from replaybox.local.paths import StrPath
from replaybox.logs.context import loaded_skill, resumable

# The client would describe this machine, and the empty folder that it is started in.
_QUIET = {"CLAUDE_CODE_DISABLE_ENVIRONMENT_INFO": "1", "CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS": "1"}
_DATE, _UNDATED = b"Today's date is", {"CLAUDE_CODE_DISABLE_CURRENT_DATE": "1"}
_CLIENT_TOKENS = 15_000  # its system prompt and tools, roughly
_IMAGE_TOKENS = 1_500


def messages(fork: Fork) -> list[Message]:
    """The history with the fork's instructions, also where it had loaded a skill."""
    skills = {instructions.skill_name(name): text for name, text in fork.instructions.items()}

    def current(block: dict[str, Any]) -> dict[str, Any]:
        folder, heading = loaded_skill(block) or ("", "")
        name = folder.replace("\\", "/").rpartition("/")[2]
        if name and name in fork.replaced_skills:
            return {"type": "text", "text": f"{heading}\n{instructions.body(skills.get(name, ''))}"}
        return block

    sent = [m | {"content": list(map(current, m["content"]))} for m in fork.history]
    sent[0]["content"].insert(0, {"type": "text", "text": instructions.preamble(fork)})
    return sent


def tokens(fork: Fork) -> int:
    """About how many one request takes."""

    def count(value: object) -> float:
        if isinstance(value, dict):
            return _IMAGE_TOKENS if value.get("type") == "image" else count(list(value.values()))
        return sum(map(count, value)) if isinstance(value, list) else len(str(value).encode()) / 3.5

    return int(round(count([messages(fork), fork.system or ""]) + _CLIENT_TOKENS, -3))


@contextmanager
def resumed(
    fork: Fork,
    words: Sequence[str] = (),
    *,
    cwd: StrPath | None = None,
    env: Mapping[str, str] | None = None,
    first: Sequence[Mapping[str, Any]] = (),
    **options: Any,
) -> Iterator[Running]:
    """The model has been asked. `first` is sent ahead of that; the rest is as for `launch`."""
    with tempfile.TemporaryDirectory(prefix="replaybox-fork-") as name:
        log, empty, system = (Path(name, each) for each in ("fork.jsonl", "empty", "system.md"))
        empty.mkdir()
        data, last = resumable(messages(fork), str(cwd or empty), fork.model)
        log.write_bytes(data)
        # Without the second flag, the client closes the turn with a reply of its own.
        words = [*words, "--resume", str(log), "--resume-session-at", last]
        words += [f"--model={fork.model}"] if fork.model else []
        if fork.system is not None:
            system.write_text(fork.system, "utf-8")
            words += ["--system-prompt-file", str(system)]
        env = _QUIET | (_UNDATED if _DATE in data else {}) | dict(env or {})
        with launch(words, cwd=cwd or empty, env=env, **options) as client:
            for message in first:
                client.send(message)
            client.say([{"type": "text", "text": ""}])  # starts a turn, and is itself left out
            yield client
