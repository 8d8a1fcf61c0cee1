"""Uploads from a client in this process: the kernel copies them, and nothing is hashed again."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from typing import NamedTuple

from replaybox.core.chunks import CHUNK_BYTES, THREADS, Hashed
from replaybox.store.packs import FilePacks, FileWriter
from replaybox.store.scrub import scrub_holding
from replaybox.store.store import Store
from replaybox.store.uploads import Location

_PACK_BYTES = 16 << 20  # one is synced while the next ones are written
_SYNCS = 4


class _Piece(NamedTuple):
    file: Hashed
    start: int
    hash: str
    size: int


class FileIntake:
    """A `core.chunks.Intake`."""

    def __init__(self, store: Store, packs: FilePacks, owner: str) -> None:
        self._store, self._packs, self._owner = store, packs, owner

    def take(self, files: Sequence[Hashed], on_done: Callable[[int], None]) -> list[Hashed]:
        uploads, owner = self._store.uploads, self._owner
        pieces = {piece.hash: piece for file in files for piece in _pieces(file)}
        sound = scrub_holding(self._store, owner, pieces)
        held = set(uploads.claim(owner, sound)) if sound else set()
        absent = [piece for piece in pieces.values() if piece.hash not in held]
        on_done(sum(size for file in files for _, size in file.chunks) - _size(absent))
        if absent:
            held |= self._keep(absent, on_done)
        return [file for file in files if all(name in held for name, _ in file.chunks)]

    def _keep(self, pieces: Sequence[_Piece], on_done: Callable[[int], None]) -> set[str]:
        opened: list[FileWriter] = []
        filled, sealing = [], []
        copiers = ThreadPoolExecutor(THREADS, "replaybox-copy")
        sealers = ThreadPoolExecutor(_SYNCS, "replaybox-sync")

        def fill(lot: list[_Piece]) -> tuple[FileWriter, list[Location]]:
            opened.append(pack := self._packs.create("uploads"))
            runs = groupby(lot, key=lambda piece: piece.file.path)
            copied = [place for _, run in runs for place in self._copy(list(run), pack)]
            sealing.append(sealers.submit(pack.seal))
            return pack, copied

        try:
            for pack, copied in copiers.map(fill, _lots(pieces)):
                filled.append((pack, copied))
                on_done(sum(place.size for place in copied))
            for sealed in sealing:
                sealed.result()
        except BaseException:
            for pool in (copiers, sealers):
                pool.shutdown(cancel_futures=True)
            for pack in opened:
                pack.discard()
            raise
        for pool in (copiers, sealers):
            pool.shutdown(wait=False)
        places = {place.hash: place for _, copied in filled for place in copied}
        self._store.uploads.commit(self._owner, opened, places)
        return set(places)

    def _copy(self, pieces: list[_Piece], pack: FileWriter) -> list[Location]:
        """Pieces of one file. Those that are no longer what was hashed are left out."""
        file, places = pieces[0].file, []
        try:
            with file.path.open("rb", buffering=0) as source:
                for run in _adjoining(pieces):
                    shift = pack.size - run[0].start
                    if pack.copy(source.fileno(), run[0].start, _size(run)):
                        places += [
                            Location(self._owner, name, size, pack.name, at + shift, size, False)
                            for _, at, name, size in run
                        ]
        except OSError:  # the source's: the pack's own are a `StoreError`
            return []
        return places if file.is_unchanged() else list(filter(self._is_right, places))

    def _is_right(self, place: Location) -> bool:
        data = self._packs.read(place.pack, place.start, place.length)
        return hashlib.sha256(data).hexdigest() == place.hash


def _pieces(file: Hashed) -> Iterator[_Piece]:
    return (_Piece(file, at * CHUNK_BYTES, *chunk) for at, chunk in enumerate(file.chunks))


def _size(pieces: Sequence[_Piece]) -> int:
    return sum(piece.size for piece in pieces)


def _lots(pieces: Sequence[_Piece]) -> Iterator[list[_Piece]]:
    """What goes into each pack.

    The ends of files come last. They turn to garbage as logs grow, which rewrites their packs.
    """
    lot, size = [], 0
    for piece in sorted(pieces, key=lambda piece: piece.size < CHUNK_BYTES):
        lot.append(piece)
        if (size := size + piece.size) >= _PACK_BYTES:
            yield lot
            lot, size = [], 0
    if lot:
        yield lot


def _adjoining(pieces: Sequence[_Piece]) -> list[list[_Piece]]:
    runs: list[list[_Piece]] = []
    for piece in pieces:
        if not runs or runs[-1][-1].start + runs[-1][-1].size != piece.start:
            runs.append([])
        runs[-1].append(piece)
    return runs
