"""Starts from what survived.

A baseline may be newer than the first events. Those are then replayed on the commit that the logs
began from, and the baseline is brought in where they end, so that work which was never committed
is not dropped along with the events that it does contain.
"""

from msgspec.structs import replace

from replaybox.core.errors import BadInputError
from replaybox.core.tree import Entry, Tree
from replaybox.logs.edits import EditMismatch, apply_call, decode
from replaybox.logs.events import Bash, Edit, NotebookEdit, Status, Write
from replaybox.replay.bash.shell import PRIVATE, run_tool
from replaybox.replay.files.workspace import same, within
from replaybox.replay.state import checkpoint as stored
from replaybox.replay.state.checkpoint import Doubt, Join, Moment, Note, State
from replaybox.replay.state.context import Scene
from replaybox.replay.state.options import Baseline

_BUNDLE = f"{PRIVATE}/baseline.bundle"
_FROM_BUNDLE = f"""
git init -q
git fetch -q --update-head-ok --no-write-fetch-head {_BUNDLE} '+refs/*:refs/*'
head=$(git bundle list-heads {_BUNDLE} HEAD | cut -c1-40)
branches=$(git for-each-ref --sort=-committerdate --format='%(refname)' \
    ${{head:+--points-at=$head}} refs/heads)
branch=$(echo "$branches" | grep -xE 'refs/heads/(main|master)' || echo "$branches")
git symbolic-ref HEAD "$(echo "${{branch:-refs/heads/main}}" | head -1)"
git reset -q --hard $head
"""
_FROM_REPOSITORY = """
git config core.bare false
git config --unset core.worktree || true
rm -f .git/index.lock
git rev-parse -q --verify HEAD >/dev/null || exit 0
[ -s .git/index ] || git read-tree HEAD
git ls-files -dz | git checkout-index -z --stdin
"""
_AT_REVISION = """
git rev-parse -q --verify "$1^{commit}" >/dev/null || { echo "it has no revision $1"; exit 1; }
git show-ref -q --verify "refs/heads/$1" && git checkout -qf "$1"
git reset -q --hard "$1"
git clean -qfd
"""
_REWIND = """
commit=$1 && shift
git reset -q --hard "$commit" && git clean -qfdx
for ref; do git update-ref -d "$ref"; done
"""
_FILE_CALLS = (Write, Edit, NotebookEdit)


def start_from(scene: Scene, baseline: Baseline) -> None:
    space, state = scene.space, scene.state
    space.make_folder(state.root)
    for name, entry in sorted((baseline.tree or {}).items()):
        space.place(f"{state.root}/{name}", entry)
    if baseline.bundle:
        space.write(_BUNDLE, space.content.get(baseline.bundle))
        _git(scene, _FROM_BUNDLE)
        space.place(_BUNDLE, None)
    elif space.kind(f"{state.root}/.git") == "dir" and not baseline.verbatim:
        _git(scene, _FROM_REPOSITORY)
    if baseline.revision:
        _git(scene, _AT_REVISION, baseline.revision)
    if repository := scene.repository():
        state.inherited_tips = repository.tips()
    if not baseline.verbatim and not scene.events.start:
        _wait_for_join(scene, whole_history=not baseline.revision)
    _note_files(scene)


def _git(scene: Scene, script: str, *words: str) -> None:
    outcome = run_tool(scene, scene.state.root, script, *words)
    if outcome.exit_code:
        cause = outcome.reason or outcome.output.decode(errors="replace").strip()[-300:]
        raise BadInputError(
            f"The baseline cannot be used: {cause}. Give --baseline a whole repository, "
            "a bundle made with `git bundle create FILE --all`, or a folder.",
            reason="BAD_BASELINE",
        )


def _note_files(scene: Scene) -> None:
    for path in scene.space.files(scene.state.root):
        scene.state.notes.setdefault(path, Note(-1, "unchanged from the baseline", "baseline"))


def _wait_for_join(scene: Scene, *, whole_history: bool) -> None:
    space, state, heads = scene.space, scene.state, scene.timeline.heads
    repository = scene.repository()
    sure = _last_contained_edit(scene) + 1
    newest = max((entry.mtime_ns / 1e9 for entry in space.tree.values()), default=0.0)
    if repository:
        tips = repository.tips() if whole_history else repository.tips()[:1]
        commits = {name[:7]: repository.commit(name) for name in repository.ancestry(tips)}
        held = [i for i, lines in scene.clues.printed.items() if lines[-1].id[:7] in commits]
        sure = max(sure, max(held, default=-1) + 1)
        newest = max((c.committer.time + 1 for c in commits.values() if c), default=0.0)
    if not sure:
        return
    # Commands after the last sure event are in the baseline if it was saved after them.
    event = sure
    for index in range(sure, len(heads)):
        if heads[index].kind in _FILE_CALLS or heads[index].time >= newest:
            break
        event = index + 1 if heads[index].kind is Bash else event
    if repository and event > scene.events.stop:
        scene.remark("The baseline is newer than the cutoff; only its older commits were used.")
    tree = {path: entry for path, entry in space.tree.items() if within(path, state.root)}
    moment = space.content.put(stored.encode(Moment(tree, State(state.root))))
    state.join = Join(event if repository else min(event, scene.events.stop), sure, moment)

    name = repository.head() if repository else None
    while (
        repository
        and (commit := repository.commit(name))
        and commit.committer.time >= int(heads[0].time)
    ):
        name = commit.parents[0] if commit.parents else None
    if repository is None or name is None:
        space.place(state.root, None)
        space.make_folder(state.root)
        return
    later = [
        ref
        for ref, tip in repository.refs().items()
        if (commit := repository.commit(repository.peel(tip))) and ref != repository.branch()
        if commit.committer.time >= int(heads[0].time)
    ]
    _git(scene, _REWIND, name, *later)


