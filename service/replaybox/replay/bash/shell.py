"""Runs one logged command once, in the surroundings that it had."""

import json
import posixpath
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from replaybox.core.execution import SCRATCH, STANDINS, Command, Outcome
from replaybox.core.objects import text_of
from replaybox.core.tree import Entry, Tree
from replaybox.git.output import diffstat
from replaybox.logs.events import Bash, Status
from replaybox.replay.commits.identities import identities, split_identity, zones
from replaybox.replay.commits.proof import zone_text
from replaybox.replay.files.workspace import same
from replaybox.replay.state.context import Scene
from replaybox.shell.syntax import Script
from replaybox.shell.words import names

PRIVATE = "/tmp/.replaybox"
PLACEHOLDER = "replaybox-placeholder-5c1e"
_GIT_CONFIG = f"{PRIVATE}/gitconfig"
_NOISE = "replaybox-noise"
_REFUSED = re.compile(r"^fatal: pathspec '([^\n\0]{1,999})' ", re.M)
_PLAIN_NAME = re.compile(r"[\w./+@-]+")
_VARIABLE = re.compile(r"\$\{?([A-Z][A-Z0-9_]+)")
_SET_HERE = names("""
    HOME PATH PWD OLDPWD USER LANG TZ IFS RANDOM SECONDS LINENO PIPESTATUS BASH_SOURCE
    BASH_REMATCH OPTARG OPTIND REPLY TMPDIR
""")


@dataclass(frozen=True)
class Tactics:
    """How one attempt differs from plainly running the command."""

    failing: frozenset[str] = frozenset()  # stand-in calls and git subcommands that must fail
    status: int = 1
    soft: frozenset[str] = frozenset()  # programs whose failure a stand-in covers
    lenient: bool = False  # git goes on past missing paths
    folders: frozenset[str] = frozenset()
    placeholders: tuple[str, ...] = ()  # files that existed, of unknown content
    inputs: Mapping[str, Entry | None] = field(default_factory=dict)
    other_shell: bool = False
    perturbed: bool = False  # vary all that the logs do not fix, to see what depends on it


@dataclass(frozen=True)
class Call:
    """A note that a stand-in left."""

    kind: str  # absent, failed, script, unadded or placeholder
    cwd: str
    sink: str  # where its output went, if not to the command's own
    argv: tuple[str, ...]

    @property
    def key(self) -> str:
        return " ".join(self.argv)


@dataclass(frozen=True)
class Attempt:
    tactics: Tactics
    identity: str
    outcome: Outcome
    before: Tree  # with the tactics' inputs, without their placeholders
    after: Tree

    @cached_property
    def output(self) -> str:
        return self.outcome.output.decode(errors="replace")

    @cached_property
    def notes(self) -> list[Call]:
        rows = (row.split("\x1f") for row in text_of(self.outcome.notes).split("\x1e"))
        return [Call(row[0], row[1], row[2], tuple(row[3:])) for row in rows if len(row) > 3]

    @cached_property
    def standins(self) -> list[Call]:
        return [call for call in self.notes if call.kind in ("absent", "failed")]

    @cached_property
    def changed(self) -> list[str]:
        """Working files and links that differ afterwards."""
        return sorted(
            path
            for path in {*self.outcome.changes, *self.tactics.placeholders}
            if "/.git/" not in path + "/"
            and not path.startswith(PRIVATE)
            and not same(old := self.before.get(path), new := self.after.get(path))
            and any(entry and entry.kind != "dir" for entry in (old, new))
        )


def outside_variables(command: str) -> set[str]:
    """Variables that a command reads but does not set, and so had from the user's environment."""
    names = set(_VARIABLE.findall(command)) - _SET_HERE
    return {name for name in names if not re.search(rf"\b{name}(=| in\b)", command)}


