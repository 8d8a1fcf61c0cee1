"""Errors, sorted by whose fault they are. Each message names the cause and the next step."""

from collections.abc import Iterator
from contextlib import contextmanager


class ReplayboxError(Exception):
    """An expected failure. `reason` is a stable UPPER_SNAKE word that programs can branch on."""

    default_reason = "FAILED"

    def __init__(self, message: str, *, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason or self.default_reason


class BadInputError(ReplayboxError):
    """The request or its files are wrong; sending them again will not help."""

    default_reason = "BAD_INPUT"


class LimitError(ReplayboxError):
    """The input is past a stated limit."""

    default_reason = "LIMIT_EXCEEDED"


class SandboxError(ReplayboxError):
    """Docker or the container failed; a fresh container may succeed."""

    default_reason = "SANDBOX_FAILED"


@contextmanager
def needs_extra(extra: str, what: str) -> Iterator[None]:
    """Around the imports of an optional install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise BadInputError(
            f"{what} needs {error.name}, which is not installed. Install replaybox again with its "
            f"`{extra}` extra: from its checkout, pip install '.[{extra}]'",
            reason="EXTRA_MISSING",
        ) from None
