"""Asks for the model's next action, and carries out none."""

from collections.abc import Iterator
from dataclasses import dataclass

from replaybox.core.errors import ReplayboxError
from replaybox.fork.actions import kind_of, repeats
from replaybox.fork.resume import resumed
from replaybox.fork.values import Action, Fork
from replaybox.local.claude import Usage

_SECONDS = 300


@dataclass(frozen=True)
class Trial:
    actions: tuple[Action, ...]
    """The calls of one reply, or if it has none, its words."""
    text: str
    repeats: bool
    """Whether one of them is the recorded action."""
    kind: str
    usage: Usage


def trials(fork: Fork, count: int) -> Iterator[Trial]:
    """One after another, so that the later ones read the prompt from the provider's cache."""
    return (ask(fork) for _ in range(count))


def ask(fork: Fork) -> Trial:
    # Every call needs a yes, and there is nobody to give one.
    with resumed(fork, turns=1, seconds=_SECONDS) as client:
        replies = [event["message"] for event in client if event["type"] == "assistant"]
    blocks = [block for reply in replies for block in reply["content"]]
    text = "\n".join(block["text"] for block in blocks if block["type"] == "text")
    calls = tuple(Action(b["name"], b["input"]) for b in blocks if b["type"] == "tool_use")
    if not calls and not text.strip():
        raise ReplayboxError("The model gave an empty answer. Try again.", reason="MODEL_EMPTY")
    actions = calls or (Action(text=text),)
    again = any(repeats(action, fork.recorded, fork.cwd) for action in actions)
    kind = ", ".join(dict.fromkeys(map(kind_of, actions)))
    return Trial(actions, text, again, kind, client.usage)
