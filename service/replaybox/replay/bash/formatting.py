"""Doubts the files that a formatter which did not run may have changed, and no others.

A formatter leaves alone what it has already formatted or passed, so each run leaves marks. A mark
speaks of the true file: it spares the file from later runs, and never clears an earlier doubt.
"""

import posixpath
from collections.abc import Container, Iterable, Sequence

from msgspec.structs import replace

from replaybox.logs.events import Bash, Event, Prompt, Status, View
from replaybox.replay.bash import format_scope
from replaybox.replay.files.record import Cause, Doubt, Unverified
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.standins import Formatted, Mark
from replaybox.shell.formatters import INCLUDES, Account, read_accounts, voice_of
from replaybox.shell.places import Footprint, Formatting

_FEW = 10  # suspects for each unexplained change; with more, flagging them hides the real doubts


def enter(
    context: ReplayContext,
    runs: Sequence[tuple[Formatting, Doubt]],
    event: Event,
    files: list[str],
    spared: Container[str],
) -> None:
    """Take in a command's runs, after its other changes. `files` are all that are known."""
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
            _Run(context, run, account, doubt, files).enter(spared)


def unmark(context: ReplayContext, path: str) -> None:
    """The true file may have changed, though the replay's did not."""
    for known in context.state.standins.formatted.values():
        known.marks.pop(path, None)


def carry_marks(context: ReplayContext, index: int, path: str) -> None:
    """The replay's file has caught up with the run at this event, whose marks still hold."""
    for known in context.state.standins.formatted.values():
        if (mark := known.marks.get(path)) and mark.event == index:
            known.marks[path] = replace(_stamp(context, index, path), tidy=mark.tidy, sure=False)


def _stamp(context: ReplayContext, index: int, path: str) -> Mark:
    entry, record = context.space.entry(path), context.ledger.records.get(path)
    content = entry.digest[:16] + posixpath.splitext(path)[1] if entry else ""
    sure = entry is not None and not context.ledger.doubts(path)
    return Mark(index, content, record.ended if record else 0.0, sure, tidy=True)


class _Run:
    def __init__(
        self,
        context: ReplayContext,
        run: Formatting,
        account: Account,
        doubt: Doubt,
        files: list[str],
    ) -> None:
        self._context, self._run, self._account, self._doubt = context, run, account, doubt
        ignores = format_scope.exclusions(context, run)
        self._scope = [
            p for p in Footprint(run.paths, run.suffixes).select(files) if not ignores(p)
        ]
        self._settings = format_scope.fingerprint(context, run, files)
        self._marks = self._marks_of(run.tool)

    def enter(self, spared: Container[str]) -> None:
        account = self._account
        changed, unchanged = self._named(account.changed), self._named(account.unchanged)
        if self._run.fixes:
            self._doubt_changes(
                changed, {path for path in self._scope if path in spared} | unchanged
            )
        swept = account.finished and self._run.sweeps
        tidy = set(self._scope) - self._named(account.faulted) if swept else unchanged
        if account.only is not None and account.unchanged:
            tidy = changed | unchanged  # it named all that it looked at
        for tool in (self._run.tool, *INCLUDES.get(self._run.tool, ())):
            self._mark(self._marks_of(tool), tidy, tidy=True)
        if not self._run.fixes:
            self._mark(self._marks, changed, tidy=False)

    def _doubt_changes(self, named: set[str], spared: set[str]) -> None:
        account, context = self._account, self._context
        scope = [path for path in self._scope if path not in spared or path in named]
        if account.only is not None:
            only = self._named(account.only)
            scope = [path for path in scope if path in only]
        contents = {mark.content for mark in self._marks.values() if mark.tidy and mark.sure}
        tidiness = {path: self._is_tidy(path, contents) for path in scope}
        sure = named | {path for path in scope if tidiness[path] is False}
        suspects = [path for path in scope if path not in sure and not tidiness[path]]
        rest = [path for path in scope if path not in sure and tidiness[path]]
        if account.most is not None:
            if account.most == 0:
                return
            if account.most == len(sure):
                suspects = []
            elif (unexplained := account.most - len(sure) - len(suspects)) > 0:
                self._spread(rest, unexplained)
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
        mark, now = self._marks.get(path), _stamp(self._context, self._doubt.event, path)
        if mark and (mark.content, mark.ended) == (now.content, now.ended):
            return mark.tidy
        if now.sure and now.content in contents:
            return True  # moved, copied or put back
        return True if mark and mark.tidy and self._was_only_shown(path, mark) else None

    def _was_only_shown(self, path: str, mark: Mark) -> bool:
        """Whether the change since is just the replay catching up with the formatter's work."""
        record, heads = self._context.ledger.records.get(path), self._context.timeline.heads
        if mark.sure or record is None or record.event <= mark.event:
            return False
        between = (heads[index] for index in range(mark.event + 1, record.event + 1))
        return heads[record.event].kind is View and not any(
            head.kind is Prompt or (head.path == path and head.kind is not View) for head in between
        )

    def _mark(self, marks: dict[str, Mark], paths: Iterable[str], *, tidy: bool) -> None:
        index, records = self._doubt.event, self._context.ledger.records
        for path in paths:
            record = records.get(path)
            # The same command may have changed it afterwards.
            if record and (
                (record.event == index and record.by_command)
                or any(d.event == index and not d.program for d in record.doubts)
            ):
                marks.pop(path, None)
            else:
                marks[path] = replace(_stamp(self._context, index, path), tidy=tidy)

    def _marks_of(self, tool: str) -> dict[str, Mark]:
        formatted = self._context.state.standins.formatted
        key = " ".join((tool, *self._run.style))
        if key not in formatted or formatted[key].settings != self._settings:
            formatted[key] = Formatted(self._settings)
        return formatted[key].marks

    def _named(self, names: Iterable[str]) -> set[str]:
        """Tools print paths from their own folder, and the logs may spell the root otherwise."""
        scope, found = set(self._scope), set()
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
