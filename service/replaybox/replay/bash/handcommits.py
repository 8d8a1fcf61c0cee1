"""Makes the commits that a later `git log` shows, but no logged command made."""

import re
import shlex

from replaybox.logs.events import Bash, Prompt
from replaybox.replay.bash import preconditions
from replaybox.replay.bash.attempts import Attempts
from replaybox.replay.bash.commands import Commands
from replaybox.replay.evidence.checker import Evidence
from replaybox.replay.state.context import Scene
from replaybox.shell.syntax import parse

_FROM_ELSEWHERE = re.compile(r"\b(pull|fetch|merge|rebase|cherry-pick|am|checkout|switch)\b")


def unlogged_child(scene: Scene, logged: str) -> str | None:
    """The commit that `git log` shows on top of this one, if no logged command explains it."""
    clues = scene.clues
    child = clues.children.get(logged[:7])
    if child is None or any(record.logged[:7] == child for record in scene.state.made):
        return None
    subject = clues.subjects[child]
    printed = any(line.id[:7] == child for lines in clues.printed.values() for line in lines)
    spelt = any(subject[:30] in command for command in clues.commands.values())
    return None if printed or spelt or subject.startswith(("Merge ", "Revert ")) else child


def catch_up(evidence: Evidence, commands: Commands, prompt: Prompt) -> None:
    """People commit between turns, so each prompt is a moment to try."""
    scene, index = evidence.scene, evidence.index
    repository = scene.repository() if scene.plan.runs_commands and index else None
    if repository is None or (head := repository.head()) is None:
        return
    logged = next((record.logged for record in scene.state.made if record.id == head), head)
    child = unlogged_child(scene, logged)
    if child is None or repository.expand(child):
        return
    clues, heads = scene.clues, scene.timeline.heads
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
            cwd=scene.state.root,
            exit_code=0,
            commit=child,
        )
        script = parse(text)
        preconditions.ensure_repository(scene, index, event, script)
        attempts = Attempts(scene, commands.history, index, event, text, script)
        trial = attempts.run()
        proven = not trial.halt and commands.history.would_prove(index, event, trial.attempt)
        if proven or not (trial.halt or needs_proof):
            commands.accept(evidence, event, script, trial)
            if not proven:
                scene.state.made[-1].why = "no logged command made it, so its files are a guess"
            return
        scene.space.restore(attempts.shell.start)
