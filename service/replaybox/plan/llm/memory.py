"""Cached answers, under keys that chain each batch to all before it."""

from typing import TypeVar

import msgspec

from replaybox.plan.llm.answers import SCHEMA, Answer
from replaybox.plan.llm.questions import INSTRUCTIONS, Question, digest
from replaybox.plan.llm.values import AnswerCache, ModelOptions

VERSION = 1
_T = TypeVar("_T")


class CachedAnswer(msgspec.Struct):
    """What is settled about a batch. A command in neither map is still to be asked about."""

    answers: dict[int, Answer] = {}
    fallbacks: dict[int, str] = {}
    restarted: bool = False  # the provider found the conversation too long at this batch


class _Stored(msgspec.Struct):
    version: int
    value: msgspec.Raw


class Memory:
    def __init__(self, cache: AnswerCache, options: ModelOptions, project: str) -> None:
        self._cache = cache
        self._project = project
        self._settings = {
            "the model changed": digest(options.model),
            "--custom-intent changed": digest(options.intents),
            "replaybox's prompt changed": digest(INSTRUCTIONS, SCHEMA),
        }
        self._inputs: dict[str, str] = {}
        self._chain = self._key = self._place = ""

    def move_to(self, batch: range, asked: Question) -> None:
        events = digest(asked.records, asked.sightings)
        self._inputs = self._settings | {
            "earlier events changed": self._chain,
            "the logs grew or changed there": events,
        }
        self._chain = digest(self._chain, events)
        self._key = digest("answers", VERSION, self._inputs)
        self._place = digest("inputs", VERSION, self._project, batch.start)

    def load(self) -> CachedAnswer | None:
        return self._get(self._key, CachedAnswer)

    def save(self, entry: CachedAnswer) -> None:
        self._put(self._key, entry)
        self._put(self._place, self._inputs)

    def why_missing(self) -> str:
        """Compares with the inputs of the last answer for this place in the project."""
        before = self._get(self._place, dict[str, str])
        if before is None:
            return "these events were not asked about before"
        changed = [name for name, value in self._inputs.items() if before.get(name) != value]
        return " and ".join(changed) or "the stored answer is gone or unreadable"

    def _put(self, key: str, value: object) -> None:
        self._cache.put(key, msgspec.json.encode({"version": VERSION, "value": value}))

    def _get(self, key: str, kind: type[_T]) -> _T | None:
        if (data := self._cache.get(key)) is None:
            return None
        try:
            stored = msgspec.json.decode(data, type=_Stored)
            return (
                msgspec.json.decode(stored.value, type=kind) if stored.version == VERSION else None
            )
        except msgspec.DecodeError:
            return None
