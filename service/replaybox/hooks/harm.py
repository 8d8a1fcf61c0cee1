"""What a command line may destroy, followed through scripts, tasks and wrappers. Nothing is run."""

import glob
import os
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from replaybox.core.patterns import regex
from replaybox.recorder.values import within
from replaybox.shell.readers import FIND_RUNS, find_commands, read_only
from replaybox.shell.syntax import Part, parse
from replaybox.shell.tasks import find_task
from replaybox.shell.words import Arguments, names, split, split_git

_MAX_DEPTH, _MAX_SCRIPT, _MAX_WORDS = 6, 256 << 10, 20_000
_SHELLS = names("sh bash zsh dash ksh source .")
_CD = names("cd pushd")
_REMOVERS = names("rm unlink shred srm rimraf")
_RUNNERS = regex(
    r"(?:npx|bunx|uvx|doas|(?:uv|uv tool|poetry|pipx|pdm) run|(?:pnpm|bundle) exec|python[\d.]* -m)"
    r"(?: -\S+)* "
)
_VARIABLE = regex(r"\$(\w+)|\$\{(\w+)(?::?([-?])([^{}]*))?\}")
_ASSIGNMENT = regex(
    r"""(?<![\w$-])(\w+)=((?:"[^"]*"|'[^']*'|\$\([^()]*\)|`[^`]*`|[^\s;&|)'"])*+)"""
)
_INTERPRETERS = regex(r"python[\d.]*|node|bun|deno|ruby|perl")
_DELETES = regex(  # in their languages, a path that is written out
    r"""\b(?:rmtree|os\.remove|unlink|unlinkSync|rmSync|fs\.rm|rm_rf?)\(\s*\\?["']([^"'\\]+)"""
    r"""\\?["']\s*[,)]"""
)
_EVERYDAY = names("add branch checkout commit fetch merge pull push rebase reset stash switch tag")
_NOWHERE = "/dev/null/new"  # stands for what mktemp makes


class Victim(NamedTuple):
    """Existing files that would be removed or overwritten."""

    path: str  # absolute; a folder stands for what it holds
    only: str = ""  # or git's word for those of its files: ignored, untracked or tracked
    named: tuple[str, ...] = ()  # patterns, of which a file or a folder above it must match one


class Rewrite(NamedTuple):
    kind: str  # filter, reflog or push
    name: str  # of git's subcommand
    folder: str
    args: tuple[str, ...]


