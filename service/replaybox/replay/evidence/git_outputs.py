"""What the logged output of git shows of the files."""

import posixpath
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import structs

from replaybox.git import output as gitoutput
from replaybox.logs.events import Bash
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.printed import Section, final_parts
from replaybox.replay.state.attempt import place_of
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import GitCall, Part, Script, git_call
from replaybox.shell.words import among, names, split

_NO_PATCH = frozenset(["--stat", "--oneline", "--name-only", "--name-status"])
_LISTS = names("--stat --numstat --name-status --summary")
_PLAIN_HISTORY = _LISTS | names("--oneline -n --no-color --decorate --no-decorate -p")
_CHANGE_LISTERS = names("diff show commit pull merge rebase stash cherry-pick revert apply")


def observe_git(
    event: Bash, script: Script, found: Sequence[Section], checkout_of: Callable[[str], str]
) -> Iterator[Observation]:
    final = final_parts(script)
    calls = [(part, call) for part in script.parts if (call := git_call(part))]
    spoken = [(part, call) for part, call in calls if not part.captured and not part.writes]
    statuses = {(p.cwd, c.directory, c.args) for p, c in spoken if c.subcommand == "status"}
    counting = [part for part, call in spoken if _prints_changes(call)]
    for part, call in spoken:
        if part.cwd is None:
            continue
        cwd = place_of(event, part, call.directory)
        own = next((one for one in found if one.part is part), None)
        settled = all(map(_keeps_files, script.parts[script.parts.index(part) + 1 :]))
        # Where it is the only one to print lists of changes, their shape tells them from the rest.
        text = own.text if own else event.output if counting == [part] else ""
        if call.subcommand == "commit" and settled:
            yield from _observe_commit(text, checkout_of(cwd))
        elif call.subcommand == "status" and settled and part not in final and len(statuses) == 1:
            seen = _observe_status(event, part, call, checkout_of(cwd), None)
            new = (one for one in seen if isinstance(one, shows.GitStatus))
            yield from (shows.Exists(one.path, one.source) for one in new if one.kind != "deleted")
        elif part not in final:
            continue
        elif "fatal: not a git repository (or any" in event.output:
            if cwd == event.cwd and "cd " not in event.command:
                yield shows.NoRepository(cwd, "a command's output")
        elif call.subcommand == "status":
            several = sum(c.subcommand == "status" and p not in final for p, c in spoken)
            if own or (len(statuses) == 1 and not several):
                yield from _observe_status(event, part, call, checkout_of(cwd), own)
        elif call.subcommand == "diff":
            yield from _observe_counts(call, text, checkout_of(cwd))
        elif call.subcommand == "ls-files" and own and own.keeps_lines:
            if among(split(call.args, clusters=True), ("-o", "--others", "--exclude-standard")):
                files = (gitoutput.unquote(name) for name in own.text.split("\n") if name)
                yield from (shows.Tracked(f"{cwd}/{name}", "git ls-files") for name in files)
        elif call.subcommand in ("log", "show"):
            if call.subcommand == "log" and event.command.count("git ") == 1:
                tip = re.match(r"(?:commit )?([0-9a-f]{7})", event.output)
                if tip and all(re.fullmatch(r"--oneline|-n?\d*|\d+", w) for w in part.argv[2:]):
                    yield shows.Tip(cwd, "git log", tip[1], event.branch)
            yield from _observe_history(call, text, own, checkout_of(cwd))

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
        if side == "working":
            for name, mode in gitoutput.new_modes(event.output).items():
                yield shows.Mode(f"{top}/{name}", "a git diff", bool(mode & 0o100))
            for name, hunks in gitoutput.abridged_diffs(event.output):
                yield shows.Hunks(f"{top}/{name}", "a git diff", hunks)


def _keeps_files(part: Part) -> bool:
    call = git_call(part)
    return read_only(part) or bool(call and call.subcommand in ("add", "commit", "push", "tag"))


