"""The operator's settings for fetched programs."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Fetching:
    sources: str = field(default="", repr=False)  # as REPLAYBOX_FETCH_FROM has them
    volume: str = "replaybox-tools-1"  # the number is that of its layout
    network: str = ""
