"""One conversation, a turn to a batch.

Its history holds each batch's question and accepted answers, and none of the corrections, so a
cached batch adds exactly what it added when it was live.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

import msgspec

from replaybox.core.errors import BadInputError
from replaybox.plan.llm import answers
from replaybox.plan.llm.memory import CachedAnswer
from replaybox.plan.llm.questions import Files, Question, clip, instructions
from replaybox.plan.llm.values import Advice, ModelOptions

if TYPE_CHECKING:
    from replaybox.plan.llm.provider import Provider

_BYTES_PER_TOKEN = 2  # low on purpose; the provider's word on an overflow is heeded too
_MAX_REPLY_TOKENS = 16_000
_MAX_FAULTS = 3  # faulty replies to one batch
_CUT_OFF = "the reply was cut off"
_UNREADABLE = "the reply was not the JSON that was asked for"


class Conversation:
    def __init__(self, options: ModelOptions, advice: Advice) -> None:
        self._options = options
        self._advice = advice
        self._system = instructions(options.intents)
        self._reply_tokens = min(_MAX_REPLY_TOKENS, options.context_tokens // 8)
        # Room is kept for a reply, its correction, and the reply to that.
        tokens = options.context_tokens - 3 * self._reply_tokens
        self._room = tokens * _BYTES_PER_TOKEN - len(self._system.encode())
        if self._room < tokens:
            raise BadInputError("The intents fill the model's context. Shorten --custom-intent.")
        self._provider: Provider | None = None
        self._history: list[str] = []
        self._files = Files()

    def close(self) -> None:
        if self._provider:
            self._provider.close()

    def settle(
        self,
        asked: Question,
        entry: CachedAnswer,
        save: Callable[[], None],
        tick: Callable[[], None],
    ) -> dict[int, str]:
        """Fill in `entry`. Returns the commands left open for a reason that may pass."""
        current = [self._open(asked, entry, pending(asked, entry))]
        wanted = pending(asked, entry)
        most, faults = len(wanted), 0
        while True:
            tick()
            stop, text = self._connect().ask(self._history, current)
            if stop == "model_context_window_exceeded":
                if not self._history:
                    return dict.fromkeys(
                        pending(asked, entry), "the batch is too long for the model"
                    )
                self._history, entry.restarted = [], True
                continue
            if stop == "refusal":
                entry.fallbacks |= dict.fromkeys(pending(asked, entry), "the model refused")
                save()
                return {}
            offers = {index: asked.offers[index] for index in wanted}
            reply = answers.read(text, offers) if stop == "end_turn" else None
            if reply is None:
                problems = dict.fromkeys(wanted, _CUT_OFF if stop == "max_tokens" else _UNREADABLE)
                most = max(1, len(wanted) // 2) if stop == "max_tokens" else most
                text = clip(text, 1000)
            else:
                entry.answers |= reply[0]
                problems = reply[1]
            faults += not problems.keys().isdisjoint(wanted)
            if reply is not None:
                if faults == _MAX_FAULTS:
                    for index in problems.keys() & wanted:
                        entry.fallbacks[index] = (
                            f"the model's answer was invalid: {problems[index]}"
                        )
                save()
            left = pending(asked, entry)
            if not left or faults == _MAX_FAULTS:
                return {i: f"the model gave no answer: {problems.get(i, _CUT_OFF)}" for i in left}
            wanted = left[:most]
            current[1:] = [text.strip() or "(nothing)", _correction(problems, wanted)]

    def advance(self, asked: Question, entry: CachedAnswer) -> None:
        # A turn with no answer is dropped: a refused one would be refused again with each batch.
        if decided := sorted(entry.answers):
            turn = self._open(asked, entry, decided)
            reply = {"decisions": [entry.answers[index] for index in decided]}
            self._history += [turn, msgspec.json.encode(reply).decode()]
        elif entry.restarted:
            self._history = []
        self._files.advance(asked, entry.answers)

    def _open(self, asked: Question, entry: CachedAnswer, decide: list[int]) -> str:
        """A batch's turn. Begins a new conversation if this one has no room for it."""
        turn = asked.turn(self._files, decide, self._room // 3)
        size = sum(len(text.encode()) for text in (*self._history, turn))
        if entry.restarted or size > self._room:
            self._history = []
        return turn

    def _connect(self) -> "Provider":
        if self._provider is None:
            from replaybox.plan.llm.provider import Provider  # needs the `llm` extra

            self._provider = Provider(self._options, self._system, self._reply_tokens, self._advice)
        return self._provider


def pending(asked: Question, entry: CachedAnswer) -> list[int]:
    return [i for i in asked.offers if i not in entry.answers and i not in entry.fallbacks]


def _correction(problems: dict[int, str], decide: list[int]) -> str:
    grouped: dict[str, list[int]] = {}
    for index, problem in problems.items():
        grouped.setdefault(problem, []).append(index)
    return msgspec.json.encode({"problems": grouped, "decide": decide}).decode()
