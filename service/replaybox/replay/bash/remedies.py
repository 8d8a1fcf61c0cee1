"""Tells whether an attempt ended as the log says, and what to change if it did not."""

import posixpath
import re
from collections.abc import Iterator

from msgspec.structs import replace
from msgspec.structs import replace as replace_field

from replaybox.core.patterns import regex
from replaybox.git.output import printed_commits
from replaybox.logs.events import Bash, Status
from replaybox.replay.state.attempt import Attempt, AttemptOptions, StandinCall
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.syntax import Script, git_call
from replaybox.shell.words import names

_TROUBLE = {
    "a path is missing": r"No such file or directory|Directory nonexistent|no matches found",
    "a module is missing": r"No module named|Cannot find (module|package)|Can't locate \S+ in",
    "a program crashed": r"^Traceback \(most recent|^Node\.js v\d|^make(\[\d+\])?: \*\*\*",
    "a program is missing": r"(?<!Not )not found$",
    "a file is not executable": r"Permission denied",
    "git refused": r"^(fatal|error): ",
    "a patch did not fit": r"^Hunk #\d+ FAILED|can't find file to patch",
    "an option is unknown here": r"(invalid|illegal|unrecognized) option|^sed: -e expression",
}
_MISSING_PROGRAM = regex(
    r"(?:^|: )(?:\d+: )?([\w.+-]+): (?:command )?not found$"
    r"|^(?:\S*/)?(?:env|xargs|make(?:\[\d+\])?|nohup|find|timeout): (?:failed to run command )?"
    r"['‘]?([\w.+-]+)['’]?: No such file"
    r"|(?:\[Errno 2\] No such file or directory: '|spawn(?:Sync)? )([\w+-]+)(?:'$| ENOENT)",
    re.M,
)
_MISSING_PATH = regex(
    r"^(?P<who>[^\n]*?): (?P<verb>(?:cannot|can't|Can't|failed to) [a-z ]*?)?"
    r"(?:['‘][^'’\n]+['’] to )?(?:['‘](?P<quoted>[^'’\n]+)['’](?: for \w+)?|(?P<bare>[^\s:'‘]+))"
    r": (?:No such file|Directory nonexistent)|no such file or directory: (?P<zsh>[^\n]+)",
    re.M,
)
_UNMATCHED = regex(r"^fatal: pathspec '(.+)' did not match", re.M)
_NOT_EXECUTABLE = regex(r"(\S+): Permission denied|permission denied: (\S+)")
_BUILTINS = names("cd echo printf test [ [[ true false export set source . eval exit")

# What a failure of each program looks like in the log.
_FAILED = {
    "curl": r"^curl: \((\d+)\)",
    "wget": r"^wget: |ERROR \d{3}",
    "npm": r"^npm (error|ERR!)",
    "npx": r"^npm (error|ERR!)",
    "pnpm": r"ERR_PNPM|ELIFECYCLE",
    "pip": r"^ERROR: ",
    "git": r"^fatal: |^error: failed to push|\[rejected\]",
    "pytest": r"\b\d+ (failed|errors?)\b",
    "cargo": r"^error(\[E\d+\])?: ",
}


def mismatch(event: Bash, attempt: Attempt) -> str:
    """How the attempt differs from the log; empty when it does not."""
    outcome = attempt.outcome
    open_ended = event.background or event.status in (Status.INTERRUPTED, Status.UNKNOWN)
    if outcome.limit:
        return "" if open_ended and outcome.limit == "time" else outcome.reason
    if extra_commits(event, attempt) < 0:
        return "the log shows a commit that the replay did not make"
    if event.status is Status.OK and not event.by_user:
        excused = event.exit_code != 0 and outcome.exit_code == 1 and not event.background
        if outcome.exit_code and not excused:
            return f"it succeeded in the log, but exits with {outcome.exit_code} here"
    if event.status is Status.FAILED:
        # The client reports a failure when a command removes its own working directory.
        if not outcome.exit_code and "getcwd" not in event.output and event.cwd in attempt.after:
            return "it failed in the log, but succeeds here"
        if extra_commits(event, attempt) > 0 and event.output_whole:
            return "the replay made a commit that the log does not show"
    if any(name not in event.output for name in _UNMATCHED.findall(attempt.output)):
        return "git lacks a path here, unlike in the log"
    covered = any(call.kind == "failed" for call in attempt.standins)  # its complaint remains
    for trouble, pattern in () if covered else _TROUBLE.items():
        sign = re.compile(pattern, re.M | re.I)
        if event.output_whole and sign.search(attempt.output) and not sign.search(event.output):
            return f"{trouble} here, unlike in the log"
    return ""


