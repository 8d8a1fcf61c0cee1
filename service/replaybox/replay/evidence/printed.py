"""Works out which part of a command printed which part of its output."""

import re
from collections import Counter
from collections.abc import Iterator

from msgspec import Struct

from replaybox.core.patterns import regex
from replaybox.logs.events import Bash, Status
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import Part, Script, git_call
from replaybox.shell.words import among, names, split

_SILENT = names("""
    cd mkdir rmdir touch chmod rm mv cp ln sleep export true : test [ set exit kill pkill
""")
_COMPLAINT = regex(
    r"\n(cat|head|tail|sed|ls|find|grep|rg|wc|tree|cd|mv|cp|rm|rmdir|(/bin/)?bash|zsh|fatal"
    r"|\(eval\)):"
)
_JOIN = regex(r"(?:\s|\\\n|#[^\n]*)*+(&&|\|\||\||;|)(?:\s|\\\n|#[^\n]*)*+")
_DISCARDS = regex(r"(?<![2-9>])>+ ?(/dev/null|&2)")
_PICKING = names("-v -i -E -F -e -w")


class Section(Struct, frozen=True):
    """What one pipeline printed."""

    part: Part
    filters: tuple[Part, ...]  # the rest of the pipeline
    text: str
    final: bool  # nothing after it could change a working file
    shared: bool = False  # other programs printed into `text` too

    @property
    def keeps_lines(self) -> bool:
        """Whether each line is one that `part` printed, though some may be gone or moved."""
        return not self.shared and all(map(passes_lines, self.filters))

    @property
    def keeps_start(self) -> bool:
        return self.keeps_lines and all(part.program in ("head", "cat") for part in self.filters)


class _Pipeline(Struct):
    parts: list[Part]
    join: str  # the operator before it
    source: str


def passes_lines(part: Part) -> bool:
    given = split(part.argv[1:], "-n -e -k -t", clusters=True)
    match part.program:
        case _ if part.fed or part.writes:
            return False
        case "head" | "tail":
            return not given.operands and not given.has("-c --bytes")
        case "sort" | "uniq" | "cat":
            return not given.operands and (part.program == "sort" or not given.options)
        case "grep" | "egrep":
            return among(given, _PICKING) and len(given.operands) <= 1
    return False


def final_parts(script: Script) -> tuple[Part, ...]:
    """The parts that ran after the last one that could change a working file."""
    for number in range(len(script.parts) - 1, -1, -1):
        part = script.parts[number]
        call = git_call(part)
        if not read_only(part) and not (call and call.subcommand in ("add", "push", "tag")):
            return script.parts[number + 1 :]
    return script.parts if script.understood else ()


def sections(event: Bash, script: Script) -> Iterator[Section]:
    """The output cut at literal echoes, with the pipelines that printed each piece."""
    if not event.output_whole or event.background or event.status not in (Status.OK, Status.FAILED):
        return
    pipelines = _pipelines(event.script or event.command, script)
    final, output = final_parts(script), f"\n{event.output}\n"
    marks = [_mark(one) for one in pipelines]
    echoed = [mark for mark in marks if mark]
    endings = _endings(output, echoed, glued=event.status is Status.OK) if echoed else {}
    troubled = event.status is not Status.OK or _complains(output)
    rest, group = output, list[_Pipeline]()
    for pipeline, mark in (*zip(pipelines, marks, strict=True), (None, None)):
        if pipeline is not None and mark not in endings:
            group.append(pipeline)
            continue
        if mark is None and event.status is not Status.OK:
            return
        text, found, tail = (rest, "\n", "") if mark is None else rest.partition(endings[mark])
        if not found:
            return
        text = text[1:].rstrip()
        speakers = _speakers(group, text)
        for one in speakers if not _complains(text) else ():
            part = one.parts[0]
            # Silence says something only of a program that surely ran, and could complain.
            unsure = troubled or "2>/dev/null" in one.source.replace(" ", "")
            unsure |= any(p.join == "||" or p.parts[0].program in ("test", "[") for p in group)
            if part.cwd is not None and (text or not unsure) and _runs_plainly(one):
                is_final = any(part is other for other in final)
                yield Section(part, tuple(one.parts[1:]), text, is_final, len(speakers) > 1)
        rest, group = f"\n{tail}", []


def _complains(text: str) -> bool:
    return ":" in text and _COMPLAINT.search(f"\n{text}") is not None


def _pipelines(command: str, script: Script) -> list[_Pipeline]:
    """Empty unless the command is a flat list, in which each ran at most once and in order."""
    found: list[_Pipeline] = []
    position = 0
    for part in script.parts if script.understood else ():
        if part.captured:
            continue
        start, end = part.span
        join = _JOIN.fullmatch(command[position:start]) if start >= position else None
        if join is None and not script.sequential:
            return []
        if part.piped_in and found:
            found[-1].parts.append(part)
            found[-1].source += command[position:end]
        else:
            found.append(_Pipeline([part], join[1] if join else ";", command[start:end]))
        position = max(position, end)
    return found if script.sequential or _JOIN.fullmatch(command[position:]) else []


def _runs_plainly(pipeline: _Pipeline) -> bool:
    """A wrapper may print something other than the program does."""
    words = [word for word in pipeline.source.split() if "=" not in word]
    return bool(words) and words[0].rpartition("/")[2] == pipeline.parts[0].program


def _endings(output: str, marks: list[str], *, glued: bool) -> dict[str, str]:
    """What to cut at for each mark that the output has just as often as the command."""
    found = {}
    for mark, count in Counter(marks).items():
        # After a file without a final newline, a mark does not start its line.
        for ending in (f"\n{mark}\n", *([f"{mark}\n"] if glued else [])):
            if len(re.findall(f"(?={re.escape(ending)})", output)) == count:
                found[mark] = ending
                break
    return found


def _speakers(group: list[_Pipeline], text: str) -> list[_Pipeline]:
    speakers = []
    for one in group:
        last = one.parts[-1]
        said = _echoed(one)
        if said is not None and said.strip() and said in text and one.join == "||":
            return []  # what came before it failed
        if said is not None and (not said.strip() or one.join == "||"):
            continue
        quiet = not last.argv or last.program in _SILENT or _edits_quietly(last)
        if not (quiet or last.writes or _DISCARDS.search(one.source.rpartition("|")[2])):
            speakers.append(one)
    return speakers


def _echoed(pipeline: _Pipeline) -> str | None:
    part = pipeline.parts[0]
    if part.program != "echo" or len(pipeline.parts) > 1 or not part.literal or part.writes:
        return None
    text = " ".join(part.argv[1:])
    if text.startswith("-e "):
        text = text[3:].replace("\\n", "\n").strip("\n")
    return None if "\\" in text or text[:2] in ("-e", "-n") else text


def _mark(pipeline: _Pipeline) -> str | None:
    text = _echoed(pipeline)
    return text if text and text.strip() and pipeline.join != "||" else None


def _edits_quietly(part: Part) -> bool:
    call = git_call(part)
    return (part.program == "sed" and not read_only(part)) or bool(
        call and call.subcommand == "add"
    )
