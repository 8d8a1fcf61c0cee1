"""Starts from what survived.

A baseline may be newer than the first events. Those are then replayed on the commit that the logs
began from, and the baseline is brought in where they end, so that work which was never committed
is not dropped along with the events that it does contain.
"""

from collections.abc import Collection

from msgspec.structs import replace

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.core.tree import Entry, Tree
from replaybox.git.repository import Repository
from replaybox.git.salvage import staged_files
from replaybox.logs.edits import EditMismatch, apply_call, decode
from replaybox.logs.events import Bash, Edit, NotebookEdit, Status, Write
from replaybox.replay.commits import making, mending
from replaybox.replay.commits.trailers import read_checkpoints
from replaybox.replay.files.record import EVERYTHING, Cause, Confirmed, Doubt, FileRecord
from replaybox.replay.files.workspace import same, within
from replaybox.replay.loss import dropped
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.loss.work import reachable
from replaybox.replay.state import stored
from replaybox.replay.state.attempt import PRIVATE
from replaybox.replay.state.checkpoint import Join, Moment, ReplayState
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.options import Baseline
from replaybox.replay.state.survivor import STASH_PART

_BUNDLE = f"{PRIVATE}/baseline.bundle"
_FROM_BUNDLE = f"""
git init -q
git fetch -q --update-head-ok --no-write-fetch-head {_BUNDLE} '+refs/*:refs/*'
head=$(git bundle list-heads {_BUNDLE} HEAD | cut -c1-40)
branches=$(git for-each-ref --sort=-committerdate --format='%(refname)' \
    ${{head:+--points-at=$head}} refs/heads | grep -v ^refs/heads/entire/ || true)
branch=$(echo "$branches" | grep -xE 'refs/heads/(main|master)' || echo "$branches")
git symbolic-ref HEAD "$(echo "${{branch:-refs/heads/main}}" | head -1)"
git reset -q --hard $head
"""
_FROM_REPOSITORY = """
git config core.bare false
git config --unset core.worktree || true
rm -f .git/index.lock
[ -s .git/index ] || git read-tree HEAD || true
git ls-files -dz | git checkout-index -z --stdin || true
"""
_AT_REVISION = """
git rev-parse -q --verify "$1^{commit}" >/dev/null || { echo "it has no revision $1"; exit 1; }
git show-ref -q --verify "refs/heads/$1" && git checkout -qf "$1"
git reset -q --hard "$1"
git clean -qfd
"""
_REWIND = """
commit=$1 && shift
if ! git reset -q --hard "$commit"; then  # some of its objects are lost
    git update-ref HEAD "$commit"
    git read-tree "$commit" && git checkout-index -af || true
fi
git clean -qfdx
for ref; do git update-ref -d "$ref"; done
"""
_SURVIVED = FileRecord(-1, "unchanged from the baseline", "baseline")
_DROPS = regex(r"\b(reset|rebase|update-ref|filter-\w+)\b|--amend| -[BCf] ")
_FILE_CALLS = (Write, Edit, NotebookEdit)


def start_from(context: ReplayContext, baseline: Baseline) -> None:
    space, state = context.space, context.state
    space.make_folder(state.root)
    for name, entry in sorted((baseline.tree or {}).items()):
        space.place(f"{state.root}/{name}", entry)
    if baseline.bundle:
        space.write(_BUNDLE, space.content.get(baseline.bundle))
        _git(context, _FROM_BUNDLE)
        space.place(_BUNDLE, None)
    if space.kind(f"{state.root}/.git") == "dir" and not baseline.verbatim:
        mending.mend(context)
        state.baseline.survivor = _keep(context)
        state.baseline.at_revision = bool(baseline.revision)
        if not baseline.bundle:
            _git(context, _FROM_REPOSITORY)
    if baseline.revision:
        _git(context, _AT_REVISION, baseline.revision)
    if repository := context.repository():
        state.baseline.tips = repository.tips()
        state.commits.checkpoints = read_checkpoints(repository)
    if not baseline.verbatim and not context.events.start:
        _wait_for_join(context, whole_history=not baseline.revision)
    _note_files(context)
    if state.baseline.survivor and not state.baseline.join:
        _flag_lost(context, _lost_files(context))


def _keep(context: ReplayContext) -> str:
    space, root = context.space, context.state.root
    tree = {path: entry for path, entry in space.tree.items() if within(path, root)}
    return space.content.put(stored.encode(Moment(tree, ReplayState(root))))


def _lost_files(context: ReplayContext) -> dict[str, tuple[int, str]]:
    """Tracked files that could not be checked out, since their objects are gone."""
    space, root, repository = context.space, context.state.root, context.repository()
    if repository is None:
        return {}
    index = staged_files(space.read(f"{root}/.git/index") or b"")
    files = {name: (one.mode, one.id) for name, one in index.items()}
    return {
        f"{root}/{name}": item
        for name, item in files.items()
        if space.kind(f"{root}/{name}") is None and not repository.has(item[1])
    }


