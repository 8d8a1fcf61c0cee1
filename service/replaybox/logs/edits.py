"""The bytes that Claude Code's file tools write, for each of its versions."""

import codecs
import difflib
import json
import re
from collections.abc import Sequence

from replaybox.core.hunks import Hunk
from replaybox.logs.events import Edit, FileCall, NotebookEdit, Replacement, Write

BOM = "\ufeff"
_STRAIGHTEN = str.maketrans("“”‘’", "\"\"''")


class EditMismatch(Exception):
    """The call cannot have been made on this content. The message holds no file content."""


def is_old(client: tuple[int, ...]) -> bool:
    """Whether this is a 1.0 or 2.0 release. An unknown version counts as a current one."""
    return () < client < (2, 1)


def decode(data: bytes) -> str:
    """The text as the client shows it: no BOM, and CRLF as LF."""
    return _raw_text(data).removeprefix(BOM).replace("\r\n", "\n")


def reencode(text: str, like: bytes | None) -> bytes:
    """LF `text` with the encoding, BOM and line endings of `like`; unchanged lines keep theirs."""
    if not like:
        return text.encode()
    model = _raw_text(like)
    bom = BOM if model.startswith(BOM) or text.startswith(BOM) else ""
    body = _with_endings_of(model.removeprefix(BOM), text.removeprefix(BOM))
    return (bom + body).encode(_encoding(like))


def apply_call(event: FileCall, current: bytes | None, *, crlf_neighbours: bool = False) -> bytes:
    """The file after `event`, given the file before it (None when there was none).

    `crlf_neighbours` says that most files around it have CRLF, which old clients copy.
    """
    if isinstance(event, Write):
        return _write(event, current, crlf_neighbours)
    if isinstance(event, Edit):
        return _edit(event, current)
    return _edit_notebook(event, current)


def mostly_crlf(text: str) -> bool:
    return 2 * text.count("\r\n") > text.count("\n")


def to_crlf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\n", "\r\n")


def curl_like(matched: str, asked: str, new: str) -> str:
    """`new` as a current client writes it when `asked` matched only by ignoring quote style."""
    if matched == asked or matched.translate(_STRAIGHTEN) != asked.translate(_STRAIGHTEN):
        return new
    for straight, opening, closing in ('"“”', "'‘’"):
        if opening in matched or closing in matched:
            new = re.sub(rf"(?<![^ \t\r\n(\[{{—–]){straight}", opening, new)
            new = new.replace(straight, closing)
    return new


def _encoding(data: bytes) -> str:
    return "utf-16-le" if data.startswith(codecs.BOM_UTF16_LE) else "utf-8"


def _raw_text(data: bytes) -> str:
    return data.decode(_encoding(data), "replace")


def _with_endings_of(model: str, text: str) -> str:
    crlf = model.count("\r\n")
    if not crlf:
        return text
    if crlf == model.count("\n"):
        return to_crlf(text)
    old = model.replace("\r\n", "\n").split("\n")[:-1]
    old_endings = ["\r\n" if line.endswith("\r") else "\n" for line in model.split("\n")[:-1]]
    *new, last = text.replace("\r\n", "\n").split("\n")
    endings = ["\r\n" if mostly_crlf(model) else "\n"] * len(new)
    # The common ends are matched by hand: difflib is slow and loose on repeated lines.
    head, tail, shorter = 0, 0, min(len(old), len(new))
    while head < shorter and old[head] == new[head]:
        head += 1
    while head + tail < shorter and old[-1 - tail] == new[-1 - tail]:
        tail += 1
    pairs = [(0, 0, head), (len(old) - tail, len(new) - tail, tail)]
    middle = difflib.SequenceMatcher(None, old[head : len(old) - tail], new[head : len(new) - tail])
    for _, i, i_end, j, j_end in middle.get_opcodes():
        # A replaced stretch ends where it did before, so it is aligned by its last line.
        size = min(i_end - i, j_end - j)
        pairs.append((head + i_end - size, head + j_end - size, size))
    for i, j, size in pairs:
        endings[j : j + size] = old_endings[i : i + size]
    return "".join(line + ending for line, ending in zip(new, endings, strict=True)) + last


def _write(event: Write, current: bytes | None, crlf_neighbours: bool) -> bytes:
    content = event.content
    if event.verbatim:
        return content.encode()
    if current is None or event.created:
        return (to_crlf(content) if crlf_neighbours and is_old(event.client) else content).encode()
    if is_old(event.client):
        if mostly_crlf(_raw_text(current)):
            content = to_crlf(content)
    elif current.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE)):
        content = BOM + content.removeprefix(BOM)
    return content.encode(_encoding(current))


