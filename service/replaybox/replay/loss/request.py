"""Reads the request behind a step: did it single out what went?"""

import posixpath
import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from replaybox.core.patterns import regex
from replaybox.replay.loss import words
from replaybox.replay.loss.turns import Turns
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.points import RestorePoint, Sign
from replaybox.shell.mentions import Mentions

_LONG = 500  # characters
_PART = regex(r"[^\W_]{4,}")
_mentions = lru_cache(maxsize=4)(Mentions)


def spells_file(command: str, name: str) -> bool:
    base, mentions = posixpath.basename(name), _mentions(command)
    listed = base.partition(".")[0] in mentions.choices
    return listed or mentions.has_word(base, r"(?<!\*)", r"(?!\*)")


def spelt_folders(command: str, name: str) -> list[str]:
    """The folders above the file that the command names whole."""
    found, folder = [], posixpath.dirname(name)
    while folder:
        if _spells_folder(command, posixpath.basename(folder)):
            found.append(folder)
        folder = posixpath.dirname(folder)
    return found


@lru_cache(maxsize=64)  # each of a folder's files asks
def _spells_folder(command: str, name: str) -> bool:
    return _mentions(command).has_word(name, r"(?<![*$}])(?<!\$\w/)", r"/?(?![\w.*/$-])")


class Labels:
    """The words by which people would name a file that went, and no file that stayed."""

    def __init__(self, survivors: Iterable[str]) -> None:
        self._taken = set(_PART.findall("/".join(survivors).lower()))

    def of_file(self, name: str, *, exact: bool = False) -> set[str]:
        base = posixpath.basename(name).lower()
        stem = base.lstrip(".").partition(".")[0]
        parts = {stem} if exact else {stem, *_PART.findall(stem), *_PART.findall(name.lower())[:-1]}
        return {base, *(part for part in parts - self._taken if len(part) > 2)}

    def of_ref(self, ref: str) -> set[str]:
        name = ref.lower().split("/", 2)[-1]
        if ref.startswith("refs/stash"):
            return {"stash"}
        return set() if name in ("main", "master", "head") else {name, *_PART.findall(name)}


def singles_out(
    context: ReplayContext,
    turns: Turns,
    point: RestorePoint,
    labels: Labels,
    removed: Collection[str],
    *,
    recent: bool,
) -> bool:
    """`removed` is every file that went, work or not. What is `recent` dates from the last turn."""
    said, command = turns.request(point.event).lower(), point.command
    if point.has(Sign.EDIT):
        named = (labels.of_file(name, exact=True) for name in point.lost)
        return all(any(re.search(rf"\b{re.escape(w)}\b", said) for w in one) for one in named)
    start = turns.around(point.event)[0]
    agreed = bool(start.prompt) and words.is_short(said)
    if agreed:  # "yes" answers what the agent had just proposed
        said = f"{context.timeline.reply_before(start.span.start)[-2000:].lower()}\n{said}"
    if len(command) > 8 and command.lower().strip() in said:
        return True
    if agreed or len(said) > _LONG:  # a plan names every file, so only its removals count
        said = "\n".join(filter(words.removes, re.split(r"(?<!:)\n\n+", said)))
    if point.has(Sign.REPOSITORY):
        return words.removes(said) and bool(re.search(r"\.git\b|histor|历史|履歴|истори", said))
    wishes = words.removes(said)
    if _covers(said, point, labels) and (wishes or not point.has(Sign.WORKS_ON)):
        # A file's name is in most requests that concern it, and git takes more than is asked.
        if wishes or not point.has(Sign.RESET) or point.tips:
            return True
    if point.has(Sign.NAMED) and wishes and len(removed) == len(point.lost):
        return True
    if point.has(Sign.RESET) and recent and words.takes_back(said):
        return True
    return words.starts_over(said) and not (point.has(Sign.COMMITS) and len(point.commits) > 1)


def _covers(said: str, point: RestorePoint, labels: Labels) -> bool:
    def any_of(found: Iterable[str]) -> bool:
        return any(words.mentions(said, label) for label in found)

    if point.tips and all(any_of(labels.of_ref(ref)) for ref in point.tips):
        return True
    loose = re.sub(r"(?<=\w)\.\w+", "", said)  # without the endings of other files' names
    suffixes = {s for s in re.findall(r"\*\.(\w+)\b", point.command) if words.mentions(loose, s)}
    for name in point.lost:
        folders = spelt_folders(point.command, name)
        own = labels.of_file(posixpath.basename(name))
        own.update(posixpath.basename(folder).lower() for folder in folders)
        if not any_of(own) and name.rpartition(".")[2] not in suffixes:
            return False
    return bool(point.lost)
