"""Requests through the user's own login, which cannot hold a reply to a schema."""

import json
from collections.abc import Callable, Sequence

from replaybox.core.errors import ReplayboxError
from replaybox.core.login import Login, Usage
from replaybox.plan.llm.answers import SCHEMA
from replaybox.plan.llm.values import KEPT

_FORMAT = f"\n\nReply with one JSON object and nothing else. Its schema: {json.dumps(SCHEMA)}"


class ThroughLogin:
    def __init__(
        self, login: Login, model: str, system: str, max_tokens: int, tick: Callable[[], None]
    ) -> None:
        self._model = model
        self._chat = login.chat(model, system + _FORMAT, max_tokens, tick)

    @property
    def usage(self) -> Usage:
        return self._chat.usage

    def close(self) -> None:
        self._chat.close()

    def ask(self, history: Sequence[str], current: Sequence[str]) -> tuple[str | None, str]:
        try:
            stop, text = self._chat.ask(history, current)
        except ReplayboxError as error:
            if not error.reason.startswith(("CLAUDE_", "LOGIN_", "MODEL_", "RATE_")):
                raise  # from `tick`
            setting = f" REPLAYBOX_MODEL is {self._model!r}." * (error.reason == "MODEL_REJECTED")
            raise ReplayboxError(f"{error}{setting} {KEPT}", reason=error.reason) from None
        return stop, text[text.find("{") : text.rfind("}") + 1] or text  # without a code fence
