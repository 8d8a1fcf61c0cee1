"""Chooses the commands that the user may run in the result, to get back what the replay lacks."""

import posixpath
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from replaybox.core.patterns import regex
from replaybox.core.redact import redact
from replaybox.replay.files.record import Cause
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.report_format import NextStep
from replaybox.shell.footprint import footprint
from replaybox.shell.syntax import parse

_OPTION = regex(r"(?:[-\w]+=|-[A-Za-z](?=[/.~]))?")


def find_next_steps(context: ReplayContext) -> Iterator[NextStep]:
    """Each works wherever the project now is, and changes no good or newer file."""
    yield from _scaffolds(context)
    root = context.state.root
    held = list(context.space.files(root)) if context.state.standins.restores else []
    for text, event in context.state.standins.restores.items():
        script = parse(text)
        if not script.understood or redact(text).secrets:
            continue
        part = script.parts[-1]
        cwd = posixpath.normpath(posixpath.join(root, part.cwd or ""))
        argv = _movable(context, shlex.split(text)[3 if script.parts[1:] else 0 :], cwd)
        if not argv:
            continue
        writes = footprint(argv, cwd, root=root)
        if not writes.paths or not all(_stays(context, place) for place in (cwd, *writes.paths)):
            continue
        if all(_awaits(context, path, event) for path in writes.select(held)):
            command = shlex.join(argv)
            if cwd != root:  # in a subshell, so that the next one starts at the top again
                command = f"(cd {shlex.quote(f'./{context.name(cwd)}')} && {command})"
            if command.isprintable():
                yield NextStep(command, f"event {event} could not run in the sandbox", event)


def _scaffolds(context: ReplayContext) -> Iterator[NextStep]:
    """In the project, a scaffold would overwrite recovered work, so it gets an empty folder."""
    missing = [
        one.event
        for path, one in context.ledger.records.items()
        if one.missing and context.inside(path) and not context.is_disposable(path)
    ]
    # The last run of each, since the first often only shows which options it needs.
    runs = sorted(context.state.standins.scaffolds.items(), key=lambda pair: pair[1])
    for text, event in {tuple(run[0].split()[:3]): run for run in runs}.values():
        argv = _movable(context, shlex.split(text), context.state.root)
        if not argv or ".." in text or redact(text).secrets or max(missing, default=-1) < event:
            continue
        name = shlex.quote(f"./{posixpath.basename(context.state.root)}")
        command = f'(cd "$(mktemp -d)" && mkdir {name} && cd {name} && {shlex.join(argv)} && pwd)'
        if command.isprintable():
            reason = f"makes the scaffold of event {event} anew; copy the missing files from there"
            yield NextStep(command, reason, event)


def _movable(context: ReplayContext, argv: Sequence[str], cwd: str) -> list[str] | None:
    """With the project's paths made relative; None if a word names any other place."""
    words = []
    for number, word in enumerate(argv):
        value = _OPTION.sub("", word, count=1)
        if value.startswith("~"):
            return None
        if value.startswith("/") or ".." in value.split("/"):
            place = posixpath.normpath(posixpath.join(cwd, value))
            if _stays(context, place):
                word = f"{word.removesuffix(value)}./{posixpath.relpath(place, cwd)}"
            elif number or not value.startswith("/"):
                return None
        words.append(word)
    return words


def _stays(context: ReplayContext, place: str) -> bool:
    """A link could lead anywhere."""
    way = filter(context.inside, map(str, (place, *PurePosixPath(place).parents)))
    return context.inside(place) and all(context.space.kind(path) != "link" for path in way)


def _awaits(context: ReplayContext, path: str, event: int) -> bool:
    """Whether the file is still as the step found it, and in doubt."""
    record = context.ledger.records.get(path)
    if record and record.doubts and record.event < event:
        return any(doubt.cause is not Cause.REGENERATED for doubt in record.doubts)
    return (not record or record.origin == "program") and context.is_disposable(path)
