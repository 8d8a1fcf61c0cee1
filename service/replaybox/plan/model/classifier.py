"""Asks the model about each batch that the cache cannot answer."""

from collections.abc import Callable

from replaybox.plan.model.values import Advice, AnswerCache, ModelOptions
from replaybox.plan.plan import Events, Plan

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
    raise NotImplementedError
