"""Reads the parts of a repository that may be damaged: objects, packs and the index."""

import io
import zlib
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha1

from dulwich.index import read_index
from dulwich.object_format import SHA1
from dulwich.pack import OFS_DELTA, REF_DELTA, PackData, apply_delta, write_pack_index_v2
from msgspec import Struct

from replaybox.core.objects import object_id, text_of
from replaybox.git.repository import KINDS, MAX_OBJECT, SUBMODULE


class Staged(Struct, frozen=True):
    mode: int
    id: str
    time: int  # when the file was last written, before git took it in


def is_sealed(data: bytes) -> bool:
    """Whether a pack or an index ends in its own checksum."""
    return sha1(memoryview(data)[:-20]).digest() == data[-20:]


def is_sound(name: str, loose: bytes) -> bool:
    reader = zlib.decompressobj()
    try:
        raw = reader.decompress(loose, MAX_OBJECT)
    except zlib.error:
        return False
    return len(raw) == MAX_OBJECT or (reader.eof and sha1(raw).hexdigest() == name)


def index_of(pack: bytes) -> bytes | None:
    """A new index for a whole pack."""
    listing = io.BytesIO()
    with suppress(Exception), _open(pack) as data:  # dulwich has no one error type for damage
        write_pack_index_v2(listing, data.sorted_entries(), pack[-20:])
        return listing.getvalue()
    return None


def objects_in(pack: bytes) -> Iterator[tuple[bytes, bytes]]:
    """The kind and bytes of each object that comes before the damage."""
    found: dict[object, tuple[bytes, bytes]] = {}
    with suppress(Exception), _open(pack + bytes(20)) as data:
        for one in data.iter_unpacked():
            body = b"".join(one.decomp_chunks)
            if one.pack_type_num in (OFS_DELTA, REF_DELTA):
                key = one.delta_base
                base = found.get((one.offset or 0) - key if isinstance(key, int) else key)
                if base is None:
                    continue
                whole = base[0], b"".join(apply_delta(base[1], body))
            else:
                whole = KINDS[one.pack_type_num], body
            found[one.offset] = found[bytes.fromhex(object_id(*whole))] = whole
            yield whole


def _open(pack: bytes) -> PackData:
    return PackData("", SHA1, file=io.BytesIO(pack), size=len(pack))


def staged_files(index: bytes) -> dict[str, Staged]:
    """The files of an index that belong in the working tree, up to any damage."""
    found = {}
    with suppress(Exception):
        for entry in read_index(io.BytesIO(index)):
            # Flags mark a side of a conflict, `add -N`, and what a sparse checkout leaves out.
            if entry.mode != SUBMODULE and not (entry.flags & 0x3000 or entry.extended_flags):
                time = entry.mtime[0] if isinstance(entry.mtime, tuple) else int(entry.mtime)
                found[text_of(entry.name)] = Staged(entry.mode, entry.sha.decode(), time)
    return {name: one for name, one in found.items() if is_safe(name)}


def is_safe(name: str) -> bool:
    """Whether a name from a tree or an index stays among the working files."""
    return not {"", ".", "..", ".git"} & set(name.lower().split("/"))
