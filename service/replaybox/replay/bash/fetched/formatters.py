"""Offers to run a formatter where the log shows one that rewrote files."""

import shlex
from collections.abc import Iterator
from functools import partial

from replaybox.core.tools import Toolbox, Unavailable
from replaybox.replay.bash import possible_writes
from replaybox.replay.bash.fetched import versions
from replaybox.replay.bash.fetched.offers import Offer, Script, with_path
from replaybox.replay.state.attempt import BashStep, StandinCall
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.fetchable import FORMATTERS
from replaybox.shell.places import Footprint, Formatting


def offers(context: ReplayContext, step: BashStep, call: StandinCall) -> Iterator[Offer]:
    """Runners, package scripts and proxies are seen through, as they are for the stand-in."""
    event = step.event
    for one in possible_writes.of_call(context, call.argv, call.cwd, event.command, event.output):
        if (run := one.formats) and run.fixes and run.tool in FORMATTERS:
            name = FORMATTERS[run.tool]
            prepare = partial(_prepare, context, step, call, run)
            yield Offer(name, Footprint(run.paths, run.suffixes), prepare)


def _prepare(
    context: ReplayContext, step: BashStep, call: StandinCall, run: Formatting, toolbox: Toolbox
) -> Script | Unavailable:
    wanted = versions.choose(context, step, FORMATTERS[run.tool], run.cwd, call.key)
    fetched = toolbox.program(wanted)
    if isinstance(fetched, Unavailable):
        return fetched
    text = f"cd {shlex.quote(run.cwd)} && exec {shlex.join([*run.tool.split(), *run.args])}"
    return Script(with_path(fetched, text), fetched.version, wanted.version)
