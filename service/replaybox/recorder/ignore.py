"""Git's ignore patterns. Few are ever compiled, since that would take longer than a snapshot."""

import os
import re
from functools import lru_cache
from typing import NamedTuple

_TOKEN = rb"(?s)\\.|\[[!^]?+\]?+(?:\[:\w+:\]|\\.|[^]\\])*+\]|."
_CLASSES = {
    b"alnum": rb"a-zA-Z0-9",
    b"alpha": rb"a-zA-Z",
    b"blank": rb" \t",
    b"cntrl": rb"\x00-\x1f\x7f",
    b"digit": rb"0-9",
    b"graph": rb"!-~",
    b"lower": rb"a-z",
    b"print": rb" -~",
    b"punct": rb"!-/:-@\[-`{-~",
    b"space": rb" \t\n\r",
    b"upper": rb"A-Z",
    b"xdigit": rb"0-9a-fA-F",
}
_NEVER = b"(?!)"


class _Rule(NamedTuple):
    needs: bytes  # in lower case: a path without it cannot match
    glob: bytes
    ignores: bool
    folders_only: bool
    anchored: bool


class Rules(NamedTuple):
    """The ignore files that bear on a folder, each with the folder that it speaks of."""

    texts: tuple[tuple[str, bytes], ...] = ()
    fold: bool = False

    def ignores(self, path: str, is_dir: bool) -> bool:
        for folder, text in reversed(self.texts):
            rest = os.fsencode(path[len(folder) :])
            lower = rest.lower()
            for rule in [rule for rule in _parse(text) if rule.needs in lower]:
                if is_dir or not rule.folders_only:
                    subject = rest if rule.anchored else rest.rpartition(b"/")[2]
                    if matches(rule.glob, subject, self.fold):
                        return rule.ignores
        return False


@lru_cache(maxsize=256)
def _parse(text: bytes) -> list[_Rule]:
    """The last line first, as it wins."""
    rules = []
    for line in reversed(text.removeprefix(b"\xef\xbb\xbf").split(b"\n")):
        line = line.removesuffix(b"\r")
        glob = line.rstrip(b" ")
        if (len(glob) - len(glob.rstrip(b"\\"))) % 2:
            glob = line[: len(glob) + 1]
        if not glob or glob.startswith(b"#"):
            continue
        ignores, folders_only = not glob.startswith(b"!"), glob.endswith(b"/")
        glob = glob.removeprefix(b"!").removesuffix(b"/")
        plain = glob.partition(b"[")[0].translate(_WILD).lower().split(b"/")
        needs = max(plain, key=len)
        rules.append(_Rule(needs, glob.removeprefix(b"/"), ignores, folders_only, b"/" in glob))
    return rules


_WILD = bytes.maketrans(b"*?\\", b"///")


def matches(glob: bytes, path: bytes, fold: bool = False) -> bool:
    names, parts = path.split(b"/"), _parts(glob)
    reached = {0}
    for place, part in enumerate(parts, 1):
        if len(part) > 1 and not part.strip(b"*"):
            reached = set(range(min(reached) + (place == len(parts)), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and _fits(part, names[at], fold)}
        if not reached:
            return False
    return len(names) in reached


@lru_cache(maxsize=1024)
def _parts(glob: bytes) -> list[bytes]:
    if b"/" not in glob or not (b"[" in glob or b"\\" in glob):
        return glob.split(b"/")
    parts = [b""]  # a slash in brackets does not divide
    for token in re.findall(_TOKEN, glob):
        if token in (b"/", b"\\/"):
            parts.append(b"")
        else:
            parts[-1] += token
    return parts


def _fits(part: bytes, name: bytes, fold: bool) -> bool:
    tail = part.removeprefix(b"*")
    if tail.translate(_WILD) != tail or b"[" in tail:
        return bool(_compile(part, fold).fullmatch(name))
    if fold:
        name, tail = name.lower(), tail.lower()
    return name.endswith(tail) if part.startswith(b"*") else name == tail


@lru_cache(maxsize=1024)
def _compile(part: bytes, fold: bool) -> re.Pattern[bytes]:
    runs = [b""]
    for token in re.findall(_TOKEN, part):
        if token == b"*":
            runs.append(b"")
        elif token in (b"[", b"\\"):  # unfinished
            runs[-1] += _NEVER
        elif token.startswith(b"["):
            runs[-1] += _bracket(token[1:-1])
        else:
            runs[-1] += b"." if token == b"?" else re.escape(token[-1:])
    # Taking the first place where each run fits is enough, and never backtracks.
    middle = b"".join(b"(?>.*?%s)" % run for run in runs[1:-1])
    last = b".*" + runs[-1] if runs[1:] else b""
    return re.compile(runs[0] + middle + last, re.DOTALL | (re.IGNORECASE if fold else 0))


def _bracket(body: bytes) -> bytes:
    negated, members = body[:1] in (b"!", b"^"), b""
    for named, low, high in re.findall(rb"(?s)\[:(\w+):\]|\\?(.)(?:-\\?(.))?", body[negated:]):
        if named and named not in _CLASSES:
            return _NEVER
        members += _CLASSES[named] if named else b"\\x%02x-\\x%02x" % (low[0], max(low, high)[0])
    return b"[%s%s]" % (b"^" * negated, members)
