"""Enters what a command did into the ledger, with the doubts that come with it."""

import posixpath
import re
from collections.abc import Mapping

from msgspec.structs import replace

from replaybox.git import output as gitoutput
from replaybox.logs.events import Bash, Status
from replaybox.replay.bash import possible_writes
from replaybox.replay.bash.shell import PLACEHOLDER, Attempt
from replaybox.replay.files import lines
from replaybox.replay.files.ledger import BY_COMMAND
from replaybox.replay.state.checkpoint import Doubt, Note, Origin
from replaybox.replay.state.context import Scene
from replaybox.shell.footprint import Footprint, script_footprints
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import Part, Script, git_call
from replaybox.shell.words import names

# These treat each file by itself, so a wrong input spoils no other file.
_PER_FILE = names("""
    rm mv cp ln sed chmod touch mkdir rmdir git cd echo printf sleep ls
""")
_PLAIN = _PER_FILE | names("cat tee patch awk perl find sort head tail tr seq jq")
_FROM_REMOTE = re.compile(
    r"git (reset --hard|merge|rebase|checkout|switch|restore)\b[^;&|\n]*"
    r"(origin/|upstream/|FETCH_HEAD|@\{u)"
)
_PLACED = re.compile(rf"{PLACEHOLDER} (\d+)\n".encode())


def runs_programs(script: Script) -> bool:
    """Whether a command does more than spell out or move text."""
    others = (
        part for part in script.parts if part.argv and not read_only(replace(part, writes=()))
    )
    return not script.understood or any(part.program not in _PLAIN for part in others)


def place_of(event: Bash, part: Part, word: str) -> str:
    return posixpath.normpath(posixpath.join(event.cwd, part.cwd or "", word))


