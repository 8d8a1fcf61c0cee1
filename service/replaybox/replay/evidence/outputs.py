"""Takes the logged output of a command as evidence about the files."""

import posixpath
import re

from msgspec.structs import replace

from replaybox.logs.edits import decode, reencode
from replaybox.logs.events import Bash, FileDiff, Window
from replaybox.replay.bash.effects import place_of
from replaybox.replay.bash.shell import Attempt
from replaybox.replay.evidence.checker import Evidence
from replaybox.replay.evidence.gitchecks import check_diffs, check_head, check_status
from replaybox.replay.evidence.printed import final_parts, sections, shown_files
from replaybox.replay.files import lines
from replaybox.replay.files.ledger import disposable
from replaybox.replay.state.checkpoint import Doubt
from replaybox.shell.syntax import Part, Script, git_call
from replaybox.shell.words import split

_TELLING = frozenset("ls cat head tail wc find stat sed git".split())
_NOT_THERE = re.compile(
    r"^(?:ls|cat|head|tail|wc|find|stat): (?:cannot (?:access|open|statx?) )?"
    r"['‘]?(.+?)['’]?(?: for reading)?: (?:open: )?No such file or directory$",
    re.M,
)
_LONG_ROW = re.compile(
    r"([-dl])([-rwxsStT]{9})\S* +\d+ \S+ +\S+ +(\S+) +(?:\S+ +\S+ +[\d:]+|[\d-]{10} [\d:]+) (.+)"
)


def check_output(evidence: Evidence, event: Bash, script: Script) -> None:
    scene = evidence.scene
    if event.background or _TELLING.isdisjoint(part.program for part in script.parts):
        return
    if not (final := final_parts(script)):
        return
    gone = [
        scene.space.resolve(place_of(event, part, word))
        for word in _NOT_THERE.findall(event.output)
        for part in final
        if part.cwd is not None and word in part.argv and word not in part.expanding
    ]
    here = any(p.program == "git" and p.cwd == "" and "-C" not in p.argv for p in final)
    if here and "fatal: not a git repository (or any" in event.output:
        if "cd " not in event.command and (repository := scene.repository(event.cwd)):
            gone.append(f"{repository.work}/.git")
    evidence.vanished([path for path in gone if scene.inside(path)], "a command's output")

    for path, text in shown_files(event, script):
        _check_cat(evidence, scene.space.resolve(path), text)
    for part, text in sections(event, script):
        if part.program == "ls":
            _check_ls(evidence, event, part, text)
        elif part.program in ("head", "sed"):
            _check_range(evidence, event, part, text)
        elif part.program == "find":
            for line in text.split("\n") if "-type f" in " ".join(part.argv) else ():
                if (
                    line.startswith((".", "/"))
                    and not disposable(line)
                    and "-exec" not in part.argv
                ):
                    evidence.exists(place_of(event, part, line), "a listing")
    for part in final:
        call = git_call(part)
        if call and part.cwd is not None:
            cwd = place_of(event, part, call.directory)
            if call.subcommand == "status":
                own = next((text for one, text in sections(event, script) if one is part), None)
                check_status(evidence, event, part, cwd, own)
            elif call.subcommand == "log":
                check_head(evidence, event, part, cwd)
    check_diffs(evidence, event, script)


def check_client_diffs(evidence: Evidence, event: Bash, attempt: Attempt | None) -> None:
    """Compare with what the client saw the command do."""
    scene = evidence.scene
    if not (event.diffs or event.stale):
        return
    diffs = [diff for diff in event.diffs or () if not evidence.overtaken(diff.path)]
    evidence.vanished([d.path for d in diffs if d.kind == "deleted"], "the client's diff")
    for diff in diffs:
        if diff.kind != "deleted" and scene.space.kind(diff.path) in (None, "file"):
            _check_client_diff(evidence, diff, attempt)
    for path in event.stale:
        if attempt and path not in attempt.changed and scene.space.kind(path):
            if (note := scene.state.notes.get(path)) and note.event != evidence.index:
                reason = "the client saw the command change it, but the replay did not"
                cause = next((call.argv[0] for call in attempt.standins), "")
                scene.ledger.doubt(path, note.doubt or Doubt(evidence.index, reason, cause))


def _check_client_diff(evidence: Evidence, diff: FileDiff, attempt: Attempt | None) -> None:
    scene, path, source = evidence.scene, diff.path, "the client's diff"
    current = scene.space.read(path)
    changed = attempt is not None and path in attempt.changed
    reproduced = attempt is not None and not attempt.standins
    if not diff.hunks:
        if current is None or not (changed or reproduced):
            cause = next((call.argv[0] for call in attempt.standins), "") if attempt else ""
            reason = "a command changed it in a way that is not logged"
            scene.ledger.flag(path, Doubt(evidence.index, reason, cause))
        return
    windows = [lines.side(hunk, "+") for hunk in diff.hunks]
    if reproduced and current is not None and lines.fit(decode(current), windows, None):
        if diff.kind != "created":
            return
    old = scene.space.bytes_of(attempt.before.get(path)) if attempt else current
    expected = lines.patch(b"" if diff.kind == "created" else old or b"", diff.hunks)
    if expected is None or (diff.kind != "created" and old is None):
        evidence.partial(path, windows, None, source)
    elif expected != current and expected != (current or b"") + b"\n":
        doubt = scene.ledger.doubt_of(path)
        if not reproduced and current is not None:
            scene.ledger.doubt(path, Doubt(evidence.index, "a stand-in changed it"))
        evidence.heal(path, expected, source)
        if doubt and doubt.event < evidence.index and diff.kind != "created":
            scene.ledger.doubt(path, doubt)
    elif diff.kind == "created":
        scene.ledger.confirm(path)


