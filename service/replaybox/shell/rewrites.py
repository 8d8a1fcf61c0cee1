"""The footprint of a formatter or fixer, from its arguments."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from replaybox.shell import programs as tables
from replaybox.shell.places import Footprint, Formatting, Site, suggestion
from replaybox.shell.words import names, split

_QUIET = "-q --quiet --silent --log-level --loglevel --reporter --diagnostic-level"
_PICKS_FILES = "--changed --staged --since --dirty --stdin --stdin-filename --stdin-filepath"
# These choose whether to write or what to print, and not how a file should look.
_NEUTRAL = names(f"""
    {_QUIET} {tables.DRY} --write -w --fix --apply --diff --check-only -check -l --list-different
    --all --manifest-path --error-on-warnings --max-diagnostics --max-warnings --cache --no-cache
    --colors --color --no-color -v --verbose --ignore-unknown --no-errors-on-unmatched
""")


def judge_rewriter(
    tool: str, rule: tables.Rewrites, argv: Sequence[str], args: Sequence[str], site: Site
) -> Footprint:
    valued = set(f"{tables.VALUED} {rule.valued}".split()) - set(rule.when.split())
    given = split(args, " ".join(valued))
    flags = split([word for word in argv[1:] if word != "--"])
    if flags.has("--help") or argv[-1] == "--version":
        return Footprint()
    dry = (flags.has(tables.DRY) and not flags.has("--write")) or flags.has(rule.unless)
    fixes = not dry and (not rule.when or flags.has(rule.when))

    operands = () if rule.follows else [word for word in given.operands if word[:1] != "-"]
    # Formatters expand `**`, braces and Go's `...` themselves.
    spelled = [one for word in operands if word[:1] != "!" for one in _expand_braces(word)]
    words = [re.sub(r"\*\*/\*?|\{.*\}", "*", re.sub(r"\.\.\.$", ".", word)) for word in spelled]
    paths = site.paths(words) or (site.cwd,)
    suffixes = tuple(rule.suffixes.split())
    files_only = bool(words) and all(word.endswith(suffixes) for word in words)
    # A file that is named is formatted whatever its ending.
    odd = [posixpath.basename(w) for w in words if re.search(r"\w\.\w+$", w) and "*" not in w]
    suffixes = () if files_only else (*suffixes, *(w for w in odd if not w.endswith(suffixes)))

    options = split([word for word in args if word != "--"], " ".join(valued)).options
    style = [
        f"{name}={value}"
        for name, value in options
        if name not in _NEUTRAL or (name == "-l" and value)
    ]
    quiet = flags.has(_QUIET)
    run = Formatting(
        "ruff check" if tool == "ruff" else tool,
        fixes,
        site.cwd,
        paths,
        suffixes,
        options=tuple(name for name, _ in options),
        style=(
            *sorted(one for one in style if one[:-1] not in rule.when.split()),
            *(word for word in operands if word[:1] == "!"),
        ),
        args=tuple(args),
        sweeps=not flags.has(_PICKS_FILES)
        and not any(re.search(r"[*?{]", word.replace("**/*", "")) for word in spelled),
        shown=0 if quiet else Formatting.UNCUT,
    )
    # What these do to a file depends on the others, or on which are staged.
    formats = None if rule.follows or tool == "cargo fix" else run
    if not fixes:
        return Footprint(formats=formats)
    return Footprint(paths, suffixes, restores=suggestion(argv), formats=formats)


def _expand_braces(word: str) -> Iterator[str]:
    found = re.fullmatch(r"([^{}]*)\{([^{}]*)\}(.*)", word)
    for choice in found[2].split(",") if found else ():
        assert found
        yield f"{found[1]}{choice}{found[3]}"
    if not found:
        yield word
