"""Measures one step: what it took, and the signs of whether that was meant."""

import posixpath
import re
from collections.abc import Iterable, Mapping
from functools import cached_property

from msgspec import Struct, field

from replaybox.core.patterns import regex
from replaybox.core.tree import Entry, Tree
from replaybox.git.repository import Repository
from replaybox.logs import events
from replaybox.replay.files.record import FileRecord
from replaybox.replay.loss import request, words
from replaybox.replay.loss.turns import Turn, Turns
from replaybox.replay.loss.work import (
    NO_LINES,
    STASH,
    Lines,
    Work,
    files_of_tip,
    fork_point,
    is_working_file,
    kept_tips,
    lines_of,
    reachable,
    words_of,
)
from replaybox.replay.state.points import NO_SIGN, RestorePoint, Sign
from replaybox.shell.syntax import parse

_SCRATCH = regex(r"(^|/)(tmp|temp|scratch)/|^(tmp|temp|debug|scratch)[-_.\d]|[-_.]te?mp\b[^/]*$")
_TRUNCATES = ("", ":", "true", "truncate", "echo", "printf")
_FROM_REMOTE = regex(r"\bgit (pull|fetch|branch -d )|\b(origin|upstream)/|@\{u|\bpr merge\b")
_MAX_LABELS = 200
_LONGEST_NAME = 255
_CUT = 3  # lines
_REPLACEMENT = "\N{REPLACEMENT CHARACTER}".encode()


class Step(Struct):
    """A change to the project. The tree is as the step left it, and `records` describe `before`."""

    event: int
    reason: str
    before: Tree
    records: Mapping[str, FileRecord]
    after: dict[str, Entry | None]  # by path
    command: str = ""
    signs: Sign = NO_SIGN
    tips: dict[str, str] = field(default_factory=dict)  # dropped, by ref
    source: Repository | None = None  # holds the dropped commits
    holders: list[str] = field(default_factory=list)  # commits that are kept, besides the tips
    sweeps: bool = False  # the files went together, so those that git holds count too
    time: float = 0.0  # see `RestorePoint.time`


def spoils(old: bytes, new: bytes) -> bool:
    """Whether text was read in the wrong encoding and written back."""
    return _REPLACEMENT in new and new.count(_REPLACEMENT) > old.count(_REPLACEMENT)


def signs_of_edit(old: bytes, new: bytes) -> Sign:
    """Whether it gutted the file or cut it. An edit that did neither is never an accident."""
    gutted = len(new) * 3 < len(old) or spoils(old, new) or _words_left(old, new) < 0.3
    cut = old.count(b"\n") - new.count(b"\n") >= _CUT
    return (Sign.GUTTED if gutted else NO_SIGN) | (Sign.CUT if cut else NO_SIGN)


def _words_left(old: bytes, new: bytes) -> float:
    had = words_of(old)
    return len(had & words_of(new)) / len(had) if had else 1


def _endings(words: Iterable[str]) -> set[str]:
    """Every file name that one of these words ends in."""
    names = (posixpath.basename(word)[-_LONGEST_NAME:] for word in words)
    return {name[start:] for name in names for start in range(len(name))}


def measure_step(work: Work, turns: Turns, step: Step) -> RestorePoint | None:
    """None if the step took nothing from the tree or the history."""
    return _Measure(work, turns, step).point()


