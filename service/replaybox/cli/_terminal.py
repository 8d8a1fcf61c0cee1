"""All that the commands print passes through here, since much of it comes from logs."""

import codecs
import re
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import TextIO

import click

_CONTROLS = [*range(0x20), *range(0x7F, 0xA0), *range(0x2028, 0x202F), *range(0x2066, 0x206A)]
_CLEAN: dict[int, str | None] = (
    dict.fromkeys(_CONTROLS)
    | dict.fromkeys(b"\t\n", " ")
    | dict.fromkeys(range(0xD800, 0xE000), "\N{REPLACEMENT CHARACTER}")
)


class Exit(IntEnum):
    DONE = 0
    FAILED = 1
    BAD_INPUT = 2
    HALTED = 10
    NOT_CLEAN = 11
    CONFLICT = 12
    INTERRUPTED = 130


def clean(text: str) -> str:
    """One line that cannot move the cursor, set a colour or reorder what is shown."""
    return text.translate(_CLEAN)


def say(*lines: str) -> None:
    """Results, on stdout."""
    for line in lines:
        click.echo(clean(line))


def note(*lines: str) -> None:
    """Progress and errors, on stderr."""
    for line in lines:
        click.echo(clean(line), err=True)


def say_json(value: object) -> None:
    import json  # not needed for --help

    click.echo(json.dumps(value, indent=2))


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def relay(stream: TextIO) -> Callable[[bytes], None]:
    """A pipe or file gets the exact bytes, and a terminal only text."""
    decode = codecs.getincrementaldecoder("utf-8")("replace").decode
    terminal = stream.isatty()

    def write(data: bytes) -> None:
        if terminal:
            text = click.unstyle(decode(data))
            data = re.sub(r"[^\t\r\n]+", lambda run: clean(run[0]), text).encode()
        stream.buffer.write(data)
        stream.buffer.flush()

    return write
