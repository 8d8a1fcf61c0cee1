"""Claude Code's file tools. This text is run by the sandbox's Python, and is never imported.

It reads a tool's name and input as JSON, prints the result, and exits 1 if that is an error.
"""

import json
import os
import re
import subprocess
import sys
import uuid
from itertools import islice
from pathlib import Path
from typing import Any

Input = dict[str, Any]
_LINES, _WIDTH, _FILES, _MATCHES = 2000, 2000, 100, 250


def _path(typed: str) -> Path:
    if re.match(r"[A-Za-z]:[\\/]", typed):  # the sandbox has C:\x at /c/x
        typed = f"/{typed[0].lower()}{typed[2:]}".replace("\\", "/")
    return Path(os.path.expanduser(typed)).absolute()


def _text(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape")


def _save(path: Path, text: str) -> None:
    data = text.encode(errors="surrogateescape")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)


def read(given: Input) -> str:
    first = max(int(given.get("offset") or 1), 1)
    with _path(given["file_path"]).open(encoding="utf-8-sig", errors="replace") as file:
        lines = list(islice(file, first - 1, first - 1 + int(given.get("limit") or _LINES)))
    if any("\0" in line for line in lines):
        raise ValueError("This is a binary file, which cannot be shown here.")
    shown = (f"{n}\t" + line.rstrip("\n")[:_WIDTH] for n, line in enumerate(lines, first))
    return "\n".join(shown) or f"The file has no line {first}."


def write(given: Input) -> str:
    path = _path(given["file_path"])
    existed = path.exists()
    _save(path, given["content"])
    if existed:
        return f"The file {given['file_path']} has been updated successfully."
    return f"File created successfully at: {given['file_path']}"


def edit(given: Input) -> str:
    path, edits = _path(given["file_path"]), given.get("edits", [given])
    text = _text(path) if path.exists() or edits[0]["old_string"] else ""
    for one in edits:
        old, new = one["old_string"], one["new_string"]
        if text.count("\r\n") * 2 > text.count("\n"):  # the model is shown such a file with LF
            ended, new = (re.sub(r"\r?\n", "\r\n", part) for part in (old, new))
            old = ended if ended in text else old
        if not old and text:
            raise ValueError("Cannot create new file - file already exists.")
        if not (count := text.count(old)):
            raise ValueError(f"String to replace not found in file.\nString: {old}")
        if count > 1 and one.get("replace_all") not in (True, "true"):
            raise ValueError(f"Found {count} matches. Give more context, or set replace_all.")
        text = text.replace(old, new)
    _save(path, text)
    return f"The file {given['file_path']} has been updated successfully."


def edit_notebook(given: Input) -> str:
    path, mode = _path(given["notebook_path"]), given.get("edit_mode", "replace")
    book, name = json.loads(_text(path)), given.get("cell_id")
    cells = book["cells"]
    at = next((n for n, c in enumerate(cells) if name and name in (c.get("id"), f"cell-{n}")), -1)
    if at < 0 and (name or mode != "insert"):
        raise ValueError(f"The notebook has no cell {name}.")
    if mode == "insert":
        cells.insert(
            at := at + 1, {"cell_type": "code", "id": uuid.uuid4().hex[:8], "metadata": {}}
        )
    cell = cells.pop(at)
    if mode != "delete":
        cell = {key: cell[key] for key in cell if key not in ("outputs", "execution_count")}
        cell["cell_type"] = given.get("cell_type") or cell["cell_type"]
        cell["source"] = given["new_source"]
        if cell["cell_type"] == "code":
            cell |= {"execution_count": None, "outputs": []}
        cells.insert(at, cell)
    _save(path, json.dumps(book, indent=1, ensure_ascii=False))
    return f"The notebook {given['notebook_path']} has been updated."


def _ripgrep(words: list[str], where: Path, skipped: int, most: int) -> str:
    folder = where if where.is_dir() else where.parent
    argv = ["rg", "--hidden", *words, "--glob=!.git", "--", str(where)]
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True, errors="replace")
    if done.returncode > 1 and not done.stdout:
        raise ValueError(done.stderr)
    lines = done.stdout.splitlines()[skipped:]
    if 0 < most < len(lines):
        lines[most:] = ["(Results are truncated.)"]
    return "\n".join(lines) or "No matches found"


def glob(given: Input) -> str:
    pattern, where = given["pattern"], _path(given.get("path") or ".")
    if match := re.match(r"([^*?\[{]*/)(.+)", pattern):
        where, pattern = where / os.path.expanduser(match[1]), f"/{match[2]}"
    words = ["--files", "--no-ignore", "--sort=modified", f"--glob={pattern}"]
    return _ripgrep(words, where, 0, _FILES) if where.exists() else "No matches found"


def grep(given: Input) -> str:
    modes = {"content": ["-n"] if given.get("-n", True) else [], "count": ["-c"]}
    words = [*modes.get(given.get("output_mode", ""), ["-l"]), "--sort=path", "--max-columns=500"]
    valued = {"-A": "-A", "-B": "-B", "-C": "-C", "context": "-C", "glob": "-g", "type": "-t"}
    words += (word for key in valued if given.get(key) for word in (valued[key], str(given[key])))
    words += (flag for flag in ("-i", "-o") if given.get(flag))
    words += ["-U", "--multiline-dotall"] if given.get("multiline") else []
    skipped, most = int(given.get("offset", 0)), int(given.get("head_limit", _MATCHES))
    return _ripgrep(
        [*words, "-e", given["pattern"]], _path(given.get("path") or "."), skipped, most
    )


if __name__ == "__main__":
    tool, arguments, cwd = json.load(sys.stdin)
    tools = {"Read": read, "Write": write, "Edit": edit, "MultiEdit": edit, "Glob": glob}
    tools |= {"Grep": grep, "NotebookEdit": edit_notebook}
    try:
        if os.path.isdir(cwd):
            os.chdir(cwd)
        sys.stdout.buffer.write(tools[tool](arguments).encode(errors="replace"))
    except KeyError as error:
        sys.exit(f"The parameter {error} is missing.")
    except (OSError, ValueError, TypeError, AttributeError, IndexError) as error:
        sys.exit(str(error))
