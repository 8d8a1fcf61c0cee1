"""Steps that may not have taken effect, held open until evidence settles them."""

from collections.abc import Callable, Mapping

from replaybox.core.tree import Entry, Tree
from replaybox.replay.files.ledger import Alternative, Ledger
from replaybox.replay.files.record import EVERYTHING, Cause, Confirmed, Doubt, FileRecord
from replaybox.replay.files.workspace import Workspace, same


class Alternatives:
    def __init__(self, waiting: list[Alternative], space: Workspace, ledger: Ledger) -> None:
        self.waiting, self._space, self._ledger = waiting, space, ledger
        # Told the step and the tree before, while the ledger still describes that tree.
        self.on_flip: Callable[[int, Tree], None] = lambda event, before: None

    def open(self, index: int, other: Mapping[str, Entry | None], reason: str) -> None:
        """Record that each file is either as it is now, or as in `other`."""
        other = {p: e for p, e in other.items() if not same(e, self._space.entry(p))}
        for path in other:
            self._ledger.doubt(path, Doubt(index, Cause.UNDECIDED, reason))
        if other:
            self.waiting.append(Alternative(index, other))

    def weigh(self, path: str, fits: Callable[[bytes | None], bool]) -> None:
        """Settle the alternative on a file if the evidence fits only one of its two states."""
        for alternative in self.waiting:
            if path in alternative.other:
                here = fits(self._space.read(path))
                if here != fits(self._space.bytes_of(alternative.other[path])):
                    self.settle(alternative, flipped=not here)
                return

    def settle(self, alternative: Alternative, *, flipped: bool) -> None:
        space, ledger, index = self._space, self._ledger, alternative.event
        self.waiting.remove(alternative)
        if flipped:
            before = space.snapshot()
            for path, entry in alternative.other.items():
                space.place(path, entry)
            self.on_flip(index, before)
        for path in alternative.other:
            if space.kind(path) is None:
                ledger.forget(path)
                continue
            old = ledger.records.get(path)
            doubts = (*(old.doubts if old else ()), *ledger.doubts_on_content(space.entry(path)))
            reason = f"later evidence settled what event {index} left open"
            ledger.tell(path, Confirmed(EVERYTHING))
            ledger.changed(
                path, FileRecord(index, reason, old.origin if old else "tool"), EVERYTHING
            )
            for doubt in doubts:
                if (doubt.event, doubt.cause) != (index, Cause.UNDECIDED):
                    ledger.doubt(path, doubt)
