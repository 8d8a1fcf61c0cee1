"""Makes the commits that a later `git log` shows, but no logged command made."""

import re
import shlex

from replaybox.logs.events import Bash, Prompt
from replaybox.replay.bash import preconditions
from replaybox.replay.bash.attempts import Attempts
from replaybox.replay.bash.commands import Commands
from replaybox.replay.commits.unlogged import unlogged_child
from replaybox.replay.evidence.checker import Checker
from replaybox.replay.state.attempt import BashStep

_FROM_ELSEWHERE = re.compile(r"\b(pull|fetch|merge|rebase|cherry-pick|am|checkout|switch)\b")


def catch_up(checker: Checker, commands: Commands, prompt: Prompt) -> None:
    """People commit between turns, so each prompt is a moment to try."""
    context, index = checker.context, checker.index
    repository = context.repository() if context.plan.runs_commands and index else None
    if repository is None or (head := repository.head()) is None:
        return
    logged = next(
        (record.logged for record in context.state.commits.made if record.id == head), head
    )
    child = unlogged_child(context.clues, context.state.commits.made, logged)
    if child is None or repository.expand(child):
        return
    clues, heads = context.clues, context.timeline.heads
    commits = (at for at, text in clues.commands.items() if at > index and "commit" in text)
    deadline = min(clues.sighted[child], next(commits, len(heads)))
    between = (text for at, text in clues.commands.items() if index < at <= clues.sighted[child])
    if deadline < index or any(map(_FROM_ELSEWHERE.search, between)):
        return
    last_chance = all(heads[at].kind is not Prompt for at in range(index + 1, deadline))

    subject = clues.subjects[child]
    message = shlex.quote(subject)
    everything = f"git add -A && git commit -m {message}"
    tries = [(everything, True), (f"git commit -am {message}", True)]
    for text, needs_proof in tries + [(everything, False)] * last_chance:
        event = Bash(
            time=min(heads[index - 1].time, prompt.time),
            ended=prompt.time,
            session=prompt.session,
            log=prompt.log,
            line=prompt.line,
            command=text,
            cwd=context.state.root,
            exit_code=0,
            commit=child,
        )
        step = BashStep(index, event, text)
        preconditions.ensure_repository(context, step)
        attempts = Attempts(context, commands.history, step)
        trial = attempts.run()
        proven = not trial.halt and commands.history.would_prove(index, event, trial.attempt)
        if proven or not (trial.halt or needs_proof):
            commands.accept(checker, step, trial)
            if not proven:
                context.state.commits.made[
                    -1
                ].why = "no logged command made it, so its files are a guess"
            return
        context.space.restore(attempts.shell.start)
