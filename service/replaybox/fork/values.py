"""What describes a fork. It is plain data, and needs neither the logs nor the project."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TypeAlias

Message: TypeAlias = dict[str, Any]
"""As the Messages API has it: a `role`, and `content` as a list of blocks."""


@dataclass(frozen=True)
class Action:
    """A tool call, or with no `tool`, an answer in words."""

    tool: str = ""
    input: Mapping[str, Any] = field(default_factory=dict)
    text: str = ""


@dataclass(frozen=True, kw_only=True)
class Fork:
    session: str
    step: int
    start: int
    """The first step of the reply that holds `step`. The history ends before this one."""
    root: str
    cwd: str
    """These two are spelt as in the history."""
    history: tuple[Message, ...]
    """Ends with the user's turn. It holds no instruction files."""
    recorded: Action
    instructions: Mapping[str, str]
    """Instruction files, rules, skills and what they import. A name is relative to the project,
    or starts with `~/.claude/`, or is absolute."""
    replaced_skills: tuple[str, ...] = ()
    """Where the history has loaded one of these, it gets the text in `instructions`."""
    model: str = ""
    """Empty for the client's default."""
    system: str | None = None
    """None for the client's own."""
    notes: tuple[str, ...] = ()
    """What could not be reproduced, in sentences."""
