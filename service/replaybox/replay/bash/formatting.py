"""Doubts the files that a formatter which did not run may have changed, and no others.

A formatter leaves alone what it has already formatted or passed, so each run leaves marks. A mark
speaks of the true file: it spares the file from later runs, and never clears an earlier doubt.
"""

import posixpath
from collections.abc import Collection, Container, Sequence
from functools import lru_cache

from msgspec.structs import replace

from replaybox.logs.events import Bash, Event, Prompt, Status, View
from replaybox.replay.bash import format_scope
from replaybox.replay.files.record import Cause, Doubt, Unverified
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.standins import Formatted, Mark
from replaybox.shell.formatters import INCLUDES, Account, read_accounts, voice_of
from replaybox.shell.places import Formatting

_FEW = 10  # suspects for each unexplained change; with more, flagging them hides the real doubts


def enter(
    context: ReplayContext,
    runs: Sequence[tuple[Formatting, Doubt]],
    event: Event,
    spared: Collection[str],
) -> None:
    """Take in a command's runs, after its other changes."""
    accounts = [Account()] * len(runs)
    if isinstance(event, Bash):
        ended = event.status in (Status.OK, Status.FAILED) and not event.background
        accounts = read_accounts(
            [run for run, _ in runs],
            event.output,
            whole=event.output_whole and ended,
            succeeded=ended and event.status is Status.OK and not event.by_user,
        )
    for (run, doubt), account in zip(runs, accounts, strict=True):
        if run.fixes or account.finished or account.changed:
            _Run(context, run, account, doubt).enter(spared)


def unmark(context: ReplayContext, path: str) -> None:
    """The true file may have changed, though the replay's did not. Tell the ledger so too."""
    for known in context.state.standins.formatted.values():
        known.marks.pop(path, None)


def carry_marks(context: ReplayContext, index: int, path: str) -> None:
    """The replay's file has caught up with the run at this event, whose marks still hold."""
    for key, known in context.state.standins.formatted.items():
        if (mark := known.marks.get(path)) and known.marked_at(path) == index:
            known.marks[path] = replace(_stamp(context, path), tidy=mark.tidy, sure=False)
            context.known_files().unchanged(key).discard(path)


def _stamp(context: ReplayContext, path: str, *, tidy: bool = True) -> Mark:
    digest, record = context.space.digest(path), context.ledger.records.get(path)
    content = "" if digest is None else digest[:16] + _suffix(path)
    sure = digest is not None and not (record and record.doubts and context.ledger.doubts(path))
    return Mark(content, record.ended if record else 0.0, sure, tidy)


@lru_cache(maxsize=4096)
def _suffix(path: str) -> str:
    return posixpath.splitext(path)[1]