def _flag_lost(context: ReplayContext, lost: dict[str, tuple[int, str]]) -> None:
    reason = "the surviving repository tracks it, but has lost its content"
    for path, item in lost.items():
        if context.space.kind(path) is None:
            if entry := making.entry_of(context, item):  # the replay has made the object anew
                context.space.place(path, entry)
                context.ledger.changed(path, _SURVIVED, EVERYTHING)
            else:
                context.ledger.flag(path, Doubt(-1, Cause.NOT_HELD, reason))
        elif making.item_of(context, context.space.entry(path)) == item:
            context.ledger.tell(
                path,
                Confirmed(
                    EVERYTHING, (), "it matches the surviving index", context.state.position - 1
                ),
            )
        elif not making.project(context).has(item[1]):
            other = "the surviving repository tracks other content, which it has lost"
            context.ledger.doubt(path, Doubt(-1, Cause.CONTRADICTED, other))


def _git(context: ReplayContext, script: str, *words: str) -> None:
    outcome = context.run_tool(context.state.root, script, *words)
    if outcome.exit_code:
        cause = outcome.reason or outcome.output.decode(errors="replace").strip()[-300:]
        raise BadInputError(
            f"The baseline cannot be used: {cause}. Give --baseline a whole repository, "
            "a bundle made with `git bundle create FILE --all`, or a folder.",
            reason="BAD_BASELINE",
        )


def _note_files(context: ReplayContext) -> None:
    for path in context.space.files(context.state.root):
        if path not in context.ledger.records:
            context.ledger.changed(path, _SURVIVED, EVERYTHING)


def _wait_for_join(context: ReplayContext, *, whole_history: bool) -> None:
    space, state, heads = context.space, context.state, context.timeline.heads
    repository = context.repository()
    sure = _last_contained_edit(context) + 1
    newest = max((entry.mtime_ns / 1e9 for entry in space.tree.values()), default=0.0)
    if repository:
        tips = repository.tips() if whole_history else repository.tips()[:1]
        commits = {name[:7]: repository.commit(name) for name in repository.ancestry(tips)}
        held = [i for i, lines in context.clues.printed.items() if lines[-1].id[:7] in commits]
        held += _made_dropped(context) if whole_history else []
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
    if repository and event > context.events.stop:
        context.remark("The baseline is newer than the cutoff; only its older commits were used.")
    moment = _keep(context)
    state.baseline.join = Join(
        event if repository else min(event, context.events.stop), sure, moment
    )

    name = repository.head() if repository else None
    while (
        repository
        and (commit := repository.commit(name))
        and commit.committer.time >= int(heads[0].time)
    ):
        name = commit.parents[0] if commit.parents else None
    if repository and name and not repository.commit(name) and (survivor := context.survivor()):
        # A lost commit breaks the chain, so the last one from before the logs is found by time.
        ends = {n: c for n, c in survivor.dropped.items() if c.committer.time < int(heads[0].time)}
        ends = {n: c for n, c in ends.items() if not STASH_PART.match(c.subject)}
        name = max(reversed(ends), key=lambda n: ends[n].committer.time, default=None)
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
    _git(context, _REWIND, name, *later)


def _made_dropped(context: ReplayContext) -> list[int]:
    """The events that made commits which the baseline holds, though no ref reaches them."""
    survivor, clues = context.survivor(), context.clues
    if survivor is None or not survivor.dropped:
        return []
    shorts = {name[:7] for name in survivor.dropped}
    found = [at for at, lines in clues.printed.items() if any(n.id[:7] in shorts for n in lines)]
    for at in (at for at, text in clues.commands.items() if "commit" in text):
        event = context.timeline[at]
        if any(
            int(event.time) <= one.committer.time <= event.ended
            and one.subject in clues.commands[at]
            for one in survivor.dropped.values()
        ):
            found.append(at)
    return found


def _last_contained_edit(context: ReplayContext) -> int:
    """The last file call whose result the baseline holds, and did not hold before the logs."""
    texts: dict[str, bytes] = {}
    first: dict[str, str | None] = {}
    last = -1
    for index, head in enumerate(context.timeline.heads):
        if head.kind not in _FILE_CALLS or not (held := context.space.read(head.path)):
            continue
        call = context.timeline[index]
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


def remember_versions(context: ReplayContext, join: Join, index: int) -> None:
    for path, note in context.ledger.records.items():
        if (note.event == index or path not in join.passed) and (
            entry := context.space.entry(path)
        ):
            join.passed.setdefault(path, []).append(entry.digest)


def follow(context: ReplayContext, points: RestorePoints, index: int) -> None:
    """Bring the baseline in if it waits for the end of this event."""
    if (join := context.state.baseline.join) is None:
        return
    remember_versions(context, join, index)
    if index + 1 != join.event:
        return
    # A baseline that has dropped a commit was saved after the command that dropped it.
    survivor, repository = context.survivor(), context.repository()
    if survivor and repository and not context.state.baseline.at_revision:
        theirs = survivor.repository.refs()
        tips = {tip for ref, tip in repository.refs().items() if ref in theirs}
        if not tips.isdisjoint(survivor.dropped):
            drops = (at for at, text in context.clues.commands.items() if _DROPS.search(text))
            if (at := next((at for at in drops if at > index), None)) is not None:
                join.event = at + 1
                return
    _bring_in(context, points, join)


