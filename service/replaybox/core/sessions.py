"""What is known of archived sessions. `sessions.proto` explains each field; more may be added."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

Ending = Literal[
    "finished",
    "interrupted",
    "rate_limit",
    "context_overflow",
    "api_error",
    "cut_off",
    "running",
]
ENDINGS: tuple[str, ...] = get_args(Ending)
LONGEST_NAME = 100


def read_ending(typed: str) -> str:
    return "_".join(typed.lower().replace("-", " ").split())


@dataclass(frozen=True, kw_only=True)
class TokenUsage:
    input: int = 0
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0


@dataclass(frozen=True, kw_only=True)
class SessionOutline:
    objective: str = ""
    requests: tuple[str, ...] = ()
    done: tuple[str, ...] = ()
    next: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    last_reply: str = ""
    note: str = ""


@dataclass(frozen=True, kw_only=True)
class Session:
    id: str
    project: str
    branch: str
    title: str
    started: datetime
    ended: datetime
    active_seconds: float
    ending: str
    ending_detail: str
    events: int
    prompts: int
    tool_calls: int
    failed_calls: int
    tools: dict[str, int]
    files_touched: int
    tokens: TokenUsage
    damaged_records: int
    tags: tuple[str, ...] = ()
    outline: SessionOutline | None = None
    """None in a listing."""
    name: str = ""
    model: str = ""

    @property
    def error_rate(self) -> float:
        return self.failed_calls / (self.tool_calls or 1)


@dataclass(frozen=True, kw_only=True)
class SessionEvent:
    session: str
    number: int
    time: datetime
    kind: str
    tool: str
    failed: bool
    subagent: bool
    text: str
    cut: bool


@dataclass(frozen=True, kw_only=True)
class SessionTotals:
    sessions: int = 0
    prompts: int = 0
    tool_calls: int = 0
    failed_calls: int = 0
    tokens: TokenUsage = field(default_factory=TokenUsage)


@dataclass(frozen=True, kw_only=True)
class SessionStats:
    total: SessionTotals
    projects: dict[str, SessionTotals]
    endings: dict[str, int]
    tools: dict[str, int]
    days: dict[str, int]