def _check_cat(evidence: Evidence, path: str, text: str) -> None:
    scene, source = evidence.scene, "the output of cat"
    if not scene.inside(path) or evidence.overtaken(path):
        return
    current = scene.space.read(path)
    held = "\n" * bool(text) if current is None else decode(current)
    core = held.lstrip("\n").rstrip()
    if core == text or (current is not None and text.strip() == core.strip()):
        evidence.whole(path, held, source)
        return
    start = len(held) - len(held.lstrip("\n")) if core else 0
    evidence.whole(
        path, held[:start] + text + (held[len(held.rstrip()) :] if core else "\n"), source
    )
    if not core:
        reason = "it is known only from cat, which does not show how a file ends"
        scene.ledger.doubt(path, Doubt(evidence.index, reason))


def _check_range(evidence: Evidence, event: Bash, part: Part, text: str) -> None:
    found = re.fullmatch(r"head (?:-n ?|-)?\d* ?(\S+)|sed -n (\d+),\d+p (\S+)", " ".join(part.argv))
    if not found or not text.strip() or "\ufffd" in text:
        return
    path = evidence.scene.space.resolve(place_of(event, part, part.argv[-1]))
    if not evidence.scene.inside(path) or evidence.overtaken(path):
        return
    # Blank lines at the start are not logged, so only the replay's own copy can place the rest.
    shown, start = text.replace("\r\n", "\n").split("\n")[1:-1], int(found[2] or 1)
    current = evidence.scene.space.read(path)
    if current is None:
        evidence.exists(path, "a command's output")
        return
    held = decode(current).split("\n")[start - 1 :]
    start += next((number for number, line in enumerate(held) if line.strip()), 0)
    if shown and not text.startswith("\n"):
        evidence.partial(path, [Window(start + 1, tuple(shown))], None, "a command's output")


def _check_ls(evidence: Evidence, event: Bash, part: Part, text: str) -> None:
    scene = evidence.scene
    given = split(part.argv[1:], clusters=True)
    options = {name for name, _ in given.options}
    if len(given.operands) > 1 or not options <= {"-l", "-a", "-A", "-1", "-h", "-t", "-r"}:
        return
    place = scene.space.resolve(place_of(event, part, "".join(given.operands)))
    rows = [row for row in text.split("\n") if row and not re.fullmatch(r"total \S+", row)]
    long = [_LONG_ROW.fullmatch(row) for row in rows] if "-l" in options else []
    if not scene.inside(place) or not all(long) or re.search(r"\x1b|\t", text):
        return
    names = [row[4].partition(" -> ")[0] for row in long if row] or rows
    is_file = scene.space.kind(place) != "dir" and names == list(given.operands)
    folder = posixpath.dirname(place) if is_file else place
    names = [posixpath.basename(place)] if is_file else names
    if any("/" in name or "  " in name or "?" in name for name in names):
        return
    if not is_file:
        hidden = bool(options & {"-a", "-A"})
        children = [p for p in scene.space.under(folder) if posixpath.dirname(p) == folder]
        visible = [p for p in children if hidden or not posixpath.basename(p).startswith(".")]
        shown = {name.rstrip("*@").casefold() for name in names} - {".", ".."}
        absent = [p for p in visible if posixpath.basename(p).casefold() not in shown]
        if shown and len(absent) == len(visible) > 1:
            return  # with no name in common, it more likely lists another folder
        evidence.vanished([path for path in absent if path.isascii()], "a listing")
    for name, row in zip(names, long or [None] * len(names), strict=True):
        path = f"{folder}/{name}"
        if name in (".", "..") or disposable(name) or evidence.overtaken(path):
            continue
        if row[1] != "d" if row else "." in name[1:]:
            evidence.exists(path, "a listing")
        elif scene.space.kind(path) is None:
            scene.state.inherited = True
        if row and row[1] == "-":
            _check_row(evidence, path, row[2], row[3])


def _check_row(evidence: Evidence, path: str, permissions: str, size: str) -> None:
    scene = evidence.scene
    entry, data = scene.space.entry(path), scene.space.read(path)
    if entry is None or data is None:
        return
    doubt = scene.ledger.doubt_of(path)
    if scene.timeline.machine.platform != "windows" and "rwxrwxrwx" not in permissions:
        if (permissions[2] == "x") != bool(entry.mode & 0o100):
            scene.space.place(path, replace(entry, mode=0o755 if permissions[2] == "x" else 0o644))
        if doubt and "executable" in doubt.reason:
            scene.ledger.lift(path)
    if not size.isdigit():
        return
    if int(size) == len(data):
        if doubt and re.search("CRLF|how a file ends", doubt.reason):
            scene.ledger.lift(path)
    elif int(size) == len(crlf := reencode(decode(data), b"\r\n")) and data.count(b"\n") > 1:
        evidence.heal(path, crlf, "a listing's size")
        scene.ledger.lift(path)
    else:
        evidence.refute(path, "a listing shows another size than the replay has")
