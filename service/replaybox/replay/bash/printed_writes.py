"""Narrows what a program that did not run may have changed, by what it printed in the log."""

import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from replaybox.core.patterns import regex
from replaybox.git import output as gitoutput
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.footprint import Footprint

_PULL_REFUSED = regex(
    r"(?m)^(error: cannot pull|error: .* would be overwritten by merge|There is no tracking"
    r"|fatal: (Need to specify how|Not possible to fast-forward|couldn't find remote ref"
    r"|unable to access|Could not read from remote))"
)
_PULL_WORKED = regex(r"Fast-forward|Merge made|Successfully rebased|CONFLICT|Applying:")


class Logged(NamedTuple):
    command: str
    output: str


def never_started(program: str, log: Logged) -> bool:
    """Whether the user's own shell could not find the program, at its only mention."""
    if "not found" not in log.output:
        return False
    name = re.escape(program)
    said = rf"(?m)(^|: ){name}: (command )?not found$|command not found: {name}$"
    if not re.search(said, log.output):
        return False
    return len(re.findall(rf"(?<![\w-]){name}(?![\w-])", log.command)) == 1


def pulled(
    context: ReplayContext, log: Logged, cwd: str, otherwise: Sequence[Footprint], ours: str = ""
) -> list[Footprint]:
    """What came from a remote, going by git's summary. `ours` is the replay's own output."""
    output = log.output
    logged = gitoutput.diffstat(output)
    if len(re.findall(r"\bpull\b", log.command)) <= 1 or not _PULL_WORKED.search(output):
        current = re.search(r"Already up|Current branch \S+ is up to date", output)
        if current or (_PULL_REFUSED.search(output) and not _PULL_WORKED.search(output)):
            return []
    if logged and logged == gitoutput.diffstat(ours):
        return []
    totals = gitoutput.totals(output)
    if not logged or (totals and totals[0] > len(logged)):  # `tail` cut the list short
        return list(otherwise)
    work = context.checkout_of(cwd)
    paths = tuple(posixpath.join(work, name.replace(".../", "*")) for name in logged)
    new = (name for name, mode in gitoutput.file_modes(output).items() if mode)
    return [Footprint(paths, creates=tuple(posixpath.join(work, name) for name in new))]
