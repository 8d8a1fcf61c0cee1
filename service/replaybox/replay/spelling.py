"""Gives a file one name where the machine took several: by a link to the root, or in any case."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from replaybox.logs import events
from replaybox.logs.paths import sandbox_path
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.syntax import Part, git_call, parse

# Their words are text, or are about the link itself.
_TAKE_NO_FILE = frozenset(["echo", "printf", "ln", "readlink", "realpath"])
_PATTERN_FIRST = frozenset(["grep", "rg", "sed", "awk"])
_TAKE_FILES = _PATTERN_FIRST | frozenset(
    "cat cd chmod cp head ls mkdir mv rm rmdir sort tail tee touch wc".split()
)


def respell_event(context: ReplayContext, event: events.Event) -> events.Event:
    """The event with each path as the tree spells it.

    What says that a file did not exist stays as it is, since a Mac's disk can heed case too.
    """
    if context.timeline.machine.platform == "linux" and not context.timeline.aliases:
        return event
    speller = Speller(context)
    match event:
        case events.Write(created=True):
            folder, name = posixpath.split(event.path)
            return replace(event, path=posixpath.join(speller.respell(folder), name))
        case events.Write() | events.Edit() | events.NotebookEdit() | events.View():
            return replace(event, path=speller.respell(event.path))
        case events.Listing():
            hits = tuple(replace(hit, path=speller.respell(hit.path)) for hit in event.hits)
            return replace(event, paths=tuple(map(speller.respell, event.paths)), hits=hits)
        case events.Snapshot():
            backups = (
                replace(one, path=speller.respell(one.path)) if one.name else one
                for one in event.backups
            )
            return replace(event, backups=tuple(backups))
        case events.Bash():
            cwd = speller.respell(event.cwd)
            script = event.script and speller.respell_command(event.script, cwd)
            command = speller.respell_command(event.command, cwd)
            return replace(event, cwd=cwd, command=command, script=script)
    return event


class Speller:
    """Good only while the tree stays as it is."""

    def __init__(self, context: ReplayContext) -> None:
        self._context = context

    @cached_property
    def _by_folded(self) -> dict[str, str]:
        context = self._context
        known = [*context.ledger.records, *context.space.under(context.state.root)]
        return {path.lower(): path for path in known}

    def respell(self, path: str) -> str:
        context = self._context
        if context.timeline.machine.platform == "linux" or not context.inside(path):
            return path
        if path == context.state.root or context.space.kind(path) or path in context.ledger.records:
            return path
        folder, name = posixpath.split(path)
        return self._by_folded.get(path.lower()) or posixpath.join(self.respell(folder), name)

    def respell_command(self, command: str, cwd: str) -> str:
        """Only a word that stands for a file wherever it occurs is changed."""
        script = parse(command)
        head, mark, rest = command.partition("<<")
        uses: dict[str, list[str]] = {}
        for part in script.parts if script.understood else ():
            if part.cwd is not None:
                for word, spelt in self._respell_part(part, sandbox_path(part.cwd or ".", cwd)):
                    uses.setdefault(word, []).append(spelt)
        for word, (spelt, *others) in uses.items():
            if spelt != word and set(others) <= {spelt}:
                pieces = re.split(rf"""(?<![^\s"'<>]){re.escape(word)}(?![^\s"';&|)])""", head)
                if len(pieces) == len(others) + 2:
                    head = spelt.join(pieces)
        return head + mark + rest

    def _respell_part(self, part: Part, cwd: str) -> Iterator[tuple[str, str]]:
        words = [word for word in part.argv[1:] if not word.startswith("-")]
        if part.program in _PATTERN_FIRST:
            words = [word for word in words if word][1:]
        call = git_call(part)
        renames = part.program == "mv" or (call is not None and call.subcommand == "mv")
        takes_files = part.program in _TAKE_FILES or (
            call and call.subcommand in ("add", "mv", "rm")
        )
        for word in part.writes:
            yield word, self._respell_word(word, cwd, by_case=True)
        for at, word in enumerate(() if part.program in _TAKE_NO_FILE else words):
            # `mv a A` changes only the case.
            recases = renames and at > 0 and word.lower() == words[at - 1].lower()
            yield word, self._respell_word(word, cwd, by_case=bool(takes_files) and not recases)

    def _respell_word(self, word: str, cwd: str, *, by_case: bool) -> str:
        path = sandbox_path(word or ".", cwd)
        for alias, root in self._context.timeline.aliases.items():
            if f"{path}/".startswith(f"{alias}/") and re.fullmatch(r"[\w./-]+", root):
                return root + path[len(alias) :] + ("/" if word.endswith("/") else "")
        if not by_case or (spelt := self.respell(path)) == path:
            return word
        # Only the case changes, so the word keeps its quoting.
        plain = word.removeprefix("./").rstrip("/")
        return word.replace(plain, spelt[-len(plain) :]) if path.endswith(plain) else word
