"""Runs one logged command once, in the surroundings that it had."""

import json
import posixpath
import re
from collections.abc import Mapping
from functools import lru_cache

from replaybox.core.execution import SCRATCH, STANDINS, Command
from replaybox.core.objects import bytes_of
from replaybox.core.patterns import regex
from replaybox.git.output import diffstat
from replaybox.logs.events import Status
from replaybox.replay.bash.inert import foresee
from replaybox.replay.commits.identities import identities, split_identity, zones
from replaybox.replay.commits.proof import zone_text
from replaybox.replay.state.attempt import PRIVATE, Attempt, AttemptOptions, BashStep
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.words import names

PLACEHOLDER = "replaybox-placeholder-5c1e"
_GIT_CONFIG = f"{PRIVATE}/gitconfig"
_WORK = f"{PRIVATE}/work"
_WORK_SECONDS = 60  # a fetched program starts with no cache
_NOISE = "replaybox-noise"
_REFUSED = regex(r"^fatal: pathspec '([^\n\0]{1,999})' ", re.M)
_PLAIN_NAME = regex(r"[\w./+@-]+")
_VARIABLE = regex(r"\$\{?([A-Z][A-Z0-9_]+)")
_SET_HERE = names("""
    HOME PATH PWD OLDPWD USER LANG TZ IFS RANDOM SECONDS LINENO PIPESTATUS BASH_SOURCE
    BASH_REMATCH OPTARG OPTIND REPLY TMPDIR
""")


def outside_variables(command: str) -> set[str]:
    """Variables that a command reads but does not set, and so had from the user's environment."""
    names = set(_VARIABLE.findall(command)) - _SET_HERE
    return {name for name in names if not re.search(rf"\b{name}(=| in\b)", command)}


