"""A user's own access to a model. A client lends it only to the service that it hosts itself."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Protocol

TOO_LONG = "model_context_window_exceeded"


@dataclass(frozen=True)
class Usage:
    """In tokens."""

    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*map(sum, zip(astuple(self), astuple(other), strict=True)))


class Chat(Protocol):
    """A model with no tools."""

    @property
    def usage(self) -> Usage: ...

    def ask(self, history: Sequence[str], current: Sequence[str]) -> tuple[str | None, str]:
        """The stop reason and text of the reply. Turns alternate, beginning with the user's."""

    def close(self) -> None: ...


class Login(Protocol):
    def available(self) -> bool: ...

    def recipient(self) -> str: ...

    def chat(self, model: str, system: str, max_tokens: int, tick: Callable[[], None]) -> Chat:
        """`tick` is called while waiting, and may raise to cancel."""