class Harm:
    def __init__(self, command: str, cwd: str) -> None:
        self.changes = False  # it may change something, whether or not that is known
        self.folders: set[str] = set()  # in which it may
        self.victims: list[Victim] = []
        self.rewrites: list[Rewrite] = []
        self._values: dict[str, list[str] | None] = {}  # of variables; None if unknown
        self._moved: list[tuple[str, str]] = []  # to where, and from where
        self._seen: set[tuple[str, str]] = set()
        self._depth = 0
        self._script(command, cwd)

    def _script(self, text: str, cwd: str) -> None:
        if self._depth >= _MAX_DEPTH or (text, cwd) in self._seen:
            return
        self._seen.add((text, cwd))
        self._depth += 1
        script, here, found = parse(text), cwd, None
        self.changes |= not script.understood
        for name, words in re.findall(r"\bfor\s+(\w+)\s+in\s+([^;\n]*)", text):
            self._values[name] = None if re.search(r"[$`]", words) else words.split()
        for names_read in re.findall(r"\bread((?: +[-\w]+)+)", text):
            self._values |= dict.fromkeys(names_read.split())
        assignments = list(_ASSIGNMENT.finditer(text))
        assignments.reverse()
        for part in script.parts:
            while assignments and assignments[-1].start() < part.span[1]:
                name, word = assignments.pop().groups()
                self._values[name] = self._expand(word, here)
            at = here if part.cwd is None else os.path.normpath(os.path.join(cwd, part.cwd))
            if not part.captured:
                # The parser gives up on a `cd` whose word expands, so that is followed here.
                to = self._all(part.argv[1:][-1:], part, at) if part.program in _CD else []
                here = os.path.join(at, *to[:1])
            if not read_only(part):
                self.changes = True
                self.folders.add(at)
                self._part(part, text, at, found if part.piped_in else None)
            if part.program == "find":
                found = self._found(self._all(part.argv[1:], part, at), at)
            elif not part.piped_in:
                found = None
        self._depth -= 1

    def _part(self, part: Part, text: str, cwd: str, piped: list[Victim] | None) -> None:
        source = text[part.span[0] : part.span[1]]
        for target in part.writes:
            if not re.search(rf""">>\s*["']?{re.escape(target)}""", text):
                self._hit(filter(os.path.isfile, self._paths(self._all([target], part, cwd), cwd)))
        if not part.argv:
            return
        words = [self._words(word, part, cwd) for word in part.argv]
        argv = [word for each in words for word in each or ()]
        if words[0] is None or not argv:
            return
        program = os.path.basename(argv[0])
        if program in _REMOVERS and (part.fed or None in words):
            if piped is not None:
                self.victims += piped
            elif split(argv[1:], clusters=True).has("-r -R --recursive"):
                self.victims.append(Victim(cwd))  # it could be anything, and is likeliest here
        if program in _SHELLS and not split(argv[1:], "-o -O").operands:
            fed = re.search(r"<<-?\s*\S+\n(.*)\n|<<<\s*(.+)", source, re.DOTALL)
            if fed:
                self._script(fed[1] or fed[2].strip("'\""), cwd)
            elif echoed := re.search(r"""(['"])(.*)\1\s*\|\s*$""", text[: part.span[0]]):
                self._script(echoed[2], cwd)
        if _INTERPRETERS.fullmatch(program):
            files = (_read(os.path.join(cwd, word)) for word in split(argv[1:]).operands[:1])
            code = source + b"".join(filter(None, files)).decode(errors="replace")
            self._hit(self._paths(_DELETES.findall(code), cwd))
        self._call(argv, cwd)

    def _call(self, argv: Sequence[str], cwd: str) -> None:
        program, args = os.path.basename(argv[0]), argv[1:]
        if runner := _RUNNERS.match(line := shlex.join([program, *args])):
            self._script(line[runner.end() :], cwd)
        elif program == "eval":
            self._script(" ".join(args), cwd)
        elif program in _SHELLS:
            given = split(args, "-o -O", clusters=True, stop=True)
            if given.operands and given.has("-c"):
                self._script(given.operands[0], cwd)
            elif given.operands:
                self._file(given.operands, cwd, any_text=True)
        elif program == "git":
            self._git(args, cwd)
        elif found := re.fullmatch(r"git[-_]filter[-_](repo|branch)(?:\.py)?|bfg", program):
            self._git([f"filter-{found[1]}" if found[1] else program, *args], cwd)
        elif program == "find":
            runs = find_commands(args)
            if "-delete" in args or any(_REMOVERS.intersection(run) for run in runs):
                self.victims += self._found(args, cwd)
            for run in runs:
                self._script(shlex.join(run), cwd)
        elif program in _VICTIMS:
            valued, victims = _VICTIMS[program]
            given = split(args, valued, clusters=True)
            self._hit(self._paths(victims(given, cwd), cwd))
            if program == "mv" and len(given.operands) > 1:
                self._move(given.operands[:-1], given.operands[-1], cwd)
        elif task := find_task(argv, "", lambda path: _read(os.path.join(cwd, path))):
            self._script(task.command, os.path.join(cwd, task.cwd))
        elif "/" in argv[0]:
            self._file(argv, cwd, any_text=False)

    def _file(self, argv: Sequence[str], cwd: str, *, any_text: bool) -> None:
        text = _read(path := os.path.join(cwd, argv[0]))
        if text and (any_text or re.match(rb"#!.*\b(ba|z|da|k)?sh\b|(?!#!)[^\0]*\Z", text)):
            self._values |= {str(n): [word] for n, word in enumerate([path, *argv[1:]])}
            self._script(text.decode("utf-8-sig", errors="replace"), cwd)

    def _git(self, args: Sequence[str], cwd: str) -> None:
        if not (call := split_git(args)):
            return
        cwd = os.path.normpath(os.path.join(cwd, call.directory))
        self.folders.add(cwd)
        given = split(call.args, "-e --exclude -o --push-option -m -b -B --source", clusters=True)
        first, settings = given.operands[:1], " ".join(call.settings).lower()
        if given.has("--help -h --version --dry-run --analyze"):
            return
        kind = ""
        match call.subcommand:
            case "filter-repo" | "filter-branch" | "bfg":
                kind = "filter"
            case "reflog" if first in (("expire",), ("delete",), ("drop",)):
                kind = "" if given.has("-n") else "reflog"
            case "gc" if "reflogexpire" in settings:
                kind = "reflog"
            case "push" if not given.has("-n"):
                forced = given.has("-f --force --force-with-lease --mirror")
                kind = "push" if forced or any(w.startswith("+") for w in given.operands) else ""
            case "clean" if not given.has("-n"):
                kinds = ["ignored"] * given.has("-x -X") + ["untracked"] * (not given.has("-X"))
                for path in self._paths(given.operands or ["."], cwd):
                    self.victims += [Victim(path, only) for only in kinds]
            case "reset" | "checkout" | "switch" if given.has("--hard -f --force"):
                self.victims.append(Victim(cwd, "tracked"))
            case "checkout" | "restore" | "rm" if not given.has("--cached --staged") or given.has(
                "--worktree"
            ):
                self.victims += [Victim(p, "tracked") for p in self._paths(given.operands, cwd)]
            case "worktree" if first == ("remove",):
                self._hit(self._paths(given.operands[1:], cwd))
            case "submodule" if first == ("foreach",):
                self._script(" ".join(call.args[call.args.index("foreach") + 1 :]), cwd)
            case name if alias := _alias(name, call.settings, cwd):
                line = alias[1:] if alias.startswith("!") else f"git {alias}"
                self._script(f"{line} {shlex.join(call.args)}", cwd)
        if kind:
            self.rewrites.append(Rewrite(kind, call.subcommand, cwd, call.args))

    def _found(self, args: Sequence[str], cwd: str) -> list[Victim]:
        """At least what `find` would match."""
        args = [word for word in args if word not in ("-H", "-L", "-P")]
        tests = next((n for n, word in enumerate(args) if word[:1] in "-(!"), len(args))
        end = next((n for n, word in enumerate(args) if word in FIND_RUNS), len(args))
        words = args[tests:end]
        if "-empty" in words:
            return []
        named = tuple(
            words[n + 1]
            for n, word in enumerate(words[:-1])
            if word == "-name" and words[n - 1 : n] not in (["!"], ["-not"])
        )
        named = named if len(named) > words.count("-o") else ()
        return [Victim(path, named=named) for path in self._paths(args[:tests] or ["."], cwd)]

    def _move(self, sources: Sequence[str], to: str, cwd: str) -> None:
        """So that removing the new name counts against what is now under the old one."""
        to = os.path.realpath(os.path.join(cwd, to))
        for path in list(self._paths(sources, cwd)):
            new = os.path.join(to, os.path.basename(path)) if os.path.isdir(to) else to
            self._moved.append((new, path))

    def _hit(self, paths: Iterator[str]) -> None:
        self.victims += map(Victim, paths)

    def _paths(self, words: Sequence[str], cwd: str) -> Iterator[str]:
        """Those that exist. A link stands for itself, unless a slash follows it."""
        for word in filter(None, words):
            folder, name = os.path.split(os.path.join(cwd, word))
            path = os.path.normpath(os.path.join(os.path.realpath(folder), name))
            if os.path.lexists(path):
                yield path
            yield from (old for new, old in self._moved if within(new, path))

    def _all(self, words: Sequence[str], part: Part, cwd: str) -> list[str]:
        return [each for word in words for each in self._words(word, part, cwd) or ()]

    def _words(self, word: str, part: Part, cwd: str) -> list[str] | None:
        """What the shell would make of a word, or None if only running it would tell."""
        if word not in part.expanding:
            return [word]
        if (patterns := self._expand(word, cwd)) is None:
            return None
        return [path for each in patterns for path in glob.glob(each, root_dir=cwd) or [each]]

    def _expand(self, word: str, cwd: str) -> list[str] | None:
        word = re.sub(r"\$\(mktemp\b[^()]*\)|`mktemp\b[^`]*`", _NOWHERE, word)
        word = re.sub(r"\$\(pwd\)|`pwd`|\$PWD\b|\$\{PWD\}", lambda _: cwd, word)
        pending, done = [re.sub(r"""\\(.)|["']""", r"\1", os.path.expanduser(word))], list[str]()
        for _ in range(_MAX_WORDS):
            if not pending:
                return done
            word = pending.pop()
            if found := _VARIABLE.search(word):
                name = found[1] or found[2]
                # One that nothing sets is empty, which is how `rm -rf "$DIR"/*` goes wrong.
                values = self._values.get(name, None if name.isdigit() else [os.getenv(name, "")])
                if values == [""] and found[3]:
                    values = [found[4]] if found[3] == "-" else []
            elif found := re.search(r"\$\(dirname (?:-- )?([^$()`]+)\)", word):
                values = [os.path.dirname(found[1]) or "."]
            elif "$" in word or "`" in word:
                values = None
            elif found := re.search(r"\{([^{}]*,[^{}]*)\}", word):
                values = found[1].split(",")
            else:
                done.append(word)
                continue
            if values is None or found is None:
                return None
            pending += [word[: found.start()] + value + word[found.end() :] for value in values]
        return None


