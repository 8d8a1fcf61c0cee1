"""Requests to the Messages API. The SDK retries rate limits, overload and broken connections."""

from collections.abc import Sequence
from typing import Any

import anthropic
from anthropic.types import Message, MessageParam, TextBlockParam

from replaybox.core.errors import ReplayboxError
from replaybox.core.login import TOO_LONG, Usage
from replaybox.plan.llm.answers import SCHEMA
from replaybox.plan.llm.values import KEPT, ModelOptions

_TIMEOUT = anthropic.Timeout(600, connect=10)
_LONGEST_WAIT = 120


class Provider:
    def __init__(self, options: ModelOptions, system: str, max_tokens: int) -> None:
        self._model = options.model
        self._system = system
        self._max_tokens = max_tokens
        self.usage = Usage()
        self._client = anthropic.Anthropic(
            api_key=options.api_key,
            base_url=options.base_url,
            max_retries=options.max_retries,
            timeout=_TIMEOUT,
            http_client=anthropic.DefaultHttpxClient(event_hooks={"response": [_bound_wait]}),
        )

    def close(self) -> None:
        self._client.close()

    def ask(self, history: Sequence[str], current: Sequence[str]) -> tuple[str | None, str]:
        # The provider caches up to the batch's own turn: corrections do not stay in the history.
        messages: list[MessageParam] = []
        for position, text in enumerate((*history, *current)):
            content = [_block(text, cached=position == len(history))]
            if position % 2:
                messages.append({"role": "assistant", "content": content})
            else:
                messages.append({"role": "user", "content": content})
        try:
            reply = self._client.messages.create(
                model=self._model,
                max_tokens=self._max_tokens,
                system=[_block(self._system, cached=True)],
                messages=messages,
                output_config={"format": {"type": "json_schema", "schema": SCHEMA}},
            )
        except anthropic.APIStatusError as error:
            if _too_long(error):
                return TOO_LONG, ""
            # The provider's own words may quote the request, so they are not passed on.
            raise self._failure(error) from None
        except anthropic.APIConnectionError:
            raise _unavailable("could not be reached", "Check the server's network") from None
        except (anthropic.APIError, ValueError):
            raise _garbled() from None
        if not isinstance(reply, Message) or reply.usage is None or reply.content is None:
            raise _garbled()
        used = reply.usage
        self.usage += Usage(
            used.input_tokens,
            used.output_tokens,
            used.cache_read_input_tokens or 0,
            used.cache_creation_input_tokens or 0,
        )
        return reply.stop_reason, "".join(b.text for b in reply.content if b.type == "text")

    def _failure(self, error: anthropic.APIStatusError) -> ReplayboxError:
        status = error.status_code
        if status == 429:
            return _unavailable("is limiting requests (HTTP 429)", "Try again later")
        if status >= 500 or status in (408, 409):
            return _unavailable(f"is overloaded or failing (HTTP {status})", "Try again later")
        if status in (401, 403):
            cause, step = "the key", "Check ANTHROPIC_API_KEY on the server"
        elif status == 404:
            cause, step = f"the model name {self._model!r}", "Check the server's model setting"
        elif status == 402 or "credit balance" in error.message:
            cause, step = "the account", "Check its credit and billing"
        else:
            cause = "the request"
            step = f"Check the account's limits, and that {self._model!r} has structured output"
        return ReplayboxError(
            f"The model provider rejected {cause} (HTTP {status}). {step}. {KEPT}",
            reason="MODEL_REJECTED",
        )


def _block(text: str, *, cached: bool) -> TextBlockParam:
    block: TextBlockParam = {"type": "text", "text": text}
    if cached:
        block["cache_control"] = {"type": "ephemeral"}
    return block


def _bound_wait(response: Any) -> None:
    """The SDK sleeps for as long as it is told to, and a sleeping job cannot be cancelled."""
    seconds = response.headers.get("retry-after", "")
    if seconds.isdecimal() and int(seconds) > _LONGEST_WAIT:
        response.headers["x-should-retry"] = "false"


def _too_long(error: anthropic.APIStatusError) -> bool:
    signs = ("prompt is too long", "context limit", "context window")
    said = error.status_code == 400 and any(sign in error.message for sign in signs)
    return said or error.status_code == 413


def _garbled() -> ReplayboxError:
    return _unavailable("sent something that is no API reply", "Check its address and any proxy")


def _unavailable(cause: str, step: str) -> ReplayboxError:
    return ReplayboxError(
        f"The model provider {cause}. {step}, or drop --enable-llm-classifier. {KEPT}",
        reason="MODEL_UNAVAILABLE",
    )
