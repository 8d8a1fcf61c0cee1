"""One conversation, a turn to a batch.

Its history holds each batch's question and accepted answers, and none of the corrections, so a
cached batch adds exactly what it added when it was live.
"""

from collections.abc import Callable

import msgspec

from replaybox.core.errors import BadInputError
from replaybox.core.login import TOO_LONG, Chat
from replaybox.plan.llm import answers
from replaybox.plan.llm.memory import CachedAnswer
from replaybox.plan.llm.questions import Files, Question, clip, instructions
from replaybox.plan.llm.through_login import ThroughLogin
from replaybox.plan.llm.values import Advice, ModelOptions

_BYTES_PER_TOKEN = 2  # low on purpose; the provider's word on an overflow is heeded too
_MAX_REPLY_TOKENS = 16_000
_MAX_FAULTS = 3  # faulty replies to one batch
_CUT_OFF = "the reply was cut off"
_UNREADABLE = "the reply was not the JSON that was asked for"


class Conversation:
    def __init__(
        self,
        options: ModelOptions,
        advice: Advice,
        tick: Callable[[], None],
        say: Callable[[str], None],
    ) -> None:
        self._tick, self._say = tick, say
        self._options = options
        self._advice = advice
        self._system = instructions(options.intents)
        self._reply_tokens = min(_MAX_REPLY_TOKENS, options.context_tokens // 8)
        # Room is kept for a reply, its correction, and the reply to that.
        tokens = options.context_tokens - 3 * self._reply_tokens
        self._room = tokens * _BYTES_PER_TOKEN - len(self._system.encode())
        if self._room < tokens:
            raise BadInputError("The intents fill the model's context. Shorten --custom-intent.")
        self._provider: Chat | None = None
        self._history: list[str] = []
        self._files = Files()

    def close(self) -> None:
        if self._provider:
            self._provider.close()
            advice, used = self._advice, self._provider.usage
            advice.input_tokens, advice.output_tokens = used.input, used.output
            advice.cache_read_tokens, advice.cache_write_tokens = used.cache_read, used.cache_write

    def settle(
        self,
        asked: Question,
        entry: CachedAnswer,
        save: Callable[[], None],
    ) -> dict[int, str]:
        """Fill in `entry`. Returns the commands left open for a reason that may pass."""
        current = [self._open(asked, entry, pending(asked, entry))]
        wanted = pending(asked, entry)
        most, faults = len(wanted), 0
        while True:
            self._tick()
            stop, text = self._connect().ask(self._history, current)
            if stop == TOO_LONG:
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

    def _connect(self) -> Chat:
        if self._provider:
            return self._provider
        options, system, most = self._options, self._system, self._reply_tokens
        if login := options.login:
            self._say(
                f"Sending commands and their outcomes, redacted, to {options.model} at "
                f"{login.recipient()}, under the login of your `claude`."
            )
            self._provider = ThroughLogin(login, options.model, system, most, self._tick)
        else:
            from replaybox.plan.llm.provider import Provider  # needs the `llm` extra

            self._provider = Provider(options, system, most)
        return self._provider


def pending(asked: Question, entry: CachedAnswer) -> list[int]:
    return [i for i in asked.offers if i not in entry.answers and i not in entry.fallbacks]


def _correction(problems: dict[int, str], decide: list[int]) -> str:
    grouped: dict[str, list[int]] = {}
    for index, problem in problems.items():
        grouped.setdefault(problem, []).append(index)
    return msgspec.json.encode({"problems": grouped, "decide": decide}).decode()
