"""Checks the working files against git's word: status, diffs and proven commits."""

import posixpath
import re
from collections.abc import Sequence

from msgspec.structs import replace

from replaybox.core.objects import object_id
from replaybox.git import output as gitoutput
from replaybox.git.repository import Repository
from replaybox.logs.events import Bash
from replaybox.replay.bash.effects import place_of
from replaybox.replay.bash.shell import run_tool
from replaybox.replay.evidence.checker import Evidence
from replaybox.replay.evidence.printed import final_parts
from replaybox.replay.files import alternatives, lines
from replaybox.replay.files.ledger import disposable
from replaybox.replay.files.workspace import within
from replaybox.replay.state.checkpoint import Doubt, Made
from replaybox.replay.state.context import Scene
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import Part, Script, git_call
from replaybox.shell.words import split

_FEW = 3  # with more suspects than this, flagging them all would hide the real doubts


def note_staging(scene: Scene, index: int, event: Bash, script: Script) -> None:
    """Remember what `git add` took in, since only that is covered by a commit's proof."""
    for number, part in enumerate(script.parts):
        call = git_call(part)
        if call is None or call.subcommand not in ("add", "commit"):
            continue
        given = split(call.args, "-m -F -C -c --message --author --date", clusters=True)
        cwd = place_of(event, part, call.directory)
        places = [posixpath.normpath(posixpath.join(cwd, word)) for word in given.operands]
        if given.has("-A --all -u --update -a") and not places:
            places = [repository.work] if (repository := scene.repository(cwd)) else []
        for path, note in scene.state.notes.items():
            if note.doubt and (not part.literal or any(within(path, place) for place in places)):
                staged = call.subcommand == "add" or bool(places)
                note.doubt = replace(note.doubt, staged=note.doubt.staged or staged)
        later = script.parts[number + 1 :]
        if all(other.program == "git" or read_only(other) for other in later):
            scene.state.adds += [(index, place) for place in places]


def check_commits(evidence: Evidence, event: Bash, fresh: Sequence[Made], output: str) -> None:
    scene = evidence.scene
    repository = scene.repository(event.cwd) if fresh else None
    head = repository.head() if repository else None
    record = next((record for record in fresh if record.id == head), None)
    if repository is None or record is None:
        return
    if record.tree_proven:
        _verify(scene, repository, record)
    else:
        _explain(evidence, event, repository, record, output)
    scene.state.adds.clear()


def _verify(scene: Scene, repository: Repository, record: Made) -> None:
    reason = f"it matches commit {(record.true_id or record.id)[:7]}, which is proven"
    for path, note in list(scene.state.notes.items()):
        if (note.exact and not note.doubt) or not within(path, repository.work):
            continue
        doubt = note.doubt
        staged = doubt and any(at >= doubt.event and within(path, p) for at, p in scene.state.adds)
        if (doubt is None or staged) and _is_committed(scene, repository, record.id, path):
            if doubt:
                scene.ledger.lift(path)
            scene.ledger.confirm(path, reason, record.event)


def _explain(
    evidence: Evidence, event: Bash, repository: Repository, record: Made, output: str
) -> None:
    """Find what kept a commit from its id, and flag files that its summary contradicts."""
    scene = evidence.scene
    for name, mode in gitoutput.file_modes(event.output).items():
        path = f"{repository.work}/{name}"
        if mode and scene.space.kind(path) is None and not disposable(name):
            evidence.exists(path, "a commit's summary")
    commit = repository.commit(record.id)
    assert commit is not None
    old = repository.files(commit.parents[0] if commit.parents else None)
    changed = [name for name, item in repository.files(record.id).items() if old.get(name) != item]
    unsure = [
        scene.name(path)
        for path, note in scene.state.notes.items()
        if note.doubt and note.doubt.staged and not note.doubt.lasting and scene.inside(path)
    ]
    unsure += [
        n
        for n in gitoutput.file_modes(event.output)
        if scene.ledger.is_missing(f"{repository.work}/{n}")
    ]
    logged, ours = gitoutput.totals(event.output), gitoutput.totals(output) or (0, 0, 0)
    if unsure and record.why.startswith("no time"):
        record.why = "it holds files that could not be reproduced: " + ", ".join(
            sorted(set(unsure))[:5]
        )
    if logged is None or logged == ours:
        return
    record.why += "; the log counts {} files, +{} -{}".format(*logged)
    record.why += ", and the replay {} files, +{} -{}".format(*ours)
    if unsure or scene.state.base:
        return
    suspects = changed
    if logged[0] > ours[0]:
        suspects = [name for name in old if name not in changed]
        for name in suspects:
            if note := scene.state.notes.get(f"{repository.work}/{name}"):
                note.exact = False
        scene.remark(
            f"Commit {record.logged} changed {logged[0] - ours[0]} more file(s) than the replay "
            "did. Unless later evidence showed them, the logs do not say which."
        )
    if logged[0] == ours[0] or len(suspects) <= _FEW:
        reason = "a commit's summary shows a change that the logs do not hold, perhaps to this file"
        for name in suspects:
            if scene.space.kind(path := f"{repository.work}/{name}"):
                scene.ledger.doubt(path, Doubt(evidence.index, reason))


