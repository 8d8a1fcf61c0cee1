"""Chooses the commands that the user may run in the result, to get back what the replay lacks."""

import posixpath
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath

from replaybox.core.redact import redact
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.report_format import NextStep
from replaybox.shell.footprint import footprint
from replaybox.shell.syntax import parse

_OPTION = re.compile(r"(?:[-\w]+=|-[A-Za-z](?=[/.~]))?")


def find_next_steps(context: ReplayContext) -> Iterator[NextStep]:
    """Each stays in the project, wherever that now is, and changes no good or newer file."""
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
        return True
    return (not record or record.origin == "program") and context.is_disposable(path)
