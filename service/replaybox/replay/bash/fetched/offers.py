"""What a fetched program could do for a call that met a stand-in.

A source of offers is a function in `running.SOURCES`. It is asked with or without a toolbox, since
the report counts what one could settle, so all costly work belongs in `Offer.prepare`.
"""

import shlex
from collections.abc import Callable, Iterable
from typing import TypeAlias

from msgspec import Struct

from replaybox.core.tools import Fetched, Toolbox, Unavailable
from replaybox.replay.state.attempt import Attempt, BashStep, StandinCall
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.places import Footprint


class Script(Struct, frozen=True):
    """Bash, which starts in the call's folder with the call's words as its arguments."""

    text: str
    version: str  # of the program that it runs
    wanted: str = ""  # the version that the project or the logs name
    narrow: str = ""  # the same work, for only the files that are added to its end


class Offer(Struct, frozen=True):
    tool: str  # as the report names it
    scope: Footprint  # the files that it could settle
    prepare: Callable[[Toolbox], Script | Unavailable | None]  # None if there is nothing to do
    # It may change these, and any new file. Others only if the stand-in leaves them in doubt.
    owns: tuple[str, ...] = ()
    sized: bool = True  # a logged size that fits confirms what it made
    # The script goes on PATH under this name and is the program, with its output and status.
    # Otherwise it works in silence, and the stand-in still ends as the log implies.
    program: str = ""
    # Fetches what the script lacked in that attempt. True if another would get further.
    supply: Callable[[Toolbox, Attempt], bool | Unavailable] | None = None
    # Gets the attempt that was kept, once the ledger has it, if there was a script.
    entered: Callable[[Attempt], None] | None = None


Source: TypeAlias = Callable[[ReplayContext, BashStep, StandinCall], Iterable[Offer]]


def with_path(fetched: Fetched, text: str) -> str:
    return f'export PATH={shlex.quote(fetched.bin)}:"$PATH"\n{text}'
