"""Asks the model about a job's commands, with a key or a lent login, and the caller's cache."""

import importlib.util
import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from replaybox.core.errors import BadInputError
from replaybox.core.login import Login
from replaybox.jobs.model import Classifier
from replaybox.replay.state.report_format import ClassifierUse, Report, Stop
from replaybox.settings import Settings
from replaybox.store.answers import Answers

if TYPE_CHECKING:
    from replaybox.logs.timeline import Timeline
    from replaybox.plan.llm.classifier import Advice

_KEY = "ANTHROPIC_API_KEY"


def obstacle(login: Login | None) -> str:
    """Why a model cannot be asked here; empty if it can."""
    if _can_use_key() or (login and login.available()):
        return ""
    if not importlib.util.find_spec("anthropic"):
        needs = f"{_KEY} and pip install 'replaybox[llm]'"
    else:
        needs = _KEY
    if login:
        needs = f"Claude Code's `claude` on the PATH, or else {needs}"
    else:
        needs = f"{needs} where the service runs, since a server never uses your Claude login"
    return f"The model classifier needs {needs}. To use the rules, drop --enable-llm-classifier."


def _can_use_key() -> bool:
    return bool(os.environ.get(_KEY, "").strip() and importlib.util.find_spec("anthropic"))


def require(classifier: Classifier, login: Login | None) -> None:
    if not classifier.cached_only and (problem := obstacle(login)):
        raise BadInputError(problem, reason="CLASSIFIER_UNAVAILABLE")


def consult(
    timeline: "Timeline",
    classifier: Classifier,
    settings: Settings,
    login: Login | None,
    answers: Answers,
    end: int,
    progress: Callable[[int, int], None],
    say: Callable[[str], None],
) -> "Advice":
    require(classifier, login)  # the job may have been made under other settings
    from replaybox.plan.llm.classifier import ModelOptions, classify
    from replaybox.plan.plan import Overrides, make_plan

    options = ModelOptions(
        model=settings.model,
        api_key=os.environ.get(_KEY, "").strip(),
        login=None if _can_use_key() else login,
        base_url=os.environ.get("ANTHROPIC_BASE_URL") or None,
        intents=tuple(classifier.intents),
        cached_only=classifier.cached_only,
        context_tokens=settings.model_context_tokens,
        max_retries=settings.model_retries,
    )
    rules = make_plan(timeline, Overrides())
    return classify(timeline, rules, options, answers, end=end, progress=progress, say=say)


def with_advice(report: Report, advice: "Advice", model: str) -> Report:
    notes = list(report.notes)
    if advice.fallbacks:
        notes.append(
            f"The model gave no valid answer for {len(advice.fallbacks)} command(s), "
            "so the rules decided those."
        )
    if advice.uncached_from is not None:
        notes.append(
            f"Events from {advice.uncached_from} on were left out, since the model's decisions on "
            "them are not cached. Drop --skip-uncached-tail to replay them."
        )
    asking = [*report.advice, *(notes[-1:] if advice.uncached_from is not None else ())]
    tokens = {
        "input": advice.input_tokens,
        "output": advice.output_tokens,
        "cache_read": advice.cache_read_tokens,
        "cache_write": advice.cache_write_tokens,
    }
    batches = {"cached": advice.cached, "live": advice.live}
    fallbacks = [Stop(at, why) for at, why in sorted(advice.fallbacks.items())]
    use = ClassifierUse(model, batches, tokens, fallbacks, advice.uncached_from)
    return replace(report, classifier=use, notes=notes, advice=asking)
