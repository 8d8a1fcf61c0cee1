"""What a command's status and output reveal of one of its parts."""

import itertools
import re

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.shell.places import Formatting
from replaybox.shell.syntax import Part, Script

_JOINED_OUTPUT = regex(r"\d?>&\d|\\\n")
_HIDDEN = regex(r">\s*/dev/null")
_CUTS = regex(r"(?:head|tail)(?: -n ?| -)?(\d*)")


def place_in(run: Formatting, command: str, script: Script, part: Part) -> Formatting:
    """The run as seen from outside the command, of which `part` starts it."""
    if part.fed or not part.expanding.isdisjoint(part.argv):
        run = replace(run, sweeps=False)
    parts = [one for one in script.parts if not one.captured]
    if part not in parts or sum(one.span == part.span for one in parts) > 1:
        return run.unplaced()
    at = parts.index(part)
    edges = [(0, 0), *(one.span for one in parts), (len(command.rstrip()),) * 2]
    # gaps[n] is the text before part n.
    gaps = [_JOINED_OUTPUT.sub("", command[a[1] : b[0]]) for a, b in itertools.pairwise(edges)]
    pipe = list(itertools.takewhile(lambda one: one.piped_in, parts[at + 1 :]))

    shown, filtered = run.shown, run.filtered
    for one in pipe:
        if cut := _CUTS.fullmatch(" ".join(one.argv)):
            shown = min(shown, int(cut[1] or 10))
            filtered |= one.program == "head"
        elif one.program not in ("cat", "tee"):
            shown, filtered = 0, True
    end = at + len(pipe)
    text = command[part.span[0] : parts[end].span[1]] + "".join(gaps[end + 1 : end + 2])
    if any(one.writes for one in (part, *pipe)) or _HIDDEN.search(text):
        shown, filtered = 0, True

    plain = not re.search(
        r"\|\||!|\b(if|then|else|while|until|do|case)\b|[{}]", "".join(gaps[: at + 1])
    )
    chained = not re.search(
        r"[;\n]|\|\||(?<!&)&(?!&)", "".join(re.sub(r"&&\s*", "", gap) for gap in gaps[at + 1 :])
    )
    certain = all("&&" not in gaps[n + 1] or parts[n].program in ("cd", "echo") for n in range(at))
    return replace(
        run,
        shown=shown,
        filtered=filtered,
        decides=run.decides and plain and chained and not pipe,
        always=run.always and plain and (certain or chained),
    )
