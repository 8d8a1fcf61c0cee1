"""Applies what PowerShell, MCP servers, hooks and the worktree tools did, or flags it."""

import posixpath
import re
from fnmatch import fnmatchcase

import re2
from msgspec.structs import replace

from replaybox.core.text import one_line
from replaybox.core.tree import Tree
from replaybox.logs import events
from replaybox.logs.events import Change, Effect, Status
from replaybox.plan.plan import Decision
from replaybox.replay.bash import possible_writes, roots
from replaybox.replay.files.ledger import made_by
from replaybox.replay.files.record import BYTES, EVERYTHING, NOTHING, Cause, Doubt, FileRecord
from replaybox.replay.files.workspace import within
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.spelling import Speller
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.footprint import script_footprints

_QUIETLY = re2.Options()
_QUIETLY.log_errors = False  # a pattern is text from the logs


def apply_change(
    context: ReplayContext, points: RestorePoints, index: int, event: Change, decision: Decision
) -> None:
    if event.status is Status.DENIED or (event.status is Status.FAILED and not event.command):
        return
    changer = _Changer(context, points, index, event)
    for effect in event.effects:
        effect = changer.respell(effect)
        if event.status is Status.OK and decision.action != "skip":
            changer.apply(effect)
        elif not isinstance(effect, events.Transfer | events.Remove) or (
            event.status is not Status.FAILED
        ):
            changer.flag(effect)
    named_only = all(isinstance(effect, events.MayChange) for effect in event.effects)
    unknown = not event.command and event.tool not in ("EnterWorktree", "ExitWorktree")
    if unknown and named_only and not changer.flagged and context.inside(event.cwd):
        context.state.standins.assumed.setdefault(one_line(event.tool, 80), []).append(index)
        context.ledger.unverify()
    context.say("APPLY", index, changer.brief)


