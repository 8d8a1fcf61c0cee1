"""Replays beside a checkout that survived, and takes that checkout as the last tree.

The logs are replayed from the commit at which they begin. What the checkout lacks of their result
is one more restore point, numbered after the last event.
"""

from collections.abc import Collection, Mapping

from replaybox.core.tree import Entry, Tree
from replaybox.git.repository import Repository
from replaybox.logs.events import Bash
from replaybox.replay.commits import making, mending
from replaybox.replay.commits.trailers import read_checkpoints
from replaybox.replay.files.record import EVERYTHING, FileRecord
from replaybox.replay.files.workspace import same, within
from replaybox.replay.loss.dropped import loose_ends, offer_loose_ends
from replaybox.replay.loss.judge import Judged
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.loss.signs import Step
from replaybox.replay.loss.work import STASH, Work, is_gutted, kept_tips, reachable, words_of
from replaybox.replay.moves import moved_back
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.points import Sign
from replaybox.replay.state.survivor import is_stash

_AS_IT_IS = FileRecord(-1, "as it is in the checkout", "baseline")
_SLACK = 2  # seconds between git's clock and the log's
_MAX_NEWER = 500  # commits that are searched for lines which the checkout's files lack


def start_from(context: ReplayContext, work: Work, tree: Tree) -> None:
    """Keep the checkout for later, and set the project back to where the logs begin."""
    space, state, began = context.space, context.state, context.timeline.heads[0].time
    space.make_folder(state.root)
    for name, entry in sorted(tree.items()):
        space.place(work.path(name), entry)
    mending.mend(context)
    state.baseline.checkout = work.keep(space.snapshot())
    if space.kind(work.path(".git")) == "dir":
        state.baseline.survivor = state.baseline.checkout
    if context.options.rewind_checkout:
        space.restore(moved_back(context, space.tree, 0))
    newer = [p for p in space.files(state.root) if space.tree[p].mtime_ns >= began * 1e9]
    for path in newer:
        space.place(path, None)
    if (repository := context.repository()) and repository.work == state.root:
        state.commits.checkpoints = read_checkpoints(repository)
        _rewind(context, repository, began)
    full = {path.rpartition("/")[0] for path in space.files(state.root)}
    for path in sorted(space.under(state.root)):
        if space.kind(path) == "dir" and "/.git/" not in path + "/":
            if not any(within(folder, path) for folder in full):
                space.place(path, None)
    for path in space.files(state.root):
        context.ledger.changed(path, _AS_IT_IS, EVERYTHING)


def weigh_by_age(context: ReplayContext, work: Work) -> None:
    """At a cutoff: a file that the checkout has had since before it was so then."""
    space, heads, stop = context.space, context.timeline.heads, context.events.stop
    checkout = moved_back(context, work.moment(context.state.baseline.checkout).tree, stop)
    then = heads[stop].time if stop < len(heads) else context.timeline[stop - 1].ended
    later = (context.timeline[at] for at in range(stop, len(heads)) if heads[at].kind is Bash)
    commands = "\n".join(event.command for event in later if isinstance(event, Bash))
    logged, unknown = {head.path for head in heads}, []
    for path in work.files(checkout):
        entry, record = checkout[path], context.ledger.records.get(path)
        modified = entry.mtime_ns / 1e9
        if modified >= then:
            if not (space.kind(path) or path in logged or path.rpartition("/")[2] in commands):
                unknown.append(context.name(path))
        elif modified >= heads[0].time and (record is None or record.ended <= modified + _SLACK):
            space.place(path, entry)
            context.ledger.forget(path)
            context.ledger.changed(path, _AS_IT_IS, EVERYTHING)
    if unknown:
        names = ", ".join(sorted(unknown)[:5]) + (" and others" if len(unknown) > 5 else "")
        context.remark(
            f"Left out, since the checkout has only a later version and no log has any: {names}.",
            asks=True,
        )


def _rewind(context: ReplayContext, repository: Repository, began: float) -> None:
    space, gitdir = context.space, repository.gitdir
    refs = {ref: _value_at(context, repository, ref, began) for ref in repository.refs()}
    moves = (one.action for one in repository.reflog("HEAD") if one.time >= int(began))
    left = next((m.split()[3] for m in moves if m.startswith("checkout: moving from ")), "")
    branch = f"refs/heads/{left}" if refs.get(f"refs/heads/{left}") else repository.branch()
    head = refs.get(branch) or _value_at(context, repository, "HEAD", began)
    for name in ("refs", "logs", "packed-refs", "worktrees", "index.lock", "MERGE_HEAD"):
        space.place(f"{gitdir}/{name}", None)
    if head is None:
        space.place(gitdir, None)
        return
    space.make_folder(f"{gitdir}/refs/heads")
    for ref, tip in (refs | {branch or "HEAD": head}).items():
        if tip and ref != STASH:
            making.point(context, ref, tip)
    if branch:
        making.point(context, "HEAD", f"ref: {branch}")
    for name, item in making.files_of(context, head).items():
        path = f"{context.state.root}/{name}"
        if space.kind(path) is None and not {".git", ".."} & set(name.split("/")):
            space.place(path, making.entry_in(context, repository, item))
    making.reset_index(context)
    context.state.baseline.tips = making.project(context).tips()


