"""What a program that was not really run could have written.

A missed write is a silently wrong file, and too wide a guess is a false alarm.
"""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import TypeAlias

from msgspec.structs import replace

from replaybox.shell import programs as tables
from replaybox.shell.containers import Contained, contained, outside
from replaybox.shell.file_tools import FILE_TOOLS
from replaybox.shell.flow import place_in
from replaybox.shell.loops import GIVEN_UP, affected_text
from replaybox.shell.places import Footprint, Formatting, Site, merge, suggestion
from replaybox.shell.readers import find_commands, only_reads, read_only
from replaybox.shell.rewrites import judge_rewriter
from replaybox.shell.syntax import parse
from replaybox.shell.unknown import judge_script, judge_unknown, rewrites, tokens
from replaybox.shell.variables import pattern_of
from replaybox.shell.words import Arguments, peel, split

__all__ = ["Footprint", "footprint", "script_footprints"]

_SOMEWHERE = "/\0" * 16  # stands for an unknown folder, deep enough to outlast ".."
_MAX_RUNNERS = 8  # nested in one another; past that, anything may have changed

# Judges one call from its words, its folder and the command that holds it.
Judge: TypeAlias = Callable[[Sequence[str], str, str], list[Footprint]]


def footprint(argv: Sequence[str], cwd: str, *, root: str = "") -> Footprint:
    """`root` is the project, which a git command can change from any folder in it."""
    short = sum(map(len, argv)) < 1000
    return (_recurring if short else _footprint)(tuple(argv), cwd, root)


def _footprint(argv: tuple[str, ...], cwd: str, root: str) -> Footprint:
    peeled = peel(argv)
    return _judge(peeled.argv, Site(cwd, root).enter(*peeled.directories))


_recurring = lru_cache(maxsize=4096)(_footprint)  # the same few calls recur all day


def script_footprints(
    command: str, cwd: str, *, root: str = "", judge: Judge | None = None
) -> list[Footprint]:
    """The footprints of each redirect to a file, and of each part that is not read-only.

    `judge` is asked about each call whose folder is known, in place of `footprint`.
    """
    return _judge_text(command, Site(cwd, root), judge=judge)


def _judge_text(
    command: str, start: Site, depth: int = 0, judge: Judge | None = None
) -> list[Footprint]:
    script = parse(command)
    if not script.understood:
        return [Footprint((start.cwd,), known=False, program="sh")]
    found = []
    for part in script.parts:
        site = start.enter(_SOMEWHERE if part.cwd is None else part.cwd)
        prints = []
        if part.writes:
            paths = site.paths(pattern_of(word, part, command) for word in part.writes)
            prints.append(Footprint(paths, creates=paths))
        if not read_only(replace(part, writes=())):
            argv = [pattern_of(word, part, command) for word in part.argv]
            argv += ["*"] if part.fed else []
            if part.argv[0] in part.expanding and argv[0].endswith("*"):
                prints.append(Footprint((site.cwd,), known=False, program=part.program))
            elif judge and part.cwd is not None:
                prints += judge(argv, site.cwd, command)
            else:
                prints.append(_judge(argv, site, depth))
        for one in prints:
            if one.restores and not one.folder:
                one = replace(one, folder=site.cwd)
            if one.formats:
                one = replace(one, formats=place_in(one.formats, command, script, part))
            if part.cwd is None:
                places = (re.sub(r"^(/\0)+", "/*", path) for path in (*one.paths, *one.creates))
                paths = tuple(dict.fromkeys(start.project if p == "/*" else p for p in places))
                one = replace(one, paths=paths, creates=(), restores="", formats=None)
            elif not part.literal:
                sure = tuple(path for path in one.creates if not re.search(r"[*?\[]", path))
                listed = {*sure, *one.paths}
                unsure = [path for path in one.creates if path not in listed]
                one = replace(
                    one, paths=(*one.paths, *unsure), creates=sure, restores="", scaffold=""
                )
            found.append(one)
    return found


