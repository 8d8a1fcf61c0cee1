import pytest

from replaybox.core.compression import zstd
from replaybox.v1.blobs_pb2 import COMPRESSION_ZSTD, Blob, Digest
from tests.api.wire import digest, refused

DATA = b"line\n" * 1000
FRAME = zstd.compress(DATA)


def test_only_what_was_not_sent_is_missing(api):
    receipt = api.send(Blob(digest=digest(DATA), compression=COMPRESSION_ZSTD, data=FRAME))
    assert (receipt.blob_count, receipt.size_bytes) == (1, len(DATA))
    resized = Digest(hash=digest(DATA).hash, size_bytes=1)
    asked = digest(b"b"), digest(DATA), digest(b"b"), resized
    assert api.missing(*asked) == [digest(b"b"), resized]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"data": DATA.upper()}, "DIGEST_MISMATCH"),
        ({"data": zstd.compress(DATA * 999), "compression": COMPRESSION_ZSTD}, "DIGEST_MISMATCH"),
        ({"data": DATA, "compression": COMPRESSION_ZSTD}, "BAD_COMPRESSION"),
        ({"data": FRAME[:-1], "compression": COMPRESSION_ZSTD}, "BAD_COMPRESSION"),
        ({"data": FRAME * 2, "compression": COMPRESSION_ZSTD}, "BAD_COMPRESSION"),
        ({"data": DATA, "compression": 99}, "BAD_COMPRESSION"),
    ],
)
def test_a_bad_blob_is_refused_and_those_before_it_are_kept(api, fields, reason):
    with refused("INVALID_ARGUMENT", reason):
        api.send(Blob(digest=digest(b"a"), data=b"a"), Blob(digest=digest(DATA), **fields))
    assert api.missing(digest(b"a"), digest(DATA)) == [digest(DATA)]


def test_limits_and_malformed_digests(api):
    with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED"):
        api.send(Blob(digest=Digest(hash="0" * 64, size_bytes=1 << 40)))
    assert api.missing(*[digest(b"")] * 20_000) == [digest(b"")]
    with refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED"):
        api.missing(*[digest(b"")] * 20_001)
    with refused("INVALID_ARGUMENT", "BAD_DIGEST"):
        api.missing(Digest(hash="😀" * 10_000))
