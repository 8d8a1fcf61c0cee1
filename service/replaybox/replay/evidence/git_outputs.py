"""What the logged output of git shows of the files."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from replaybox.git import output as gitoutput
from replaybox.logs.events import Bash
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.printed import final_parts, sections
from replaybox.replay.state.attempt import place_of
from replaybox.shell.syntax import GitCall, Part, Script, git_call
from replaybox.shell.words import split

_NO_PATCH = frozenset(["--stat", "--oneline", "--name-only", "--name-status"])


def observe_git(
    event: Bash, script: Script, checkout_of: Callable[[str], str]
) -> Iterator[Observation]:
    final = final_parts(script)
    calls = [(part, call) for part in script.parts if (call := git_call(part))]
    for part, call in calls:
        if part not in final or part.cwd is None:
            continue
        cwd = place_of(event, part, call.directory)
        if "fatal: not a git repository (or any" in event.output:
            if cwd == event.cwd and "cd " not in event.command:
                yield shows.NoRepository(cwd, "a command's output")
        elif call.subcommand == "status":
            own = next((text for one, text in sections(event, script) if one is part), None)
            yield from _observe_status(event, part, call, checkout_of(cwd), own)
        elif call.subcommand == "log" and event.command.count("git ") == 1:
            tip = re.match(r"(?:commit )?([0-9a-f]{7})", event.output)
            if tip and all(re.fullmatch(r"--oneline|-n?\d*|\d+", word) for word in part.argv[2:]):
                yield shows.Tip(cwd, "git log", tip[1], event.branch)

    printing = [
        (part, call)
        for part, call in calls
        if call.subcommand in ("diff", "show", "log", "stash") and _NO_PATCH.isdisjoint(call.args)
    ]
    if printing and all(part.cwd is not None for part, _ in printing):
        top = checkout_of(place_of(event, printing[0][0], printing[0][1].directory))
        sides = {_new_side(call) if part in final else "other" for part, call in printing}
        side = next(side for side in _SIDES if side in sides)
        for diff in gitoutput.file_diffs(event.output):
            yield shows.BlobId(f"{top}/{diff.name}", "a git diff", diff, side)


def _observe_status(
    event: Bash, part: Part, call: GitCall, top: str, own: str | None
) -> Iterator[Observation]:
    """`own` is the part's own output, where that can be told from the rest."""
    given, source = split(call.args, clusters=True), "git status"
    short = given.has("-s --short --porcelain")
    text = own if own is not None else None if short else event.output
    single = event.command.count(" status") == 1
    listed = gitoutput.status(text, short=short) if text is not None and single else None
    if listed is None:
        return
    base = top if given.has("--porcelain") else place_of(event, part, call.directory)
    paths = {name: posixpath.normpath(posixpath.join(base, name)) for name in listed}
    for name, kind in listed.items():
        if not name.endswith("/"):
            yield shows.GitStatus(paths[name], source, kind)
    if (own is not None or (event.output_whole and not part.piped_out)) and not given.operands:
        yield shows.Unlisted(top, source, frozenset(paths.values()))


_Side = Literal["working", "latest", "other"]
_SIDES: tuple[_Side, ...] = ("other", "latest", "working")  # the weakest first


def _new_side(call: GitCall) -> _Side:
    revisions = _revisions(call.args)
    odd = {"--cached", "--staged", "--no-index", "-R"}.intersection(call.args)
    remote = sum(word.startswith("origin/") for word in call.args)
    if call.subcommand == "diff" and not odd and len(revisions) + remote < 2:
        if ".." not in "".join(revisions):
            return "working"
    return (
        "latest" if call.subcommand in ("diff", "show") and revisions in ([], ["HEAD"]) else "other"
    )


def _revisions(args: Sequence[str]) -> list[str]:
    words = args[: args.index("--")] if "--" in args else args
    operands = [word for word in words if not word.startswith("-")]
    return [w for w in operands if ".." in w.replace("../", "") or not ("." in w or "/" in w)]
