"""Commands whose reading programs a hook swapped for a filter of their output."""

from msgspec.structs import replace

from replaybox.logs.events import Bash
from replaybox.plan.plan import Decision
from replaybox.shell.footprint import footprint
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import parse


def judge_filtered(event: Bash, decision: Decision) -> tuple[Bash, Decision]:
    """A filter that stands for `cat` or `head` changes no more than the command's redirects do.

    Taken as any unknown program, it would put a doubt on every file that it read.
    """
    if not event.asked or decision.action != "execute" or decision.source == "override":
        return event, decision
    asked, ran = parse(event.asked), parse(event.command)
    if not (asked.understood and ran.understood) or len(asked.parts) != len(ran.parts):
        return event, decision
    pairs = list(zip(asked.parts, ran.parts, strict=True))
    swapped = [new for old, new in pairs if old.program != new.program]
    only_reads = all(read_only(replace(a, writes=())) and a.writes == b.writes for a, b in pairs)
    if swapped and only_reads and not any(footprint(p.argv, event.cwd).known for p in swapped):
        skipped = Decision("skip", "a hook swapped it for a filter", effectful=True)
        return replace(event, command=event.asked), skipped
    return event, decision
