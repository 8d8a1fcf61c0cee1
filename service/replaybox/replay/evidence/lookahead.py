"""Evidence works backwards: what is seen after a hand edit belongs in the commits made since."""

import itertools
import posixpath
import re
from collections.abc import Iterator
from weakref import WeakKeyDictionary

from msgspec import Struct, field
from msgspec.structs import replace

from replaybox.core.objects import bytes_of
from replaybox.core.tree import Entry, Tree
from replaybox.git.output import file_modes, totals
from replaybox.git.repository import Repository
from replaybox.logs.edits import decode, reencode
from replaybox.logs.events import Bash, FileCall, Status
from replaybox.logs.timeline import Timeline
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.observe import observe
from replaybox.replay.files import lines
from replaybox.replay.state.attempt import Attempt
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.syntax import parse

HORIZON = 500  # events
MAX_TRIES = 16


class Guess(Struct, frozen=True):
    path: str
    entry: Entry | None
    event: int  # whose evidence it is


class _Digest(Struct):
    """What one event says about files. Each commit before it looks at it again."""

    words: str = ""  # of a command that runs
    changes: str = ""  # the path of a file call
    observations: list[Observation] = field(default_factory=list)
    # By observation: the file that was last held, and the content that it then showed.
    contents: dict[int, tuple[Entry | None, bytes | None]] = field(default_factory=dict)


_WHOLE = (shows.Backup, shows.BlobId, shows.Text, shows.Trimmed, shows.Notice)
# The events within the horizon, by number and working tree.
_AHEAD: WeakKeyDictionary[Timeline, dict[tuple[int, str], _Digest]] = WeakKeyDictionary()


def guesses(context: ReplayContext, index: int, event: Bash, tree: Tree, work: str) -> list[Guess]:
    """How files may have differed from `tree` when this command committed."""
    found: dict[str, Guess] = {}
    shown = next_shown(context, index, tree, work)
    ahead = (at for at in context.sightings.placed if index < at < index + HORIZON)
    for later in sorted(ahead, reverse=True):  # so that each file's first one stays
        for one in reversed(context.sightings.placed[later]):
            if one.digest and "/.git/" not in one.path:
                if shown.get(one.path, (None, later))[1] >= later:
                    shown[one.path] = (context.space.content.get(one.digest), later)
    for path, (data, later) in shown.items():
        entry = tree.get(path)
        if context.inside(path) and data is not None and data != context.space.bytes_of(entry):
            digest = context.space.content.put(data)
            bits = entry.mode if entry else 0o644
            found[path] = Guess(path, Entry("file", bits, 0, len(data), digest), later)
    listed = file_modes(event.output)
    for name, mode in listed.items():
        guess = found.get(path := f"{work}/{name}")
        entry = guess.entry if guess else tree.get(path)
        if entry and entry.kind == "file" and mode is None:
            found[path] = Guess(path, None, index)
        elif entry and entry.kind == "file" and mode and (entry.mode ^ mode) & 0o100:
            found[path] = Guess(
                path, replace(entry, mode=mode & 0o777), guess.event if guess else index
            )

    def plausible(guess: Guess) -> bool:
        """A new file belongs in the commit only if its summary says so."""
        known = guess.path in tree or guess.path[len(work) + 1 :] in listed
        return known or not re.search(r"files? changed", event.output)

    return sorted(filter(plausible, found.values()), key=lambda guess: guess.event)


def ignoring(
    context: ReplayContext, index: int, event: Bash, attempt: Attempt, repository: Repository
) -> list[Guess]:
    """Files that only the replay committed were ignored, by a rule that the logs do not hold."""
    logged, ours = totals(event.output), totals(attempt.output)
    added = [name for name, mode in file_modes(attempt.output).items() if mode]
    extra = [name for name in added if name not in event.output]
    if not (extra and logged and ours and ours[0] > logged[0]) or " rename " in event.output:
        return []
    if not event.output_whole or re.search(r"\| *(tail|head|grep)", event.command):
        return []
    path = f"{repository.gitdir}/info/exclude"
    rules = "".join("/" + re.sub(r"([][*?\\])", r"\\\1", name) + "\n" for name in extra)
    data = (context.space.bytes_of(attempt.before.get(path)) or b"") + bytes_of(rules)
    return [Guess(path, Entry("file", 0o644, 0, len(data), context.space.content.put(data)), index)]


def selections(options: list[Guess]) -> Iterator[tuple[Guess, ...]]:
    """All of them, then the earliest seen, then other subsets, smallest first."""
    prefixes = (tuple(options[:count]) for count in range(len(options), 0, -1))
    subsets = (s for size in (1, 2, 3) for s in itertools.combinations(options[:6], size))
    chosen = itertools.chain(itertools.islice(prefixes, MAX_TRIES // 2), subsets)
    return itertools.islice(dict.fromkeys(chosen), MAX_TRIES)


def next_shown(
    context: ReplayContext, index: int, tree: Tree, work: str
) -> dict[str, tuple[bytes | None, int]]:
    """The first whole sight of each file before anything logged changes it; None if it does."""
    seen: dict[str, tuple[bytes | None, int]] = {}
    commands = ""
    ahead = _AHEAD.setdefault(context.timeline, {})
    for key in [key for key in ahead if key[0] <= index]:
        del ahead[key]

    for later in range(index + 1, min(index + HORIZON, context.events.stop)):
        if (digest := ahead.get((later, work))) is None:
            digest = ahead[later, work] = _digest(context, later, work)
        commands += digest.words
        for number, one in enumerate(digest.observations):
            if one.path not in seen:
                held = tree.get(one.path)
                if number not in digest.contents or digest.contents[number][0] != held:
                    data = _content(context, one, context.space.bytes_of(held))
                    digest.contents[number] = (held, data)
                data = digest.contents[number][1]
                if data is not None or isinstance(one, shows.Notice):
                    untouched = posixpath.basename(one.path) not in commands
                    seen[one.path] = (data if untouched else None, later)
        if digest.changes:
            seen.setdefault(digest.changes, (None, later))
    return seen


def _digest(context: ReplayContext, index: int, work: str) -> _Digest:
    event, digest = context.timeline[index], _Digest()
    if isinstance(event, Bash) and context.plan.decision(index).action == "execute":
        parts = (part for part in parse(event.command).parts if part.program != "git")
        digest.words = " ".join(word for part in parts for word in (*part.argv, *part.writes))
    if isinstance(event, FileCall):
        if event.status is not Status.OK:
            return digest
        digest.changes = event.path
    digest.observations = [one for one in observe(event, lambda _: work) if isinstance(one, _WHOLE)]
    return digest


def _content(context: ReplayContext, one: Observation, held: bytes | None) -> bytes | None:
    """The whole file as the observation shows it, given what it was before; else None."""
    match one:
        case shows.Backup():
            return context.timeline.backup(one.key)
        case shows.BlobId():
            return lines.rebuild(held, one.diff.hunks, one.diff.new_id)
        case shows.Text():
            return reencode(decode(one.text.encode()), held)
        case shows.Trimmed():
            return reencode(f"{one.text}\n", held)
        case shows.Notice() if one.whole and held is not None:
            text = lines.splice(decode(held), one.windows)
            return None if text is None else reencode(text, held)
    return None
