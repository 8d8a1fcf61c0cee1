"""Finds a lost project's ignore rules in its logs, without a replay. It errs towards too many."""

import re
from collections.abc import Iterable, Iterator

import msgspec

_TEXTS = ("content", "new_string", "originalFile")


def logged_rules(lines: Iterable[bytes]) -> Iterator[str]:
    """Each line that a call wrote to an ignore file or showed of one, and some that it did not."""
    calls: set[bytes] = set()  # commands that name one, whose output may be its text
    for line in lines:
        answers = any(call in line for call in calls)
        if not answers and b".gitignore" not in line and b"info/exclude" not in line:
            continue
        try:
            record = msgspec.json.decode(line)
        except (msgspec.DecodeError, ValueError, RecursionError):
            continue
        for part in _objects(record):
            given = part.get("input")
            command = given.get("command") if isinstance(given, dict) else None
            if isinstance(command, str) and _names_rules(command):
                yield from _spelt_out(command)
                if re.fullmatch(r"cat +\S+( +2>\S+)?", command.strip()):
                    calls.add(str(part.get("id")).encode(errors="replace"))
            elif _names_rules(str(part.get("file_path") or part.get("filePath"))):
                for text in map(part.get, _TEXTS):
                    yield from text.splitlines() if isinstance(text, str) else ()
            elif (call := str(part.get("tool_use_id")).encode(errors="replace")) in calls:
                calls.remove(call)
                yield from str(part.get("content")).splitlines()


def _names_rules(text: str) -> bool:
    return ".gitignore" in text or "info/exclude" in text


def _spelt_out(command: str) -> Iterator[str]:
    target = r">>?\s*\S*(?:\.gitignore|info/exclude)"
    for found in re.finditer(rf"\b(?:echo|printf)\b([^>;&|]*){target}", command):
        yield from re.split(r"""\\n|[\s"']""", found[1].replace("%s", ""))
    for found in re.finditer(r"""(?ms)^([^\n]*<<-?\s*["']?(\w+)[^\n]*)\n(.*?)^\s*\2$""", command):
        yield from found[3].splitlines() if _names_rules(found[1]) else ()


def _objects(record: object) -> Iterator[dict[str, object]]:
    todo = [record]
    while todo:
        if isinstance(value := todo.pop(), dict):
            yield value
            todo += value.values()
        elif isinstance(value, list):
            todo += value