def _judge(argv: Sequence[str], site: Site, depth: int = 0) -> Footprint:
    if not argv or only_reads(argv):
        return Footprint()
    if depth > _MAX_RUNNERS:
        return Footprint((site.cwd,), known=False, program=posixpath.basename(argv[0]))
    program = re.sub(r"(?<=.)@[^/]*$|\.(exe|cmd|bat)$", "", argv[0]).rpartition("/")[2]
    program = re.sub(r"^(python|pypy)[\d.]+$", r"\1", program)
    args = [word for word in argv[1:] if not (program == "cargo" and word.startswith("+"))]
    if program == GIVEN_UP:
        return _given_up(args, site, depth)
    if call := contained(program, args, site):
        return _in_container(call, site, depth)
    if program == "find":
        return _find(args, site, depth)
    if program in FILE_TOOLS and (found := FILE_TOOLS[program](args, site)) is not None:
        return found
    if program in ("yarn", "bundle") and not split(args, tables.VALUED).operands:
        args = ["install", *args]
    if program == "npm" and split(args).operands == ("init",):
        return _fixed("package.json", site, creates=True)

    managed = program in tables.TASK_RUNNERS or program in ("uv", "poetry", "go", "composer")
    valued = tables.VALUED + (" -C -F" if managed else "") + tables.MORE_VALUED.get(program, "")
    given = split(args, valued)
    keys = list(_keys(program, given.operands))
    inner = site.enter(*given.values(tables.DIRECTORY_OPTIONS + " -C")) if managed else site
    inner = inner.enter(*map(posixpath.dirname, given.values("--manifest-path")))

    if (updater := tables.UPDATERS.get(program)) and given.has(updater[0]):
        return _apply(updater[1], argv, args, given, inner)
    if program in ("python", "php", "ruby", "node", "coverage") and (module := _module(args)):
        return _through(argv, module, site, depth)
    for key in keys:
        rest = _after(args, key.split()[1:])
        if key in tables.RUNNERS:
            runner = split(rest, tables.RUNNER_VALUED, stop=True)
            command = runner.operands
            if program == "mise" and "--" in rest:
                command = tuple(rest[rest.index("--") + 1 :])
            leading = split(args[: len(args) - len(command)], valued)
            there = site.enter(*leading.values(tables.DIRECTORY_OPTIONS + " -C"))
            ran = _through(argv, peel(["env", *command]).argv if command else (), there, depth)
            if key != "uv run" or runner.has(f"{tables.NO_LOCK} --no-sync --no-project"):
                return ran
            # It brings the lockfile up to date first.
            lock = Footprint(there.paths(["uv.lock"]), ("uv.lock",) if ran.suffixes else ())
            return replace(merge([ran, lock]), formats=ran.formats)
        if isinstance(rule := tables.PROGRAMS.get(key), tables.Rewrites):
            return judge_rewriter(key, rule, argv, rest, inner)
        if rule is not None:
            return _apply(rule, argv, rest, split(rest, valued), inner, given)
        if key in tables.TASK_RUNNERS:
            return _task(argv, rest, split(rest, valued), inner, depth)
        if key in tables.INTERPRETERS:
            return judge_script(program, given, site)
    if program.startswith("create-") and not program.endswith(tables.SCRIPT_SUFFIXES):
        return _apply(tables.Scaffolds(), argv, args, given, site)
    if program.endswith(tables.SCRIPT_SUFFIXES) or re.search(r"(^|/)scripts?/", argv[0]):
        return judge_script(program, given, site)
    if args and args[0] in tables.PASSED_ON and not (only_reads(args) and rewrites(args)):
        return replace(_through(argv, args, site, depth), known=False, program=program)
    return judge_unknown(program, args, site)


def _given_up(args: Sequence[str], site: Site, depth: int) -> Footprint:
    """`args` is the source, and one more word if the rest of it was not run either."""
    source = "".join(args[:1])
    text = source if args[1:] else affected_text(source)
    found = merge(_judge_text(text, site, depth + 1)) if text else Footprint((site.cwd,))
    # The bare folder would stand for a script, which is then judged by its name.
    paths = tuple(f"{path}/*" if path == site.cwd else path for path in found.paths)
    return replace(found, paths=paths, restores="", known=True, program="")


def _in_container(call: Contained, site: Site, depth: int) -> Footprint:
    if call.mounts == {}:
        return Footprint()
    argv = peel(call.argv).argv
    image = re.split(r"[:@]", posixpath.basename(call.image))[0]
    inside = Site(posixpath.join(_SOMEWHERE, call.workdir))
    shell = split(argv[1:], "-c -o", clusters=True, stop=True)
    if argv and posixpath.basename(argv[0]) in ("sh", "bash", "zsh", "ash") and shell.has("-c"):
        found = merge(_judge_text(shell.values("-c")[0], inside, depth + 1))
    else:
        # An image is often named after the program that it starts, which then gets the words.
        own = not argv or argv[0].startswith("-")
        as_image = _judge([image, *argv], inside, depth + 1)
        tabled = any(key in tables.PROGRAMS for key in _keys(image, argv))
        found = as_image if own else _judge(argv, inside, depth + 1)
        if not argv:
            found = replace(found, known=False, program=image)
        elif tabled and not found.paths and as_image.paths:
            found = as_image
    places = (re.sub(r"^(/\0)+/?", "", path) or "." for path in (*found.paths, *found.creates))
    paths = dict.fromkeys(path for place in places for path in outside(place, call, site))
    # The bare folder would stand for a script here, and no file is sure to be made.
    spelled = tuple(f"{path}/*" if path == site.cwd else path for path in paths)
    return replace(found, paths=spelled, creates=(), restores="", formats=None)