class _Run:
    def __init__(
        self, context: ReplayContext, run: Formatting, account: Account, doubt: Doubt
    ) -> None:
        self._context, self._run, self._account, self._doubt = context, run, account, doubt
        self._scope = format_scope.scope(context, run)
        self._settings = format_scope.fingerprint(context, run)
        self._known, self._current = self._marks_of(run.tool)
        self._marks = self._known.marks

    def enter(self, spared: Collection[str]) -> None:
        account = self._account
        changed, unchanged = self._named(account.changed), self._named(account.unchanged)
        if self._run.fixes:
            self._doubt_changes(changed, unchanged.union(spared))
        tidy = self._scope if account.finished and self._run.sweeps else unchanged
        if account.only is not None and account.unchanged:
            tidy = changed | unchanged  # it named all that it looked at
        elif tidy is self._scope and account.faulted:
            tidy = tidy - self._named(account.faulted)
        for tool in (self._run.tool, *INCLUDES.get(self._run.tool, ())):
            self._mark(tool, tidy, tidy=True)
        if changed and not self._run.fixes:
            self._mark(self._run.tool, changed, tidy=False)

    def _doubt_changes(self, named: set[str], spared: set[str]) -> None:
        account, context = self._account, self._context
        scope = self._scope - (spared - named)
        if account.only is not None:
            scope &= self._named(account.only)
        contents = {mark.content for mark in self._marks.values() if mark.tidy and mark.sure}
        tidiness = {path: self._is_tidy(path, contents) for path in sorted(scope - self._current)}
        sure = named | {path for path, tidy in tidiness.items() if tidy is False}
        suspects = [path for path, tidy in tidiness.items() if path not in sure and not tidy]
        if account.most is not None:
            if account.most == 0:
                return
            if account.most == len(sure):
                suspects = []
            elif (unexplained := account.most - len(sure) - len(suspects)) > 0:
                self._spread(sorted(scope.difference(sure, suspects)), unexplained)
        for path in sorted(sure):
            message = f"`{self._run.tool}` says that it changed the file, and was not run again"
            context.ledger.doubt(
                path, replace(self._doubt, cause=Cause.CONTRADICTED, message=message)
            )
        for path in suspects:
            # What the sessions wrote is likelier to need formatting than what was there before.
            record = context.ledger.records.get(path)
            written = record is not None and record.origin not in ("baseline", "seen")
            cause = Cause.STAND_IN if written or path in self._marks else Cause.SKIPPED
            context.ledger.doubt(path, replace(self._doubt, cause=cause))

    def _spread(self, paths: list[str], changes: int) -> None:
        """The formatter counts more changes than the logs explain, and does not say where."""
        context = self._context
        if voice_of(self._run).counts_fixes:
            return
        for path in paths:
            if len(paths) <= _FEW * changes:
                context.ledger.doubt(path, replace(self._doubt, cause=Cause.SKIPPED))
            else:
                context.ledger.tell(path, Unverified())
        if len(paths) > _FEW * changes:
            context.remark(
                f"At event {self._doubt.event}, `{self._run.tool}` fixed more files than the logs "
                "show as edited. A file may have been changed by hand."
            )

    def _is_tidy(self, path: str, contents: Container[str]) -> bool | None:
        """Whether the true file was formatted just before this run; None if that is not known."""
        mark, now = self._marks.get(path), _stamp(self._context, path)
        if mark and (mark.content, mark.ended) == (now.content, now.ended):
            return mark.tidy
        if now.sure and now.content in contents:
            return True  # moved, copied or put back
        return True if mark and mark.tidy and self._was_only_shown(path, mark) else None

    def _was_only_shown(self, path: str, mark: Mark) -> bool:
        """Whether the change since is just the replay catching up with the formatter's work."""
        record, heads = self._context.ledger.records.get(path), self._context.timeline.heads
        marked = self._known.marked_at(path)
        if mark.sure or record is None or record.event <= marked:
            return False
        between = (heads[index] for index in range(marked + 1, record.event + 1))
        return heads[record.event].kind is View and not any(
            head.kind is Prompt or (head.path == path and head.kind is not View) for head in between
        )

    def _mark(self, tool: str, paths: set[str], *, tidy: bool) -> None:
        context, index = self._context, self._doubt.event
        known, current = self._marks_of(tool)
        if not tidy:
            current -= paths
        marked = len(paths)
        for path in paths - current:
            record = context.ledger.records.get(path)
            doubts = record.doubts if record else ()
            # The same command may have changed it afterwards.
            if record and (
                (record.event == index and record.by_command)
                or (doubts and any(d.event == index and not d.program for d in doubts))
            ):
                known.marks.pop(path, None)
                marked -= 1
                continue
            known.marks[path] = _stamp(context, path, tidy=tidy)
            if tidy and not (doubts and any(d.event > index for d in doubts)):
                current.add(path)
        if marked == len(known.marks):
            known.swept, known.events = index, {}
        else:
            known.events.update(dict.fromkeys(paths, index))

    def _marks_of(self, tool: str) -> tuple[Formatted, set[str]]:
        """With the files that are marked as tidy, and that another run would mark just so."""
        formatted = self._context.state.standins.formatted
        key = " ".join((tool, *self._run.style))
        current = self._context.known_files().unchanged(key)
        if key not in formatted or formatted[key].settings != self._settings:
            formatted[key] = Formatted(self._settings)
            current.clear()
        return formatted[key], current

    def _named(self, names: Collection[str]) -> set[str]:
        """Tools print paths from their own folder, and the logs may spell the root otherwise."""
        scope, found = self._scope, set()
        for name in names:
            path = posixpath.normpath(posixpath.join(self._run.cwd, name))
            if path in scope:
                found.add(path)
            else:
                ends = [p for p in scope if name.endswith(f"/{self._context.name(p)}")]
                found.update(
                    sorted(ends, key=len)[-1:] or [p for p in scope if p.endswith(f"/{name}")]
                )
        return found
