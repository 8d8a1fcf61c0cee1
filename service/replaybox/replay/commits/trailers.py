"""The random trailer that Entire's hook gave a commit, from the names in its checkpoint branch."""

import bisect
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import TypeAlias

from replaybox.core.entire import is_checkpoint_ref
from replaybox.core.patterns import regex
from replaybox.git.repository import Repository
from replaybox.replay.state.commits import Span

Checkpoints: TypeAlias = Sequence[tuple[int, str]]  # the second and the id, in order

_KEY = "Entire-Checkpoint"
_TRAILER = regex(rf"\s{_KEY}: ([0-9a-f]{{12}})\n\Z")
_METADATA = regex(r"([0-9a-f]{2})/([0-9a-f]{10})/(?:\d+/)?metadata\.json")
_LATEST = 2 * 3600  # seconds: some releases write a checkpoint only when the turn ends


def read_checkpoints(repository: Repository) -> list[tuple[int, str]]:
    tips = [tip for ref, tip in repository.refs().items() if is_checkpoint_ref(ref)]
    found = set()
    for commit in map(repository.commit, repository.ancestry(tips)):
        if commit and (named := re.fullmatch(r"Checkpoint: ([0-9a-f]{12})", commit.subject)):
            found.add((commit.committer.time, named[1]))
    # A shallow or squashed branch still has the folders.
    dated = {name for _, name in found}
    for tip in tips:
        for path, (_, blob) in repository.files(tip).items():
            if (folder := _METADATA.fullmatch(path)) and folder[1] + folder[2] not in dated:
                for time in re.findall(rb'"created_at": ?"([^"]+)"', repository.blob(blob) or b""):
                    with suppress(ValueError, OverflowError):
                        second = int(datetime.fromisoformat(time.decode()).timestamp())
                        found.add((second, folder[1] + folder[2]))
    return sorted(found)


def written_in(checkpoints: Checkpoints, first: int, last: int) -> list[str]:
    start, stop = (bisect.bisect_left(checkpoints, (time, "")) for time in (first, last + 1))
    return list(dict.fromkeys(name for _, name in checkpoints[start:stop]))


def messages(checkpoints: Checkpoints, rest: str, span: Span, *, far: bool) -> list[str]:
    """What the message of a commit made in this span may have been, the likeliest first.

    With `far`, checkpoints before and after the span count too, if there is none in it.
    """
    if not checkpoints:
        return [rest]
    if own := _TRAILER.search(rest):
        return list(dict.fromkeys([rest, *with_trailer(rest[: own.start()], own[1])]))
    during = written_in(checkpoints, *span)[:4]
    after = written_in(checkpoints, span[1] + 1, span[1] + _LATEST)[:2]
    # The next commit may get the same id.
    before = written_in(checkpoints, span[0] - _LATEST, span[0] - 1)[-1:]
    likely, other = (
        [text for name in names for text in with_trailer(rest, name)]
        for names in (during, after + before if far and not during else [])
    )
    return list(dict.fromkeys([*likely, rest, *other]))


def lacks_trailer(rest: str) -> bool:
    return f"{_KEY}: " not in rest


def with_trailer(rest: str, name: str) -> list[str]:
    """Releases differ on whether a last line such as `fix: x` is a trailer to be joined."""
    text = rest.rstrip("\n")
    joined, apart = (f"{text}{gap}{_KEY}: {name}\n" for gap in ("\n", "\n\n"))
    _, has_body, paragraph = text.rpartition("\n\n")
    if has_body and all(re.match(r"[\w-]+: ", line) for line in paragraph.split("\n")):
        return [joined]
    return [apart, joined] if ": " in text.rpartition("\n")[2] else [apart]
