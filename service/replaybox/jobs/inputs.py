"""A job's uploaded files, in the forms that the log reader and the replay take."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from replaybox.core.errors import BadInputError
from replaybox.core.objects import text_of
from replaybox.core.tree import Entry
from replaybox.jobs.model import Chunks, InputFile, Inputs, TreeInput
from replaybox.replay.state.options import Baseline, SightedTree, Sighting, Unseen
from replaybox.store.contents import JobContent
from replaybox.store.uploads import Location, Uploads

if TYPE_CHECKING:
    from replaybox.jobs.parsing import LogCache


def require(uploads: Uploads, owner: str, chunks: Chunks) -> dict[str, Location]:
    """Where the chunks are, all of which the owner must have uploaded."""
    found = uploads.find(owner, (digest for digest, _ in chunks))
    if absent := missing(found, chunks):
        raise BadInputError(
            f"{len(absent)} of the blobs named have not been uploaded, such as {absent[0][0]}. "
            "Upload them and try again.",
            reason="BLOBS_MISSING",
        )
    return found


def missing(found: dict[str, Location], chunks: Chunks) -> Chunks:
    return [
        (digest, size)
        for digest, size in dict.fromkeys(chunks)
        if digest not in found or found[digest].size != size
    ]


class InputReader:
    def __init__(
        self, uploads: Uploads, owner: str, inputs: Inputs, check: Callable[[], None]
    ) -> None:
        """`check` is called before each file, and may raise to end the work."""
        self._uploads = uploads
        self._owner = owner
        self._inputs = inputs
        self._check = check
        self._found = require(uploads, owner, inputs.chunks())

    def logs(self) -> dict[str, Callable[[], BinaryIO]]:
        from replaybox.logs.reader import Hashed  # slow to import

        return {
            text_of(file.path): Hashed(file.chunks, partial(self._open, file.chunks))
            for file in self._inputs.logs
        }

    def cache(self, folder: Path | None) -> "LogCache | None":
        """A cluster has none: nothing would delete it from a worker's disk with its source."""
        from replaybox.jobs.parsing import LogCache

        return LogCache(folder, self._owner, self._found) if folder else None

    def baseline(self, content: JobContent) -> Baseline | None:
        """Makes the baseline's files known to `content` by whole-file digest, copying none."""
        given = self._inputs.baseline
        if given is None:
            return None
        if given.tree is None:
            bundle = self._lend(given.bundle or [], content)
            return Baseline(None, bundle, given.revision, given.verbatim)
        tree = {text_of(file.path): self._entry(file, content) for file in given.tree}
        return Baseline(tree, "", given.revision, given.verbatim)

    def sightings(self, content: JobContent) -> list[Sighting]:
        return [
            Sighting(
                one.time,
                text_of(one.path),
                one.source,
                "" if one.chunks is None else self._lend(one.chunks, content),
                one.executable,
                self._tree(one.tree, content) if one.tree else None,
            )
            for one in self._inputs.sightings or ()
        ]

    def _tree(self, given: TreeInput, content: JobContent) -> SightedTree:
        changes: dict[str, Entry | Unseen | None] = dict.fromkeys(map(text_of, given.removed))
        changes |= dict.fromkeys(map(text_of, given.passed_over), Unseen.PASSED_OVER)
        changes |= dict.fromkeys(map(text_of, given.lost), Unseen.LOST)
        changes |= {text_of(file.path): self._entry(file, content) for file in given.changed}
        return SightedTree(changes, given.call, given.waited_for, given.ended)

    def _entry(self, file: InputFile, content: JobContent) -> Entry:
        digest = self._lend(file.chunks, content) if file.kind == "file" else ""
        size = sum(size for _, size in file.chunks)
        return Entry(file.kind, file.mode, file.mtime_ns, size, digest, text_of(file.target))

    def _open(self, chunks: Chunks) -> BinaryIO:
        self._check()
        return self._uploads.open([self._found[digest] for digest, _ in chunks])

    def _lend(self, chunks: Chunks, content: JobContent) -> str:
        self._check()
        hashes = [digest for digest, _ in chunks]
        if len(hashes) == 1 and hashes[0] in content:
            return hashes[0]
        return content.put(b"".join(self._uploads.read(self._found[h]) for h in hashes), hashes)
