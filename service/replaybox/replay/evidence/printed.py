"""Works out which part of a command printed which part of its output."""

import re
from collections.abc import Iterator

from replaybox.logs.events import Bash, Status
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import Part, Script, git_call
from replaybox.shell.words import names

_SILENT = names("cd mkdir touch chmod rm mv cp ln sleep export true")
_COMPLAINT = re.compile(r"^(cat|head|sed|ls|find|bash|zsh|fatal|\(eval\)):", re.M)


def final_parts(script: Script) -> tuple[Part, ...]:
    """The parts that ran after the last one that could change a working file."""
    for number in range(len(script.parts) - 1, -1, -1):
        part = script.parts[number]
        call = git_call(part)
        if not read_only(part) and not (call and call.subcommand in ("add", "push", "tag")):
            return script.parts[number + 1 :]
    return script.parts if script.understood else ()


def sections(event: Bash, script: Script) -> Iterator[tuple[Part, str]]:
    """Final parts whose output can be told apart, by being alone or between literal echoes."""
    if not script.sequential or not event.output_whole or event.background:
        return
    if event.status is not Status.OK or _COMPLAINT.search(event.output):
        return
    final = final_parts(script)
    rest, speakers = f"\n{event.output}\n", list[Part]()
    for part in (*script.parts, None):
        mark = None if part is None else _mark(part)
        if part is not None and mark is None:
            if not (part.writes or part.program in _SILENT or _edits_quietly(part)):
                speakers.append(part)
            continue
        if mark is not None and rest.count(f"\n{mark}\n") < 1:
            return
        text, _, tail = (rest[:-1], "", "") if mark is None else rest.partition(f"\n{mark}\n")
        if len(speakers) == 1 and any(speakers[0] is one for one in final):
            if speakers[0].literal and speakers[0].cwd is not None:
                yield speakers[0], text[1:]
        rest, speakers = f"\n{tail}", []


def _mark(part: Part) -> str | None:
    plain = part.program == "echo" and part.literal and not part.writes
    text = " ".join(part.argv[1:])
    return (
        text
        if plain and text.strip() and "\\" not in text and text[:2] not in ("-e", "-n")
        else None
    )


def _edits_quietly(part: Part) -> bool:
    call = git_call(part)
    return (part.program == "sed" and not read_only(part)) or bool(
        call and call.subcommand == "add"
    )
