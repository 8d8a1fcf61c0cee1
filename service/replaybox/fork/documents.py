"""Versioned JSON files that people commit and edit, and the names that they give them."""

import json
import re
from pathlib import Path
from typing import TypeVar

import msgspec

from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading
from replaybox.local.paths import unquoted

T = TypeVar("T")
VERSION = 1


def is_name(typed: str) -> bool:
    return bool(re.fullmatch(r"\w[\w. -]{0,79}", typed))


def checked_name(typed: str, what: str) -> str:
    if not is_name(name := unquoted(typed)):
        raise BadInputError(
            f"{typed!r} cannot name a {what}. Use up to 80 letters, digits, dots and dashes."
        )
    return name


def encoded(value: object) -> bytes:
    document = {"version": VERSION} | msgspec.to_builtins(value)
    # Half of a surrogate pair, which a log may hold, becomes its JSON escape.
    return f"{json.dumps(document, indent=1, ensure_ascii=False)}\n".encode(
        errors="backslashreplace"
    )


def read_document(path: Path, kind: type[T], what: str) -> T:
    with reading(path):
        data = path.read_bytes()
    try:
        document = json.loads(data)
        version = document.pop("version", None) if isinstance(document, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise BadInputError(
                f"{path} has version {version}, from a later replaybox. Upgrade to read it.",
                reason="FORMAT_TOO_NEW",
            )
        if version != VERSION:
            raise ValueError(f'it lacks "version": {VERSION}')
        return msgspec.convert(document, kind)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise BadInputError(
            f"{path} is not a {what}: {error}. Mend it, or save it again."
        ) from None
