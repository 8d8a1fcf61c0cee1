"""Tells which files hold secrets. Stricter than `redact`, since a find keeps work out of git."""

import re
from collections.abc import Callable

import re2

from replaybox.core.patterns import regex
from replaybox.core.redact import KEY_SHAPES
from replaybox.core.secret_names import DATA, is_sample, is_secret_file

_SETTINGS = regex(rf"\.(?:{DATA}|sh|tfvars)$|(?:^|/)\.?[^./]+$", re.IGNORECASE)
_TESTS = regex(r"(?:^|[/._-])(?:tests?|spec|fixtures?|testdata)[/._-]", re.IGNORECASE)

_NAMED = (
    r"(?i)(?:secret|token|passw(?:or)?d|passphrase|_pass|_pwd"
    r"""|(?:api|access|private|secret)[_-]?key)["']? *[=:] *"""
)
_KEYS = re2.compile("|".join(f"(?:{shape})" for shape in KEY_SHAPES).encode())
_QUOTED = re2.compile(
    rf"""{_NAMED}["']([^\s"']{{6,}})["']|://[^\s/:@]*:([^\s/@]{{6,}})@""".encode()
)
_BARE = re2.compile(rf"""{_NAMED}([^\s"',;]{{6,}})""".encode())
_NO_LITERAL = regex(rb"^[$%<{~^/.]|^\d+\.\d|[({\[]|^[A-Z0-9]+(_[A-Z0-9]+)+$|^\w+:[/*^~]")
_KEY_BODY = regex(rb"-----(?:\s|\\[rn])+[\w+/=]{4}|[A-Za-z0-9+/]{40}")
_SURE_PREFIXES = (
    b"sk-ant-",
    b"sk_live_",
    b"ghp_",
    b"github_pat_",
    b"xox",
    b"AKIA",
    b"AIza",
    b"eyJ",
)
_NO_WORD = regex(rb"[0-9!@#%&*]")


def find_secrets(path: str, data: bytes, *, loosely: bool = False) -> set[bytes]:
    """Keys, and literal passwords. A plain word, or a test's password, counts only `loosely`."""
    found = {match[0] for match in _KEYS.finditer(data) if _is_key(match[0])}
    if loosely or not (_TESTS.search(path) or is_sample(path)):
        for rule in (_QUOTED, _BARE) if _SETTINGS.search(path) else (_QUOTED,):
            values = (match[match.lastindex] for match in rule.finditer(data))
            literal = (value for value in values if not _NO_LITERAL.search(value))
            found.update(value for value in literal if loosely or _NO_WORD.search(value))
    return found


def _is_key(text: bytes) -> bool:
    """Code also names a private key's first line, and has names with a token's prefix."""
    if text.startswith(b"-----"):
        return bool(_KEY_BODY.search(text[:300]))
    return bool(_NO_WORD.search(text)) or text.startswith(_SURE_PREFIXES)


def adds_secret(path: str, data: bytes, committed: Callable[[], bytes]) -> bool:
    """Whether this content would give history a secret that the `committed` file lacks."""
    if is_secret_file(path):
        return bool(data.strip()) and data != committed()
    found = find_secrets(path, data)
    return bool(found) and bool(found - find_secrets(path, committed()))