def _edit(event: Edit, current: bytes | None) -> bytes:
    if not event.replacements:
        raise EditMismatch("the log does not hold the edit's text")
    if current is None and event.replacements[0].old:
        raise EditMismatch("the file does not exist")
    if event.newline:
        return _edit_by_server(event, current or b"")
    data, old_client = current or b"", is_old(event.client)
    try:
        raw = data.decode(_encoding(data), "replace" if old_client else "strict")
    except UnicodeDecodeError:
        raise EditMismatch("the file is not valid text, so the client would refuse it") from None
    text = raw.replace("\r\n", "\n")
    for replacement in event.replacements:
        text = _replace(text, replacement, curl=not old_client)
    if old_client:
        return (to_crlf(text) if mostly_crlf(raw) else text).encode(_encoding(data))
    return reencode(text, data)


def _edit_by_server(event: Edit, data: bytes) -> bytes:
    before = text = data.decode(errors="replace").replace("\r\n", "\n")
    for one in event.replacements:
        old, new = one.old.replace("\r\n", "\n"), one.new.replace("\r\n", "\n")
        # The server forgives wrong indentation and may expand `$&`. Its diff shows the outcome.
        if event.hunks and (old not in text or re.search(r"\$[$&`']", new)):
            text = _apply_hunks(before, event.hunks)
            break
        if old not in text:
            raise EditMismatch("the text to replace is not in the file")
        text = text.replace(old, new, -1 if one.everywhere else 1)
    return text.replace("\n", event.newline).encode()


def _apply_hunks(text: str, hunks: Sequence[Hunk]) -> str:
    lines = text.split("\n")
    for hunk in reversed(hunks):
        old, new = ([line[1:] for line in hunk.lines if line[0] != other] for other in "+-")
        at = max(hunk.old_start - 1, 0)
        if lines[at : at + len(old)] != old:
            raise EditMismatch("the edit's diff does not fit the file")
        lines[at : at + len(old)] = new
    return "\n".join(lines)


def _replace(text: str, replacement: Replacement, *, curl: bool) -> str:
    old, new = replacement.old, replacement.new
    if not old:
        if text.removeprefix(BOM).strip():
            raise EditMismatch("the edit creates the file, but it already has content")
        return new
    if old not in text:
        asked = old.replace("\r\n", "\n")
        at = text.translate(_STRAIGHTEN).find(asked.translate(_STRAIGHTEN))
        if at < 0:
            raise EditMismatch("the text to replace is not in the file")
        old = text[at : at + len(asked)]
        if curl:
            new = curl_like(old, asked, new)
    if not replacement.everywhere and (count := text.count(old)) > 1:
        raise EditMismatch(f"the text to replace is in the file {count} times")
    if not new and not old.endswith("\n") and old + "\n" in text:
        old += "\n"
    return text.replace(old, new)


def _edit_notebook(event: NotebookEdit, current: bytes | None) -> bytes:
    if event.after is not None:
        return reencode(event.after, current)
    if current is None:
        raise EditMismatch("the notebook does not exist")
    try:
        notebook = json.loads(decode(current), parse_float=_as_javascript_number)
        cells = notebook["cells"]
        at = _cell_index([cell.get("id") for cell in cells], event.cell_id)
        if event.mode == "delete":
            del cells[at]
        elif event.mode == "insert" or at == len(cells):
            has_ids = (notebook.get("nbformat", 4), notebook.get("nbformat_minor", 0)) >= (4, 5)
            after = event.mode == "insert" and event.cell_id is not None
            cells.insert(at + after, _new_cell(event, has_ids))
        else:
            cells[at]["source"] = event.source
            if cells[at].get("cell_type") == "code":
                cells[at].update(execution_count=None, outputs=[])
            if event.cell_type:
                cells[at]["cell_type"] = event.cell_type
        end = "\n" if decode(current).endswith("\n") and not is_old(event.client) else ""
        return reencode(json.dumps(notebook, indent=1, ensure_ascii=False) + end, current)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise EditMismatch("the file is not a notebook with that cell") from None


def _as_javascript_number(literal: str) -> float:
    number = float(literal)
    return int(number) if number.is_integer() and abs(number) < 1e21 else number


def _cell_index(ids: list[object], cell_id: str | None) -> int:
    if cell_id is None:
        return 0
    return ids.index(cell_id) if cell_id in ids else int(cell_id.removeprefix("cell-"))


def _new_cell(event: NotebookEdit, has_ids: bool) -> dict[str, object]:
    cell: dict[str, object] = {"cell_type": event.cell_type or "code"}
    if has_ids:
        if event.new_cell_id is None:
            raise EditMismatch("the log does not hold the new cell's random id")
        cell["id"] = event.new_cell_id
    cell.update(source=event.source, metadata={})
    if cell["cell_type"] == "code":
        cell.update(execution_count=None, outputs=[])
    return cell
