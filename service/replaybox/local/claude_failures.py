"""Says why `claude` failed, and what to do about it."""

import re
from typing import Any

from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.core.redact import redact

Event = dict[str, Any]

_MOST_RETRIES = 2  # the client's own ten take minutes
_LONGEST_WAIT_MS = 10_000
_TRY = "Check that `claude -p hello` works"
_LOG_IN = "Run `claude auth login`, or renew the key or token that you gave it"


def check(event: Event) -> None:
    """Raise if the event means that no answer of the chosen model will come soon."""
    kind = event.get("subtype")
    if kind == "api_retry":
        wait = event.get("retry_delay_ms") or 0
        if event.get("attempt", 0) > _MOST_RETRIES or wait > _LONGEST_WAIT_MS:
            when = f"in {wait / 1000:.0f} s" if wait > _LONGEST_WAIT_MS else "later"
            raise _failure(event.get("error"), event.get("error_status"), "", when)
    elif kind == "model_fallback":
        raise _failure(event.get("trigger"), None, "The chosen model is not available.")
    elif kind == "model_refusal_fallback":
        raise _failure("refusal", None, "")
    elif event["type"] == "assistant" and event.get("error"):
        message = event["message"]
        text = " ".join(block.get("text", "") for block in message["content"])
        error = "refusal" if message.get("stop_reason") == "refusal" else event["error"]
        raise _failure(error, event.get("api_error_status"), text)
    elif event["type"] == "result" and event.get("is_error") and kind != "error_max_turns":
        text = event.get("result") or " ".join(map(str, event.get("errors") or ()))
        raise _failure(event.get("stop_reason"), event.get("api_error_status"), text)


def crashed(status: int | None, stderr: str) -> ReplayboxError:
    if flag := re.search(r"unknown option '(--[\w-]+)|option '(--[\w-]+).* is invalid", stderr):
        return BadInputError(
            f"This `claude` is too old: it does not take replaybox's {flag[1] or flag[2]}. "
            "Run `claude update`.",
            reason="CLAUDE_TOO_OLD",
        )
    return ReplayboxError(
        f"`claude` ended with status {status} and no answer.{_quoted(stderr)} {_TRY}.",
        reason="CLAUDE_FAILED",
    )


def _failure(
    error: str | None, status: int | None, text: str, when: str = "later"
) -> ReplayboxError:
    http = f" (HTTP {status})" if status else ""
    if error == "refusal":
        reason, said = "MODEL_REFUSED", "The model refused to answer. Try another model"
    elif error == "max_output_tokens":
        reason = "MODEL_CUT_OFF"
        said = "The model's answer was cut off. Raise CLAUDE_CODE_MAX_OUTPUT_TOKENS"
    elif status == 413 or re.search(r"(?i)prompt is too long|context (limit|window)", text):
        reason = "PROMPT_TOO_LONG"
        said = "The conversation is too long for the model. Choose one with a larger context"
    elif "Not logged in" in text:
        reason, said = "LOGIN_NEEDED", "`claude` is not logged in. Run `claude auth login`"
    elif error == "authentication_failed" or status == 401:
        reason, said = "LOGIN_NEEDED", f"The login of `claude` has expired or was refused{http}. "
        said += _LOG_IN
    elif error == "rate_limit" or status == 429:
        resets = re.search(r"resets [\w :,/()+-]{1,60}", text)
        reason = "RATE_LIMITED"
        said = f"Your Claude account has reached a rate limit{http}. Try again {when}"
        said += f": it {resets[0].strip()}" if resets else ""
    elif error == "billing_error":
        reason = "MODEL_REJECTED"
        said = f"The model provider rejected the account{http}. Check its credit and billing"
    elif error == "model_not_found" or status == 404:
        reason = "MODEL_REJECTED"
        said = "The model does not exist, or your login may not use it. Choose another model"
    elif status and (status >= 500 or status == 408):
        reason = "MODEL_UNAVAILABLE"
        said = f"The model provider is overloaded or failing{http}. Try again {when}"
    elif not status and not text:
        reason = "MODEL_UNAVAILABLE"
        said = "The model provider could not be reached. Check the network and any proxy"
    else:
        reason, said = "MODEL_REJECTED", f"`claude` got no answer{http}.{_quoted(text)} {_TRY}"
    return ReplayboxError(f"{said}.", reason=reason)


def _quoted(text: str) -> str:
    words = " ".join(redact(text).text.split())[:300]
    return f' It said: "{"".join(filter(str.isprintable, words))}"' if words else ""
