"""Flags what a step that was not reproduced could have changed."""

import posixpath
import re
import shlex
from collections.abc import Collection, Container, Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.core.text import one_line
from replaybox.logs.events import Bash, View
from replaybox.replay.bash import formatting, printed_writes
from replaybox.replay.bash.printed_writes import Logged
from replaybox.replay.files.ledger import conversation
from replaybox.replay.files.record import Aspect, Doubt, NotHeld
from replaybox.replay.state.attempt import BashStep
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.fetchable import runs_whole
from replaybox.shell.footprint import Footprint, footprint, script_footprints
from replaybox.shell.places import Formatting, Site
from replaybox.shell.programs import FORMAT_WORDS, INTERPRETERS, SCRIPT_SUFFIXES, WRITE_WORDS
from replaybox.shell.source_code import made_by_code, written_by_cmdlets, written_by_code
from replaybox.shell.tasks import Task, announced_task, find_task
from replaybox.shell.unknown import named_files, rewrites
from replaybox.shell.words import names, peel, split

_MAX_SOURCE = 1 << 20
_NOTICED_WITHIN = 200  # events
_MAX_WATCHED = 50  # past some such number the client forgets files
_MAX_NESTING = 5  # of scripts and tasks
_SHELL_SCRIPT = regex(r"#!\S*(/| +)(env +)?(ba|z)?sh\b")
_ONLY_RUNS = names("""
    test tests spec check lint verify validate bench benchmark demo example run start serve server
    app main cli index dev status health
""")
_ABOUT = {
    "text": Aspect.TEXT,
    "encoding": Aspect.ENCODING,
    "mode": Aspect.MODE,
    "all": Aspect.TEXT | Aspect.MODE,
}
_RUNNERS = ("bun", "deno", "npx", "bunx", "pnpm", "yarn", "uv", "poetry", "pipenv", "pdm")
_EDITORS = ("ed", "ex", "vim")
_SHELLS = ("bash", "sh", "zsh", "dash", "source", ".", "eval")


def sources(context: ReplayContext, argvs: Iterable[Sequence[str]], cwd: str) -> str:
    """The text of the scripts that these calls run."""
    texts = []
    for argv in argvs:
        runs = posixpath.basename(argv[0]).rstrip("0123456789.") in INTERPRETERS
        words = argv[1:4] if runs else ["Makefile"] if argv[0] == "make" else argv[:1]
        for word in words:
            path = context.space.resolve(posixpath.normpath(posixpath.join(cwd, word)))
            if (entry := context.space.entry(path)) and entry.size < _MAX_SOURCE:
                texts.append((context.space.read(path) or b"").decode(errors="replace"))
    return "\n".join(texts)


def of_call(
    context: ReplayContext, argv: Sequence[str], cwd: str, command: str, output: str = ""
) -> list[Footprint]:
    """A call's footprints, narrowed by the code that it runs and by its command's `output`."""
    return _Reader(context, Logged(command, output)).of_call(argv, cwd, command)


def of_command(context: ReplayContext, step: BashStep) -> list[Footprint]:
    """The footprints of a whole command that did not run."""
    log = Logged(step.event.command, step.event.output)
    return _Reader(context, log).of_text(step.text, step.event.cwd)


class _Reader(NamedTuple):
    context: ReplayContext
    log: Logged
    depth: int = 0

    def of_text(self, text: str, cwd: str) -> list[Footprint]:
        inner = self._replace(depth=self.depth + 1)
        judge = inner.of_call if self.depth < _MAX_NESTING else None
        return script_footprints(text, cwd, root=self.context.state.root, judge=judge)

    def of_call(self, argv: Sequence[str], cwd: str, command: str) -> list[Footprint]:
        context = self.context
        if printed_writes.never_started(argv[0], self.log):
            return []
        found = footprint(argv, cwd, root=context.state.root)
        if (peeled := peel(argv)).argv and not peeled.directories:
            argv = peeled.argv
        if tuple(argv[:2]) == ("git", "pull"):
            return printed_writes.pulled(context, self.log, cwd, [found])
        if task := self._task(argv, cwd):
            return self.of_text(task.command, task.cwd)
        if found.paths[:1] != (cwd,) or found.suffixes or found.known:
            return [found]
        return self._of_script(argv, cwd, command, found)

    def _task(self, argv: Sequence[str], cwd: str) -> Task | None:
        held = find_task(argv, cwd, self.context.space.read)
        if held or self.depth > 1:
            return held
        return announced_task(argv, cwd, self.log.command, self.log.output)

    def _of_script(
        self, argv: Sequence[str], cwd: str, command: str, found: Footprint
    ) -> list[Footprint]:
        if argv[0] in _RUNNERS:
            argv = _past_runner(argv)
        program = posixpath.basename(argv[0]).rstrip("0123456789.")
        if runs_whole(argv) == "pwsh":
            files = [word.replace("\\", "/") for word in argv if word.lower().endswith(".ps1")]
            code = sources(self.context, [(word,) for word in files], cwd) if files else command
            assumed = Footprint(known=False, program=posixpath.basename((files or argv)[0]))
            return [
                written_by_cmdlets(f"{code}\n{' '.join(argv[1:])}" if files else code, cwd)
                or assumed
            ]
        if program in INTERPRETERS:
            # Later operands are the script's data, which must not be taken for its source.
            operands = split(argv[1:], "-r --require --import --loader -W -X", stop=True).operands
            first, args = operands[:1], operands[1:]
            script = sources(self.context, [(argv[0], *first)], cwd)
        else:
            script, args = sources(self.context, [argv], cwd), tuple(argv[1:])
        named = Footprint(found.paths[1:])
        if program in _EDITORS:
            return [Footprint(tuple(posixpath.join(cwd, word) for word in argv[1:]))]
        if script and (program in _SHELLS or _SHELL_SCRIPT.match(script)):
            return self.of_text(script, cwd)
        inline = len(argv) == 1 or bool({"-", "-c", "-e", "--eval"}.intersection(argv[1:3]))
        if script or (inline and program in INTERPRETERS and program not in _SHELLS):
            code = script or command
            written = written_by_code(code, args, cwd, named)
            return [written or found, Footprint(creates=made_by_code(code, cwd))]
        # The script is not at hand, so only its words can tell.
        if rewrites(argv[1:]):
            files = named_files(args)
            return [Footprint(Site(cwd).paths(files)) if files else found]
        words = set(re.findall(r"[a-z]+", " ".join(map(posixpath.basename, argv)).lower()))
        harmless = words & _ONLY_RUNS and not words & (FORMAT_WORDS | WRITE_WORDS)
        if harmless or program in ("source", "."):
            return [replace(named, known=False, program=one_line(" ".join(argv[:2]), 60))]
        return [found]