def _prints_changes(call: GitCall) -> bool:
    if call.subcommand == "log":
        return any(word.startswith(tuple(_LISTS)) for word in call.args)
    return call.subcommand in _CHANGE_LISTERS


def _observe_commit(text: str, top: str) -> Iterator[Observation]:
    source = "a commit's summary"
    for change in gitoutput.changes(text) if len(gitoutput.printed_commits(text)) == 1 else ():
        path = f"{top}/{change.name}"
        if change.old_name:
            yield shows.Renamed(path, source, f"{top}/{change.old_name}", change.identical)
        elif change.exists is False:
            yield shows.GitStatus(path, source, "deleted")
        elif change.mode in (0o100644, 0o100755):
            yield shows.Exists(path, source)
            yield shows.Committed(path, source, change.mode == 0o100755)


def _observe_counts(call: GitCall, text: str, top: str) -> Iterator[Observation]:
    given, source = split(call.args), "git diff"
    if not among(given, _LISTS | {"--cached", "--staged", "--no-color"}):
        return
    # A name with a slash may be a remote's branch, unless the list has files under it.
    listed = gitoutput.changes(text.partition("diff --git ")[0])
    operands = [word for word in given.operands if word != "HEAD"]
    if not all(any(word.rstrip("/") in f"{top}/{c.name}" for c in listed) for word in operands):
        return
    if _revisions(call.args) not in ([], ["HEAD"]):
        return
    for change in listed:
        path = f"{top}/{change.name}"
        if change.exists:
            yield shows.Exists(path, source)
        if change.lines is not None and _new_side(call) == "working":
            yield shows.Differs(path, source, change.lines)


def _observe_history(
    call: GitCall, text: str, own: Section | None, top: str
) -> Iterator[Observation]:
    given = split(call.args, "-n")
    if call.subcommand == "show" and len(call.args) == 1 and call.args[0].startswith("HEAD:"):
        if own and not own.filters and own.text.strip() and not re.match(r"tree HEAD", own.text):
            path = posixpath.normpath(f"{top}/{call.args[0][5:]}")
            yield shows.Probable(path, "its committed version", own.text.strip("\n"))
        return
    plain = all(name in _PLAIN_HISTORY or name[1:].isdigit() for name, _ in given.options)
    if not plain or given.operands not in ((), ("HEAD",)) or (own and not own.keeps_start):
        return
    seen: set[str] = set()
    for number, commit in enumerate(gitoutput.shown_commits(text)):
        for change in commit.changes if commit.time or not number else ():
            path = f"{top}/{change.name}"
            bare = structs.replace(commit, changes=())
            yield shows.InCommit(path, "git log", top, bare, change, change.name not in seen)
            seen.update((change.name, change.old_name))


def _observe_status(
    event: Bash, part: Part, call: GitCall, top: str, own: Section | None
) -> Iterator[Observation]:
    """`own` is the part's own output, where that can be told from the rest."""
    given, source = split(call.args, clusters=True), "git status"
    short = given.has("-s --short --porcelain")
    whole = not own.filters if own else not short and event.output_whole and not part.piped_out
    text = own.text if own else event.output
    if not event.output_whole:
        text = text.rpartition("\n")[0]
    if short and not (own and own.keeps_lines):
        text = gitoutput.status_rows(text)
    if (listed := gitoutput.status(text, short=short)) is None:
        return
    base = top if given.has("--porcelain") else place_of(event, part, call.directory)
    paths = {name: posixpath.normpath(posixpath.join(base, name)) for name in listed}
    for new, old in gitoutput.status_renames(text).items():
        if new in paths and old not in listed:
            yield shows.Renamed(paths[new], source, posixpath.normpath(f"{base}/{old}"), False)
    for name, kind in listed.items():
        if not name.endswith("/"):
            yield shows.GitStatus(paths[name], source, kind)
    if whole and not given.operands:
        hides = re.search(r"-uno|-files=no|files not listed", " ".join((*call.args, text)))
        yield shows.Unlisted(top, source, frozenset(paths.values()), untracked=not hides)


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
