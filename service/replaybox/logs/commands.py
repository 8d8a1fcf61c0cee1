"""Bash events: whether a command ran, how it ended and what it printed."""

import re
from collections.abc import Callable
from typing import Any, Literal

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.logs.entries import LogEntry
from replaybox.logs.events import Bash, Change, FileDiff, Status
from replaybox.logs.fields import get, items, maybe, strings
from replaybox.logs.file_calls import INTERRUPTION, REFUSAL, hunks_of
from replaybox.logs.paths import Roots
from replaybox.logs.powershell import read_command

_EXIT_CODE = regex(r"(?:Error: )?Exit code (\d{1,9})(?:\n|$)")
_TIMED_OUT = regex(r"^Command timed out after ", re.MULTILINE)
_IN_BACKGROUND = regex(
    r"Command (?:running in background|was manually backgrounded|did not complete within)"
)
_REMARK = regex(
    r"^(?:Shell cwd was reset to .*|\((?:Bash|PowerShell) completed with no output\)|\(no content\)"
    r"|\[This command modified \d+ files? .*|\[Request interrupted by user.*"
    r"|Command timed out after [\dhms. ]+|<error>Command was aborted.*)$\n?",
    re.MULTILINE,
)
_SAVED_AT = regex(r"<persisted-output>\n.*saved to: (.+)")
_CUT = regex(r"\.\.\. \[\d+ (?:characters|lines) truncated\]|\[output truncated")
_STALE = regex(r"\[This command modified \d+ files? you've previously read: (.*)\. Call Read")
_STATUS_1_IS_FINE = regex(r"(?:^|[;&|\n])\s*(?:grep|rg|diff|test|find|\[)\s[^;&\n]*\s*$")
_QUOTED = regex(r"""'[^']*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_HEREDOC = regex(r"""<<-?\s*['"\\]?[A-Za-z_]""")
_PROGRAM = regex(r"(?:^|[;&|(\n])\s*(?:\w+=\S*\s+)*([\w./-]+)")
_CMDLET_ERROR = regex(r"^\W*(?:\w+-Item ?:|CategoryInfo\b)", re.MULTILINE)
_OUTPUT_LIMIT = 30_000
_ALWAYS_NAMES_EXIT_CODE = (2, 0, 50)
_LAST_TO_ESCAPE_BANGS = (2, 1, 72)


def bash(
    entry: LogEntry,
    given: object,
    details: object,
    text: str,
    base: Any,
    roots: Roots,
    saved_output: Callable[[str], str | None],
) -> Bash:
    command, by_user = get(given, "command", ""), entry.kind == "shell"
    status, exit_code = _ending(entry, details, text)
    background = status in (Status.OK, Status.UNKNOWN) and bool(
        get(given, "run_in_background", False)
        or entry.kind == "Monitor"
        or maybe(details, "backgroundTaskId")
        or _IN_BACKGROUND.match(text)
    )
    if status is Status.OK:
        if background or by_user:
            exit_code = None
        elif maybe(details, "returnCodeInterpretation"):
            exit_code = 1
        elif not details and _STATUS_1_IS_FINE.search(command[-500:]):
            exit_code = None
    output, whole = "", False
    # What a Monitor prints comes later, in notices.
    printed = entry.result and entry.kind != "Monitor"
    if printed and status is not Status.DENIED and not REFUSAL.match(text):
        output, whole = _output(entry, details, text, saved_output)
    if exit_code == 1 and "getcwd: cannot access parent directories" in output:
        exit_code = None  # the client's own `pwd` failed, after the command removed its folder
    stale = _STALE.search(get(details, "staleReadFileStateHint", "") or text[-2000:])
    stale_names = re.sub(r" and \d+ more$", "", stale[1]).split(", ") if stale else []
    after = entry.result.cwd if entry.result and entry.result.cwd else entry.cwd
    return Bash(
        **base,
        status=status,
        command=command,
        cwd=entry.cwd,
        script=_script(command, entry.client),
        exit_code=exit_code,
        output=output,
        output_whole=whole and not background and status is not Status.INTERRUPTED,
        background=background,
        by_user=by_user,
        branch=entry.branch,
        commit=get(get(get(details, "gitOperation", {}), "commit", {}), "sha", ""),
        diffs=_diffs(get(details, "bashEditDiff", {}), roots, entry.cwd),
        stale=tuple(roots.resolve(name, after) for name in stale_names),
    )


def with_command(event: Bash, command: str, *, filtered: bool) -> Bash:
    """The event with the command that stands for the logged one.

    Output that went through a filter shows nothing of files, though it may still name a commit.
    """
    event = replace(event, command=command, script=None, asked=event.asked or event.command)
    if not filtered:
        return event
    kept = event.output if re.search(r"\bcommit\b", command) else ""
    return replace(event, output=kept, output_whole=False)


def swap(event: Bash, command: str) -> Bash:
    """The event after a hook swapped its command. Any program that it adds may be a filter."""
    if command == event.command:
        return event
    added = set(_PROGRAM.findall(command)) - set(_PROGRAM.findall(event.command))
    return with_command(event, command, filtered=bool(added))


def powershell(event: Bash, base: Any, roots: Roots) -> Bash | Change:
    """A command for Bash if there is one that does the same, and else what it does to files."""
    reading = read_command(event.command, event.cwd, roots.resolve)
    if reading.script:
        return with_command(event, reading.script, filtered=reading.filtered)
    status = event.status
    # A cmdlet's error does not end the command, nor always show in its status.
    went_on = status is Status.OK and (event.background or _CMDLET_ERROR.search(event.output))
    several = len(reading.effects) > 1 or re.search(r"[;\n]", event.command)
    if went_on or (status is Status.FAILED and several):
        status = Status.INTERRUPTED
    return Change(
        **base,
        status=status,
        tool="PowerShell",
        cwd=event.cwd,
        effects=reading.effects,
        command=event.command,
    )


def _ending(entry: LogEntry, details: object, text: str) -> tuple[Status, int | None]:
    result = entry.result
    if result is None:
        return Status.DENIED if entry.declined else Status.UNKNOWN, None
    if get(details, "interrupted", False):
        return Status.INTERRUPTED, None
    if result.error is None:
        return Status.OK, 0
    # A question that nobody could answer, a hook's included, is "user-rejected" in its own words.
    escaped = entry.began or "doesn't want to" in result.error or INTERRUPTION in result.error
    if (result.denial == "user-rejected" and escaped) or text.startswith(INTERRUPTION):
        # The words are the same whether Esc came at the prompt or during the run.
        by_start = {True: Status.INTERRUPTED, False: Status.DENIED, None: Status.UNKNOWN}
        return by_start[entry.began], None
    if result.denial or REFUSAL.match(text) or text.startswith("<tool_use_error>"):
        stopped = entry.began and not result.denial and "doesn't want to" in result.error
        return Status.INTERRUPTED if stopped else Status.DENIED, None
    if INTERRUPTION in text or _TIMED_OUT.search(text):
        return Status.INTERRUPTED, None
    if code := _EXIT_CODE.match(text):
        return Status.FAILED, int(code[1])
    if entry.client >= _ALWAYS_NAMES_EXIT_CODE and not entry.began:
        return Status.DENIED, None  # a hook or the host program refused, in its own words
    return Status.FAILED, None


def _output(
    entry: LogEntry, details: object, text: str, saved_output: Callable[[str], str | None]
) -> tuple[str, bool]:
    if code := _EXIT_CODE.match(text) if entry.result and entry.result.error else None:
        text = text[code.end() :]
    preview = _SAVED_AT.match(text)
    saved_at = maybe(details, "persistedOutputPath") or (preview and preview[1])
    if saved_at and (saved := saved_output(saved_at)) is not None:
        return saved.lstrip("\n").rstrip(), True
    stdout = maybe(details, "stdout")
    if stdout is not None:
        stderr = _REMARK.sub("", get(details, "stderr", "")).strip("\n")
        output = f"{stdout}\n{stderr}" if stdout and stderr else stdout or stderr
    elif preview:
        output = text.partition("):\n")[2].rpartition("\n...\n")[0]
    elif _IN_BACKGROUND.match(text) or (text == "Error" and entry.client < (2,)):
        output = ""
    else:
        if text.rstrip().endswith("</system-reminder>"):
            text = ("\n" + text).rpartition("\n<system-reminder>")[0][1:] or text
        output = _REMARK.sub("", text)
    marked = "[" in output and "truncated" in output and _CUT.search(output)
    cut = saved_at or len(output) >= _OUTPUT_LIMIT or marked
    return output.rstrip(), not cut


def _script(command: str, client: tuple[int, ...]) -> str | None:
    """Old clients wrap a command that holds `'` in double quotes, and escape `!` to no purpose.

    Heredocs and strings that span lines take another route, which keeps them intact.
    """
    if not (() < client <= _LAST_TO_ESCAPE_BANGS and "!" in command and "'" in command):
        return None
    if _HEREDOC.search(command) or any("\n" in quoted for quoted in _QUOTED.findall(command)):
        return None
    return command.replace("!", "\\!")


def _diffs(report: dict[str, Any], roots: Roots, cwd: str) -> tuple[FileDiff, ...] | None:
    if not report or report.get("unavailable") or report.get("skipped"):
        return None
    files = {get(file, "filePath", ""): file for file in items(report, "files")}
    created, deleted = strings(report, "createdFiles"), strings(report, "deletedFiles")
    diffs = []
    for path in dict.fromkeys([*strings(report, "changedFiles"), *created, *deleted, *files]):
        file = files.get(path)
        kind: Literal["created", "changed", "deleted"] = "changed"
        if path in deleted or get(file, "deleted", False):
            kind = "deleted"
        elif path in created or get(file, "created", False):
            kind = "created"
        if path:
            hunks = hunks_of(items(file, "hunks")) or None
            diffs.append(FileDiff(roots.resolve(path, cwd), kind, hunks))
    return tuple(diffs)
