"""Write, Edit and NotebookEdit events, from a call's input and its result."""

import re
from typing import Any

from replaybox.core.hunks import Hunk
from replaybox.core.patterns import regex
from replaybox.logs.edits import curl_like, is_old, mostly_crlf, to_crlf
from replaybox.logs.entries import LogEntry
from replaybox.logs.events import Edit, FileCall, NotebookEdit, Replacement, Status, Write
from replaybox.logs.fields import get, items, maybe, strings

REFUSAL = regex(
    r"(?:Error: |<tool_use_error>)?(?:The user doesn't want to|Permission (?:to use|for this)"
    r"|Claude requested permissions|Cancelled: |Sibling tool call errored|InputValidationError"
    r"|User (?:rejected|denied)|Tool permission request failed|This command requires approval"
    r"|(?:Hook )?PreToolUse:|\w+ operation blocked by hook|Blocked(?::| by hook)"
    r"|File is in a directory that is denied|Working directory .* no longer exists)"
)
INTERRUPTION = "[Request interrupted by user"


def tool_of(details: object) -> str:
    """The tool that gave this result, if it can stand in for the call; a command's cannot."""
    if maybe(details, "filePath"):
        if maybe(details, "newString") is not None:
            return "Edit"
        if items(details, "edits"):
            return "MultiEdit"
        if maybe(details, "content") is not None:
            return "Write"
    if maybe(details, "notebook_path"):
        return "NotebookEdit"
    if maybe(details, "stdout") is not None:
        return "lost command"
    return "Read" if maybe(get(details, "file", {}), "filePath") else "unknown"


def hunks_of(listed: list[Any]) -> tuple[Hunk, ...]:
    return tuple(map(_hunk, listed))


def _hunk(hunk: object) -> Hunk:
    return Hunk(get(hunk, "oldStart", 0), get(hunk, "newStart", 0), tuple(strings(hunk, "lines")))


def file_call(entry: LogEntry, given: object, details: object, text: str, base: Any) -> FileCall:
    status = status_of(entry)
    if entry.kind == "Write":
        return _write(entry, given, details, text, status, base)
    if entry.kind == "NotebookEdit":
        return _notebook_edit(entry, given, details, text, status, base)
    before = maybe(details, "originalFile") or maybe(details, "originalFileContents")
    return Edit(
        **base,
        status=status,
        path=entry.path,
        replacements=_replacements(entry, given, details),
        # An empty original of an edit that matched text is one that the client left out.
        before=_with_lf(before),
        hunks=hunks_of(items(details, "structuredPatch")),
    )


def _with_lf(text: str | None) -> str | None:
    # A search for one character is many times quicker than for two.
    return text.replace("\r\n", "\n") if text and "\r" in text else text or None


def status_of(entry: LogEntry) -> Status:
    """Final for an edit. The payload of a Write or NotebookEdit may still show a failure."""
    result = entry.result
    if result is None:
        return Status.DENIED if entry.declined else Status.UNKNOWN
    if result.error is None:
        return Status.OK
    refused = result.denial or REFUSAL.match(result.error) or INTERRUPTION in result.error
    return Status.DENIED if refused else Status.FAILED


def _write(
    entry: LogEntry, given: object, details: object, text: str, status: Status, base: Any
) -> Write:
    content = maybe(details, "content")
    if content is None:
        content = maybe(given, "content")
    created = {"create": True, "update": False}.get(get(details, "type", ""))
    if created is None and text.startswith("File created successfully"):
        created = True
    before = maybe(details, "originalFile")
    if content is None:
        content, status = "", Status.FAILED
    elif before and is_old(entry.client) and mostly_crlf(before):
        content = to_crlf(content)
    return Write(
        **base,
        status=status,
        path=entry.path,
        content=content,
        created=created,
        before=_with_lf(before),
    )


def _replacements(entry: LogEntry, given: object, details: object) -> tuple[Replacement, ...]:
    old, new = maybe(details, "oldString"), maybe(details, "newString")
    if old is not None and new is not None:
        if not is_old(entry.client):
            new = curl_like(old, get(given, "old_string", old), new)
        everywhere = get(details, "replaceAll", False) or _everywhere(given)
        return (Replacement(old, new, everywhere),)
    replacements = []
    for edit in items(details, "edits") or items(given, "edits") or [given]:
        old, new = maybe(edit, "old_string"), maybe(edit, "new_string")
        if old is None or new is None:
            return ()
        replacements.append(Replacement(old, new, _everywhere(edit)))
    return tuple(replacements)


def _everywhere(edit: object) -> bool:
    return (
        get(edit, "replace_all", False)
        or maybe(edit, "replace_all") == "true"
        or get(edit, "expected_replacements", 1) > 1
    )


def _notebook_edit(
    entry: LogEntry, given: object, details: object, text: str, status: Status, base: Any
) -> NotebookEdit:
    asked = given or details
    mode = maybe(asked, "edit_mode")
    inserted = re.match(r"Inserted cell (?!undefined)(\S+) with", text)
    return NotebookEdit(
        **base,
        status=Status.FAILED if maybe(details, "error") else status,
        path=entry.path,
        mode="insert" if mode == "insert" else "delete" if mode == "delete" else "replace",
        source=get(asked, "new_source", ""),
        cell_id=maybe(given, "cell_id") or None,
        cell_type=maybe(asked, "cell_type"),
        new_cell_id=inserted[1] if inserted else None,
        before=maybe(details, "original_file") or None,
        after=maybe(details, "updated_file") or None,
    )
