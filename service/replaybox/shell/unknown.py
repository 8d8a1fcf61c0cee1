"""Guesses what a script, or a program that is in no table, writes from its words alone."""

import itertools
import posixpath
import re
from collections.abc import Iterator, Sequence

from replaybox.core.patterns import regex
from replaybox.shell import programs as tables
from replaybox.shell.places import Footprint, Site
from replaybox.shell.words import Arguments, split

_REWRITES = "--in-place --inplace --write --fix --overwrite --autofix --auto-fix"
_OUTPUTS = f"{tables.OUTPUTS} --output-dir --out-file"
# `-o json` picks how a program prints.
_FORMATS = regex(r"jsonl?|ya?ml|text|table|wide|csv|tsv|xml|plain|name|none|\d*|.*=.*")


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
    # Prose and settings say nothing about the program, and --format picks how it prints.
    silent = r"\s|^--(no-|(.*-)?format)|^[^-].*=|=(false|no|0)$"
    picked = {after for word, after in itertools.pairwise(args) if word.startswith("-show")}
    picked.update(paths)
    verbs = (word for word in args if word not in picked and not re.search(silent, word))
    words = tokens([program, *verbs])
    if not given.has(tables.DRY):
        formats = rewrites(args) or words & tables.FORMAT_WORDS or program.endswith("fmt")
        if words & (tables.WRITE_WORDS - {"write"}) or ("write" in words and not formats):
            paths.insert(0, ".")
        elif formats and not named_files(args):
            paths.insert(0, "*")
        outputs = given.values(_OUTPUTS)
        paths += [word for word in outputs if word[:1] != "-" and not _FORMATS.fullmatch(word)]
    return Footprint(site.paths(paths), known=False, program=program)


def rewrites(args: Sequence[str]) -> bool:
    """Whether an option asks for files to be changed where they are."""
    return any(value not in ("false", "no", "0") for value in split(args).values(_REWRITES))


def named_files(args: Sequence[str]) -> list[str]:
    """The operands, if each is plainly a file to work on. Any other might be a folder."""
    operands = split(args, f"{tables.VALUED} -c -f -r --rules").operands
    files = list(_path_like(operands))
    after = operands[operands.index(files[0]) :] if files else ()
    return files if len(after) == len(files) else []


def _path_like(args: Sequence[str]) -> Iterator[str]:
    for before, word in itertools.pairwise(["", *args]):
        unknown_value = word == "*" and before.startswith("--") and not rewrites([before])
        if unknown_value or re.fullmatch(r"--[\w-]+=\*|.*\s.*\*.*|.*\*.*\s.*", word):
            continue  # text that the shell filled in
        if re.match(r"--(include|exclude|ignore|glob)[\w-]*=", word):
            continue  # these only filter
        value = word.partition("=")[2] if word.startswith("-") else word
        looks = re.search(r"/|\*|^\.+$|\.[A-Za-z][\w-]*$", value)
        if looks and "://" not in value and "\n" not in value and value.strip("/"):
            yield value