def _keys(program: str, operands: Sequence[str]) -> Iterator[str]:
    """Table keys, longest first. `mix phx.gen.html` and `rails db:migrate` have families."""
    for count in range(min(len(operands), 3), 0, -1):
        yield " ".join((program, *operands[:count]))
    if operands and program in ("mix", "rails", "rake"):
        for mark in reversed(list(re.finditer(r"[.:]", operands[0]))):
            yield f"{program} {operands[0][: mark.start()]}"
    yield program


def _after(args: Sequence[str], subcommands: Sequence[str]) -> list[str]:
    rest = list(args)
    for name in subcommands:
        rest = rest[next((i for i, word in enumerate(rest) if word.startswith(name)), -1) + 1 :]
    return rest


def _module(args: Sequence[str]) -> Sequence[str]:
    """The well-known program that an interpreter is asked to run, if any."""
    for index, word in enumerate(args):
        if word == "-m":
            return args[index + 1 :]
        if not word.startswith("-") and word != "run":
            tool = re.search(r"(^|/)(manage\.py|artisan|(\.bin|vendor/bin)/[^/]+)$", word)
            return args[index:] if tool else ()
    return ()


def _through(outer: Sequence[str], inner: Sequence[str], site: Site, depth: int) -> Footprint:
    found = _judge(inner, site, depth + 1)
    if found.scaffold:
        return replace(found, scaffold=suggestion(outer))
    return replace(found, restores=suggestion(outer)) if found.restores else found


def _fixed(paths: str, site: Site, *, creates: bool) -> Footprint:
    places = site.paths(paths.split())
    return Footprint(places, creates=places if creates else ())


def _apply(
    rule: tables.Writes | tables.Installs | tables.Scaffolds,
    argv: Sequence[str],
    args: Sequence[str],
    given: Arguments,
    site: Site,
    whole: Arguments | None = None,
) -> Footprint:
    """`args` and `given` follow the subcommand; `whole` has the options before it too."""
    whole = whole or given
    flags = split([word for word in argv[1:] if word != "--"])
    if (flags.has(tables.DRY) and not flags.has("--write")) or argv[-1] == "--version":
        return Footprint()
    match rule:
        case tables.Installs():
            return _installs(rule, argv, whole._replace(operands=given.operands), site)
        case tables.Writes():
            if whole.has("--noEmit"):
                return Footprint()
            if whole.has("--init"):
                return _fixed("tsconfig.json" if "tsc" in argv[0] else "", site, creates=True)
            named = site.paths(split(args, rule.outputs).values(rule.outputs))
            paths = [p for word in rule.paths.split() for p in site.anywhere(word)]
            restores = suggestion(argv) if rule.repeatable else ""
            return Footprint(named or tuple(paths), tuple(rule.suffixes.split()), named, restores)
        case tables.Scaffolds():
            # Running a scaffold again would overwrite recovered work, so it `restores` nothing.
            anew = suggestion(argv) if rule.fills == "." else ""
            operands = split(
                [word for word in args if word != "--"], tables.VALUED + " -t"
            ).operands
            folder = site.paths(operands[rule.position : rule.position + 1])
            if folder and folder != (site.cwd,):
                return Footprint(folder, creates=folder, scaffold=anew)
            if rule.fills == "." and not flags.has("-f --force --overwrite"):
                return Footprint((site.cwd,), tuple(tables.SCAFFOLDED.split()), scaffold=anew)
            return _fixed(rule.fills, site, creates=rule.fills != ".")


