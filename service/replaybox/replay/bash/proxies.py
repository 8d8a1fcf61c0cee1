"""Takes the proxy out of `proxy git ...`, so that git itself runs."""

import re

from msgspec.structs import replace

from replaybox.logs.events import Bash, Status
from replaybox.shell.syntax import parse
from replaybox.shell.words import peel


def without_proxies(event: Bash) -> Bash:
    """A proxy filters git's output, so what the log holds of it is never whole."""
    text = given = event.script or event.command
    for part in reversed(parse(text).parts) if "git" in text else ():
        start, end = part.span
        if part.program == "git" and (proxy := peel(["env", *given[start:end].split()]).proxy):
            cut = re.sub(rf"{re.escape(proxy)}\s+(?=git\s)", "", text[start:end], count=1)
            text = text[:start] + cut + text[end:]
    if text == given:
        return event
    event = replace(event, command=text, script=None, output_whole=False)
    # A proxy may report git's failure and still exit with 0.
    if event.status is Status.OK and re.search(r"^FAILED: git \w+", event.output, re.M):
        return replace(event, status=Status.FAILED, exit_code=1)
    return event