class _Measure:
    def __init__(self, work: Work, turns: Turns, step: Step) -> None:
        self._work, self._turns, self._step, self._context = work, turns, step, work.context
        self._now = self._context.repository()
        self._signs = step.signs
        self._after = dict(step.after)

    def point(self) -> RestorePoint | None:
        step, context = self._step, self._context
        taken = self._taken()
        if not taken and not step.tips:
            return None
        kept = reachable(self._now)
        dropped, commits = self._dropped(kept)
        lost = self._lost(taken, dropped, kept)
        if not commits and lost != taken and self._is_sweep(taken):
            lost = taken
        point = RestorePoint(
            step.event, step.event, step.reason, NO_SIGN, step.command[:2000],
            after={context.name(path): entry for path, entry in self._after.items()},
            lost={name: len(lines) for name, lines in sorted(lost.items())},
            absent={name: sorted(lines) for name, lines in sorted(lost.items())},
            tips=dict(step.tips), time=step.time,
            commits=commits if lost or self._signs & Sign.COMMITS else [],
        )  # fmt: skip
        self._add_signs(point, lost, taken)
        return point

    def _taken(self) -> dict[str, Lines]:
        """The lines that left the working tree, by file. Mild edits stay out of a worse step."""
        step, work, tree = self._step, self._work, self._context.space.tree
        wiped = None in step.after.values() and next(work.files(tree), None) is None
        taken, edited = dict[str, Lines](), dict[str, Lines]()
        for path, new in step.after.items():
            old = step.before.get(path)
            if old and is_working_file(path, old):
                if work.counts(path, step.records.get(path), generated=wiped):
                    if lines := work.lines(old) - work.lines(new):
                        (edited if self._is_edit(path, old, new) else taken)[path] = lines
        if taken or step.tips:
            self._signs &= ~(Sign.GUTTED | Sign.EDIT)
            for path in edited:
                del self._after[path]
        else:
            taken, self._signs = edited, self._signs | Sign.EDIT
        gone = work.not_in_tree(NO_LINES.union(*taken.values()))
        return {self._context.name(p): left for p, lines in taken.items() if (left := lines & gone)}

    def _is_edit(self, path: str, old: Entry, new: Entry | None) -> bool:
        step, read = self._step, self._context.space.bytes_of
        if new is None or (step.signs & Sign.RESET and self._came_from_git(new)):
            return False
        was, now = read(old) or b"", read(new) or b""
        self._signs |= signs_of_edit(was, now)
        if step.signs & Sign.EDIT or _words_left(was, now) >= 0.2:
            return True
        if posixpath.basename(path) in self._fed_on:
            return False
        named = request.spells_file(step.command, path)
        if not now.strip():
            return named and posixpath.basename(path) not in self._worked_on
        old_words, new_words = words_of(was), words_of(now)
        if old_words - new_words <= words_of(step.command.encode()):
            return True  # a substitution, in a file of few words
        mangled = len(new_words) * 5 < len(old_words) and new.size * 2 > old.size
        return named and not mangled

    def _came_from_git(self, new: Entry) -> bool:
        """A command that resets some files may also edit others."""
        step, context = self._step, self._context
        if step.signs & Sign.UNSEEN or step.source is None or context.clues.autocrlf:
            return True
        return "git" not in step.command or bool(step.source.read(context.objects.blob_id(new)))

    @cached_property
    def _fed_on(self) -> set[str]:
        """The names of files that a redirect emptied before the same pipeline read them."""
        found, read = set[str](), set[str]()
        for part in parse(self._step.command).parts:
            read = read if part.piped_in else set()
            read |= _endings(part.argv[1:])
            found |= read & _endings(part.writes)
        return found

    @cached_property
    def _worked_on(self) -> set[str]:
        """The names of files that the command does more to than empty them."""
        parts = parse(self._step.command).parts
        others = (p for p in parts if p.program not in _TRUNCATES and "/dev/null" not in p.argv)
        return _endings(word for part in others for word in (*part.argv, *part.writes))

    def _dropped(self, kept: set[str]) -> tuple[dict[str, Lines], list[tuple[str, str]]]:
        """The lines that the dropped commits changed, and those commits, newest first."""
        source, lines, commits = self._step.source, dict[str, Lines](), {}
        for ref, tip in self._step.tips.items() if source else ():
            assert source is not None
            base = source.files(fork_point(source, tip, kept))
            for name, item in files_of_tip(source, ref, tip).items():
                if item != base.get(name) and not self._context.is_disposable(
                    self._work.path(name)
                ):
                    older = (
                        self._work.blob_lines(source, base[name][1]) if name in base else NO_LINES
                    )
                    new = self._work.blob_lines(source, item[1]) - older
                    lines[name] = lines.get(name, NO_LINES) | new
            stash = ref.startswith(STASH)
            self._signs |= NO_SIGN if stash else Sign.COMMITS
            for name in [tip] if stash else list(source.ancestry([tip], kept))[::-1]:
                if commit := source.commit(name):
                    commits[name] = commit.subject
        if commits and (
            self._now is None or re.search(r"\brm [^;&|]*\.git\b/?(\s|$)", self._step.command)
        ):
            self._signs |= Sign.REPOSITORY
        gone = self._work.not_in_tree(NO_LINES.union(*lines.values()))
        return {name: found & gone for name, found in lines.items()}, list(commits.items())

    def _lost(
        self, taken: Mapping[str, Lines], dropped: Mapping[str, Lines], kept: set[str]
    ) -> dict[str, Lines]:
        step, work, now = self._step, self._work, self._now
        found = {n: taken.get(n, NO_LINES) | dropped.get(n, NO_LINES) for n in {*taken, *dropped}}
        held = set[int]()
        if now:
            tips = list(kept_tips(now).values())
            sides = [side for tip in tips if (c := now.commit(tip)) for side in c.parents[1:]]
            commits = {*tips, *sides, *kept.intersection(step.holders)}
            for name in found:
                # In a worktree inside the project, the file has another name.
                own = work.repository(step.before, posixpath.dirname(work.path(name))) or now
                inner = posixpath.relpath(work.path(name), own.work)
                held |= work.in_commits(now, commits, inner)
        return {name: lines - held for name, lines in found.items() if lines - held}

    def _is_sweep(self, taken: Mapping[str, Lines]) -> bool:
        """Files that git holds count only if nobody chose them: by a wildcard or a redirect."""
        step = self._step
        if step.sweeps:
            return True
        if self._signs & (Sign.RESET | Sign.EDIT | Sign.UNSEEN) or not taken:
            return False
        if all(step.after[self._work.path(name)] is None for name in taken):
            if re.search(r"\bgit\b", step.command) or all(
                request.spells_file(step.command, name) or request.spelt_folders(step.command, name)
                for name in taken
            ):
                return False
        later = (turn.commands for turn in self._turns.all[self._turns.number(step.event) :])
        shown = (self._context.timeline[i] for found in later for i in found if i > step.event)
        name = re.escape(min(taken))
        deleted = re.compile(rf"(?m)^\s*(delete mode \d+|deleted:|D)\s+{name}$")
        commits = (one for one in shown if isinstance(one, events.Bash) and "commit" in one.command)
        return not any(deleted.search(one.output) for one in commits)

    def _add_signs(
        self, point: RestorePoint, lost: Mapping[str, Lines], taken: Mapping[str, Lines]
    ) -> None:
        step, work, context = self._step, self._work, self._context
        tree, signs = context.space.tree, self._signs
        removed = [p for p, new in step.after.items() if new is None]
        victims = list(lost or taken)
        survivors = [context.name(path) for path in work.files(tree) if path not in step.after]
        labels = request.Labels(survivors)
        named = {label for name in victims for label in labels.of_file(name)}
        named.update(label for ref in step.tips for label in labels.of_ref(ref))
        point.labels = sorted(named, key=lambda label: (len(label), label))[:_MAX_LABELS]
        unknown = sum(context.inside(path) for path, one in step.records.items() if one.missing)
        if len(taken) > 1 and len(taken) >= 9 * (len(survivors) + unknown * bool(survivors)):
            signs |= Sign.EMPTIED
        in_place = any(point.after.get(name) is not None for name in victims)
        if victims and not in_place and not step.tips:
            if all(request.spells_file(step.command, name) for name in victims):
                signs |= Sign.NAMED
            if all(map(_SCRATCH.search, victims)) and not signs & Sign.EMPTIED:
                signs |= Sign.SCRATCH
        if point.commits and self._moved(point, signs, taken):
            signs |= Sign.MOVED
        if self._exists_elsewhere(point, signs, taken):
            signs |= Sign.ELSEWHERE
        point.signs = signs
        if point.is_loss and step.event < len(context.timeline) and not signs & Sign.MOVED:
            self._add_signs_of_turn(point, lost, labels, removed, in_place=in_place)

    def _add_signs_of_turn(
        self,
        point: RestorePoint,
        lost: Mapping[str, Lines],
        labels: request.Labels,
        removed: list[str],
        *,
        in_place: bool,
    ) -> None:
        step, turns, context = self._step, self._turns, self._context
        own = turns.around(step.event)
        steps = [one for turn in own for one in turn.written if one.event != step.event]
        tried = [one for one in steps if one.name in lost and one.event < step.event]
        # Setting back a file that the turn has edited aims at that edit, not at older work in it.
        if point.has(Sign.RESET) and in_place and not tried and not point.tips:
            if all(request.spells_file(step.command, name) for name in lost):
                point.signs |= Sign.NAMED
        commits = (i for turn in own for i in turn.commands if i in context.plan.commits)
        if len(steps) > len(tried) or next(commits, None) is not None:
            point.signs |= Sign.WORKS_ON
        if not step.command and point.has(Sign.UNSEEN):
            said = turns.request(step.event).lower()
            if words.removes(said) and any(words.mentions(said, one) for one in point.labels):
                point.signs |= Sign.ASKED
            return
        damage = in_place and not point.has(Sign.RESET | Sign.EDIT)
        if damage:  # nobody asks for that, though the request is sure to name the file
            return
        first = turns.number(own[0].span.start)
        earlier = next((n for n in range(first - 1, -1, -1) if turns.all[n].written), first)
        lately = turns.all[earlier : turns.number(step.event) + 1]
        recent = not point.has(Sign.EDIT) and self._dates_from(lately, lost)
        # An experiment is made in a project. If nothing is left, it was the project.
        whole = point.has(Sign.EMPTIED) or not any(self._work.files(context.space.tree))
        if recent and not whole and self._dates_from(own, lost):
            point.signs |= Sign.FRESH
        if request.singles_out(context, turns, point, labels, removed, recent=recent):
            point.signs |= Sign.ASKED

    def _dates_from(self, turns: list[Turn], lost: Mapping[str, Lines]) -> bool:
        """Whether the lost lines were all written in these turns, before the step."""
        step, timeline = self._step, self._context.timeline
        start, typed, older = turns[0].span.start, set[int](), set[int]()
        touched: set[str] = set()
        for one in (one for turn in turns for one in turn.written if one.event < step.event):
            if one.name in lost:
                call = timeline[one.event]
                if one.name not in touched and isinstance(call, events.Write | events.Edit):
                    older |= lines_of((call.before or "").encode())
                touched.add(one.name)
                typed |= self._typed(call, one.name)
        fresh, worked_on = typed - older, self._older_work(start)
        for name, lines in lost.items():
            record = step.records.get(self._work.path(name))
            changed = record and record.by_command and record.ended >= timeline.heads[start].time
            if changed and name not in worked_on:
                continue
            if len(lines & fresh) < 0.9 * len(lines):
                return False
        return True

    def _typed(self, call: events.Event, name: str) -> Lines:
        if isinstance(call, events.Write):
            return lines_of(call.content.encode())
        if not isinstance(call, events.Edit):
            return NO_LINES
        text = self._context.space.bytes_of(self._step.before.get(self._work.path(name))) or b""
        found = NO_LINES
        for one in call.replacements:
            new = lines_of(one.new.encode()) - lines_of(one.old.encode())
            # An edit may begin or end inside a line.
            pieces = [p for p in one.new.encode().split(b"\n") if lines_of(p) & new]
            ends = {piece.strip() for piece in (*pieces[:1], *pieces[-1:])}
            whole = (line for line in text.split(b"\n") if any(end in line for end in ends))
            found |= new | lines_of(b"\n".join(whole))
        return found

    def _older_work(self, start: int) -> set[str]:
        """The files that a turn before `start` wrote, with no commit since."""
        made = self._context.state.commits.made
        committed = max((one.event for one in made if one.event < start), default=-1)
        turns = self._turns.all[max(self._turns.number(committed), 0) : self._turns.number(start)]
        return {one.name for turn in turns for one in turn.written if one.event > committed}

    def _moved(self, point: RestorePoint, signs: Sign, taken: Mapping[str, Lines]) -> bool:
        """An amend, a rebase or a squash."""
        now, source = self._now, self._step.source
        if signs & Sign.REPOSITORY or now is None or source is None:
            return False
        if not point.lost:
            return True
        tips = kept_tips(now)
        if not all(ref in tips and not source.read(tips[ref]) for ref in point.tips):
            return False
        made = (now.commit(name) for name in now.ancestry(tips[ref] for ref in point.tips))
        subjects = {commit.subject for commit in made if commit}
        whole = all(point.after.get(name) is not None for name in taken)
        return not taken or (whole and all(subject in subjects for _, subject in point.commits))

    def _exists_elsewhere(
        self, point: RestorePoint, signs: Sign, taken: Mapping[str, Lines]
    ) -> bool:
        step, context, source = self._step, self._context, self._step.source
        if signs & (Sign.REPOSITORY | Sign.EMPTIED):
            return False
        if signs & Sign.COMMITS and source:
            if "git branch -d " in step.command and not taken:
                return True
            made = [one.event for one in context.state.commits.made if one.id in step.tips.values()]
            turns = self._turns.all[self._turns.number(max(made, default=0)) :]
            between = range(max(made, default=0), step.event + 1)
            commands = (c for turn in turns for i, c in turn.commands.items() if i in between)
            pushed = any(
                re.search(r"\bgit\b.* push\b|\bgh pr (create|merge)", c.command) for c in commands
            )
            return pushed and (not taken or _FROM_REMOTE.search(step.command) is not None)
        outside = {
            entry.digest
            for path, entry in context.space.tree.items()
            if entry != step.before.get(path) and not context.inside(path) and "Trash" not in path
        }
        entries = [step.before.get(self._work.path(name)) for name in point.lost]
        return bool(entries) and all(entry and entry.digest in outside for entry in entries)