def _last_contained_edit(scene: Scene) -> int:
    """The last file call whose result the baseline holds, and did not hold before the logs."""
    texts: dict[str, bytes] = {}
    first: dict[str, str | None] = {}
    last = -1
    for index, head in enumerate(scene.timeline.heads):
        if head.kind not in _FILE_CALLS or not (held := scene.space.read(head.path)):
            continue
        call = scene.timeline[index]
        if not isinstance(call, _FILE_CALLS) or call.status is not Status.OK:
            continue
        first.setdefault(call.path, call.before)
        before = texts.get(call.path) if call.before is None else call.before.encode()
        try:
            texts[call.path] = apply_call(call, before)
        except EditMismatch:
            texts.pop(call.path, None)
            continue
        text = decode(texts[call.path])
        changes = before is None or decode(before) != text
        if changes and text == decode(held) and text != first[call.path]:
            last = index
    return last


def remember_versions(scene: Scene, join: Join, index: int) -> None:
    for path, note in scene.state.notes.items():
        if (note.event == index or path not in join.passed) and (entry := scene.space.entry(path)):
            join.passed.setdefault(path, []).append(entry.digest)


def bring_in(scene: Scene, join: Join) -> None:
    """Merge the baseline with the replay so far. Of each file, the later version stays."""
    space, state, root = scene.space, scene.state, scene.state.root
    state.join = None
    ours, replayed = space.snapshot(), scene.repository()
    branch = replayed.branch().removeprefix("refs/heads/") if replayed else ""
    own_refs = replayed.refs() if replayed else {}
    survivor = stored.decode(space.content.get(join.moment), Moment)
    theirs = {root + path[len(survivor.state.root) :]: e for path, e in survivor.tree.items()}
    has_git = f"{root}/.git/HEAD" in theirs
    keep = f"{root}/.git/objects" if has_git else f"{root}/.git"
    kept = {p: e for p, e in ours.items() if not within(p, root) or within(p, keep)}
    space.restore(kept | theirs)
    if has_git and (repository := scene.repository()):
        for ref in own_refs.keys() - repository.refs().keys():
            space.write(f"{root}/.git/{ref}", f"{own_refs[ref]}\n".encode())
        if branch and repository.branch() != f"refs/heads/{branch}":
            run_tool(scene, root, 'git checkout -q "$1"', branch)
        _adopt_commits(scene)
    _merge_files(scene, join, ours)
    _note_files(scene)
    state.halts.clear()
    state.inherited, state.originals = False, {}
    scene.remark(f"The baseline already holds the work before event {join.event}.")


def _adopt_commits(scene: Scene) -> None:
    repository = scene.repository()
    assert repository is not None
    scene.state.base = ""
    for record in scene.state.made:
        if not record.proven and record.logged and (name := repository.expand(record.logged)):
            record.id, record.proven, record.refuted, record.why = name, True, False, ""


def _merge_files(scene: Scene, join: Join, ours: Tree) -> None:
    space, notes = scene.space, scene.state.notes
    repository = scene.repository()
    history = {
        item[1]
        for record in scene.state.made
        if repository and record.proven
        for item in repository.files(record.id).values()
    }

    def was_committed(entry: Entry) -> bool:
        return entry.size > 0 and scene.objects.blob_id(entry) in history

    for path in sorted({*notes, *space.files(scene.state.root)}):
        mine, theirs, note = ours.get(path), space.entry(path), notes.get(path)
        if not scene.inside(path) or (mine is None and theirs is None):
            continue
        outdated = theirs is not None and theirs.digest in join.passed.get(path, ())
        if (
            theirs is None
            and mine
            and note
            and note.origin != "baseline"
            and not was_committed(mine)
        ) or (outdated and not same(mine, theirs) and not (note and note.missing)):
            space.place(path, mine)
        elif theirs is None or note is None or note.doubt or not same(mine, theirs):
            notes.pop(path, None)
            if theirs and note and note.doubt and note.doubt.event >= join.sure:
                reason = "it is not known whether the baseline was saved before this step or after"
                notes[path] = replace(note, missing=False, doubt=Doubt(note.doubt.event, reason))
