"""Flags what a step that was not reproduced could have changed."""

import posixpath
import re
import shlex
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache

from msgspec.structs import replace

from replaybox.core.text import one_line
from replaybox.logs.events import Bash, View
from replaybox.replay.files.ledger import conversation
from replaybox.replay.files.record import Aspect, Doubt, NotHeld
from replaybox.replay.state.attempt import BashStep
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.footprint import Footprint, footprint, script_footprints
from replaybox.shell.programs import FORMAT_WORDS, INTERPRETERS, WRITE_WORDS
from replaybox.shell.words import names

_MAX_SOURCE = 1 << 20
_NOTICED_WITHIN = 200  # events
_MAX_WATCHED = 50  # past some such number the client forgets files
_WRITES = re.compile(
    r"""open\([^\n]*['"][wax>]>?[b+t]*['"]|\.write_?(text|bytes|file)|(write|append|copy)File"""
    r"|createWriteStream|\.(to_csv|to_json|to_excel|to_parquet|save|savefig|dump)\(|\bshutil\."
    r"|\b(unlink|rename|rmtree|rm|rmdir)(Sync)?\(|os\.(remove|replace|system)|subprocess"
    r"|child_process|inplace|File\.write|sqlite3|WriteFile|os\.Create",
    re.IGNORECASE,
)
_WALKS = re.compile(r"glob|walk|readdir|listdir|iterdir", re.IGNORECASE)
_LITERAL = re.compile(r"""['"`]([\w./ -]+\.\w{1,8})['"`]""")
_NAME = r"""['"]([\w./-]+)['"]"""
_TARGET = re.compile(
    rf"""open\({_NAME}, *['"][wax]|Path\({_NAME}\)\.write_"""
    rf"|(?:writeFile(?:Sync)?|\.to_csv|\.to_json|\.savefig|\.save)\({_NAME}"
)
_SUFFIX = re.compile(r"""(\.[a-z]{1,5})['"`]""")
_IMPORT = re.compile(r"""(?:from |import |require\()['"][^'"\n]+['"]""")
_SHELL_SCRIPT = re.compile(r"#!\S*(/| +)(env +)?(ba|z)?sh\b")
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


def of_call(context: ReplayContext, argv: Sequence[str], cwd: str, command: str) -> list[Footprint]:
    """A call's footprint, narrowed by reading the code that it runs where that is at hand."""
    found = footprint(argv, cwd, root=context.state.root)
    program = posixpath.basename(argv[0]).rstrip("0123456789.")
    script = sources(context, [argv], cwd)
    if found.paths[:1] != (cwd,) or found.suffixes or argv[0] == "make":
        return [found]
    named = Footprint(found.paths[1:])
    if program in _EDITORS:
        return [Footprint(tuple(posixpath.join(cwd, word) for word in argv[1:]))]
    if script and (program in _SHELLS or _SHELL_SCRIPT.match(script)):
        return script_footprints(script, cwd, root=context.state.root)
    inline = len(argv) == 1 or bool({"-", "-c", "-e", "--eval"}.intersection(argv[1:3]))
    if script or (inline and program in INTERPRETERS and program not in _SHELLS):
        targets = map("".join, _TARGET.findall(script or command))
        made = tuple(posixpath.normpath(posixpath.join(cwd, name)) for name in targets)
        return [_of_code(script or command, argv, cwd, named) or found, Footprint(creates=made)]
    # The script is not at hand, so only its name can tell.
    words = set(re.findall(r"[a-z]+", " ".join(map(posixpath.basename, argv)).lower()))
    harmless = words & _ONLY_RUNS and not words & (FORMAT_WORDS | WRITE_WORDS)
    if harmless or program in ("source", "."):
        return [replace(named, known=False, program=one_line(" ".join(argv[:2]), 60))]
    return [found]


def _of_code(code: str, argv: Sequence[str], cwd: str, named: Footprint) -> Footprint | None:
    """What a program with this source may write; None if it could be anything."""
    if not _WRITES.search(code):
        return named
    code = _IMPORT.sub("", code)
    if _WALKS.search(code):
        suffixes = tuple(sorted(set(_SUFFIX.findall(code))))
        return Footprint((cwd,), suffixes) if suffixes else None
    words = [*_LITERAL.findall(code), *(w for w in argv[2:] if re.fullmatch(r"[\w./-]+", w))]
    return Footprint(tuple(f"{cwd}/*{posixpath.basename(w)}" for w in words)) if words else None


def _footprints(command: str, cwd: str, root: str) -> Sequence[Footprint]:
    return (_cached if len(command) < 1000 else script_footprints)(command, cwd, root=root)


_cached = lru_cache(maxsize=4096)(script_footprints)  # the same few commands recur all day


def of_command(context: ReplayContext, step: BashStep) -> list[Footprint]:
    """The footprints of a whole command that did not run."""
    command, cwd, script = step.text, step.event.cwd, step.script
    whole = list(_footprints(command, cwd, context.state.root))
    programs = [p for p in script.parts if p.program.rstrip("0123456789.") in INTERPRETERS]
    if len(programs) != 1 or programs[0].cwd != "" or not script.understood:
        return whole
    plain = footprint(programs[0].argv, cwd, root=context.state.root)
    if plain not in whole:
        return whole
    whole.remove(plain)
    return whole + of_call(context, programs[0].argv, cwd, command)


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


def _known_files(context: ReplayContext) -> Iterable[str]:
    return dict.fromkeys([*context.space.files(context.state.root), *context.ledger.records])


def flag(
    context: ReplayContext,
    prints: Iterable[Footprint],
    doubt: Doubt,
    cwd: str,
    *,
    succeeded: bool,
    spared: Container[str] = (),
) -> None:
    """Put the doubt on each file that the footprints cover, and list what they create."""
    ledger = context.ledger
    for one in prints:
        if not one.known and one.program and not one.paths and context.inside(cwd):
            events = context.state.standins.assumed.setdefault(one.program, [])
            events += [] if doubt.event in events[-1:] else [doubt.event]
        about = replace(doubt, about=_ABOUT[one.about])
        for path in _known_files(context) if one.paths else ():
            if path not in spared and one.covers(path):
                ledger.doubt(path, about)
        if not succeeded:
            continue
        for path in one.creates:
            if context.space.kind(path) in (None, "dir") and context.inside(path):
                if not context.is_disposable(path):
                    ledger.tell(path, NotHeld(about))
                    folder = "." not in posixpath.basename(path)
                    context.state.files.predates_logs |= folder or not doubt.program
        if one.restores and context.inside(cwd):
            enter = "" if cwd == context.state.root else f"cd {shlex.quote(context.name(cwd))} && "
            reason = f"event {doubt.event} could not run in the sandbox"
            context.state.standins.restores.setdefault(enter + one.restores, reason)
