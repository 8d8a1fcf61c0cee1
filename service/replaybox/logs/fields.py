"""Reading decoded JSON whose shape cannot be trusted."""

from datetime import datetime
from typing import Any, TypeVar

T = TypeVar("T")


def get(value: object, key: str, default: T) -> T:
    """`value[key]` if it is there and has the type of `default`."""
    if isinstance(value, dict):
        found = value.get(key)
        if isinstance(found, type(default)):
            return found
    return default


def maybe(value: object, key: str) -> str | None:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, str) else None


def items(value: object, key: str) -> list[Any]:
    found = value.get(key) if isinstance(value, dict) else None
    return found if isinstance(found, list) else []


def strings(value: object, key: str) -> list[str]:
    return [item for item in items(value, key) if isinstance(item, str)]


def text_of(content: object) -> str:
    """The text of a message's content, which is a string or a list of blocks."""
    if isinstance(content, list):
        return "\n".join(text for block in content if (text := get(block, "text", "")))
    return content if isinstance(content, str) else ""


def seconds(timestamp: str) -> float | None:
    try:
        moment = datetime.fromisoformat(timestamp)
    except ValueError:
        return None
    return moment.timestamp() if moment.tzinfo else None
