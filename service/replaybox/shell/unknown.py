"""Guesses what a script, or a program that is in no table, writes from its words alone."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from replaybox.shell import programs as tables
from replaybox.shell.places import Footprint, Site
from replaybox.shell.words import Arguments, split

_REWRITES = "--in-place --inplace --write --fix --overwrite --autofix --auto-fix"
_OUTPUTS = f"{tables.OUTPUTS} --output-dir --out-file"
# `-o json` picks how a program prints.
_FORMATS = re.compile(r"jsonl?|ya?ml|text|table|wide|csv|tsv|xml|plain|name|none|\d*|.*=.*")


def tokens(words: Sequence[str]) -> set[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", " ".join(words))
    return set(re.findall(r"[a-z0-9]+", spaced.lower()))


def judge_script(program: str, given: Arguments, site: Site) -> Footprint:
    if re.search(r"(^|/)(activate|\.env[\w.]*|env|nvm\.sh|\.\w+rc)$", "".join(given.operands)):
        return Footprint()
    named = site.paths(_path_like(given.operands[1:]))
    if program in tables.INTERPRETERS and (first := "".join(given.operands[:1])):
        program = posixpath.basename(first) if re.fullmatch(r"[\w./-]+\.\w+", first) else program
    paths = (site.cwd, *(path for path in named if not site.holds(path)))
    return Footprint(paths, known=False, program=program)


def judge_unknown(program: str, args: Sequence[str], site: Site) -> Footprint:
    paths = list(_path_like(args))
    given = split(args, _OUTPUTS)
    # Prose says nothing about the program, and --format picks how it prints.
    silent = r"\s|^--(no-|(.*-)?format)|=(false|no|0)$"
    words = tokens([program, *(w for w in args if w not in paths and not re.search(silent, w))])
    rewrites = any(value not in ("false", "no", "0") for value in given.values(_REWRITES))
    if not given.has(tables.DRY):
        if rewrites or words & (tables.FORMAT_WORDS | tables.WRITE_WORDS):
            paths.insert(0, "*" if rewrites else ".")
        outputs = given.values(_OUTPUTS)
        paths += [word for word in outputs if word[:1] != "-" and not _FORMATS.fullmatch(word)]
    return Footprint(site.paths(paths), known=False, program=program)


def _path_like(args: Sequence[str]) -> Iterator[str]:
    for word in args:
        value = word.partition("=")[2] if word.startswith("-") else word
        looks = re.search(r"/|\*|^\.+$|\.[A-Za-z][\w-]*$", value)
        if looks and "://" not in value and "\n" not in value and value.strip("/"):
            yield value