def _read(path: str) -> bytes | None:
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return None
    with open(path, "rb") as file:
        return file.read(_MAX_SCRIPT)


def _alias(name: str, settings: Sequence[str], cwd: str) -> str:
    for setting in settings:
        if setting.startswith(f"alias.{name}="):
            return setting.partition("=")[2]
    if name in _EVERYDAY:  # an alias cannot hide git's own, and looking is slow
        return ""
    from replaybox.hooks.history import setting_of

    return setting_of(f"alias.{name}", cwd)


def _removed(given: Arguments, cwd: str) -> Sequence[str]:
    whole = given.has("-r -R --recursive")
    return [w for w in given.operands if whole or not os.path.isdir(os.path.join(cwd, w))]


def _replaced(given: Arguments, cwd: str) -> Sequence[str]:
    """The files that a copy or a move lands on."""
    words = [*given.operands, *given.values("-t --target-directory")]
    if len(words) < 2 or given.has("-n --no-clobber -i -b --backup --dry-run"):
        return []
    *sources, to = words
    if any(name.startswith("--delete") for name, _ in given.options):
        return [os.path.join(to, os.path.basename(source)) for source in sources]
    into = os.path.isdir(os.path.join(cwd, to))
    targets = [os.path.join(to, os.path.basename(w)) for w in sources] if into else [to]
    return [w for w in targets if os.path.isfile(os.path.join(cwd, w))]


# For each program, its options that take a value, and the words that name its victims.
_VICTIMS: dict[str, tuple[str, Callable[[Arguments, str], Sequence[str]]]] = {
    **dict.fromkeys(_REMOVERS, ("", lambda given, _: given.operands)),
    "rm": ("", _removed),
    "truncate": ("-s --size -r --reference", lambda given, _: given.operands),
    "tee": ("", lambda given, cwd: () if given.has("-a --append") else _removed(given, cwd)),
    "dd": ("", lambda given, _: [w[3:] for w in given.operands if w.startswith("of=")]),
    "cp": ("-t --target-directory", _replaced),
    "mv": ("-t --target-directory", _replaced),
    "rsync": ("-e --exclude --include --filter -f", _replaced),
}
