"""Flags what a step that was not reproduced could have changed."""

import posixpath
import re
import shlex
from collections.abc import Container, Iterable, Sequence
from functools import lru_cache

from replaybox.logs.events import Bash, View
from replaybox.replay.files.ledger import conversation, disposable
from replaybox.replay.state.checkpoint import Doubt
from replaybox.replay.state.context import Scene
from replaybox.shell.footprint import Footprint, footprint, script_footprints
from replaybox.shell.programs import FORMAT_WORDS, INTERPRETERS, WRITE_WORDS
from replaybox.shell.syntax import Script, parse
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
_EDITORS = ("ed", "ex", "vim")
_SHELLS = ("bash", "sh", "zsh", "dash", "source", ".", "eval")


def sources(scene: Scene, argvs: Iterable[Sequence[str]], cwd: str) -> str:
    """The text of the scripts that these calls run."""
    texts = []
    for argv in argvs:
        runs = posixpath.basename(argv[0]).rstrip("0123456789.") in INTERPRETERS
        words = argv[1:4] if runs else ["Makefile"] if argv[0] == "make" else argv[:1]
        for word in words:
            path = scene.space.resolve(posixpath.normpath(posixpath.join(cwd, word)))
            if (entry := scene.space.entry(path)) and entry.size < _MAX_SOURCE:
                texts.append((scene.space.read(path) or b"").decode(errors="replace"))
    return "\n".join(texts)


def of_call(scene: Scene, argv: Sequence[str], cwd: str, command: str) -> list[Footprint]:
    """A call's footprint, narrowed by reading the code that it runs where that is at hand."""
    found = footprint(argv, cwd, root=scene.state.root)
    program = posixpath.basename(argv[0]).rstrip("0123456789.")
    script = sources(scene, [argv], cwd)
    if found.paths[:1] != (cwd,) or found.suffixes or argv[0] == "make":
        return [found]
    named = Footprint(found.paths[1:])
    if program in _EDITORS:
        return [Footprint(tuple(posixpath.join(cwd, word) for word in argv[1:]))]
    if script and (program in _SHELLS or _SHELL_SCRIPT.match(script)):
        return script_footprints(script, cwd, root=scene.state.root)
    inline = len(argv) == 1 or bool({"-", "-c", "-e", "--eval"}.intersection(argv[1:3]))
    if script or (inline and program in INTERPRETERS and program not in _SHELLS):
        targets = map("".join, _TARGET.findall(script or command))
        made = tuple(posixpath.normpath(posixpath.join(cwd, name)) for name in targets)
        return [_of_code(script or command, argv, cwd, named) or found, Footprint(creates=made)]
    # The script is not at hand, so only its name can tell.
    words = set(re.findall(r"[a-z]+", " ".join(map(posixpath.basename, argv)).lower()))
    harmless = words & _ONLY_RUNS and not words & (FORMAT_WORDS | WRITE_WORDS)
    return [named if harmless or program in ("source", ".") else found]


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


def of_command(scene: Scene, command: str, cwd: str) -> list[Footprint]:
    """The footprints of a whole command that did not run."""
    script = parse(command)
    whole = list(_footprints(command, cwd, scene.state.root))
    programs = [p for p in script.parts if p.program.rstrip("0123456789.") in INTERPRETERS]
    if len(programs) != 1 or programs[0].cwd != "" or not script.understood:
        return whole
    plain = footprint(programs[0].argv, cwd, root=scene.state.root)
    if plain not in whole:
        return whole
    whole.remove(plain)
    return whole + of_call(scene, programs[0].argv, cwd, command)


def of_copies(scene: Scene, event: Bash, script: Script) -> list[Footprint]:
    """The files that moving or copying a whole folder would have made."""
    prints = []
    for part in script.parts:
        argv = part.argv[1:] if part.program == "git" else part.argv
        words = [word for word in argv[1:] if not word.startswith("-")]
        if argv[:1] in (("mv",), ("cp",)) and len(words) == 2:
            base = posixpath.join(event.cwd, part.cwd or "")
            old, new = (posixpath.normpath(posixpath.join(base, word)) for word in words)
            if scene.space.kind(old) == "dir":
                new += f"/{posixpath.basename(old)}" * (scene.space.kind(new) == "dir")
                prints.append(
                    Footprint(creates=tuple(new + p[len(old) :] for p in scene.space.files(old)))
                )
    return prints


def unnoticed(scene: Scene, index: int, event: Bash) -> set[str]:
    """Files that the client would have reported, had this command rewritten them."""
    if not event.watch or event.background:
        return set()
    own = conversation(event)
    watched = {p for p, n in scene.state.notes.items() if (n.by, n.watch) == (own, event.watch)}
    for later in range(index + 1, min(index + _NOTICED_WITHIN, len(scene.timeline))):
        other = scene.timeline[later]
        if isinstance(other, View) and other.origin == "notice":
            watched.discard(other.path)
        elif conversation(other) == own and other.time > event.ended and other.watch == event.watch:
            return watched if len(watched) <= _MAX_WATCHED else set()
    return set()


def flag(
    scene: Scene,
    prints: Iterable[Footprint],
    doubt: Doubt,
    cwd: str,
    *,
    succeeded: bool,
    spared: Container[str] = (),
) -> None:
    for one in prints:
        if one.paths:
            for path in [*scene.space.files(scene.state.root), *scene.state.notes]:
                note = scene.state.notes.get(path)
                if (note is None or note.doubt is not doubt) and one.covers(path):
                    if path not in spared:
                        scene.ledger.doubt(path, doubt)
        if not succeeded:
            continue
        for path in one.creates:
            if scene.space.kind(path) in (None, "dir") and not disposable(scene.name(path)):
                if scene.inside(path):
                    scene.ledger.lacks(path, doubt)
                    scene.state.inherited |= "." not in posixpath.basename(path)
        if one.restores and scene.inside(cwd):
            enter = "" if cwd == scene.state.root else f"cd {shlex.quote(scene.name(cwd))} && "
            reason = f"event {doubt.event} could not run in the sandbox"
            scene.state.restores.setdefault(enter + one.restores, reason)