def _past_runner(argv: Sequence[str]) -> Sequence[str]:
    """`npx tsx a.ts` and `bun run a.ts` run a script as `node a.ts` does."""
    for at, word in enumerate(argv):
        if word.rstrip("0123456789.") in INTERPRETERS:
            return argv[at:]
        if word.endswith(SCRIPT_SUFFIXES) or word == "-e":
            return ("node", *argv[at:])
    return argv


def of_copies(context: ReplayContext, step: BashStep) -> list[Footprint]:
    """The files that moving or copying a whole folder would have made."""
    prints = []
    for part in step.script.parts:
        argv = part.argv[1:] if part.program == "git" else part.argv
        words = [word for word in argv[1:] if not word.startswith("-")]
        if argv[:1] in (("mv",), ("cp",)) and len(words) == 2:
            base = posixpath.join(step.event.cwd, part.cwd or "")
            old, new = (posixpath.normpath(posixpath.join(base, word)) for word in words)
            if context.space.kind(old) == "dir":
                new += f"/{posixpath.basename(old)}" if context.space.kind(new) == "dir" else ""
                prints.append(
                    Footprint(creates=tuple(new + p[len(old) :] for p in context.space.files(old)))
                )
    return prints


def unnoticed(context: ReplayContext, index: int, event: Bash) -> set[str]:
    """Files that the client would have reported, had this command rewritten them."""
    if not event.watch or event.background:
        return set()
    own = conversation(event)
    watched = {
        p for p, n in context.ledger.records.items() if (n.by, n.watch) == (own, event.watch)
    }
    for later in range(index + 1, min(index + _NOTICED_WITHIN, len(context.timeline))):
        other = context.timeline[later]
        if isinstance(other, View) and other.origin == "notice":
            watched.discard(other.path)
        elif conversation(other) == own and other.time > event.ended and other.watch == event.watch:
            return watched if len(watched) <= _MAX_WATCHED else set()
    return set()


def flag(
    context: ReplayContext,
    prints: Iterable[Footprint],
    doubt: Doubt,
    cwd: str,
    *,
    succeeded: bool,
    spared: Collection[str] = (),
) -> None:
    """Put the doubt on each file that the footprints cover, and list what they create."""
    prints = list(prints)
    flag_writes(context, prints, doubt, cwd, succeeded=succeeded, spared=spared)
    found = [one.formats for one in prints if one.formats]
    runs = [(run, replace(doubt, program=run.tool.split()[0])) for run in found]
    flag_formatters(context, runs, spared)


def flag_formatters(
    context: ReplayContext, runs: Sequence[tuple[Formatting, Doubt]], spared: Collection[str]
) -> None:
    """Take all of a command's formatters at once, since they share its output."""
    if runs:
        index = runs[0][1].event
        event = context.event(index)
        unchanged = unnoticed(context, index, event) if isinstance(event, Bash) else set()
        formatting.enter(context, runs, event, {*spared, *unchanged})


def flag_writes(
    context: ReplayContext,
    prints: Iterable[Footprint],
    doubt: Doubt,
    cwd: str,
    *,
    succeeded: bool,
    spared: Container[str] = (),
) -> None:
    """`flag`, without the files that formatters rewrite."""
    ledger = context.ledger
    for one in prints:
        if not one.known and one.program and not one.paths and context.inside(cwd):
            events = context.state.standins.assumed.setdefault(one.program, [])
            events += [] if doubt.event in events[-1:] else [doubt.event]
            ledger.unverify()
        about = replace(doubt, about=_ABOUT[one.about])
        if run := one.formats:
            own = set(run.paths if run.fixes else ())
            one = replace(one, paths=tuple(path for path in one.paths if path not in own))
        if one.paths:
            for path in context.known_files().covered(one):
                if path not in spared:
                    ledger.doubt(path, about)
                    formatting.unmark(context, path)
        if not succeeded:
            continue
        for path in one.creates:
            if context.space.kind(path) in (None, "dir") and context.inside(path):
                if not context.is_disposable(path):
                    ledger.tell(path, NotHeld(about))
                    folder = "." not in posixpath.basename(path)
                    context.state.files.predates_logs |= folder or not doubt.program
        if one.scaffold and any(map(context.inside, one.paths)):
            context.state.standins.scaffolds[one.scaffold] = doubt.event
        if one.restores and context.inside(place := one.folder or cwd):
            name, restores = context.name(place), context.state.standins.restores
            command = ("" if name == "." else f"cd {shlex.quote(f'./{name}')} && ") + one.restores
            restores.pop(command, None)  # its last run decides its place in the order
            restores[command] = doubt.event
