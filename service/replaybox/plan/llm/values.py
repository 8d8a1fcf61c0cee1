"""What the model classifier takes and gives."""

from dataclasses import dataclass, field
from typing import Protocol

from replaybox.core.login import Login
from replaybox.plan.rules import Decision

KEPT = "Answers so far are kept, and the same command carries on from them."


@dataclass(frozen=True)
class ModelOptions:
    model: str
    api_key: str = field(repr=False)
    login: Login | None = None  # used in place of the key
    base_url: str | None = None
    intents: tuple[str, ...] = ()
    refresh: bool = False
    cached_only: bool = False
    context_tokens: int = 200_000
    max_retries: int = 4


class AnswerCache(Protocol):
    """One caller's answers. A `put` replaces, and is durable when it returns."""

    def get(self, key: str) -> bytes | None: ...

    def put(self, key: str, value: bytes) -> None: ...


@dataclass
class Advice:
    decisions: dict[int, Decision] = field(default_factory=dict)
    fallbacks: dict[int, str] = field(default_factory=dict)  # why the rules decided
    uncached_from: int | None = None  # the first event left out under `cached_only`
    cached: int = 0  # batches
    live: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
