"""Takes secrets out of text that is to be sent or shown. Best effort: it knows shapes."""

import re2
from msgspec import Struct

from replaybox.core.patterns import regex

_NAME = r"[\w.-]*(?:secret|token|passw(?:or)?d|passphrase|api[_-]?key|access[_-]?key|credential"
_NAME += r"|private[_-]?key)[\w.-]*"
_VALUE = r"""(?:"([^"\n]{4,})"|'([^'\n]{4,})'|([^\s"'`$(<;&|,][^\s"'`;&|,]{3,}))"""

_PASSWORD = r"(?i)(?:\b(?:passw(?:or)?d|passphrase|passcode|passwort|senha)|contraseña|пароль)"
_TYPED = rf"""{_PASSWORD}(?: (?:for|of|on) (?:the )?\S+)?"""
_TOLD = rf"""{_TYPED} (?:is|was|ist|es|é):? +([^\s"'`]{{4,}})"""
_SAYS_HOW = regex(
    rb"(?i)(\w+(ed|ing|ly)|wrong|(in)?(correct|valid)|empty|blank|weak|null|none|still|never|always"
    rb"|optional|sent|shown|hidden|reset|too|only|also|less|more)\W*"
)

# Where a pattern has groups, the one that matched is the secret; else all of the match is.
# RE2 takes linear time on any input, which a log may be.
KEY_SHAPES = (
    r"(?s)-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----.*?(?:-----END [A-Z ]*-----|$)",
    r"\b(?:sk-|[sr]k_(?:live|test)_|whsec_|gh[pousr]_|github_pat_|glpat-|xox[a-z]-|xapp-|npm_"
    r"|pypi-|hf_|rbx_|dop_v1_|shpat_|SG\.|AIza|ya29\.|AGE-SECRET-KEY-)[\w.-]{16,}",
    r"\b(?:AKIA|ASIA)[0-9A-Z]{16}\b",
    r"\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"hooks\.slack\.com/services/([\w/]+)",
)
_PATTERNS = (
    *KEY_SHAPES,
    r"://[^\s/:@]*:([^\s/@]+)@",
    r"(?i)\b(?:bearer|basic|authorization: *token) +([\w.~+/=-]{12,})",
    r"""\bcurl\b[^\n]*? (?:-u|--user) *["']?[^\s:]+:([^\s"']+)""",
    r"\bmysql\w*\b[^\n]*? -p([^\s\"']+)",
    rf"""(?i){_NAME}["']? *[=:] *{_VALUE}""",
    rf"(?i) --{_NAME} +{_VALUE}",
    rf"\b\w*_(?:KEY|PASS|PWD|DSN)={_VALUE}",
    r"""\bsshpass +-p *["']?([^\s"']+)""",
    r"(?i)\bidentified by '([^'\n]+)'",
    # As people type them
    _TOLD,
    rf"""{_TYPED}(?: (?:is|was|to|as):?)? +["'`“]([^\s"'`”]{{4,}})["'`”]""",
    rf"""{_TYPED}(?: (?:to|as))? +([\w-]{{3,}}[0-9!@#%&*][^\s"'`]*|[\w-]+[0-9@][^\s"'`]{{3,}})""",
    r"(?:密码|密碼|パスワード|비밀번호) *(?:是|为|は|는|[:：=])? *([!-~]{4,})",
)
_RULES = [re2.compile(pattern.encode()) for pattern in _PATTERNS]
_TOLD_RULE = _RULES[_PATTERNS.index(_TOLD)]
_ANY_RULE = re2.Set.SearchSet()  # one pass tells which rules are worth running
for _pattern in _PATTERNS:
    _ANY_RULE.Add(_pattern.encode())
_ANY_RULE.Compile()


class Redacted(Struct, frozen=True):
    text: str
    secrets: tuple[tuple[int, int, str], ...]  # where each placeholder is in `text`, and for what

    def restore(self, substring: str) -> str | None:
        """The original of a part of `text`; None if it is no part, or cuts a placeholder."""
        start = self.text.find(substring)
        if start < 0:
            return None
        end, pieces = start + len(substring), []
        for first, last, secret in self.secrets:
            if first < start < last or first < end < last:
                return None
            if start <= first and last <= end:
                pieces += [self.text[start:first], secret]
                start = last
        return "".join([*pieces, self.text[start:end]])


def redact(text: str) -> Redacted:
    data = text.encode(errors="replace")
    rules = [_RULES[number] for number in _ANY_RULE.Match(data) or ()]
    spans = sorted(
        match.span(match.lastindex or 0)
        for rule in rules
        for match in rule.finditer(data)
        if rule is not _TOLD_RULE or not _SAYS_HOW.fullmatch(match[1])
    )
    merged: list[list[int]] = []
    for start, end in spans:
        if merged and start <= merged[-1][1]:
            merged[-1][1] = max(merged[-1][1], end)
        else:
            merged.append([start, end])

    pieces, secrets, done, length = [], [], 0, 0
    for number, (start, end) in enumerate(merged, 1):
        plain, placeholder = data[done:start].decode(), f"__SECRET_{number}__"
        length += len(plain) + len(placeholder)
        secrets.append((length - len(placeholder), length, data[start:end].decode()))
        pieces += [plain, placeholder]
        done = end
    return Redacted("".join([*pieces, data[done:].decode()]), tuple(secrets))
