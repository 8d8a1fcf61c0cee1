"""The sizes that requests must stay within."""

from replaybox.core.errors import LimitError
from replaybox.v1 import info_pb2

LIMITS = info_pb2.Limits(
    chunk_bytes=256 << 10,
    max_blob_bytes=2 << 20,
    max_message_bytes=4 << 20,
    max_find_digests=20_000,
    max_manifest_bytes=128 << 20,
    max_baseline_file_bytes=1 << 30,
)


def within(amount: int, limit: int, what: str, advice: str) -> None:
    if amount > limit:
        raise LimitError(f"{what}: {amount:,}, and the limit is {limit:,}. {advice}")
