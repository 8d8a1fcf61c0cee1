"""Asks the model about each batch that the cache cannot answer."""

from collections.abc import Callable
from contextlib import closing
from functools import partial

from replaybox.logs.events import Bash
from replaybox.plan.llm.answers import InvalidAnswerError, command_of
from replaybox.plan.llm.conversation import Conversation, pending
from replaybox.plan.llm.memory import CachedAnswer, Memory
from replaybox.plan.llm.questions import Question, is_offered, question
from replaybox.plan.llm.values import Advice, AnswerCache, ModelOptions
from replaybox.plan.plan import Events, Plan
from replaybox.plan.rules import Decision

__all__ = ["Advice", "AnswerCache", "ModelOptions", "classify"]


def classify(
    timeline: Events,
    plan: Plan,
    options: ModelOptions,
    cache: AnswerCache,
    *,
    end: int,
    progress: Callable[[int, int], None],
    say: Callable[[str], None],
) -> Advice:
    """Advise on the whole of each batch that begins before `end`.

    `plan` is the rules' own, without overrides. `progress` gets the batches done and their total,
    and may raise to cancel.
    """
    advice = Advice()
    batches = [batch for batch in plan.batches if batch.start < end]
    total = sum(any(is_offered(timeline, plan, index) for index in batch) for batch in batches)
    project = next((head.path for head in timeline.heads if head.kind is Bash), "")
    memory = Memory(cache, options, project)
    said = set()

    def tick() -> None:
        progress(advice.cached + advice.live, total)

    with closing(Conversation(options, advice, tick, say)) as conversation:
        for batch in batches:
            tick()
            if advice.cached + advice.live == total:
                return advice
            asked = question(timeline, plan, batch)
            memory.move_to(batch, asked)
            stored = memory.load() if asked.offers and not options.refresh else None
            entry = stored or CachedAnswer()
            if pending(asked, entry):
                if not options.refresh:
                    why = "its last answer was incomplete" if stored else memory.why_missing()
                    if why not in said:
                        said.add(why)
                        say(f"No cached decisions for the batch at event {batch.start}: {why}.")
                if options.cached_only:
                    advice.uncached_from = batch.start
                    return advice
                save = partial(memory.save, entry)
                advice.fallbacks |= conversation.settle(asked, entry, save)
                advice.live += 1
            elif asked.offers:
                advice.cached += 1
            conversation.advance(asked, entry)
            _advise(advice, plan, asked, entry)
    progress(total, total)
    return advice


def _advise(advice: Advice, plan: Plan, asked: Question, entry: CachedAnswer) -> None:
    advice.fallbacks |= entry.fallbacks
    advice.fallbacks |= dict.fromkeys(asked.surplus, "its batch has too many commands to ask about")
    for index, answer in entry.answers.items():
        try:
            # Keys cover redacted text, so a cached answer may meet a command with other secrets.
            command = command_of(answer, asked.offers[index])
        except InvalidAnswerError as error:
            advice.fallbacks[index] = f"the cached answer no longer fits: {error}"
            continue
        effectful = answer.action == "skip" and plan.decision(index).action == "execute"
        advice.decisions[index] = Decision(
            answer.action, answer.reason, "model", command, effectful
        )
