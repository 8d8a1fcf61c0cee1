"""Asks for the model's next action, carries out none, and sorts the answers by kind."""

import posixpath
import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from replaybox.core.errors import ReplayboxError
from replaybox.fork.resume import resumed
from replaybox.fork.values import Action, Fork
from replaybox.local.claude import Usage

_SECONDS = 300
# These do not change what a call does.
_REMARKS = ("description", "timeout", "run_in_background")
_ASIDES = ("echo", "ls", "pwd", "head", "tail", "true", "git status", "git log")
_SUBCOMMANDS = ("git", "npm", "pnpm", "yarn", "cargo", "docker", "go", "pip", "uv")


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


def kind_of(action: Action) -> str:
    """Such as `Bash: git status`, `Edit` or `an answer in words`."""
    if action.tool != "Bash":
        return action.tool or "an answer in words"
    commands = _commands(str(action.input.get("command", "")))
    words = next((words for words in commands if words[0] != "cd"), [""])
    return " ".join(["Bash:", *words[: 1 + (words[0] in _SUBCOMMANDS)]])


def repeats(action: Action, recorded: Action, cwd: str) -> bool:
    """Whether it does the same again, however it is worded."""
    if action.tool != recorded.tool:
        return False
    if action.tool == "Bash":
        old, new = (_deeds(str(a.input.get("command", "")), cwd) for a in (recorded, action))
        return old <= new if old else action.input.get("command") == recorded.input.get("command")
    for key in ("file_path", "notebook_path"):
        if key in recorded.input:  # no model writes the same text twice
            old_path, new_path = (_path(str(a.input.get(key)), cwd) for a in (recorded, action))
            return old_path == new_path
    return all(action.input.get(k) == v for k, v in recorded.input.items() if k not in _REMARKS)


def _deeds(line: str, cwd: str) -> set[tuple[object, ...]]:
    """Each command's program and flags, with each of its operands."""
    found: dict[tuple[object, ...], bool] = {}
    for program, *words in _commands(line):
        if program == "cd":
            cwd = _path("".join(words[-1:]), cwd)
            continue
        head = [posixpath.basename(program)]
        if head[0] in _SUBCOMMANDS and words:
            head.append(words.pop(0))
        flags = {
            flag
            for word in words
            if word.startswith("-") and word != "--"
            for flag in ([word] if word.startswith("--") else word[1:])
        }
        operands = [_path(word, cwd) for word in words if not word.startswith("-")]
        is_aside = head[0] in _ASIDES or " ".join(head) in _ASIDES
        for operand in operands or [cwd]:
            found[(*head, frozenset(flags), operand)] = is_aside and not any(">" in w for w in words)
    return {deed for deed, is_aside in found.items() if not is_aside} or set(found)


def _commands(line: str) -> list[list[str]]:
    lexer = shlex.shlex(line.replace("\\\n", ""), posix=True, punctuation_chars=";&|()\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t\r", True, ""
    try:
        words = list(lexer)
    except ValueError:
        words = line.split()
    commands: list[list[str]] = [[]]
    for word in words:
        if word and not word.strip(";&|()\n"):
            commands.append([])
        else:
            commands[-1].append(word)
    return [words for words in commands if words]


def _path(word: str, cwd: str) -> str:
    return posixpath.normpath(posixpath.join(cwd, word))