class _Changer:
    def __init__(
        self, context: ReplayContext, points: RestorePoints, index: int, event: Change
    ) -> None:
        self._context, self._points, self._index, self._event = context, points, index, event
        self._space, self._ledger = context.space, context.ledger
        self.brief = (
            f"`{one_line(event.command, 60)}`" if event.command else one_line(event.tool, 80)
        )
        reason = f"{self.brief} may have changed it, and the logs do not show how"
        self._doubt = Doubt(index, Cause.SKIPPED, reason)
        self.flagged = False

    def respell(self, effect: Effect) -> Effect:
        speller = Speller(self._context)
        path = speller.respell(effect.path)
        # What is moved or removed is the link itself.
        if isinstance(effect, events.Transfer | events.Remove):
            folder, name = posixpath.split(path)
            effect = replace(effect, path=posixpath.join(self._space.resolve(folder), name))
        else:
            effect = replace(effect, path=self._space.resolve(path))
        if isinstance(effect, events.Transfer):
            to = speller.respell(effect.to)
            if to == path:  # only the case of its name changes
                to = posixpath.join(posixpath.dirname(to), posixpath.basename(effect.to))
            effect = replace(effect, to=self._space.resolve(to))
        return effect

    def apply(self, effect: Effect) -> None:
        match effect:
            case events.Transfer():
                for path in self._matches(effect.path) if effect.wild else [effect.path]:
                    self._transfer(path, effect)
            case events.Remove():
                self._remove(self._matches(effect.path) if effect.wild else [effect.path])
            case events.MakeFolder():
                if self._space.kind(effect.path) is None:
                    self._space.make_folder(effect.path)
            case events.MakeFile():
                if effect.replaces or not self._known(effect.path):
                    self._space.write(effect.path, effect.content.encode())
                    self._ledger.changed(effect.path, self._record(), BYTES)
            case events.Substitute():
                self._substitute(effect)
            case events.AddWorktree():
                where = self._event.cwd
                roots.add_worktree(self._context, self._index, where, effect.path, effect.branch)
            case events.RemoveWorktree():
                self._remove_worktree(effect)
            case _:
                self.flag(effect)

    def flag(self, effect: Effect) -> None:
        context = self._context
        match effect:
            case events.MayChange():
                self._flag_named(effect)
            case events.Unrun():
                prints = script_footprints(effect.command, effect.path, root=context.state.root)
                succeeded = self._event.status is Status.OK
                if re.search(r"\bgit\b.*\bcommit\b", effect.command) and context.inside(
                    effect.path
                ):
                    context.remark(f"Event {self._index} may have made a commit, and was not run.")
                possible_writes.flag(context, prints, self._doubt, effect.path, succeeded=succeeded)
            case events.Transfer():
                self._flag_named(events.MayChange(effect.to, folder=True, exists=True))
                if not effect.copies:
                    self._flag_named(events.MayChange(effect.path, folder=True, wild=effect.wild))
            case events.Remove():
                self._flag_named(events.MayChange(effect.path, folder=True, wild=effect.wild))
            case events.RemoveWorktree():
                self._flag_named(events.MayChange(effect.path, folder=True))
            case events.MakeFile() | events.Substitute():
                self._flag_named(events.MayChange(effect.path, exists=True))

    def _flag_named(self, named: events.MayChange) -> None:
        context, path = self._context, named.path
        if named.wild:
            known = self._files(context.state.root)
            paths = [p for p in known if fnmatchcase(f"{p}/".lower(), f"{path}/*".lower())]
        elif self._space.kind(path) == "dir":
            # A tool is often told where the project is, which says nothing of what it changes.
            whole = within(context.state.root, path) and not self._event.command
            paths = self._files(path) if named.folder and not whole else []
        else:
            looks_new = named.exists and context.inside(path) and not context.is_disposable(path)
            is_file = self._event.command or re.search(r"\.\w+$", path)
            paths = [path] if self._known(path) or (looks_new and is_file) else []
        word = re.compile(rf"\b{re.escape(named.containing)}\b".encode())
        for path in paths:
            if not named.containing or word.search(self._space.read(path) or b""):
                self._ledger.flag(path, self._doubt, by="command")
                self.flagged = True

    def _known(self, path: str) -> bool:
        return self._space.kind(path) is not None or path in self._ledger.records

    def _files(self, path: str) -> list[str]:
        """At or under the path, held or not."""
        return list(dict.fromkeys([*self._space.files(path), *self._ledger.under(path)]))

    def _matches(self, pattern: str) -> list[str]:
        """A wildcard stays within one folder, and passes over git's own, which is hidden."""
        top, depth = posixpath.dirname(re.split(r"[*?]", pattern)[0]), pattern.count("/")
        known = [*self._space.under(top), *self._ledger.under(top)]
        same_depth = (p for p in known if p.count("/") == depth and not p.endswith("/.git"))
        return sorted({p for p in same_depth if fnmatchcase(p.lower(), pattern.lower())})

    def _record(self) -> FileRecord:
        record = made_by(self._index, self._event, f"{self.brief} applied cleanly", "tool")
        return replace(record, by_command=True)

    def _transfer(self, old: str, effect: events.Transfer) -> None:
        context, space, ledger = self._context, self._space, self._ledger
        new = effect.to
        if effect.into and space.kind(new) == "dir":
            new = posixpath.join(new, posixpath.basename(old))
        if within(new, old) or within(old, new):
            return
        if old == context.state.root and not effect.copies:
            roots.move_root(context, new)
            return
        files = self._files(old)
        if space.kind(old) == "dir" and not effect.deep:
            space.make_folder(new)
            return
        if not files and space.kind(old) is None:
            reason = f"{self.brief} made it from a file that the logs do not hold"
            context.state.files.predates_logs |= context.inside(old)
            if space.kind(new) != "dir" and (self._known(new) or "." in posixpath.basename(new)):
                ledger.flag(new, Doubt(self._index, Cause.NOT_HELD, reason), by="command")
            return
        before = space.snapshot()
        for path in [old, *space.under(old)] if space.kind(old) else ():
            space.place(new + path[len(old) :], space.entry(path))
        space.rewritten = True
        if not effect.copies:
            space.place(old, None)
        replaced = any(new + path[len(old) :] in before for path in files)
        if replaced or not context.inside(new):
            self._measure(before)
        # A folder that the logs never showed would have taken the file in.
        unsure = effect.into and new == effect.to and files == [old]
        unsure &= "." in posixpath.basename(old) and "." not in posixpath.basename(new)
        for path in files:
            source, there = ledger.records.get(path), new + path[len(old) :]
            if space.kind(there):
                origin = source.origin if source else "command"
                ledger.changed(there, replace(self._record(), origin=origin), EVERYTHING)
            for doubt in (*(source.doubts if source else ()), *([self._doubt] if unsure else ())):
                ledger.flag(there, doubt, by="command")
            if not effect.copies:
                ledger.forget(path)

    def _remove(self, paths: list[str]) -> None:
        before, files = self._space.snapshot(), [f for path in paths for f in self._files(path)]
        for path in paths:
            self._space.place(path, None)
        self._measure(before)
        for path in files:
            self._ledger.forget(path)

    def _remove_worktree(self, effect: events.RemoveWorktree) -> None:
        before, files = self._space.snapshot(), self._files(effect.path)
        if roots.remove_worktree(self._context, effect.path, effect.branch):
            self._measure(before)
            for path in files:
                self._ledger.forget(path)
        else:
            self.flag(effect)

    def _measure(self, before: Tree) -> None:
        # Only files that the command spells out count as named, so it gets no Windows paths.
        text = self._event.command.replace("\\", "/") or self._event.tool
        self._points.measure(self._index, before, self.brief, text)

    def _substitute(self, effect: events.Substitute) -> None:
        data = self._space.read(effect.path)
        text = None if data is None else _substituted(data, effect)
        if text is None:
            self.flag(effect)
        else:
            self._space.write(effect.path, text.replace("\n", effect.newline).encode())
            self._ledger.changed(effect.path, self._record(), NOTHING)


def _substituted(data: bytes, effect: events.Substitute) -> str | None:
    """None if the pattern does not fit, or needs what RE2 lacks in return for its bounded time."""
    try:
        text = data.decode().replace("\r\n", "\n")
        pattern = re2.compile(f"(?sm){effect.pattern}", _QUIETLY)
        matches = list(pattern.finditer(text))
        if not matches or (len(matches) > 1 and not effect.everywhere):
            return None
        for found in reversed(matches):
            text = (
                text[: found.start()]
                + _expand(effect.template, found.groups(""), found[0])
                + text[found.end() :]
            )
    except (re2.error, re.error, UnicodeError, IndexError):
        return None
    return text


def _expand(template: str, groups: tuple[str, ...], whole: str) -> str:
    """Python's own reading of the template, with groups that are matched by their lengths."""
    shape = "".join(f"(.{{{len(group)}}})" for group in groups)
    found = re.fullmatch(shape, "".join(groups), re.DOTALL)
    assert found is not None
    pieces = re.split(r"(?<!\\)\\g<0>", template)
    return whole.join(found.expand(piece) for piece in pieces)
