"""Evidence works backwards: what is seen after a hand edit belongs in the commits made since."""

import itertools
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from replaybox.core.objects import bytes_of, object_id
from replaybox.core.tree import Entry, Tree
from replaybox.git.output import file_diffs, file_modes, totals
from replaybox.git.repository import Repository
from replaybox.logs.edits import decode, reencode
from replaybox.logs.events import Bash, Edit, NotebookEdit, Snapshot, Status, View, Write
from replaybox.replay.bash.shell import Attempt
from replaybox.replay.evidence.printed import shown_files
from replaybox.replay.files import lines
from replaybox.replay.state.context import Scene
from replaybox.shell.syntax import parse

HORIZON = 500  # events
MAX_TRIES = 16


@dataclass(frozen=True)
class Guess:
    path: str
    entry: Entry | None
    event: int  # whose evidence it is


def guesses(scene: Scene, index: int, event: Bash, tree: Tree, work: str) -> list[Guess]:
    """How files may have differed from `tree` when this command committed."""
    found: dict[str, Guess] = {}
    for path, (data, later) in _next_sightings(scene, index, tree, work).items():
        entry = tree.get(path)
        if scene.inside(path) and data is not None and data != scene.space.bytes_of(entry):
            digest = scene.space.content.put(data)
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
    scene: Scene, index: int, event: Bash, attempt: Attempt, repository: Repository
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
    data = (scene.space.bytes_of(attempt.before.get(path)) or b"") + bytes_of(rules)
    return [Guess(path, Entry("file", 0o644, 0, len(data), scene.space.content.put(data)), index)]


def selections(options: list[Guess]) -> Iterator[tuple[Guess, ...]]:
    """All of them, then the earliest seen, then other subsets, smallest first."""
    prefixes = (tuple(options[:count]) for count in range(len(options), 0, -1))
    subsets = (s for size in (1, 2, 3) for s in itertools.combinations(options[:6], size))
    chosen = itertools.chain(itertools.islice(prefixes, MAX_TRIES // 2), subsets)
    return itertools.islice(dict.fromkeys(chosen), MAX_TRIES)


def _next_sightings(
    scene: Scene, index: int, tree: Tree, work: str
) -> dict[str, tuple[bytes | None, int]]:
    """The first whole sight of each file before anything logged changes it; None if it does."""
    seen: dict[str, tuple[bytes | None, int]] = {}
    commands = ""

    def held(path: str) -> bytes | None:
        return scene.space.bytes_of(tree.get(path))

    def see(path: str, data: bytes | None, later: int) -> None:
        untouched = posixpath.basename(path) not in commands
        seen.setdefault(path, (data if untouched else None, later))

    def see_text(path: str, text: str | None, later: int) -> None:
        if path not in seen:
            see(path, None if text is None else reencode(decode(text.encode()), held(path)), later)

    for later in range(index + 1, min(index + HORIZON, scene.events.stop)):
        event = scene.timeline[later]
        if isinstance(event, View) and not event.lossy:
            old = held(event.path)
            if event.text is not None:
                see_text(event.path, event.text, later)
            elif event.origin == "notice" and event.windows and old is not None:
                see_text(event.path, lines.splice(decode(old), event.windows), later)
        elif isinstance(event, Write | Edit | NotebookEdit) and event.status is Status.OK:
            see_text(event.path, event.before or None, later)
        elif isinstance(event, Snapshot):
            for backup in event.backups:
                if backup.key and backup.path not in seen:
                    see(backup.path, scene.timeline.backup(backup.key), later)
        elif isinstance(event, Bash) and event.status is not Status.DENIED:
            script = parse(event.command)
            if scene.plan.decision(later).action == "execute":
                commands += " ".join(
                    w for p in script.parts if p.program != "git" for w in (*p.argv, *p.writes)
                )
            for path, text in shown_files(event, script):
                see_text(path, text + "\n", later)
            for diff in file_diffs(event.output):
                old = held(path := f"{work}/{diff.name}")
                data = lines.patch(old or b"", diff.hunks)
                if (
                    data is not None
                    and diff.new_id
                    and object_id(b"blob", data).startswith(diff.new_id)
                ):
                    see(path, data, later)
    return seen