def _is_committed(scene: Scene, repository: Repository, commit: str | None, path: str) -> bool:
    entry, item = scene.space.entry(path), repository.lookup(commit, path)
    if entry is None or item is None or entry.kind == "dir":
        return False
    executable = entry.kind == "file" and bool(entry.mode & 0o100)
    return item[1] == scene.objects.blob_id(entry) and executable == (item[0] == 0o100755)


def check_status(evidence: Evidence, event: Bash, part: Part, cwd: str, own: str | None) -> None:
    """`own` is the part's own output, where that can be told from the rest."""
    scene, source = evidence.scene, "git status"
    call = git_call(part)
    assert call is not None
    given = split(call.args, clusters=True)
    short = given.has("-s --short --porcelain")
    text = own if own is not None else None if short else event.output
    single = event.command.count(" status") == 1
    listed = gitoutput.status(text, short=short) if text is not None and single else None
    repository = scene.repository(cwd)
    if listed is None or not scene.inside(cwd):
        return
    top = repository.work if repository else scene.state.root
    base = top if given.has("--porcelain") else cwd
    kinds = {posixpath.normpath(posixpath.join(base, name)): kind for name, kind in listed.items()}
    folders = [posixpath.normpath(posixpath.join(base, n)) for n in listed if n.endswith("/")]
    head = repository.head() if repository else None
    for path, kind in kinds.items():
        unheld = disposable(scene.name(path)) and scene.space.kind(path) is None
        if path in folders or unheld or evidence.overtaken(path):
            continue
        if kind != "deleted":
            evidence.exists(path, source)
        elif "--cached" not in "".join(scene.clues.commands.values()):
            evidence.vanished([path], source)
        if kind == "changed" and repository and _is_committed(scene, repository, head, path):
            if not scene.state.base or scene.ledger.notes[path].origin != "seen":
                evidence.refute(path, "git status shows a change that the logs do not hold")

    complete = own is not None or (event.output_whole and not part.piped_out)
    if not complete or given.operands or repository is None:
        return
    for path, note in list(scene.state.notes.items()):
        if path in kinds or not within(path, top) or note.missing or evidence.overtaken(path):
            continue
        doubt = note.doubt
        if doubt and doubt.program and not doubt.staged:
            if _is_committed(scene, repository, head, path):
                scene.ledger.lift(path)  # it was committed before the doubt, and is unchanged


def check_head(evidence: Evidence, event: Bash, part: Part, cwd: str) -> None:
    """A plain `git log` that starts at an older commit shows a reset made in another terminal."""
    scene = evidence.scene
    repository = scene.repository(cwd) if scene.plan.runs_commands else None
    top = re.match(r"(?:commit )?([0-9a-f]{7})", event.output)
    plain = all(re.fullmatch(r"--oneline|-n?\d*|\d+", word) for word in part.argv[2:])
    if repository is None or top is None or not plain or event.command.count("git ") > 1:
        return
    if event.branch not in ("", "HEAD", repository.branch().removeprefix("refs/heads/")):
        return
    head = repository.head()
    record = next((record for record in scene.state.made if record.logged[:7] == top[1]), None)
    if record is None or head is None or record.id not in list(repository.ancestry([head]))[:-1]:
        return
    if any(other.id == head and other.event >= evidence.index - 1 for other in scene.state.made):
        return  # it may have run beside the commit
    reason = "git log shows the branch moved back, with no call"
    scene.halt(evidence.index, reason, "moved it back too")
    before = scene.space.snapshot()
    changes = run_tool(scene, cwd, 'git reset -q --hard "$1"', record.id).changes
    evidence.losses.observe(evidence.index, before, reason)
    files = [p for p in changes if "/.git/" not in p and before.get(p) and before[p].kind != "dir"]
    reason = "a reset that is not logged may or may not have changed it"
    alternatives.ask(scene, evidence.index, {path: before[path] for path in files}, reason)


