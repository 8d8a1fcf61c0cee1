"""The user's `claude` as a model with no tools, for the classifier."""

import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from replaybox.core.errors import ReplayboxError
from replaybox.core.login import TOO_LONG, Usage
from replaybox.local.claude import Running, launch
from replaybox.local.claude_recipient import recipient

_STOPS = {"MODEL_REFUSED": "refusal", "MODEL_CUT_OFF": "max_tokens", "PROMPT_TOO_LONG": TOO_LONG}
_LABELS = ("An earlier turn:\n", "Your reply to it:\n")


class ClaudeLogin:
    def available(self) -> bool:
        return bool(shutil.which("claude"))

    def recipient(self) -> str:
        return recipient()

    def chat(self, model: str, system: str, max_tokens: int, tick: Callable[[], None]) -> "_Chat":
        return _Chat(model, system, max_tokens, tick)


class _Chat:
    """One client serves for as long as the conversation only grows, so its prompt cache holds.

    Turns that it has not seen, such as cached ones, are quoted before the question.
    """

    def __init__(self, model: str, system: str, max_tokens: int, tick: Callable[[], None]) -> None:
        self._model, self._system, self._max_tokens, self._tick = model, system, max_tokens, tick
        self._stack = ExitStack()
        self._clients: list[Running] = []
        self._seen: list[str] = []  # the user's turns that the last client holds

    @property
    def usage(self) -> Usage:
        return sum((client.usage for client in self._clients), Usage())

    def close(self) -> None:
        self._seen = []
        self._stack.close()

    def ask(self, history: Sequence[str], current: Sequence[str]) -> tuple[str | None, str]:
        *earlier, question = (*history, *current)
        if not self._seen or self._seen != earlier[::2][: len(self._seen)]:
            self._restart()
        client, unseen = self._clients[-1], earlier[2 * len(self._seen) :]
        texts = [_LABELS[position % 2] + text for position, text in enumerate(unseen)]
        client.say([{"type": "text", "text": text} for text in (*texts, question)])
        self._seen = []
        try:
            for event in client:
                if event["type"] == "user":  # the client tells the model to go on
                    client.stop()
                    return "refusal" if event.get("refusal_retry") else "max_tokens", ""
        except ReplayboxError as error:
            if error.reason not in _STOPS:
                raise
            return _STOPS[error.reason], ""
        self._seen = [*earlier[::2], question]
        return "end_turn", event.get("result") or ""

    def _restart(self) -> None:
        self.close()
        folder = self._stack.enter_context(tempfile.TemporaryDirectory(prefix="replaybox-"))
        system = Path(folder, "system.txt")
        system.write_text(self._system, "utf-8")
        words = ["--tools", "", f"--model={self._model}", "--system-prompt-file", str(system)]
        env = {"CLAUDE_CODE_MAX_OUTPUT_TOKENS": str(self._max_tokens), "MAX_THINKING_TOKENS": "0"}
        env["CLAUDE_CODE_DISABLE_ATTACHMENTS"] = "1"  # or `@path` in a log would send that file
        client = launch(words, cwd=folder, env=env, tick=self._tick)
        self._clients.append(self._stack.enter_context(client))