class Effects:
    def __init__(
        self, scene: Scene, index: int, event: Bash, script: Script, attempt: Attempt
    ) -> None:
        self._scene, self._index, self._event = scene, index, event
        self._script, self._attempt = script, attempt
        self._space, self._ledger = scene.space, scene.ledger
        self._moved: dict[str, Note | None] = {}  # where placeholders ended up, and their notes
        self._restored: list[str] = []

    def undo_damage(self, unstable: Mapping[str, str]) -> None:
        """Take out placeholders, and put back what a stand-in's silence emptied or deleted."""
        attempt, space = self._attempt, self._space
        for path in attempt.changed if attempt.tactics.placeholders else ():
            data = space.read(path) or b""
            mangled = path in attempt.tactics.placeholders and 0 < len(data) < 4 * len(PLACEHOLDER)
            if mangled or PLACEHOLDER.encode() in data:
                space.place(path, attempt.before.get(path))
                self._follow(path, data)
        for call in attempt.notes:
            if call.kind == "placeholder":
                self._follow(call.cwd, f"{call.argv[0]}\n".encode())
        if not any(call.sink for call in attempt.standins):
            return
        sinks = {call.sink for call in attempt.standins}
        for path in attempt.changed:
            old, new = attempt.before.get(path), attempt.after.get(path)
            emptied = new is not None and new.kind == "file" and new.size <= 1
            touched = "touch" in self._event.command and old is None and path not in unstable
            if (emptied and not touched) or (path in unstable and new is None) or path in sinks:
                space.place(path, old)
                self._restored.append(path)

    def enter(self, unstable: Mapping[str, str]) -> None:
        attempt = self._attempt
        inputs = self._doubtful_input()
        changed = [p for p in attempt.changed if p not in self._moved and p not in self._restored]
        origins = {
            entry.digest: note
            for path in changed
            if (entry := attempt.before.get(path)) and (note := self._ledger.notes.get(path))
        }
        for path in changed:
            self._enter_file(path, origins, inputs)
        self._enter_unknown_files()
        program = next((call.argv[0] for call in attempt.standins if call.sink), "")
        for path in self._restored:
            self._unknown(path, self._doubt(f"it took the output of `{program}`, which", program))
        for path, reason in unstable.items():
            if self._space.kind(path) and path not in self._restored:
                self._ledger.doubt(path, Doubt(self._index, reason, program))
        self._enter_standins(changed)

    def _follow(self, path: str, data: bytes) -> None:
        placed = self._attempt.tactics.placeholders
        number = int(found[1]) if (found := _PLACED.fullmatch(data)) else len(placed)
        self._moved[path] = self._ledger.notes.get(placed[number]) if placed[number:] else None

    def _enter_file(self, path: str, origins: Mapping[str, Note], inputs: Doubt | None) -> None:
        scene, event = self._scene, self._event
        old, new = self._attempt.before.get(path), self._space.entry(path)
        if new is None or new.kind == "dir":
            self._ledger.forget(path)
            return
        name = re.escape(posixpath.basename(path))
        appends = re.search(rf"(>>|tee +-a) *[\"']?([^\s\"']*/)?{name}", event.command) is not None
        targets = (place_of(event, part, w) for part in self._script.parts for w in part.writes)
        replaced = path in targets and not appends and len(re.findall(name, event.command)) == 1
        was_missing, earlier = self._ledger.is_missing(path), self._ledger.notes.get(path)
        source = origins.get(new.digest)
        origin: Origin = "program" if runs_programs(self._script) and old is None else "command"
        if kin := source or (earlier if old else None):
            origin = kin.origin
        whole = replaced or (old is None and not was_missing)
        note = self._ledger.changed(path, self._index, event, BY_COMMAND, origin, whole=whole)
        note.appended |= appends and old is None and not replaced
        if old and old.digest == new.digest and earlier:
            note.known_to = earlier.known_to
        if note.doubt and old and old.mode != new.mode and "executable" in note.doubt.reason:
            self._ledger.lift(path)
        if doubt := scene.state.tainted.get(new.digest) or inputs:
            self._ledger.doubt(path, doubt)
        elif new.digest in scene.state.guessed and self._by_git():
            reason = "git put back a version from before the logs, which had to be guessed"
            self._ledger.doubt(path, Doubt(self._index, reason))

    def _by_git(self) -> bool:
        calls = filter(None, map(git_call, self._script.parts))
        return any(call.subcommand not in ("add", "commit", "mv") for call in calls)

    def _enter_unknown_files(self) -> None:
        """Follow the files that exist but are not held: moved, removed, or changed unseen."""
        attempt, notes = self._attempt, self._ledger.notes
        missing = [path for path, note in notes.items() if note.missing]
        if missing and not all(part.program == "git" for part in self._script.parts):
            prints = script_footprints(self._event.command, self._event.cwd)
            for path in missing:
                sketch = notes[path].sketch
                if sketch and sketch.lines and any(one.covers(path) for one in prints):
                    lines.erase(sketch)
        for path in attempt.tactics.placeholders:
            if self._space.kind(path) is None:
                self._ledger.forget(path)
        for path, note in self._moved.items():
            doubt = Doubt(self._index, "a command made it from a file that the logs do not hold")
            self._unknown(path, note.doubt if note and note.doubt else doubt)
            if note and notes[path].missing:
                notes[path].sketch = note.sketch
        for call in attempt.notes:
            path = posixpath.normpath(posixpath.join(call.cwd, call.argv[0]))
            if call.kind == "unadded" and self._space.kind(path) is None and "*" not in path:
                if (
                    path not in self._ledger.notes
                    and self._scene.name(path) not in self._event.output
                ):
                    reason = "a commit took it in, but the logs do not hold it"
                    self._ledger.lacks(path, Doubt(self._index, reason))

    def _unknown(self, path: str, doubt: Doubt) -> None:
        if self._space.kind(path) is None:
            self._ledger.lacks(path, doubt)
            self._ledger.notes[path].by = "command"
        else:
            self._ledger.doubt(path, doubt)

    def _doubtful_input(self) -> Doubt | None:
        """A doubt on any file that the command reads, which passes to all that it writes."""
        parts = [part for part in self._script.parts if part.argv and part.program not in _PER_FILE]
        doubtful = [(path, n.doubt) for path, n in self._ledger.notes.items() if n.doubt]
        if not parts or not doubtful or not self._attempt.changed:
            return None
        text = possible_writes.sources(self._scene, (part.argv for part in parts), self._event.cwd)
        text += "\n".join(" ".join(part.argv) for part in parts)
        text += self._event.command if runs_programs(self._script) else ""
        for path, doubt in doubtful:
            name = posixpath.basename(path)
            used = name in text and re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w.-])", text)
            if used and not doubt.lasting and path not in self._attempt.changed:
                reason = f"a command made it from {self._scene.name(path)}, which is in doubt"
                return Doubt(self._index, reason, doubt.program)
        return None

    def _enter_standins(self, changed: list[str]) -> None:
        scene, event, attempt = self._scene, self._event, self._attempt
        spared = possible_writes.unnoticed(scene, self._index, event) if attempt.standins else set()
        for call in attempt.standins:
            program = posixpath.basename(call.argv[0])
            if call.kind == "absent" and program not in (*scene.state.absent, "git", "source"):
                scene.state.absent.append(program)
            doubt = self._doubt(f"`{_short(call.key)}` may have changed it, and", program)
            prints = possible_writes.of_call(scene, call.argv, call.cwd, event.command)
            if call.argv[:2] in (("git", "pull"), ("git", "fetch")):
                scene.state.behind |= " -> " in event.output or not event.output
                prints = self._pulled(call.cwd, prints)
            failed = call.key in attempt.tactics.failing
            if failed and program in ("curl", "wget", "git", "npm", "pip", "pnpm", "yarn"):
                continue  # these leave things as they were when they fail
            if call.sink.startswith("pipe"):
                prints += self._downstream(call.argv[0])
            if event.diffs is not None:  # the client listed every change but to ignored files
                prints = [replace(one, paths=()) for one in prints]
            if call.kind == "failed" and (any(one.paths for one in prints) or "grep" in program):
                prints.append(Footprint(tuple(changed)))
            rewritten = self._written_after(call.argv[0])
            succeeded = not failed and event.status is not Status.UNKNOWN
            possible_writes.flag(
                scene,
                prints,
                doubt,
                call.cwd,
                succeeded=succeeded,
                spared=rewritten | (spared if any(one.suffixes for one in prints) else set()),
            )
        if scene.state.behind and _FROM_REMOTE.search(event.command):
            doubt = self._doubt("git took files from a remote that a fetch had moved, which", "")
            possible_writes.flag(
                scene, self._pulled(event.cwd, None), doubt, event.cwd, succeeded=True
            )
        if attempt.outcome.left_running or attempt.outcome.limit:
            reason = "the command that wrote it was still running when the replay moved on"
            for path in changed if event.status is not Status.INTERRUPTED else ():
                if self._space.kind(path):
                    self._ledger.doubt(path, Doubt(self._index, reason))

    def _pulled(self, cwd: str, otherwise: list[Footprint] | None) -> list[Footprint]:
        """What came from a remote, going by the summary that git printed."""
        scene, output = self._scene, self._event.output
        logged, ours = gitoutput.diffstat(output), gitoutput.diffstat(self._attempt.output)
        if "Already up" in output or (logged and logged == ours):
            return []
        if not logged or (repository := scene.repository(cwd)) is None:
            return [Footprint((scene.state.root,))] if otherwise is None else otherwise
        paths = tuple(f"{repository.work}/{name.replace('.../', '*')}" for name in logged)
        new = (name for name, mode in gitoutput.file_modes(output).items() if mode)
        return [Footprint(paths, creates=tuple(f"{repository.work}/{name}" for name in new))]

    def _written_after(self, program: str) -> set[str]:
        """Files that the command spells out once the program is done, so it cannot change them."""
        parts = self._script.parts
        last = max((n for n, part in enumerate(parts) if part.argv[:1] == (program,)), default=None)
        if last is None or not self._script.sequential or ">>" in self._event.command:
            return set()
        spelling = (part for part in parts[last + 1 :] if part.program in ("echo", "printf", "cat"))
        plain = (part for part in spelling if part.program != "cat" or len(part.argv) == 1)
        return {place_of(self._event, part, word) for part in plain for word in part.writes}

    def _downstream(self, program: str) -> list[Footprint]:
        """What the later commands of a pipeline do with a stand-in's output."""
        prints, following = [], False
        for part in self._script.parts:
            following = (following and part.piped_in) or part.argv[:1] == (program,)
            if following and part.piped_in:
                prints.append(Footprint(tuple(place_of(self._event, part, w) for w in part.writes)))
                if not read_only(replace(part, writes=())):
                    argv = (*part.argv, *["*"] * part.fed)
                    cwd = place_of(self._event, part, "")
                    prints += possible_writes.of_call(self._scene, argv, cwd, self._event.command)
        return prints

    def _doubt(self, start: str, program: str) -> Doubt:
        return Doubt(self._index, f"{start} could not run in the sandbox", program)


def _short(text: str) -> str:
    first = text.partition("\n")[0]
    return first if len(first) <= 60 else first[:59] + "…"
