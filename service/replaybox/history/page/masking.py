"""Keeps secrets off the page: those of known shapes, and those in the project's own files."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import re2

from replaybox.core.patterns import regex
from replaybox.core.redact import redact
from replaybox.core.secret_names import is_secret_file
from replaybox.history.versions import Versions
from replaybox.logs.events import Prompt
from replaybox.logs.timeline import Timeline

_MASK = "__SECRET__"
_MOST_KNOWN, _LONGEST = 1000, 200  # so that they fit in one pattern
_WORDS = regex(r"""[^\s"'=,;]{8,}""")
_UNUSUAL = regex(r"[A-Za-z].*[0-9]|[0-9].*[A-Za-z]")
_SETTING = regex(r"""[ \t]*(?:export )?["']?[A-Za-z_][\w.-]{0,60}["']? *[=:](?=.*[^=]) *""")
_NAMES = {"path", "files", "later_files", "root", "id", "logged_id", "time", "log"}


class Mask:
    def __init__(self, timeline: Timeline, versions: Versions) -> None:
        known = list(dict.fromkeys(_known_secrets(timeline, versions)))[:_MOST_KNOWN]
        words = [word.encode(errors="replace") for word in sorted(known, key=len, reverse=True)]
        self._known = re2.compile(b"|".join(map(re2.escape, words))) if words else None
        self._recurring = lru_cache(maxsize=1024)(self.text)

    def text(self, text: str) -> str:
        found = redact(text)
        masked = found.text if found.secrets else text
        if self._known:
            data, count = self._known.subn(_MASK.encode(), masked.encode(errors="replace"))
            masked = data.decode() if count else masked
        return masked

    def report(self, report: dict[str, Any]) -> dict[str, Any]:
        masked: dict[str, Any] = self._value(report, "")
        for path, file in masked["files"].items():
            for fragment in file.get("fragments", ()) if is_secret_file(path) else ():
                fragment["text"] = "\n".join(map(_hidden, fragment["text"].split("\n")))
        return masked

    def _value(self, value: object, key: str) -> Any:
        if isinstance(value, dict):
            return {name: self._value(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._value(inner, key) for inner in value]
        return self._recurring(value) if isinstance(value, str) and key not in _NAMES else value


def hide_values(diff: str) -> str:
    """The diff of a file of secrets, with only the names of its settings."""
    return "\n".join(
        line if line.startswith(("@@", "\\")) else line[:1] + _hidden(line[1:])
        for line in diff.split("\n")
    )


def _hidden(line: str) -> str:
    name = _SETTING.match(line)
    return (name[0] if name else "") + _MASK if re.search(r"\w", line) else line


def _known_secrets(timeline: Timeline, versions: Versions) -> Iterator[str]:
    """They may recur anywhere, with nothing round them that tells what they are."""
    for index, head in enumerate(timeline.heads):
        if head.kind is Prompt and isinstance(event := timeline[index], Prompt):
            typed = (secret for _, _, secret in redact(event.text[:100_000]).secrets)
            yield from (one for one in typed if 6 <= len(one) <= _LONGEST and _UNUSUAL.search(one))
    for path in filter(is_secret_file, versions.by_path):
        for version in versions.by_path[path]:
            for line in versions.read(version)[:100_000].decode(errors="replace").splitlines():
                name = _SETTING.match(line)
                value = line[name.end() :] if name else line
                words = (word[:_LONGEST] for word in _WORDS.findall(value))
                yield from filter(_UNUSUAL.search, words)
                if name and value:  # as `cat` or `grep` prints it
                    yield line.strip()[:_LONGEST]
