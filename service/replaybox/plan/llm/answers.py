"""What the model may reply, and the checks that keep a reply within the logged command."""

import posixpath
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import msgspec
from msgspec.structs import replace

from replaybox.core.redact import Redacted, redact
from replaybox.logs.events import Bash
from replaybox.shell.syntax import Part, parse

_FIELDS = {
    "index": {"type": "integer"},
    "hash": {"type": "string"},
    "reason": {"type": "string"},
    "action": {"type": "string", "enum": ["execute", "skip"]},
    "scope": {"type": "string", "enum": ["whole", "substring"]},
    "substring": {"type": "string"},
    "creates": {"type": "array", "items": {"type": "string"}},
}


def _object(fields: Mapping[str, object]) -> dict[str, object]:
    return {
        "type": "object",
        "properties": fields,
        "required": list(fields),
        "additionalProperties": False,
    }


SCHEMA = _object({"decisions": {"type": "array", "items": _object(_FIELDS)}})
_TEXT_LENGTH = 300
_MAX_CREATES = 20
_MAX_OCCURRENCES = 100


@dataclass(frozen=True)
class Offer:
    event: Bash
    command: Redacted
    hash: str


class Answer(msgspec.Struct, frozen=True):
    index: int
    hash: str
    reason: str
    action: Literal["execute", "skip"]
    scope: Literal["whole", "substring"]
    substring: str  # of the redacted command
    creates: tuple[str, ...]


class _Indexed(msgspec.Struct):
    index: int


class _Reply(msgspec.Struct):
    decisions: list[msgspec.Raw]


class InvalidAnswerError(Exception):
    """Its message goes to the model and to the report, so it quotes nothing."""


def read(text: str, offers: Mapping[int, Offer]) -> tuple[dict[int, Answer], dict[int, str]] | None:
    """The valid answers, and the problem with each other index. None if it is no reply at all."""
    try:
        items = msgspec.json.decode(text, type=_Reply).decisions
        indexes = [msgspec.json.decode(item, type=_Indexed).index for item in items]
    except (msgspec.DecodeError, RecursionError):
        return None
    counts = Counter(indexes)
    answers = {}
    problems = {index: "it was left out" for index in offers if index not in counts}
    for index, item in zip(indexes, items, strict=True):
        if index not in offers:
            problems[index] = "no decision was asked for this index"
        elif counts[index] > 1:
            problems[index] = "it was decided more than once"
        else:
            try:
                answer = msgspec.json.decode(item, type=Answer)
                command_of(answer, offers[index])
            except msgspec.DecodeError:
                problems[index] = "its decision does not follow the schema"
            except InvalidAnswerError as error:
                problems[index] = str(error)
            else:
                creates = tuple(map(_tidy, answer.creates[:_MAX_CREATES]))
                answers[index] = replace(answer, reason=_tidy(answer.reason), creates=creates)
    return answers, problems


def _tidy(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in redact(text).text[:_TEXT_LENGTH])


def command_of(answer: Answer, offer: Offer) -> str | None:
    """The part of the logged command that an answer picks; None for all of it."""
    if answer.hash != offer.hash:
        raise InvalidAnswerError("the hash is not that of the command")
    if not answer.reason.strip():
        raise InvalidAnswerError("no reason was given")
    if answer.scope == "whole":
        if answer.substring not in ("", offer.command.text):
            raise InvalidAnswerError('a substring was given with the scope "whole"')
        return None
    if answer.action == "skip":
        raise InvalidAnswerError('a skip must have the scope "whole"')
    part = offer.command.restore(answer.substring.strip())
    if not part or part not in offer.event.command:
        raise InvalidAnswerError("the substring is not a literal part of the command")
    if part == offer.event.command.strip():
        return None
    _check_meaning(part, offer.event)
    return part


def _check_meaning(text: str, event: Bash) -> None:
    """Refuse a part that, run alone, is not the same commands as it was in its place."""
    whole, alone = parse(event.command), parse(text)
    problem = "the substring is not a run of whole commands"
    if not (whole.understood and alone.understood and alone.parts) or text.endswith("&"):
        raise InvalidAnswerError(problem)

    def meaning(part: Part, start: int) -> object:
        span = (part.span[0] - start, part.span[1] - start)
        return span, part.argv, part.writes, part.piped_in, part.captured

    def folder(part: Part) -> str | None:
        return None if part.cwd is None else posixpath.normpath(posixpath.join(event.cwd, part.cwd))

    start = -1
    for _ in range(_MAX_OCCURRENCES):
        if (start := event.command.find(text, start + 1)) < 0:
            break
        inside = [part for part in whole.parts if start <= part.span[0] < start + len(text)]
        if [meaning(part, start) for part in inside] == [meaning(part, 0) for part in alone.parts]:
            if list(map(folder, inside)) == list(map(folder, alone.parts)):
                return
            problem = "the substring leaves out a cd that it depends on"
    raise InvalidAnswerError(problem)