def _bring_in(context: ReplayContext, points: RestorePoints, join: Join) -> None:
    """Merge the baseline with the replay so far. Of each file, the later version stays."""
    space, state, root = context.space, context.state, context.state.root
    state.baseline.join = None
    ours, records = space.snapshot(), dict(context.ledger.records)
    replayed = points.work.repository(ours)
    branch = replayed.branch().removeprefix("refs/heads/") if replayed else ""
    own_refs = replayed.refs() if replayed else {}
    survivor = stored.decode(space.content.get(join.moment), Moment)
    theirs = {root + path[len(survivor.state.root) :]: e for path, e in survivor.tree.items()}
    has_git = f"{root}/.git/HEAD" in theirs
    keep = f"{root}/.git/objects" if has_git else f"{root}/.git"
    kept = {p: e for p, e in ours.items() if not within(p, root) or within(p, keep)}
    space.restore(theirs)
    lost, ahead, taken = _lost_files(context), set[str](), dict[str, str | None]()
    space.restore(kept | theirs)
    if has_git and (repository := context.repository()):
        ahead = _keep_ahead(context, replayed, repository) if replayed else ahead
        for ref in own_refs.keys() - repository.refs().keys():
            space.write(f"{root}/.git/{ref}", f"{own_refs[ref]}\n".encode())
        if branch and repository.branch() != f"refs/heads/{branch}":
            context.run_tool(root, 'git checkout -q "$1"', branch)
        _adopt_commits(context)
        if replayed:
            now = context.repository()
            taken = dropped.work_in(replayed, dropped.dropped_tips(replayed, now), reachable(now))
    for path in lost.keys() & ours.keys():
        space.place(path, ours[path])
    _merge_files(context, join, ours, ahead, taken.keys(), lost.keys())
    _note_files(context)
    _flag_lost(context, lost)
    dropped.measure_dropped(points, join.event, ours, records, "the baseline")
    state.halts.clear()
    state.files.predates_logs, state.commits.originals = False, {}
    state.baseline.merged_at = join.event
    context.remark(f"The baseline already holds the work before event {join.event}.")


def _keep_ahead(context: ReplayContext, replayed: Repository, theirs: Repository) -> set[str]:
    """A branch that the baseline only has an earlier state of stays. Returns the commits saved."""
    refs, kept, ahead = theirs.refs(), reachable(theirs), set[str]()
    tips = dropped.dropped_tips(replayed, theirs)
    for ref, tip in tips.items():
        if ref.startswith("refs/heads/") and refs.get(ref, "") in replayed.ancestry([tip]):
            ahead.update(replayed.ancestry([tip], kept))
            making.advance(context, ref, tip)
            context.remark(
                f"In the baseline, {ref.removeprefix('refs/heads/')} lacks commits that the "
                f"logs made, up to {tip[:7]}. They are back on it.",
                asks=True,
            )
    return ahead


def _adopt_commits(context: ReplayContext) -> None:
    repository = context.repository()
    assert repository is not None
    context.state.commits.base = ""
    for record in context.state.commits.made:
        if not record.proven and record.logged and (name := repository.expand(record.logged)):
            record.id, record.proven, record.refuted, record.why = name, True, False, ""


def _merge_files(
    context: ReplayContext,
    join: Join,
    ours: Tree,
    ahead: set[str],
    taken: Collection[str],
    lost: Collection[str],
) -> None:
    """`ahead` are commits that the baseline lacks. Undoing a loss brings back the `taken` files."""
    space, notes = context.space, context.ledger.records
    repository = context.repository()
    history = {
        item[1]
        for record in context.state.commits.made
        if repository and record.proven and record.id not in ahead
        for item in repository.files(record.id).values()
    }

    def was_committed(entry: Entry) -> bool:
        return entry.size > 0 and context.objects.blob_id(entry) in history

    for path in sorted({*notes, *space.files(context.state.root)}.difference(lost)):
        mine, theirs, note = ours.get(path), space.entry(path), notes.get(path)
        if not context.inside(path) or (mine is None and theirs is None):
            continue
        outdated = theirs is not None and theirs.digest in join.passed.get(path, ())
        if path not in taken and (
            (
                theirs is None
                and mine
                and note
                and note.origin != "baseline"
                and not was_committed(mine)
            )
            or (outdated and not same(mine, theirs) and not (note and note.missing))
        ):
            space.place(path, mine)
        elif theirs is None or note is None or note.doubts or not same(mine, theirs):
            context.ledger.forget(path)
            for doubt in note.doubts_about(EVERYTHING) if theirs and note else ():
                if doubt.event >= join.sure:
                    reason = "it is not known whether the baseline was saved before this step"
                    context.ledger.doubt(path, replace(doubt, message=reason, program=""))
