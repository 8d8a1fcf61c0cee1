"""Enters what a command did into the ledger, with the doubts that come with it."""

import posixpath
from collections.abc import Mapping
from functools import cached_property

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.core.text import one_line
from replaybox.logs.events import Status
from replaybox.replay.bash import left_out, lockfiles, possible_writes, printed_writes
from replaybox.replay.bash.shell import PLACEHOLDER
from replaybox.replay.files import lines
from replaybox.replay.files.ledger import made_by
from replaybox.replay.files.record import (
    BYTES,
    EVERYTHING,
    NOTHING,
    Aspect,
    Cause,
    Doubt,
    FileRecord,
    Glimpsed,
    Origin,
    derive,
)
from replaybox.replay.state.attempt import Attempt, BashStep, place_of
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.footprint import Footprint, script_footprints
from replaybox.shell.loops import GIVEN_UP
from replaybox.shell.mentions import Mentions
from replaybox.shell.places import FileIndex, Formatting
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import Script, git_call
from replaybox.shell.words import names

# These treat each file by itself, so a wrong input spoils no other file.
_PER_FILE = names("""
    rm mv cp ln sed chmod touch mkdir rmdir git cd echo printf sleep ls
""")
_PLAIN = _PER_FILE | names("cat tee patch awk perl find sort head tail tr seq jq")
_FROM_REMOTE = regex(
    r"git (reset --hard|merge|rebase|checkout|switch|restore)\b[^;&|\n]*"
    r"(origin/|upstream/|FETCH_HEAD|@\{u)"
)
_PLACED = regex(rf"{PLACEHOLDER} (\d+)\n".encode())


def runs_programs(script: Script) -> bool:
    """Whether a command does more than spell out or move text."""
    others = (
        part for part in script.parts if part.argv and not read_only(replace(part, writes=()))
    )
    return not script.understood or any(part.program not in _PLAIN for part in others)


