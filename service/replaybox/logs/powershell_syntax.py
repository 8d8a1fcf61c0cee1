"""Splits a PowerShell command into pipelines of words. It evaluates nothing."""

import re

from replaybox.core.patterns import regex
from replaybox.logs.events import Value

_TOKEN = regex(
    r"""(?P<skip>[ \t\r]+|`\r?\n|<\#.*?\#>|\#[^\n]*)
    |@'\r?\n(?P<here>.*?)\r?\n'@|@"\r?\n(?P<open_here>.*?)\r?\n"@
    |(?P<mark>&&|\|\||[\d*]?>&\d|[\d*]?>>?|[;\n|,(){}&]|[@$][({])
    |(?P<word>(?:'(?:[^']|'')*+'|"(?:[^"`]|`.|"")*+"|`.|[^\s;|,(){}&>'"`])++)""",
    re.VERBOSE | re.DOTALL,
)
_PIECE = regex(r"""'((?:[^']|'')*+)'|"((?:[^"`]|`.|"")*+)"|((?:`.|[^'"`])++)""", re.DOTALL)
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "0": "\0"}


class Word(Value, frozen=True):
    text: str
    literal: bool = True  # False if it holds a variable or stands for an expression
    quoted: bool = False
    listed: bool = False  # a comma joins it to the word before


class Call(Value, frozen=True):
    words: tuple[Word, ...]
    writes: tuple[Word, ...]  # the files that it redirects to
    joint: str  # what comes before it: ";", "&&", "||" or "|"
    nested: bool  # in a block or in brackets, so it may have run any number of times


class _Open:
    def __init__(self) -> None:
        self.words: list[Word] = []
        self.writes: list[Word] = []
        self.joint = ";"


def split_calls(command: str) -> list[Call] | None:
    """The calls, those in brackets before the call around them; None if the syntax is unusual."""
    calls: list[Call] = []
    stack, at, last = [_Open()], 0, ""

    def finish(joint: str) -> None:
        top = stack[-1]
        if top.words or top.writes:
            calls.append(Call(tuple(top.words), tuple(top.writes), top.joint, len(stack) > 1))
            top.words, top.writes, top.joint = [], [], joint

    while at < len(command):
        if (token := _TOKEN.match(command, at)) is None:
            return None
        at, mark = token.end(), token["mark"] or ""
        if token["skip"]:
            continue
        word = None
        if mark in (";", "\n", "&&", "||", "|"):
            finish(";" if mark == "\n" else mark)
        elif mark.endswith(("(", "{")):
            stack[-1].words.append(Word("$()", literal=False))
            if last.endswith(">"):
                stack[-1].writes.append(stack[-1].words.pop())
            stack.append(_Open())
        elif mark in (")", "}"):
            finish(";")
            stack.pop()
            if not stack:
                return None
        elif not mark:
            word = _read_word(token, listed=last == ",")
            if last == "&":  # it names a program, whatever its quotes or variables
                word = Word(word.text)
        if word and not last.endswith(">"):
            stack[-1].words.append(word)
        elif word and word.text.lower() not in ("$null", "nul", "/dev/null"):
            stack[-1].writes.append(word)
        last = mark
    finish(";")
    return calls if len(stack) == 1 else None


def _read_word(token: re.Match[str], *, listed: bool) -> Word:
    if token["here"] is not None:
        return Word(token["here"], True, True, listed)
    text, literal = "", True
    is_here = token["open_here"] is not None
    for single, double, bare in (
        [("", "", token["open_here"])] if is_here else _PIECE.findall(token[0])
    ):
        expanding = double.replace('""', '"') + bare
        literal = literal and not re.search(r"\$[\w({?]", re.sub(r"`.", "", expanding))
        unescaped = re.sub(r"`(.)", lambda m: _ESCAPES.get(m[1], m[1]), expanding, flags=re.DOTALL)
        text += single.replace("''", "'") + unescaped
    return Word(text, literal, is_here or token[0][0] in "'\"", listed)
