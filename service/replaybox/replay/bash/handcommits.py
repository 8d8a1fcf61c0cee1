"""Makes the commits that people made between turns, which only a later listing shows."""

import itertools
import re

from msgspec.structs import replace

from replaybox.git import output as gitoutput
from replaybox.logs.events import Bash, Edit, Prompt, Write
from replaybox.replay.bash.commands import Commands, note_guess
from replaybox.replay.commits import making
from replaybox.replay.commits.filling import (
    MOVES_HEAD,
    current_ref,
    draft_listed,
    fill,
    is_active,
    lacking_on,
    time_of,
)
from replaybox.replay.commits.history import History
from replaybox.replay.commits.unlogged import next_listing
from replaybox.replay.evidence import commit_checks, lookahead
from replaybox.replay.evidence.checker import Checker
from replaybox.replay.state.attempt import BashStep
from replaybox.replay.state.commits import ReplayedCommit
from replaybox.replay.state.context import ReplayContext

_COMMIT_ALL = "git add -A && git commit"


def catch_up(
    checker: Checker, commands: Commands, prompt: Prompt, since: float | None = None
) -> None:
    """People commit between turns, so each prompt is a moment to try.

    So is each change by hand. Then the files have been as they are `since` a time, and only a
    commit that gets its id is made.
    """
    context, index = checker.context, checker.index
    if not index or not is_active(context):
        return
    clues, heads, ref = context.clues, context.timeline.heads, current_ref(context)
    while (lacking := lacking_on(context, index, ref, index)) and lacking.ids:
        between = (text for at, text in clues.commands.items() if index < at < lacking.deadline)
        upcoming = next_listing(context, index)
        away = upcoming and upcoming[1].branch not in ("", ref.removeprefix("refs/heads/"))
        if away or any(map(MOVES_HEAD.search, between)):
            return
        if MOVES_HEAD.search(clues.commands.get(lacking.deadline, "")):
            return
        short = lacking.ids[0]
        if not lacking.elsewhere and _prove(checker, commands.history, prompt, short, since):
            continue
        if since is not None:
            return
        due = [s for s in lacking.ids if s in clues.dates and time_of(context, s, 0) <= prompt.time]
        last_chance = all(heads[at].kind is not Prompt for at in range(index + 1, lacking.deadline))
        if not last_chance:
            lacking = replace(
                lacking, ids=lacking.ids[: lacking.ids.index(due[-1]) + 1] if due else []
            )
        # What was committed before the logs began cannot hold their work.
        older = all(time_of(context, s, prompt.time) < heads[0].time for s in lacking.ids)
        if lacking.ids and not older and not lacking.elsewhere:
            files = making.working_files(context, left_out=_still_uncommitted(context, index))
            commit_checks.note_staging(context, _as_step(context, index, prompt, _COMMIT_ALL))
            context.state.commits.adds.clear()
            fill(context, index, ref, lacking, files)
        else:
            fill(context, index, ref, lacking)
        return


def _as_step(context: ReplayContext, index: int, prompt: Prompt, text: str) -> BashStep:
    event = Bash(
        time=min(context.timeline.heads[index - 1].time, prompt.time),
        ended=prompt.time,
        session=prompt.session,
        log=prompt.log,
        line=prompt.line,
        command=text,
        cwd=context.state.root,
    )
    return BashStep(index, event, text)


def _prove(
    checker: Checker, history: History, prompt: Prompt, short: str, since: float | None
) -> bool:
    """Make the commit if the files, as they are or as they are next seen, give its id."""
    context, index = checker.context, checker.index
    repository, subject = making.project(context), context.clues.subjects[short]
    head = repository.head()
    if history.is_refuted(head) or time_of(context, short, 0) > prompt.time:
        return False
    event = _as_step(context, index, prompt, _COMMIT_ALL).event
    start, tried = context.space.snapshot(), [making.files_of(context, head)]
    found = (
        lookahead.guesses(context, index, event, start, repository.work) if since is None else []
    )
    for guesses, untracked in itertools.product([(), *lookahead.selections(found)], (True, False)):
        instead = {guess.path: guess.entry for guess in guesses}
        files = making.working_files(context, untracked=untracked, instead=instead)
        if files in tried:
            continue
        tried.append(files)
        commit = draft_listed(context, files, (head,) if head else (), short, subject, prompt.time)
        record = ReplayedCommit("", repository.gitdir, index, subject, logged=short, unlogged=True)
        if short not in context.clues.dates:
            record.identity, record.tied = commit.author.identity, True
            record.committed = int(since or event.time), int(event.ended)
        if history.keep_if_proven(record, commit):
            making.advance(context, current_ref(context), record.id)
            for guess in guesses:
                context.space.place(guess.path, guess.entry)
                note_guess(context, index, event, guess)
            step = _as_step(context, index, prompt, _COMMIT_ALL if untracked else "git commit -a")
            commit_checks.note_staging(context, step)
            commit_checks.check_commits(checker, step, [record], "")
            return True
    for path in context.space.tree.keys() - start.keys():
        context.space.place(path, None)  # the objects of the guesses
    return False


def _still_uncommitted(context: ReplayContext, index: int) -> set[str]:
    """Files that git next lists as changed, or is told to add, with no edit before that."""
    names, edited = set[str](), set[str]()
    for at in range(index + 1, min(index + lookahead.HORIZON, len(context.timeline))):
        head = context.timeline.heads[at]
        if head.kind in (Write, Edit):
            edited.add(context.name(head.path))
        elif at in context.clues.commands and isinstance(event := context.timeline[at], Bash):
            listed = gitoutput.status(event.output, short=False) or {}
            shown = re.findall(r"(?m)^(?:[ MAD][MD]|[MA] |\?\?) (.+)$", event.output)
            added = re.findall(r"\bgit (?:add|restore|checkout --) ([^\n;&|]+)", event.command)
            made = gitoutput.file_modes(event.output) if at in context.clues.printed else {}
            found = {*listed, *shown, *made}
            names |= (found | set(" ".join(added).split())) - edited
            if re.search(r"\bcommit\b", event.command):
                break
    return names
