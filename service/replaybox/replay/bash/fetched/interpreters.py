"""Offers PowerShell, a Node.js that is newer than the sandbox's, and Jujutsu."""

import posixpath
import shlex
from collections.abc import Iterator
from functools import partial

from replaybox.core.execution import STANDINS
from replaybox.core.patterns import regex
from replaybox.core.tools import Toolbox, Unavailable
from replaybox.replay.bash import possible_writes, printed_writes
from replaybox.replay.bash.fetched import versions
from replaybox.replay.bash.fetched.offers import Offer, Script
from replaybox.replay.state.attempt import BashStep, StandinCall
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.fetchable import runs_whole
from replaybox.shell.places import Footprint
from replaybox.shell.words import names

_IMPORTS = regex(r"""(?:\bfrom|\bimport\(?|\brequire\()\s*["']([@\w][\w.-]*)["'/]""")
_OF_NODE = names("""
    assert buffer child_process crypto events fs module os path process readline stream timers url
    util vm worker_threads zlib
""")


def offers(context: ReplayContext, step: BashStep, call: StandinCall) -> Iterator[Offer]:
    name, event = runs_whole(call.argv), step.event
    log = printed_writes.Logged(event.command, event.output)
    if not name or not context.inside(call.cwd) or printed_writes.never_started(call.argv[0], log):
        return
    if name == "node" and not _could_help_node(context, step, call):
        return
    # A described working copy is already a commit here, so HEAD is not what it would go back to.
    if name == "jj" and (context.state.commits.open or context.repository(call.cwd) is None):
        return
    prepare = partial(_prepare, context, step, call, name)
    scope = Footprint((context.checkout_of(call.cwd),))
    yield Offer(name, scope, prepare, program=posixpath.basename(call.argv[0]))


def _could_help_node(context: ReplayContext, step: BashStep, call: StandinCall) -> bool:
    """The script writes files, and did not fail for want of a package."""
    code = possible_writes.sources(context, [call.argv], call.cwd) or step.text
    prints = possible_writes.of_call(context, call.argv, call.cwd, step.event.command)
    places = (place for one in prints for place in (*one.paths, *one.creates))
    return _OF_NODE.issuperset(_IMPORTS.findall(code)) and any(map(context.inside, places))


def _prepare(
    context: ReplayContext, step: BashStep, call: StandinCall, name: str, toolbox: Toolbox
) -> Script | Unavailable:
    wanted = versions.choose(context, step, name, call.cwd, "")
    fetched = toolbox.program(wanted)
    if isinstance(fetched, Unavailable):
        return fetched
    words = [f"{STANDINS}/jujutsu"] if name == "jj" else []
    text = f'exec {shlex.join([*words, f"{fetched.bin}/{name}"])} "$@"'
    return Script(text, fetched.version, wanted.version)