def run_tool(scene: Scene, cwd: str, script: str, *words: str) -> Outcome:
    """Run the replay's own shell script, with the real git."""
    env = {"GIT_CONFIG_SYSTEM": f"{STANDINS}/gitconfig"}
    return scene.space.run(Command(("/bin/sh", "-ec", script, "sh", *words), cwd, 600, env))


class Shell:
    """One command of the log, ready to be attempted from the present tree."""

    def __init__(
        self, scene: Scene, event: Bash, text: str, script: Script, ids: Mapping[str, str]
    ) -> None:
        self._scene, self._event, self._script, self._ids = scene, event, script, ids
        self._text = _for_posix(text) if scene.timeline.machine.platform == "windows" else text
        self._identity = identities(scene)[0]
        self._zone = zones(scene, event.time)[0]
        self._configure_git()
        self.start = scene.space.snapshot()
        self._used = False

    def attempt(self, tactics: Tactics) -> Attempt:
        space = self._scene.space
        if self._used:
            space.restore(self.start)
        self._used = True
        for folder in (self._event.cwd, *tactics.folders):
            space.make_folder(space.resolve(folder))
        for path, entry in tactics.inputs.items():
            space.place(path, entry)
        before = space.snapshot()
        for number, path in enumerate(tactics.placeholders):
            space.write(path, f"{PLACEHOLDER} {number}\n".encode())
        outcome = space.run(self._command(tactics))
        return Attempt(tactics, self._identity, outcome, before, space.snapshot())

    def _command(self, tactics: Tactics) -> Command:
        scene, event = self._scene, self._event
        machine = scene.timeline.machine
        zone = self._zone + 60 * (tactics.perturbed and scene.state.zone is None)
        date = f"{int(event.ended)} {zone_text(self._zone)}"
        folders = [f"{STANDINS}/bsd"] * (machine.platform == "darwin")
        folders += [f"{STANDINS}/bin", "/usr/local/bin:/usr/bin:/bin", f"{SCRATCH}/stubs"]
        jobs = re.search(r"(?<![&>|])&(?![&>])", self._text) is not None
        interrupted = event.status is Status.INTERRUPTED
        lenient = "empty" if event.commit or "] " in event.output else "yes"
        env = {
            "PATH": ":".join(folders),
            # Only the encoding matters, and loading all of a locale slows every process.
            "LANG": "C",
            "LC_CTYPE": "C.UTF-8",
            "USER": posixpath.basename(machine.home),
            "TZ": f"<{zone_text(zone)}>{zone_text(-zone)[:3]}:{abs(zone) % 60:02}",
            "BASH_ENV": f"{STANDINS}/handlers.sh",
            "GIT_CONFIG_SYSTEM": f"{STANDINS}/gitconfig",
            "GIT_CONFIG_GLOBAL": _GIT_CONFIG,
            "GIT_AUTHOR_DATE": date,
            "GIT_COMMITTER_DATE": date,
            "GIT_EDITOR": "true",
            "PYTHONDONTWRITEBYTECODE": "1",
            "REPLAYBOX_STUBS": " ".join(scene.state.stubs),
            "REPLAYBOX_SOFT": " ".join(sorted(filter(_PLAIN_NAME.fullmatch, tactics.soft))),
            "REPLAYBOX_FAIL": "".join(f"\x1e{key}\x1e" for key in sorted(tactics.failing)),
            "REPLAYBOX_STATUS": str(tactics.status),
            "REPLAYBOX_IDS": " ".join(f"{old}={new}" for old, new in sorted(self._ids.items())),
            "REPLAYBOX_LENIENT": lenient * tactics.lenient,
            "REPLAYBOX_REFUSED": "\n".join(_REFUSED.findall(event.output)[:20]) * tactics.lenient,
            "REPLAYBOX_PULLED": "\n".join(diffstat(event.output) if "pull" in self._text else ()),
            "REPLAYBOX_PLACEHOLDER": PLACEHOLDER * bool(tactics.placeholders),
            "REPLAYBOX_NOISE": _NOISE * tactics.perturbed,
            "REPLAYBOX_JOBS": "yes" * jobs,
            "REPLAYBOX_TOOK_MS": str(round(1000 * (event.ended - event.time))),
            "REPLAYBOX_STOPPED_AFTER": str(event.ended - event.time) * interrupted,
        }
        if machine.platform == "windows":
            env |= {"GIT_CONFIG_PARAMETERS": "'core.filemode=false'"}
        if tactics.perturbed:
            env |= dict.fromkeys(outside_variables(self._text), _NOISE)
        shell = "zsh" if (machine.shell == "zsh") != tactics.other_shell else "bash"
        return Command(
            (f"/bin/{shell}", "-c", self._prelude(shell, tactics), shell),
            event.cwd,
            self._seconds(),
            env,
            stdin=self._text.encode(),
            clock=event.ended if tactics.perturbed else event.time,
            grace=2.0 * jobs,
        )

    def _prelude(self, shell: str, tactics: Tactics) -> str:
        steps = [f". {STANDINS}/launch.sh"]
        if shell == "zsh":
            steps.append(f". {STANDINS}/handlers.sh")
        if self._scene.space.rewritten and "git" in self._text:
            self._scene.space.rewritten = False
            steps.append("/usr/bin/git update-index -q --refresh >/dev/null 2>&1")
        # The handler for missing programs is not asked about paths, but a function may be one.
        for word in sorted({part.argv[0] for part in self._script.parts if part.argv}):
            if "/" in word and _PLAIN_NAME.fullmatch(word):
                steps.append(f'{word}() {{ {STANDINS}/by-path {word} "$@"; }}')
        if any(part.argv[:1] == (".",) for part in self._script.parts):
            steps.append('.() { source "$@"; }')
        if tactics.perturbed:
            steps += [f"{name}() {{ echo {_NOISE}; }}" for name in ("whoami", "hostname", "uname")]
        steps += ['replaybox_command="$(</dev/stdin)"', "exec </dev/null"]
        return "\n".join([*steps, 'eval "$replaybox_command"'])

    def _seconds(self) -> float:
        event = self._event
        took = event.ended - event.time
        if event.status is Status.INTERRUPTED:
            return min(took, 10.0) + 1
        return 15.0 if event.background else min(20 + 4 * took, 600.0)

    def _configure_git(self) -> None:
        """Write the user's likely git config. What logged commands added to it is kept."""
        space, clues = self._scene.space, self._scene.clues
        name, email = split_identity(self._identity)
        settings = {
            "user": {"name": name, "email": email},
            "init": {"defaultBranch": clues.default_branch or "main"},
            "core": {"autocrlf": str(clues.autocrlf).lower()},
        }
        text = "".join(
            f"[{section}]\n{key} = {json.dumps(value, ensure_ascii=False)}\n"
            for section, values in settings.items()
            for key, value in values.items()
        )
        if space.read(f"{PRIVATE}/inferred") != text.encode():
            space.write(f"{PRIVATE}/inferred", text.encode())
        if space.kind(_GIT_CONFIG) is None:
            space.write(_GIT_CONFIG, b"[include]\npath = inferred\n")


def _for_posix(command: str) -> str:
    """Respell the drive paths in a Windows command, leaving the text of heredocs alone."""
    head, mark, rest = command.partition("<<")

    def respell(match: re.Match[str]) -> str:
        path = re.sub(r"\\+", "/", match[3])
        return f"{match[1]}/{match[2].lower()}{path}"

    head = re.sub(r"""((?<![\w=:])["'])([A-Za-z]):([\\/][^"'\n]*)(?=["'])""", respell, head)
    head = re.sub(r"""((?:^|(?<=\s)))([A-Za-z]):([\\/][^\s"';&|]*)""", respell, head)
    return re.sub(r"(\d?> ?)(nul|NUL)\b", r"\1/dev/null", head) + mark + rest
