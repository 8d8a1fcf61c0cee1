"""Offers to run a formatter where the log shows one that rewrote files."""

import posixpath
import shlex
from collections.abc import Iterator
from functools import partial

from replaybox.core.tools import Toolbox, Unavailable
from replaybox.replay.bash import possible_writes
from replaybox.replay.bash.fetched import versions
from replaybox.replay.bash.fetched.offers import Offer, Script, with_path
from replaybox.replay.state.attempt import BashStep, StandinCall
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.fetchable import FETCHABLE, FORMATTERS
from replaybox.shell.places import Footprint, Formatting, Site

_NOT_GO = "-name '[._]?*' -o -name testdata -o -name vendor -o -type d -exec test -e {}/go.mod ';'"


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
    command = shlex.join([*run.tool.split(), *run.args])
    text = f"cd {shlex.quote(run.cwd)} && {_go_fmt(run) if run.tool == 'go fmt' else command}"
    narrow = _narrowed(run)
    return Script(
        with_path(fetched, text),
        fetched.version,
        wanted.version,
        narrow and with_path(fetched, narrow),
    )


def _narrowed(run: Formatting) -> str:
    """The run without its paths; empty unless it plainly takes all files under them."""
    options, site = FETCHABLE[FORMATTERS[run.tool]].with_files, Site(run.cwd)
    rest = [word for word in run.args if site.path(word) not in run.paths]
    if not (options and run.sweeps) or any(word == "--" or word[:1] != "-" for word in rest):
        return ""
    words = dict.fromkeys([*run.tool.split(), options, *rest])
    return f"cd {shlex.quote(run.cwd)} && {shlex.join(words)}"


def _go_fmt(run: Formatting) -> str:
    """`go fmt` would load the module, which takes a network, only to list these files."""
    finds = []
    for word in [word for word in run.args if not word.startswith("-")] or ["."]:
        start = shlex.quote(posixpath.join(".", word.removesuffix("...")))
        depth = "" if word.endswith("...") else "-maxdepth 1"
        folders = "" if word.endswith(".go") else f"-mindepth 1 {depth} \\( {_NOT_GO} \\) -prune -o"
        finds.append(f"find {start} {folders} -name '*.go' -type f -exec gofmt -w {{}} +")
    return " && ".join(finds)
