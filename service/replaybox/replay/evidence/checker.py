"""Compares observations with the tree, heals it, and tells the ledger what follows.

`files/record.py` has the rules by which those facts become a verdict.
"""

import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from replaybox.logs.events import Bash, Event, FileCall, View
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.content_checks import ContentChecks
from replaybox.replay.evidence.git_checks import GitChecks
from replaybox.replay.evidence.healer import Healer
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.observe import observe
from replaybox.replay.files import lines
from replaybox.replay.files.ledger import conversation
from replaybox.replay.files.record import Seen
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.state.context import ReplayContext

_OF_THE_NAME = {
    *(shows.GitStatus, shows.BlobId, shows.Mode, shows.Size, shows.Folder, shows.Tracked),
    *(shows.Renamed, shows.Differs, shows.Committed, shows.InCommit),
}


class Checker:
    """Weighs the evidence of one event."""

    def __init__(
        self, context: ReplayContext, points: RestorePoints, index: int, event: Event
    ) -> None:
        self.context, self.index, self.event = context, index, event
        self.healer = Healer(context, points, index, event)
        self.contents = ContentChecks(context, self.healer, index, event)
        self._space, self._ledger = context.space, context.ledger

    def check_event(self) -> None:
        event = self.event
        if not (found := list(observe(event, self.context.checkout_of))):
            return
        found, absent = self._relevant(found), []
        for one in found:
            if isinstance(one, shows.Absent):  # together, since they may be one loss
                absent.append(one)
                continue
            if absent:
                self._check_absent(absent)
                absent = []
            self._check(one)
        if absent:
            self._check_absent(absent)
        if isinstance(event, View) and found:
            # A file that was last read, not written, gets no notice.
            self._ledger.tell(found[0].path, Seen(conversation(event), event.origin == "notice"))

    def _relevant(self, found: Sequence[Observation]) -> list[Observation]:
        kept = []
        is_call = isinstance(self.event, FileCall)
        for one in found:
            # A listing and git speak of a link itself; whatever opens a file follows the link.
            if type(one) in _OF_THE_NAME or (isinstance(one, shows.Exists) and one.listed):
                folder, name = posixpath.split(one.path)
                path = posixpath.join(self._space.resolve(folder), name)
            else:
                path = self._space.resolve(one.path)
            if path != one.path:
                one = replace(one, path=path)
            # What a command prints of files elsewhere may be of another machine's.
            if isinstance(self.event, Bash) and not self.context.inside(path):
                continue
            if is_call or not (self.healer.is_overtaken(path) or lines.is_redacted_name(path)):
                kept.append(one)
        return kept

    def _check(self, one: Observation) -> None:
        context, contents, path, source = self.context, self.contents, one.path, one.source
        match one:
            case shows.Text():
                contents.check_text(path, one.text, source)
            case shows.Exists():
                contents.check_exists(path, source, listed=one.listed)
            case shows.Folder():
                unknown = self._space.kind(path) is None and not context.is_disposable(path)
                context.state.files.predates_logs |= unknown
            case shows.Children():
                self._check_children(one)
            case shows.Backup():
                contents.check_bytes(path, context.timeline.backup(one.key), source)
            case shows.Bytes() if context.inside(path):
                contents.check_bytes(path, one.data, source)
            case shows.Trimmed():
                contents.check_trimmed(one)
            case shows.Probable():
                contents.check_probable(one)
            case shows.Joined():
                contents.check_joined(one)
            case shows.Lines():
                contents.check_lines(path, contents.placed(one), one.total, source)
            case shows.PatchContext() if self._space.kind(path):
                contents.check_patch(one)
            case shows.Hunks():
                contents.check_hunks(one)
            case shows.Notice():
                contents.check_notice(one)
            case shows.Hits() if context.inside(path):
                contents.check_hits(one)
            case shows.Matches() if context.inside(path):
                contents.check_matches(one)
            case shows.Mode() if context.timeline.machine.platform != "windows":
                self.healer.set_mode(path, executable=one.executable)
            case shows.Size():
                contents.check_size(one)
            case shows.LineCount():
                contents.check_line_count(one)
            case _:
                GitChecks(contents).check(one)

    def _check_absent(self, found: Sequence[shows.Absent]) -> None:
        gone = [one.path for one in found if not one.or_empty or self._space.read(one.path)]
        self.healer.remove(gone, found[0].source)

    def _check_children(self, one: shows.Children) -> None:
        shown = {name.casefold() for name in one.names}
        children = [p for p in self._space.under(one.path) if posixpath.dirname(p) == one.path]
        visible = [p for p in children if one.hidden or not posixpath.basename(p).startswith(".")]
        absent = [p for p in visible if posixpath.basename(p).casefold() not in shown]
        # With no name in common, it more likely lists another folder.
        held = [path for child in absent for path in self._space.files(child)]
        explained = all(self._ledger.doubts(path) for path in held)
        if explained or not (shown and len(absent) == len(visible) > 1):
            self.healer.remove([path for path in absent if path.isascii()], one.source)
