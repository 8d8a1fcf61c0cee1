"""The commands behind a task that the project defines in package.json or a Makefile."""

import json
import posixpath
import re
import shlex
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from replaybox.shell.places import Site
from replaybox.shell.words import names, split

Read: TypeAlias = Callable[[str], bytes | None]

_FOLDER_OPTIONS = "--prefix --cwd --dir -C --directory"
_PLAIN_OPTIONS = names(f"{_FOLDER_OPTIONS} -s --silent --if-present --no-print-directory")
_BUILT_IN = names("install i add remove rm update upgrade link init create publish exec dlx x")
_MAX_TARGETS = 20


class Task(NamedTuple):
    command: str
    cwd: str


def find_task(argv: Sequence[str], cwd: str, read: Read) -> Task | None:
    """None where the call is no task, or its text is not at hand or not plain."""
    program = posixpath.basename(argv[0])
    if program not in ("npm", "pnpm", "yarn", "bun", "make"):
        return None
    given = split(argv[1:], _FOLDER_OPTIONS, stop=program != "make")
    options, words = given.options, given.operands
    runs = program != "make" and words[:1] in (("run",), ("run-script",))
    if runs:
        given = split(words[1:], _FOLDER_OPTIONS, stop=True)
        options, words = options + given.options, given.operands
    if not words or any(name not in _PLAIN_OPTIONS for name, _ in options):
        return None
    site = Site(cwd).enter(*(value for _, value in options))
    if program == "make":
        recipe = _recipe((read(site.path("Makefile")) or b"").decode(errors="replace"), words)
        return Task(recipe, site.cwd) if recipe else None
    name, *rest = words
    own = name in _BUILT_IN or (program == "bun" and name in ("test", "build"))
    if not runs and (own or (program == "npm" and name not in ("test", "start"))):
        return None
    if program == "npm" and "--" not in rest and any(word.startswith("-") for word in rest):
        return None  # these are npm's own, and may pick another package
    scripts = _scripts(read(site.path("package.json")))
    if name not in scripts:
        return None
    body = f"{scripts[name]} {shlex.join(word for word in rest if word != '--')}"
    steps = (scripts.get(f"pre{name}"), body, scripts.get(f"post{name}"))
    return Task(" && ".join(filter(None, steps)), site.cwd)


def announced_task(argv: Sequence[str], cwd: str, command: str, output: str) -> Task | None:
    """A package script's text, which its runner prints before it starts."""
    words = [word for word in argv[1:] if word != "run"]
    if argv[0] not in ("npm", "pnpm", "yarn", "bun") or not words or words[0] in _BUILT_IN:
        return None
    if argv[0] in ("npm", "pnpm"):
        bodies = re.findall(rf"(?m)^> (?:\S+@\S* )?{re.escape(words[0])}(?: /.*)?\n> (.+)$", output)
    else:
        alone = len(re.findall(r"\b(?:bun|yarn)\b", command)) == 1 and "run" in argv
        bodies = re.findall(r"\A(?:yarn run .*\n)?\$ (.+)", output) if alone else []
    return Task(bodies[0], cwd) if len(set(bodies)) == 1 else None


def _scripts(manifest: bytes | None) -> dict[str, str]:
    try:
        scripts = json.loads(manifest or b"{}")["scripts"].items()
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}
    return {name: body for name, body in scripts if isinstance(body, str)}


def _recipe(makefile: str, targets: Sequence[str]) -> str:
    """The recipes as one command; empty unless each target and variable is plainly defined."""
    text = makefile.replace("\\\n", " ")
    if re.search(r"(?m)^(ifn?eq|ifn?def|-?include|\.ONESHELL)\b|\+=", text):
        return ""
    values = dict(re.findall(r"(?m)^(\w+) *[:?]?= *([^$#\n]*)$", text))
    text = re.sub(r"\$[({](\w+)[)}]", lambda found: values.get(found[1], found[0]), text)
    lines: list[str] = []
    seen: set[str] = set()

    def add(target: str) -> bool:
        if target in seen:
            return True
        seen.add(target)
        rules = re.findall(
            rf"(?m)^{re.escape(target)} *:([^=#;\n]*)(?:#.*)?$((?:\n(?:\t.*|#.*|$))*)", text
        )
        if len(rules) != 1 or len(seen) > _MAX_TARGETS or not all(map(add, rules[0][0].split())):
            return False
        steps = (line.strip().lstrip("@") for line in rules[0][1].splitlines())
        lines.extend(step for step in steps if step and not step.startswith("#"))
        return True

    if not all(map(add, targets)) or any(re.search(r"^-|[$#]", line) for line in lines):
        return ""
    return " && ".join(f"({line})" for line in lines)