def check_diffs(evidence: Evidence, event: Bash, script: Script) -> None:
    """Use diffs whose new side is the working tree. Their blob ids fix the exact bytes."""
    scene = evidence.scene
    printing = [
        (part, call)
        for part in script.parts
        if (call := git_call(part)) and call.subcommand in ("diff", "show", "log", "stash")
        if not {"--stat", "--oneline", "--name-only", "--name-status"}.intersection(call.args)
    ]
    final = final_parts(script)
    if not printing or any(part not in final or part.cwd is None for part, _ in printing):
        return
    cwd = place_of(event, printing[0][0], printing[0][1].directory)
    repository = scene.repository(cwd)
    top = repository.work if repository else scene.state.root
    if not scene.inside(cwd):
        return
    working = all(_against_working_tree(call.subcommand, call.args) for _, call in printing)
    latest = all(
        not _revisions(call.args) or _revisions(call.args) == ["HEAD"] for _, call in printing
    )
    if not latest or any(call.subcommand in ("log", "stash") for _, call in printing):
        if not working:
            return
    for diff in gitoutput.file_diffs(event.output):
        path = f"{top}/{diff.name}"
        if not evidence.overtaken(path) and scene.space.kind(path) in (None, "file"):
            _check_diff(evidence, path, diff, repository, working=working)


def _revisions(args: Sequence[str]) -> list[str]:
    words = args[: args.index("--")] if "--" in args else args
    operands = [word for word in words if not word.startswith("-")]
    return [w for w in operands if ".." in w.replace("../", "") or not ("." in w or "/" in w)]


def _against_working_tree(subcommand: str, args: Sequence[str]) -> bool:
    revisions = _revisions(args)
    odd = {"--cached", "--staged", "--no-index", "-R"}.intersection(args)
    remote = sum(word.startswith("origin/") for word in args)
    return (
        subcommand == "diff"
        and not odd
        and len(revisions) + remote < 2
        and ".." not in "".join(revisions)
    )


def _check_diff(
    evidence: Evidence,
    path: str,
    diff: gitoutput.Diff,
    repository: Repository | None,
    *,
    working: bool,
) -> None:
    scene, source = evidence.scene, "the blob id in a git diff"

    def has_id(data: bytes | None, name: str) -> bool:
        return data is not None and object_id(b"blob", data).startswith(name)

    current = scene.space.read(path)
    if has_id(current, diff.new_id):
        if working:
            evidence.exact(path, current or b"", source)
        return
    if current is not None and has_id(current.replace(b"\r\n", b"\n"), diff.new_id):
        return
    old = b"" if not diff.old_id.strip("0") else current if has_id(current, diff.old_id) else None
    if old is None and repository:
        old = repository.blob(repository.expand(diff.old_id))
    rebuilt = lines.patch(old or b"", diff.hunks)
    if not has_id(rebuilt, diff.new_id):  # hunks that cover the file need no old side
        rebuilt = "".join(
            f"{line}\n" for h in diff.hunks for line in lines.side(h, "+").lines
        ).encode()
    if rebuilt is not None and has_id(rebuilt, diff.new_id):
        if working:
            evidence.exact(path, rebuilt, source)
        elif (current is None and scene.ledger.is_missing(path)) or has_id(current, diff.old_id):
            if current is None or scene.state.notes[path].origin != "tool":
                evidence.heal(path, rebuilt, "a printed commit")
        if diff.mode and scene.space.read(path) == rebuilt:
            scene.space.write(path, rebuilt, diff.mode & 0o777)
    elif working:
        if current is not None:
            evidence.refute(path, "a git diff shows another blob id than the replay has")
        evidence.partial(path, [lines.side(hunk, "+") for hunk in diff.hunks], None, "a git diff")
