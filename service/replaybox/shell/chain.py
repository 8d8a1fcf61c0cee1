"""A command as a flat chain of calls whose words are all known, where it is that simple."""

import re
from typing import NamedTuple

from replaybox.core.patterns import regex
from replaybox.shell.syntax import Part, parse

_COMMENT = regex(r"(?:^|(?<=\s))#[^\n]*")
_JOINT = regex(r"[ \t]*(&&|\|\||\||;|&|\n|)\s*")
_SPELLED = regex(r'''"\$\(cat <<\s*'(\w+)'\n(.*?)\n\1\n\s*\)"''', re.DOTALL)
_PLAIN = regex(r'"([^"$`\\]|\$\?)*"|\$\?')
_PATH = regex(r'\bPATH="?((?:/[\w./@+-]+:)*\$PATH(?::/[\w./@+-]+)*)"?(?=[\s;]|$)')


class Link(NamedTuple):
    part: Part
    words: tuple[str, ...]  # an `echo` keeps its `$?`
    joint: str  # what follows it: &&, ||, |, & or ;
    silenced: bool  # its output goes to /dev/null


class Chain(NamedTuple):
    links: tuple[Link, ...]
    folders: tuple[str, ...]  # that it adds to PATH


def chain_of(command: str) -> Chain | None:
    """None if it has a block, a redirect to or from a file, or a word that only a shell knows."""
    script = parse(command)
    paths = _PATH.findall(command)
    if not script.understood or len(paths) != len(re.findall(r"\bPATH=", command)):
        return None
    parts = [part for part in script.parts if not part.captured]
    inner = [part for part in script.parts if part.captured]
    if not parts or _joint(command[: parts[0].span[0]]) != ";":
        return None
    links, spelled = [], 0
    for part, end in zip(parts, [*(p.span[0] for p in parts[1:]), len(command)], strict=True):
        source = command[part.span[0] : part.span[1]]
        joint, words = _joint(command[part.span[1] : end]), _words(part)
        if part.span[1] > end or joint is None or words is None or part.writes or part.fed:
            return None
        if re.search(r"(?<!<)<(?!<)", source.partition("<<")[0]) and "<" not in "".join(words):
            return None
        if any(word.startswith("=") and f" {word}" in source for word in words):
            return None  # zsh takes the rest of an unquoted one for a program to look up
        spelled += sum(_SPELLED.fullmatch(w) is not None for w in part.argv if w in part.expanding)
        silenced = re.search(r"[\s&1]> ?/dev/null( +2>\S+)?$", source) is not None
        links.append(Link(part, words, joint, silenced))
    if len(inner) != spelled:
        return None
    folders = (folder for path in paths for folder in path.split(":") if folder != "$PATH")
    return Chain(tuple(links), tuple(folders))


def _joint(gap: str) -> str | None:
    found = _JOINT.fullmatch(_COMMENT.sub("", gap).replace("\\\n", " "))
    return (found[1].strip() or ";") if found else None


def _words(part: Part) -> tuple[str, ...] | None:
    words = []
    for word in part.argv:
        if word not in part.expanding or (part.program == "export" and _PATH.fullmatch(word)):
            words.append(word)
        elif (found := _SPELLED.fullmatch(word)) and f"\n{found[1]}\n" not in f"\n{found[2]}\n":
            words.append(found[2].rstrip("\n"))
        elif part.program == "echo" and _PLAIN.fullmatch(word):
            words.append(word.strip('"'))
        else:
            return None
    return tuple(words)