class Shell:
    """One command of the log, ready to be attempted from the present tree."""

    def __init__(self, context: ReplayContext, step: BashStep, ids: Mapping[str, str]) -> None:
        event, text = step.event, step.text
        self._context, self._event, self._script, self._ids = context, event, step.script, ids
        self._text = _for_posix(text) if context.timeline.machine.platform == "windows" else text
        self._identity = identities(context)[0]
        self._configure_git()
        self.start = context.space.snapshot()
        self._used = False

    def attempt(self, options: AttemptOptions) -> Attempt:
        space = self._context.space
        if self._used:
            space.restore(self.start)
        self._used = True
        for folder in (self._event.cwd, *options.folders):
            space.make_folder(space.resolve(folder))
        for path, entry in options.inputs.items():
            space.place(path, entry)
        self._write_scripts(options)
        before = space.snapshot()
        plain = self._event.status is not Status.INTERRUPTED and not options.perturbed
        if plain and not (options.placeholders or options.work or options.programs):
            if outcome := foresee(self._context, self._text, self._event.cwd, options):
                return Attempt(options, self._identity, outcome, before, before)
        for number, path in enumerate(options.placeholders):
            space.write(path, f"{PLACEHOLDER} {number}\n".encode())
        outcome = space.run(self._command(options))
        return Attempt(options, self._identity, outcome, before, space.snapshot())

    def _write_scripts(self, options: AttemptOptions) -> None:
        space = self._context.space
        if options.work or options.programs:
            space.place(_WORK, None)
            space.write(f"{_WORK}/kept", bytes_of("".join(f"{path}\0" for path in options.kept)))
        for number, work in enumerate(options.work):
            space.write(f"{_WORK}/{number}.call", bytes_of(f"{work.cwd}\x1f{work.key}"))
            space.write(f"{_WORK}/{number}.sh", bytes_of(work.script))
        for name, script in options.programs.items():
            space.write(f"{_WORK}/bin/{name}", bytes_of(f"#!{STANDINS}/fetched\n{script}"), 0o755)

    def _command(self, options: AttemptOptions) -> Command:
        context, event = self._context, self._event
        machine = context.timeline.machine
        zone = zones(context, event.time)[0]
        date = f"{int(event.ended)} {zone_text(zone)}"
        zone += 60 if options.perturbed and context.state.commits.zone is None else 0
        folders = [f"{STANDINS}/bsd"] if machine.platform == "darwin" else []
        folders += [f"{_WORK}/bin"] if options.programs else []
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
            "TMPDIR": "/tmp/" if machine.platform == "darwin" else "/tmp",  # as in ${TMPDIR}name
            "RIPGREP_CONFIG_PATH": f"{STANDINS}/rg-{'back' if options.perturbed else 'for'}wards",
            "BASH_ENV": f"{STANDINS}/handlers.sh",
            "GIT_CONFIG_SYSTEM": f"{STANDINS}/gitconfig",
            "GIT_CONFIG_GLOBAL": _GIT_CONFIG,
            "GIT_AUTHOR_DATE": date,
            "GIT_COMMITTER_DATE": date,
            "GIT_EDITOR": "true",
            "PYTHONDONTWRITEBYTECODE": "1",
            "REPLAYBOX_STUBS": " ".join(context.state.standins.stubs),
            "REPLAYBOX_SOFT": " ".join(sorted(filter(_PLAIN_NAME.fullmatch, options.soft))),
            "REPLAYBOX_FAIL": "".join(f"\x1e{key}\x1e" for key in sorted(options.failing)),
            "REPLAYBOX_STATUS": str(options.status),
            "REPLAYBOX_IDS": " ".join(f"{old}={new}" for old, new in sorted(self._ids.items())),
            "REPLAYBOX_LENIENT": lenient if options.lenient else "",
            "REPLAYBOX_REFUSED": "\n".join(
                _REFUSED.findall(event.output)[:20] if options.lenient else ()
            ),
            "REPLAYBOX_PULLED": "\n".join(diffstat(event.output) if "pull" in self._text else ()),
            "REPLAYBOX_PLACEHOLDER": PLACEHOLDER if options.placeholders else "",
            "REPLAYBOX_NOISE": _NOISE if options.perturbed else "",
            "REPLAYBOX_JOBS": "yes" if jobs else "",
            "REPLAYBOX_TOOK_MS": str(round(1000 * (event.ended - event.time))),
            "REPLAYBOX_STOPPED_AFTER": str(event.ended - event.time) if interrupted else "",
        }
        if options.work:
            env |= {"REPLAYBOX_WORK": _WORK, "REPLAYBOX_SCRIPTS": str(len(options.work))}
        if machine.platform == "windows":
            env |= {"GIT_CONFIG_PARAMETERS": "'core.filemode=false'"}
        if options.perturbed:
            env |= dict.fromkeys(outside_variables(self._text), _NOISE)
        shell = "zsh" if (machine.shell == "zsh") != options.other_shell else "bash"
        return Command(
            (f"/bin/{shell}", "-c", self._prelude(shell, options), shell),
            event.cwd,
            self._seconds() + (_WORK_SECONDS if options.work or options.programs else 0),
            env,
            stdin=self._text.encode(),
            clock=event.ended if options.perturbed else event.time,
            grace=2.0 if jobs else 0.3,  # a killed loop takes a moment to end
        )

    def _prelude(self, shell: str, options: AttemptOptions) -> str:
        steps = [f". {STANDINS}/launch.sh"]
        if shell == "zsh":
            steps.append(f". {STANDINS}/handlers.sh")
        if self._context.space.rewritten and "git" in self._text:
            self._context.space.rewritten = False
            steps.append("/usr/bin/git update-index -q --refresh >/dev/null 2>&1")
        # The handler for missing programs is not asked about paths, but a function may be one.
        for word in sorted({part.argv[0] for part in self._script.parts if part.argv}):
            if "/" in word and _PLAIN_NAME.fullmatch(word):
                steps.append(f'{word}() {{ {STANDINS}/by-path {word} "$@"; }}')
        if any(part.argv[:1] == (".",) for part in self._script.parts):
            steps.append('.() { source "$@"; }')
        if options.perturbed:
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
        space, clues = self._context.space, self._context.clues
        config = _git_config(self._identity, clues.default_branch or "main", clues.autocrlf)
        if space.read(f"{PRIVATE}/inferred") != config:
            space.write(f"{PRIVATE}/inferred", config)
        if space.kind(_GIT_CONFIG) is None:
            space.write(_GIT_CONFIG, b"[include]\npath = inferred\n")


@lru_cache(maxsize=8)
def _git_config(identity: str, branch: str, autocrlf: bool) -> bytes:
    name, email = split_identity(identity)
    settings = {
        "user": {"name": name, "email": email},
        "init": {"defaultBranch": branch},
        "core": {"autocrlf": str(autocrlf).lower()},
    }
    return "".join(
        f"[{section}]\n{key} = {json.dumps(value, ensure_ascii=False)}\n"
        for section, values in settings.items()
        for key, value in values.items()
    ).encode()


def _for_posix(command: str) -> str:
    """Respell the drive paths in a Windows command, leaving the text of heredocs alone."""
    head, mark, rest = command.partition("<<")

    def respell(match: re.Match[str]) -> str:
        path = re.sub(r"\\+", "/", match[3])
        return f"{match[1]}/{match[2].lower()}{path}"

    head = re.sub(r"""((?<![\w=:])["'])([A-Za-z]):([\\/][^"'\n]*)(?=["'])""", respell, head)
    head = re.sub(r"""((?:^|(?<=\s)))([A-Za-z]):([\\/][^\s"';&|]*)""", respell, head)
    return re.sub(r"(\d?> ?)(nul|NUL)\b", r"\1/dev/null", head) + mark + rest
