"""The seam between the replay and the container that fetches programs for it.

Only names and versions cross it. What is fetched appears under `FOLDER`, read-only, in the
replay's own container, which has no network.
"""

from collections.abc import Sequence
from typing import Protocol

from msgspec import Struct

FOLDER = "/opt/replaybox-tools"


class Wanted(Struct, frozen=True):
    name: str  # of a program that can be fetched, such as "rustfmt"
    version: str = ""  # whole or its first numbers; the nearest that exists may be given
    before: float | None = None  # of the releases that fit, the last before this time


class Fetched(Struct, frozen=True):
    version: str
    bin: str  # a folder for PATH, under `FOLDER`


class Unavailable(Struct, frozen=True):
    reason: str  # for people


class Toolbox(Protocol):
    def program(self, wanted: Wanted) -> Fetched | Unavailable:
        """Fetches it unless it is cached. The same question gets the same answer within a job."""

    def index(self, source: str, entries: Sequence[str], before: float) -> Unavailable | None:
        """Brings these packages' entries under `FOLDER`/index/SOURCE, as late as that time.

        The source is "crates" or "pypi". An entry is NAME, or NAME@VERSION for a wheel's metadata.
        """
