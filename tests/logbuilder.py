"""Build small Claude Code logs, shaped like real ones, for tests.

    log = Log("/home/dev/app").prompt("Start").write("a.txt", "one\\n").bash("git init")
    log.save(tmp_path / "claude")

Paths may be relative to the root. Every step moves the clock and returns the log.
"""

import difflib
import itertools
import json
import re
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

START = datetime(2026, 5, 4, 9, 0, tzinfo=UTC)
_sessions = itertools.count(1)


class Log:
    def __init__(self, root, version="2.1.358", start=START, session=None):
        """`start` is a datetime, an ISO time or seconds since the epoch."""
        if isinstance(start, str):
            start = datetime.fromisoformat(start)
        elif not isinstance(start, datetime):
            start = datetime.fromtimestamp(start, UTC)
        self.root = self.cwd = str(root)
        self.version = version
        self.now = start
        self.session = session or str(uuid.uuid5(uuid.NAMESPACE_OID, str(next(_sessions))))
        self.records = []
        self.leaf = None  # set it to an earlier value to rewind the conversation
        self._old = version.startswith(("1.", "2.0."))

    @property
    def name(self):
        return f"projects/{re.sub(r'[^A-Za-z0-9]', '-', self.root)}/{self.session}.jsonl"

    @property
    def timestamp(self):
        return self.now.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def wait(self, seconds):
        self.now += timedelta(seconds=seconds)
        return self

    def prompt(self, text):
        return self.record("user", message={"role": "user", "content": text}).wait(1)

    def reply(self, text, stop="end_turn", usage=None, model="claude", **fields):
        message = {"id": f"msg_{self._next_id().hex}", "role": "assistant", "model": model}
        message |= {
            "content": [{"type": "text", "text": text}],
            "stop_reason": stop,
            "usage": usage,
        }
        return self.record("assistant", message=message, **fields).wait(1)

    def write(self, path, content, before=None):
        """Without `before`, the result says `update` only if this log already named the file."""
        path = self._absolute(path)
        known = before is not None or any(self._names(record, path) for record in self.records)
        details = {
            "type": "update" if known else "create",
            "filePath": path,
            "content": content,
            "structuredPatch": [],
            "originalFile": before,
        }
        text = f"The file {path} has been updated."
        if not known:
            text = f"File created successfully at: {path}"
        return self.call("Write", {"file_path": path, "content": content}, text, details)

    def edit(self, path, old, new, before=None, everywhere=False):
        path = self._absolute(path)
        details = {
            "filePath": path,
            "oldString": old,
            "newString": new,
            "originalFile": before,
            "structuredPatch": [] if before is None else _patch(before, old, new),
            "userModified": False,
            "replaceAll": everywhere,
        }
        given = {"file_path": path, "old_string": old, "new_string": new, "replace_all": everywhere}
        return self.call("Edit", given, f"The file {path} has been updated.", details)

    def read(self, path, text, start=1, total=None):
        """`text` is what was shown; `total` counts a final newline as one more line."""
        path, lines = self._absolute(path), text.split("\n")
        total = total or start + len(lines) - 1
        given = {"file_path": path}
        if len(lines) != total:
            given.update(offset=start, limit=len(lines))
        form = "{:6}→{}" if self._old else "{}\t{}"
        shown = "\n".join(form.format(number, line) for number, line in enumerate(lines, start))
        file = {
            "filePath": path,
            "content": text,
            "numLines": len(lines),
            "startLine": start,
            "totalLines": total,
        }
        return self.call("Read", given, shown, {"type": "text", "file": file})

    def read_missing(self, path):
        given = {"file_path": self._absolute(path)}
        return self.call("Read", given, "File does not exist.", error=True)

    def bash(self, command, output="", exit_code=0, cwd=None, seconds=0.3, result=True):
        """Run in `cwd`, or else in the root. With `result=False` the session dies first."""
        self.cwd = self._absolute(cwd) if cwd else self.root
        output, details = output.lstrip("\n").rstrip(), None
        if exit_code == 0:
            text = output or ("" if self._old else "(Bash completed with no output)")
            details = {"stdout": output, "stderr": "", "interrupted": False, "isImage": False}
        elif self.version.startswith("1."):
            text = output or "Error"
        else:
            text = f"Exit code {exit_code}\n{output}".rstrip()
        given = {"command": command}
        self.call("Bash", given, text if result else None, details, exit_code != 0, seconds)
        self.cwd = self.root
        return self

    def call(self, tool, given, text, details=None, error=False, seconds=0.05, **fields):
        """Any tool call. It has no result when `text` is None; `fields` go in the result."""
        call_id = f"toolu_{self._next_id().hex}"
        block = {"type": "tool_use", "id": call_id, "name": tool, "input": given}
        message = {"id": f"msg_{call_id[6:]}", "role": "assistant", "content": [block]}
        self.record("assistant", message=message).wait(seconds)
        if text is not None:
            block = {"tool_use_id": call_id, "type": "tool_result", "content": text}
            if error:
                block["is_error"], details = True, f"Error: {text}"
            if details is not None:
                fields["toolUseResult"] = details
            self.record("user", message={"role": "user", "content": [block]}, **fields)
        return self.wait(1)

    def record(self, kind, **fields):
        parent, self.leaf = self.leaf, str(self._next_id())
        self.records.append(
            {
                "parentUuid": parent,
                "isSidechain": False,
                "type": kind,
                "uuid": self.leaf,
                "timestamp": self.timestamp,
                "cwd": self.cwd,
                "sessionId": self.session,
                "version": self.version,
                "gitBranch": "",
                **fields,
            }
        )
        return self

    def lines(self):
        return [
            json.dumps(record, ensure_ascii=False, separators=(",", ":")).encode(
                errors="backslashreplace"
            )
            + b"\n"
            for record in self.records
        ]

    def save(self, claude_dir):
        """Write the log under `claude_dir`, and return its path."""
        path = Path(claude_dir) / self.name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"".join(self.lines()))
        return path

    def _next_id(self):
        return uuid.uuid5(uuid.NAMESPACE_OID, f"{self.session} {len(self.records)}")

    def _absolute(self, path):
        path = str(path)
        return path if re.match(r"/|[A-Za-z]:", path) else f"{self.root}/{path}"

    @staticmethod
    def _names(record, path):
        details = record.get("toolUseResult")
        return isinstance(details, dict) and details.get("file", details).get("filePath") == path


def _patch(before, old, new):
    if not new and not old.endswith("\n") and old + "\n" in before:
        old += "\n"
    sides = [
        re.sub(r"(?m)^\t+", lambda tabs: "  " * len(tabs[0]), text).splitlines()
        for text in (before, before.replace(old, new))
    ]
    hunks = []
    for line in list(difflib.unified_diff(*sides, lineterm=""))[2:]:
        if header := re.match(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))?", line):
            keys = ("oldStart", "oldLines", "newStart", "newLines")
            hunks.append(dict(zip(keys, map(int, header.groups("1")), strict=True), lines=[]))
        else:
            hunks[-1]["lines"].append(line)
    return hunks