def extra_commits(event: Bash, attempt: Attempt) -> int:
    """How many more commits the attempt announced than the log does."""
    return len(printed_commits(attempt.output)) - len(printed_commits(event.output))


def missing_programs(event: Bash, attempt: Attempt) -> set[str]:
    """Programs that a script or a wrapper looked for on PATH itself."""

    def found(output: str) -> set[str]:
        return set(map("".join, _MISSING_PROGRAM.findall(output)))

    return found(attempt.output) - found(event.output)


def seems_failed(event: Bash, call: StandinCall) -> int:
    """The status with which the logged output suggests that a call failed; else 0."""
    program = posixpath.basename(call.argv[0]).rstrip("0123456789.")
    program = call.argv[2] if call.argv[1:2] == ("-m",) and call.argv[2:] else program
    name = re.escape(call.argv[0])
    if re.search(rf"\b{name}: (command )?not found|not found: {name}\b", event.output):
        return 127
    found = re.search(_FAILED.get(program, r"(?!)"), event.output, re.M)
    return 0 if found is None else int(found[1]) if program == "curl" else 1


def ways_to_fail(script: Script, attempt: Attempt, *, git_too: bool) -> list[str]:
    """What could have failed in the original, latest first."""
    keys = [call.key for call in attempt.notes if call.kind in ("absent", "failed", "script")]
    calls = filter(None, map(git_call, script.parts)) if git_too else ()
    others = [f"git {call.subcommand}" for call in calls]
    return list(dict.fromkeys([*keys[::-1], *others[::-1]]))[:8]


def remedies(
    context: ReplayContext, event: Bash, script: Script, attempt: Attempt
) -> Iterator[tuple[AttemptOptions, str]]:
    """Changes that may bring the attempt in line, gentlest first, each with its description."""
    options = attempt.options
    if (healed := _supply_paths(event, script, attempt)) != options:
        yield healed, "supplied the paths that it needs"
    if event.status is Status.FAILED and not attempt.outcome.exit_code:
        return
    if not options.lenient and re.search(r"\bgit\b", event.command + attempt.output):
        yield replace(options, lenient=True), "let git go on past missing paths"
    if not options.other_shell and re.search(r"^(zsh|bash|\(eval\)):", attempt.output, re.M):
        if re.search(r"no matches found|syntax error|parse error|bad substitution", attempt.output):
            yield replace(options, other_shell=True), "ran it in the other shell"
    programs = {part.program for part in script.parts if part.argv} - _BUILTINS - {"git"}
    programs |= {"node"} if programs & {"npm", "pnpm", "yarn", "bun"} else set()
    if not programs <= options.soft:
        yield replace(options, soft=frozenset(programs)), "let a stand-in cover what fails here"


def lacks_paths(event: Bash, script: Script, attempt: Attempt) -> bool:
    """Whether the attempt complains of a path that could be supplied."""
    return _supply_paths(event, script, attempt) != attempt.options


def _supply_paths(event: Bash, script: Script, attempt: Attempt) -> AttemptOptions:
    options = attempt.options
    folders, placeholders = set(options.folders), list(options.placeholders)
    inputs = dict(options.inputs)

    def locate(word: str) -> str:
        here = next((p.cwd for p in script.parts if word in (*p.argv, *p.writes)), "") or ""
        return posixpath.normpath(posixpath.join(event.cwd, here, word))

    written = {word for part in script.parts for word in part.writes}
    for found in _MISSING_PATH.finditer(attempt.output):
        word = found["quoted"] or found["bare"] or found["zsh"]
        if "*" in word or re.search(rf"{re.escape(word)}\W*(: )?No such file", event.output):
            continue
        path, verb = locate(word), found["verb"] or ""
        entered = any(part.argv[:2] == ("cd", word) for part in script.parts)
        if re.search(r"\b(run|exec|spawn)", verb):
            continue  # a program, not a file of the project
        if entered or word.endswith("/") or "change to" in verb:
            folders.add(path)
        elif word in written or re.search(r"\b(create|move|touch)", verb):
            folders.add(posixpath.dirname(path))
        elif "python" not in (found["who"] or "") and path not in (*placeholders, *attempt.before):
            if not re.search(r"(^|/)(ba|z)?sh$|line \d+$|Error$", found["who"] or "sh"):
                placeholders.append(path)
    for word in (a or b for a, b in _NOT_EXECUTABLE.findall(attempt.output)):
        entry = attempt.before.get(path := locate(word))
        if entry and entry.kind == "file" and "ermission denied" not in event.output:
            inputs[path] = replace_field(entry, mode=entry.mode | 0o111)
    lenient = options.lenient or len(placeholders) > len(options.placeholders)
    return replace(
        options,
        folders=frozenset(folders),
        placeholders=tuple(placeholders),
        inputs=inputs,
        lenient=lenient,
    )
