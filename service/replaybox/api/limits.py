"""The sizes that requests must stay within."""

from replaybox.core.chunks import CHUNK_BYTES
from replaybox.core.errors import LimitError
from replaybox.settings import Settings
from replaybox.v1 import info_pb2

LIMITS = info_pb2.Limits(
    chunk_bytes=CHUNK_BYTES,
    max_blob_bytes=2 << 20,
    max_message_bytes=4 << 20,
    max_find_digests=20_000,
    max_manifest_bytes=128 << 20,
    max_baseline_file_bytes=1 << 30,
)


def stated(settings: Settings) -> info_pb2.Limits:
    limits = info_pb2.Limits(
        max_upload_bytes=settings.max_upload_bytes,
        max_files=settings.max_files,
        max_tree_bytes=settings.max_tree_bytes,
    )
    limits.MergeFrom(LIMITS)
    return limits


def or_raise(setting: str) -> str:
    return f"Send less, or raise REPLAYBOX_{setting.upper()} where the service runs."


def within(amount: int, limit: int, what: str, advice: str) -> None:
    if amount > limit:
        raise LimitError(f"{what}: {amount:,}, and the limit is {limit:,}. {advice}")