def _installs(
    rule: tables.Installs, argv: Sequence[str], given: Arguments, site: Site
) -> Footprint:
    if given.has("-g --global"):
        return Footprint()
    unlocked = "" in given.values(tables.NO_LOCK) or "false" in given.values("--package-lock")
    locks = [] if unlocked else rule.lock.split()
    paths = list(site.paths([*locks, *rule.folder.split()]))
    if rule.workspace:
        paths += [posixpath.join(folder, lock) for folder in site.parents() for lock in locks]
    named = bool(given.operands) and not rule.builds and not given.has("--no-save")
    if rule.manifest and (named or rule.always):
        paths += site.paths([rule.manifest])
        if given.has("--filter -F -w --workspace --workspaces -r --recursive -p --package"):
            paths += site.paths([f"*/{rule.manifest}"])
    creates = site.paths(locks[:1]) if rule.locks else ()
    return Footprint(tuple(paths), (), creates, rule.builds or suggestion(argv))


def _task(
    argv: Sequence[str], args: Sequence[str], given: Arguments, site: Site, depth: int
) -> Footprint:
    program = posixpath.basename(argv[0])
    operands = list(given.operands)
    if operands[:1] == ["workspace"]:
        operands = operands[2:]
    if operands[:1] in (["run"], ["run-script"], ["run-many"]):
        operands = operands[1:]
    if program in ("pnpm", "yarn", "bun") and operands and args[-1] not in tables.FORMAT_WORDS:
        # These run an installed program, or a script file, where no task has that name.
        name = operands[0]
        if name.endswith((*tables.SCRIPT_SUFFIXES, ".tsx")) or given.has("-e --eval"):
            return judge_script(program, given, site)
        if name in tables.INTERPRETERS or any(
            k in tables.PROGRAMS for k in _keys(name, operands[1:])
        ):
            return _through(argv, args[args.index(name) :], site, depth)
    several = program in ("make", "gmake", "gradle", "gradlew", "mvn", "mvnw", "sbt", "turbo")
    tasks = [word for word in operands if "=" not in word][: None if several else 1] or ["all"]
    flags = split([word for word in args if word != "--"])
    if flags.has(tables.DRY):
        return Footprint()
    prints = []
    for task in tasks:
        words = tokens([task])
        tests = words & {"test", "tests", "e2e", "snapshot", "snapshots"}
        if tests and ("update" in words or flags.has(tables.UPDATERS["jest"][0])):
            prints.append(_apply(tables.INLINE_SNAPSHOTS, argv, (), given, site))
        elif (
            flags.has("--fix --write")
            or "fix" in words
            or (words & tables.FORMAT_WORDS and not words & tables.CHECK_WORDS)
        ):
            suffixes = tables.WEB if program in ("npm", "pnpm", "yarn", "bun") else tables.SOURCE
            suffixes = tables.JVM if re.match("gradle|mvn|sbt", program) else suffixes
            scope = (site.cwd,), tuple(suffixes.split())
            run = Formatting(f"{program} {task}", True, site.cwd, *scope, style=tuple(args))
            prints.append(Footprint(*scope, (), suggestion(argv), formats=run))
        elif words & tables.CHECK_WORDS or tests:
            prints.append(Footprint())
        elif words & tables.TASK_WRITE_WORDS:
            again = words & {"generate", "gen", "codegen"}
            prints.append(Footprint((site.cwd,), restores=suggestion(argv) if again else ""))
        elif words & tables.BUILD_WORDS:
            prints.append(_fixed(tables.BUILD_FOLDERS, site, creates=False))
        elif words & tables.QUIET_WORDS:
            prints.append(Footprint())
        else:
            prints.append(replace(judge_unknown("", args, site), program=f"{program} {task}"))
    return prints[0] if len(prints) == 1 else merge(prints)


def _find(args: Sequence[str], site: Site, depth: int) -> Footprint:
    rest = list(args[1:] if args and args[0] in ("-L", "-H", "-P", "-E") else args)
    count = next((i for i, word in enumerate(rest) if word[:1] in ("-", "(", "!")), len(rest))
    found = rest[:count] or ["."]
    if rest.count("-name") == 1 and {"-o", "-or", "!", "-not"}.isdisjoint(rest):
        name = "".join(rest[rest.index("-name") + 1 :][:1])
        shapes = [name] if name.startswith("*") else [name, f"*/{name}"]
        found = [f"{folder}/{shape}" for folder in found for shape in shapes]
    prints = [Footprint(site.paths(found))] if "-delete" in rest else []
    listings = "-fprint -fprint0 -fprintf -fls"
    prints.append(Footprint(site.paths(split(rest, listings).values(listings))))
    for command in find_commands(rest):
        for path in found:
            one = _judge([word.replace("{}", path) for word in command], site, depth + 1)
            prints.append(replace(one, creates=(), restores=""))
    return merge(prints)