class Effects:
    def __init__(self, context: ReplayContext, step: BashStep, attempt: Attempt) -> None:
        self._context, self._index, self._event = context, step.index, step.event
        self._step, self._script, self._attempt = step, step.script, attempt
        self._space, self._ledger = context.space, context.ledger
        self._moved: dict[str, FileRecord | None] = {}  # where placeholders ended up
        self._restored: dict[str, None] = {}
        self._mentions = Mentions(step.event.command)

    def undo_damage(self, unstable: Mapping[str, str]) -> None:
        """Take out placeholders, and put back what a stand-in's silence emptied or deleted."""
        attempt, space = self._attempt, self._space
        for path in attempt.changed if attempt.options.placeholders else ():
            data = space.read(path) or b""
            mangled = path in attempt.options.placeholders and 0 < len(data) < 4 * len(PLACEHOLDER)
            if mangled or PLACEHOLDER.encode() in data:
                space.place(path, attempt.before.get(path))
                self._follow(path, data)
        for call in attempt.notes:
            if call.kind == "placeholder":
                self._follow(call.cwd, f"{call.argv[0]}\n".encode())
        if not any(call.sink for call in attempt.standins):
            return
        sinks = {call.sink for call in attempt.standins}
        touches = "touch" in self._event.command
        for path in attempt.changed:
            old, new = attempt.before.get(path), attempt.after.get(path)
            emptied = new is not None and new.kind == "file" and new.size <= 1
            touched = touches and old is None and path not in unstable
            if (emptied and not touched) or (path in unstable and new is None) or path in sinks:
                space.place(path, old)
                self._restored[path] = None

    def enter(self, unstable: Mapping[str, str]) -> None:
        attempt = self._attempt
        inputs = self._doubts_from_inputs()
        changed = [p for p in attempt.changed if p not in self._moved and p not in self._restored]
        origins = {
            entry.digest: record.origin
            for path in changed
            if (entry := attempt.before.get(path)) and (record := self._ledger.records.get(path))
        }
        for path in changed:
            self._enter_file(path, origins, inputs)
        self._enter_unknown_files()
        program = next((call.argv[0] for call in attempt.standins if call.sink), "")
        for path in self._restored:
            doubt = self._doubt(f"it took the output of `{program}`, which", program)
            self._ledger.flag(path, doubt, by="command")
        for path, reason in unstable.items():
            if self._space.kind(path) and path not in self._restored:
                self._ledger.doubt(
                    path, Doubt(self._index, Cause.UNSTABLE, reason, program=program)
                )
        self._enter_standins(changed)
        lockfiles.doubt_stale(self._context, self._step, attempt)
        left_out.clear_left_out(self._context, self._step, attempt)

    def _follow(self, path: str, data: bytes) -> None:
        placed = self._attempt.options.placeholders
        number = int(found[1]) if (found := _PLACED.fullmatch(data)) else len(placed)
        self._moved[path] = self._ledger.records.get(placed[number]) if placed[number:] else None

    def _enter_file(self, path: str, origins: Mapping[str, Origin], inputs: list[Doubt]) -> None:
        event, ledger = self._event, self._ledger
        old, new = self._attempt.before.get(path), self._space.entry(path)
        if new is None or new.kind == "dir":
            ledger.forget(path)
            return
        appends = self._mentions.appends_to(posixpath.basename(path))
        replaced = path in self._only_written and not appends
        earlier = ledger.records.get(path)
        origin: Origin = "program" if self._runs_programs and old is None else "command"
        origin = origins.get(new.digest) or (earlier.origin if earlier and old else origin)
        record = made_by(self._index, event, "made by a command that ended as logged", origin)
        same_bytes = old is not None and old.digest == new.digest
        known_to = earlier.known_to if earlier and same_bytes else ()

        sets = BYTES if replaced else NOTHING
        if old is None and not ledger.is_missing(path):
            sets = EVERYTHING
        elif old and (old.mode ^ new.mode) & 0o100:
            sets |= Aspect.MODE
        doubts = [*inputs, *(() if same_bytes else ledger.doubts_on_content(new))]
        if appends and old is None:
            reason = "a command appended to it, and it may have held more than the logs show"
            doubts.append(Doubt(self._index, Cause.APPENDED, reason))
        if new.digest in self._context.state.commits.guessed and self._by_git:
            reason = "git put back a version from before the logs, which had to be guessed"
            doubts.append(Doubt(self._index, Cause.DERIVED, reason))
        ledger.changed(path, replace(record, by_command=True, known_to=known_to), sets)
        for doubt in doubts:
            ledger.doubt(path, doubt)

    @cached_property
    def _only_written(self) -> set[str]:
        """The targets of redirects that the command mentions nowhere else."""
        parts = self._script.parts
        targets = {place_of(self._event, part, word) for part in parts for word in part.writes}
        counts = self._mentions.counts(map(posixpath.basename, targets))
        return {path for path in targets if counts[posixpath.basename(path)] == 1}

    @cached_property
    def _runs_programs(self) -> bool:
        return runs_programs(self._script)

    @cached_property
    def _by_git(self) -> bool:
        calls = filter(None, map(git_call, self._script.parts))
        return any(call.subcommand not in ("add", "commit", "mv") for call in calls)

    def _enter_unknown_files(self) -> None:
        """Follow the files that exist but are not held: moved, removed, or changed unseen."""
        attempt, ledger = self._attempt, self._ledger
        partly = {p: one.lines for p, one in ledger.records.items() if one.missing and one.lines}
        if partly and not all(part.program == "git" for part in self._script.parts):
            prints = script_footprints(self._event.command, self._event.cwd)
            for path in FileIndex(partly).covered(*prints):
                ledger.tell(path, Glimpsed(lines.unplace(partly[path])))
        for path in attempt.options.placeholders:
            if self._space.kind(path) is None:
                ledger.forget(path)
        for path, source in self._moved.items():
            reason = "a command made it from a file that the logs do not hold"
            doubts = source.doubts if source else ()
            for doubt in doubts or [Doubt(self._index, Cause.NOT_HELD, reason)]:
                ledger.flag(path, doubt, by="command")
            if source and source.lines and ledger.is_missing(path):
                ledger.tell(path, Glimpsed(source.lines))
        for call in attempt.notes:
            path = posixpath.normpath(posixpath.join(call.cwd, call.argv[0]))
            if call.kind == "unadded" and self._space.kind(path) is None and "*" not in path:
                if (
                    path not in ledger.records
                    and self._context.name(path) not in self._event.output
                ):
                    reason = "a commit took it in, but the logs do not hold it"
                    ledger.flag(path, Doubt(self._index, Cause.NOT_HELD, reason))
                    self._context.state.files.predates_logs |= self._context.inside(path)

    def _doubts_from_inputs(self) -> list[Doubt]:
        """The doubts that pass from the files that the command reads to all that it writes."""
        parts = [part for part in self._script.parts if part.argv and part.program not in _PER_FILE]
        if not parts or not self._attempt.changed:
            return []
        text = possible_writes.sources(self._context, (p.argv for p in parts), self._event.cwd)
        text += "\n".join(" ".join(part.argv) for part in parts)
        text += self._event.command if self._runs_programs else ""
        found, mentions, changed = [], Mentions(text), set(self._attempt.changed)
        for path, record in self._ledger.records.items():
            name = posixpath.basename(path)
            if record.doubts and path not in changed and mentions.has_word(name):
                reason = f"a command made it from {self._context.name(path)}, which is in doubt"
                found += derive(record.doubts_about(BYTES), self._index, reason)
        # A record keeps only the last of each kind, so each output need not be told of the others.
        kinds = {(doubt.about, doubt.program): number for number, doubt in enumerate(found)}
        return [found[number] for number in sorted(kinds.values())]

    def _enter_standins(self, changed: list[str]) -> None:
        context, event, attempt = self._context, self._event, self._attempt
        spared = (
            possible_writes.unnoticed(context, self._index, event) if attempt.standins else set()
        )
        log = printed_writes.Logged(event.command, event.output)
        runs: list[tuple[Formatting, Doubt]] = []
        unchanged: set[str] = set()
        for call in attempt.standins:
            program = posixpath.basename(call.argv[0])
            if call.kind == "absent" and program not in (
                *context.state.standins.absent,
                "git",
                "source",
            ):
                context.state.standins.absent.append(program)
            doubt = self._doubt(f"`{one_line(call.key, 60)}` may have changed it, and", program)
            prints = possible_writes.of_call(context, call.argv, call.cwd, *log)
            prints = lockfiles.narrowed(context, self._step, call, prints)
            if call.argv[:2] in (("git", "pull"), ("git", "fetch")):
                context.state.commits.behind |= " -> " in event.output or not event.output
                prints = printed_writes.pulled(context, log, call.cwd, prints, attempt.output)
            failed = call.key in attempt.options.failing
            if failed and program in ("curl", "wget", "git", "npm", "pip", "pnpm", "yarn"):
                continue  # these leave things as they were when they fail
            if call.sink.startswith("pipe"):
                prints += self._downstream(call.argv[0])
            # The client listed every change but to ignored files.
            if event.diffs is not None and call.argv[0] != GIVEN_UP:
                prints = [replace(one, paths=(), formats=None) for one in prints]
            if call.kind == "failed" and (any(one.paths for one in prints) or "grep" in program):
                prints.append(Footprint(tuple(changed)))
            rewritten = self._written_after(call.argv[0])
            succeeded = not failed and event.status is not Status.UNKNOWN
            if found := [(one.formats, doubt) for one in prints if one.formats]:
                unchanged = unchanged & rewritten if runs else rewritten
                runs += found
            possible_writes.flag_writes(
                context,
                prints,
                doubt,
                call.cwd,
                succeeded=succeeded,
                spared=rewritten | (spared if any(one.suffixes for one in prints) else set()),
            )
        possible_writes.flag_formatters(context, self._placed(runs), unchanged)
        if context.state.commits.behind and _FROM_REMOTE.search(event.command):
            doubt = self._doubt("git took files from a remote that a fetch had moved, which", "")
            everything = [Footprint((context.state.root,))]
            prints = printed_writes.pulled(context, log, event.cwd, everything, attempt.output)
            possible_writes.flag(context, prints, doubt, event.cwd, succeeded=True)
        if attempt.outcome.left_running or attempt.outcome.limit:
            reason = "the command that wrote it was still running when the replay moved on"
            for path in changed if event.status is not Status.INTERRUPTED else ():
                if self._space.kind(path):
                    self._ledger.doubt(path, Doubt(self._index, Cause.UNSTABLE, reason))

    def _placed(self, runs: list[tuple[Formatting, Doubt]]) -> list[tuple[Formatting, Doubt]]:
        """Add what the command's text says of each run, such as where its output went."""
        prints = possible_writes.of_command(self._context, self._step) if runs else []
        spelled = [one.formats for one in prints if one.formats]
        placed = []
        for run, doubt in runs:
            same = (
                one
                for one in spelled
                if (one.tool, one.fixes, one.cwd) == (run.tool, run.fixes, run.cwd)
            )
            if twin := next(same, None):
                spelled.remove(twin)
            placed.append((run.placed_like(twin) if twin else run.unplaced(), doubt))
        # One that the replay did not reach may still have spoken in the log.
        return placed + [(one.unplaced(), runs[0][1]) for one in spelled if not one.fixes]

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
                    prints += possible_writes.of_call(self._context, argv, cwd, self._event.command)
        return prints

    def _doubt(self, start: str, program: str) -> Doubt:
        message = f"{start} could not run in the sandbox"
        return Doubt(self._index, Cause.STAND_IN, message, program=program)
