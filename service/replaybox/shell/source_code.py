"""What a script in any language may write, going by its source."""

import posixpath
import re
from collections.abc import Sequence

from replaybox.core.patterns import regex
from replaybox.shell.places import Footprint, Site

_WRITES = regex(
    r"""open\([^\n]*['"](?:[wax>]>?[b+t]*|r[bt]?\+b?)['"]|\.write_?(text|bytes|file)"""
    r"|(write|append|copy)(Text)?File|Bun\.write|createWriteStream"
    r"|\.(to_csv|to_json|to_excel|to_parquet|save|savefig)\(|(?<!json)(?<!yaml)\.dump\("
    r"|\bshutil\.(?!which)|\b(unlink|rename|rmtree|rm|rmdir)(Sync)?\(|os\.(remove|replace|system)"
    r"|subprocess|child_process|inplace|File\.write|WriteFile|os\.Create",
    re.IGNORECASE,
)
_CHANGES_DATABASE = regex(
    r"\b(insert|replace) +(or \w+ )?into|\bupdate \S+ set|\bdelete from|executescript"
    r"|\b(create|drop|alter) +(\w+ )?(table|index|view)|\.commit\(|\.to_sql\(",
    re.IGNORECASE,
)
_WALKS = regex(r"glob(?!al)|walk|readdir|listdir|iterdir", re.IGNORECASE)
_LITERAL = regex(r"""['"`]([\w./ -]+\.\w{1,8})['"`]""")
_NAME = r"""['"]([\w./-]+)['"]"""
_TARGET = regex(
    rf"""open\({_NAME}, *['"][wax]|Path\({_NAME}\)\.write_"""
    rf"|(?:writeFile(?:Sync)?|\.to_csv|\.to_json|\.savefig|\.save)\({_NAME}"
)
_SUFFIX = regex(r"""(\.[a-z]{1,5})['"`]""")
_IMPORT = regex(r"""(?:from |import |require\()['"][^'"\n]+['"]""")
_CMDLET_WRITES = regex(
    r"\b((Set|Add|Clear)-Content|Out-File|(New|Remove|Move|Copy|Rename)-Item|Export-\w+|OutFile"
    r"|Tee-Object|Expand-Archive|(Write|Append)All\w+)\b|\s>>? *(?!\$null)[^\s&=]",
    re.IGNORECASE,
)
_CMDLET_WALKS = regex(r"\b(Get-ChildItem|gci|Recurse|Expand-Archive)\b", re.IGNORECASE)
_CMDLET_TARGET = regex(
    r"""\b(?:Set-Content|Out-File) +(?:-\w*Path +)?['"]?([\w./-]+\.\w+)['"]?(?!\S)""", re.IGNORECASE
)


def written_by_cmdlets(code: str, cwd: str) -> Footprint | None:
    """What a PowerShell script may write, whose paths need no quotes; None if it shows no sign."""
    code = code.replace("\\", "/")
    if not (signs := len(_CMDLET_WRITES.findall(code))):
        return None
    named = _CMDLET_TARGET.findall(code)
    made = Site(cwd).paths(named)
    if signs == len(named) and not re.search(r"(?i)-Location\b|\bcd ", code):
        return Footprint(made, creates=made)
    files = re.findall(r"(?<![\w$.*-])([\w-]*\*?\.[A-Za-z][\w.]*)(?![\w(])", code)
    if _CMDLET_WALKS.search(code) and not any("*" in name for name in files):
        files = []
    return Footprint(tuple(dict.fromkeys(f"{cwd}/*{name}" for name in files or [""])))


def made_by_code(code: str, cwd: str) -> tuple[str, ...]:
    """The files that it writes under a name that it spells out."""
    return Site(cwd).paths(map("".join, _TARGET.findall(code)))


def written_by_code(code: str, args: Sequence[str], cwd: str, named: Footprint) -> Footprint | None:
    """What a program with this source may write; None if it could be anything.

    `named` is the answer for one that shows no sign of writing.
    """
    signs = len(_WRITES.findall(code))
    stores = "sqlite" in code and _CHANGES_DATABASE.search(code)
    if not signs and not stores:
        return named
    if signs == len(_TARGET.findall(code)) and not stores and "chdir" not in code:
        return Footprint(made_by_code(code, cwd))
    code = _IMPORT.sub("", code)
    if _WALKS.search(code):
        suffixes = tuple(sorted(set(_SUFFIX.findall(code))))
        return Footprint((cwd,), suffixes) if suffixes else None
    words = [*_LITERAL.findall(code), *(w for w in args if re.fullmatch(r"[\w./*-]+", w))]
    places = (w if w.startswith(f"{cwd}/") else f"{cwd}/*{posixpath.basename(w)}" for w in words)
    return Footprint(tuple(places)) if words else None