def _value_at(context: ReplayContext, repository: Repository, ref: str, when: float) -> str | None:
    printed = {line.id[:7] for lines in context.clues.printed.values() for line in lines}

    def is_older(time: int, name: str) -> bool:
        return time < int(when) or (time == int(when) and name[:7] not in printed)

    name = repository.head() if ref == "HEAD" else repository.refs().get(ref)
    for entry in repository.reflog(ref):
        if not is_older(entry.time, entry.new) or (
            entry.time == int(when) and entry.action.startswith("reset:")
        ):
            if repository.commit(entry.old) or not entry.action.startswith("clone:"):
                name = entry.old if repository.commit(entry.old) else None
            break
    while name and (commit := repository.commit(repository.peel(name))):
        if is_older(commit.committer.time, name):
            return name
        name = commit.parents[0] if commit.parents else None
    return None


class Checkout:
    """Puts the checkout in place of the replay's last tree."""

    def __init__(self, context: ReplayContext, points: RestorePoints) -> None:
        self._context, self._points, self._work = context, points, points.work
        self._replayed = context.space.snapshot()
        self._ours = self._work.repository(self._replayed)
        self._total = len(context.timeline)

    def take(self, judged: list[Judged], settled: Collection[str]) -> None:
        """Undoing an earlier point accounts for the differences in the `settled` paths."""
        context, work, space = self._context, self._work, self._context.space
        tree = work.moment(context.state.baseline.checkout).tree
        objects = work.path(".git/objects")
        kept = {p: e for p, e in self._replayed.items() if within(p, objects) and objects in tree}
        space.restore(kept | tree)
        now = context.repository()
        steps = self._taken(now, settled)
        if now:
            for one in judged:
                one.point.tips = {r: self._true_id(now, t) for r, t in one.point.tips.items()}
                one.point.commits = [(self._true_id(now, n), s) for n, s in one.point.commits]
        self._add_dropped(now, judged, steps)
        self._add_loose_ends(now, judged, steps)
        earlier = [one.point for one in judged]
        self._points.strike_off(earlier, space.tree, list(work.files(space.tree)))
        for step in sorted(steps.values(), key=lambda step: step.event):
            if step.event == self._total and not self._is_bold(step, now, judged):
                step.signs |= Sign.BY_HAND
            self._points.add(step, self._total, joins=False)
        for path in list(context.ledger.records):
            context.ledger.forget(path)
        for path in space.files(context.state.root):
            context.ledger.changed(path, _AS_IT_IS, EVERYTHING)

    def _step(self, steps: dict[int, Step], event: int | None, now: Repository | None) -> Step:
        event = self._total if event is None else event
        if event not in steps:
            reason, records = "a change since the logs end", self._context.ledger.records
            step = Step(self._total, reason, self._replayed, records, {}, "", Sign.RESET)
            step.source = now or self._ours
            step.holders = self._newer_commits(now)
            if event < self._total:
                self._points.lay_at(step, event)
            steps[event] = step
        return steps[event]

    def _taken(self, now: Repository | None, settled: Collection[str]) -> dict[int, Step]:
        context, steps = self._context, dict[int, Step]()
        for path in self._work.files(self._replayed):
            old, new = self._replayed[path], context.space.entry(path)
            record = context.ledger.records.get(path)
            if same(old, new) or path in settled:
                continue
            if new is not None and not is_gutted(old, new):
                new = self._set_back_to(now, path, old, new, record) if now and record else None
                if new is None:
                    continue
            blamed = self._points.blame([path], context.ledger.records)
            self._step(steps, blamed, now).after[path] = new
        return steps

    def _set_back_to(
        self, now: Repository, path: str, old: Entry, new: Entry, record: FileRecord
    ) -> Entry | None:
        """The committed version, if the file went back to that, with or without edits since."""
        name, item = now.head(), now.lookup(now.head(), path)
        while (commit := now.commit(name)) and commit.committer.time > record.ended + _SLACK:
            name = commit.parents[0] if commit.parents else None
        committed = making.entry_in(self._context, now, item)
        if committed is None or now.lookup(name, path) != item:
            return None
        if committed.digest == new.digest:
            return new
        lines, read = self._work.lines, self._context.space.bytes_of
        gained, dropped = lines(old) - lines(committed), lines(committed) - lines(old)
        was, base, rest = (words_of(read(entry) or b"") for entry in (old, committed, new))
        if len(gained) < 3 or len(gained & lines(new)) * 5 > len(gained) or dropped - lines(new):
            return None
        # A formatter changes lines, and keeps their words.
        return committed if len((was - base) & rest) * 2 < len(was - base) else None

    def _add_dropped(
        self, now: Repository | None, judged: list[Judged], steps: dict[int, Step]
    ) -> None:
        """Commits that the replay or the checkout's reflog knows, and that no ref keeps."""
        context, kept = self._context, reachable(now)
        subjects = {commit.subject for name in kept if now and (commit := now.commit(name))}
        known = {tip for one in judged for tip in one.point.tips.values()}
        for entry in now.reflog("HEAD") if now else ():
            assert now is not None
            reset = (
                entry.action.startswith("reset:")
                and entry.time >= context.timeline.heads[0].time - 1
            )
            if reset and entry.old not in kept | known and now.commit(entry.old):
                known.update(now.ancestry([entry.old], kept))
                event, ref = self._command_at(entry.time), now.branch() or "HEAD"
                tips = self._step(steps, event, now).tips
                tips[f"{ref}-{entry.old[:7]}" if ref in tips else ref] = entry.old
        for ref, tip in kept_tips(self._ours).items():
            assert self._ours is not None
            commit, true = self._ours.commit(tip), self._true_id(now, tip) if now else tip
            if commit and true not in kept | known and commit.subject not in subjects:
                if tip != context.state.commits.base:
                    self._step(steps, None, now).tips.setdefault(ref, true)

    def _add_loose_ends(
        self, now: Repository | None, judged: list[Judged], steps: dict[int, Step]
    ) -> None:
        """A logged commit, or a late stash of the present one, is a loss. Others are named."""
        if now is None or (survivor := self._context.survivor()) is None:
            return
        printed = {one.id[:7] for lines in self._context.clues.printed.values() for one in lines}
        known = {name for one in steps.values() for name in one.tips.values()}
        for name, commit in loose_ends(self._work, survivor):
            if name[:7] in printed and name not in known:  # and the replay ran no command
                tips, ref = self._step(steps, None, now).tips, now.branch() or "HEAD"
                tips[f"{ref}-{name[:7]}" if ref in tips else ref] = name
            elif is_stash(commit) and commit.parents[0] == now.head():
                if commit.committer.time >= self._context.timeline.heads[-1].time:
                    self._step(steps, None, now).tips[f"{STASH}/{name[:7]}"] = name
        lost = [*(one.point.tips for one in judged), *(step.tips for step in steps.values())]
        offer_loose_ends(self._work, survivor, {name for one in lost for name in one.values()})

    def _command_at(self, time: int) -> int | None:
        timeline = self._context.timeline
        for index in range(self._total - 1, -1, -1):
            head = timeline.heads[index]
            if head.kind is Bash and head.time - _SLACK <= time:
                event = timeline[index]
                if isinstance(event, Bash) and "reset" in event.command:
                    return index if time <= event.ended + _SLACK else None
        return None

    def _true_id(self, now: Repository, name: str) -> str:
        """The checkout's own commit for one that the replay made."""
        record = next((one for one in self._context.state.commits.made if one.id == name), None)
        if record is None or record.proven:
            return name
        if record.logged and now.commit(true := now.expand(record.logged)):
            return true or name
        logged = [entry.new for entry in now.reflog("HEAD")]
        twins = {n for n in logged if (c := now.commit(n)) and c.subject == record.subject}
        return twins.pop() if len(twins) == 1 else name

    def _newer_commits(self, now: Repository | None) -> list[str]:
        if now is None:
            return []
        newer = now.ancestry(kept_tips(now).values(), self._context.state.baseline.tips)
        return [*list(newer)[-_MAX_NEWER:], *self._context.state.baseline.tips]

    def _is_bold(self, step: Step, now: Repository | None, judged: list[Judged]) -> bool:
        """Whether it is more than the user's own tidying, from which they have gone on."""
        records: Mapping[str, FileRecord] = step.records
        head = now.commit(now.head()) if now else None
        ended = max((records[path].ended for path in step.after if path in records), default=0)
        if step.tips or len(step.after) * 2 > len(list(self._work.files(self._replayed))):
            return True
        if head and head.committer.time > ended + _SLACK:
            return False
        alone = not any(one.accident for one in judged)
        return alone or len(step.after) > 1 or any(step.after.values())
