"""Weighs what git's output shows of the working files."""

from msgspec.structs import replace

from replaybox.core.objects import object_id
from replaybox.git.repository import Repository
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence import standing
from replaybox.replay.evidence.content_checks import ContentChecks
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.files import lines, piecing
from replaybox.replay.files.disposable import is_ignored
from replaybox.replay.files.record import EVERYTHING, Aspect, Cause, Confirmed
from replaybox.replay.files.workspace import within

_STAGE_RENAME = 'git rm -q --cached --ignore-unmatch -- "$1" && git add -f -- "$2"'


class GitChecks:
    def __init__(self, contents: ContentChecks) -> None:
        self._contents, self.context, self.healer = contents, contents.context, contents.healer
        self._space, self._ledger = self.context.space, self.context.ledger

    def check(self, one: Observation) -> None:
        context, path = self.context, one.path
        match one:
            case shows.BlobId() if one.side != "other" and self._space.kind(path) in (None, "file"):
                self._check_blob_id(one)
            case shows.GitStatus():
                self._check_status(one)
            case shows.Unlisted() if repository := context.repository(path):
                self._check_undone(repository, one)
                self._check_unlisted(repository, one)
            case shows.Tracked() if self._space.kind(path) is None:
                repository = context.repository(path)
                if not (repository and repository.lookup(repository.head(), path)):
                    self._contents.check_exists(path, one.source, listed=True)
            case shows.Renamed():
                self._check_renamed(one)
            case shows.Differs() if repository := context.repository(path):
                self._check_differs(repository, one)
            case shows.Committed() if context.timeline.machine.platform != "windows":
                # A chmod may have come after `git add`, so only a doubt yields to a plain mode.
                if one.executable or self._ledger.doubts(path, Aspect.MODE):
                    self.healer.set_mode(path, executable=one.executable)
            case shows.InCommit() if repository := context.repository(one.top):
                self._check_in_commit(repository, one)
            case shows.Tip() if context.plan.runs_commands:
                self.healer.move_branch_back(path, one.id, one.branch)
            case shows.NoRepository() if repository := context.repository(path):
                self.healer.remove([f"{repository.work}/.git"], one.source)

    def _check_blob_id(self, one: shows.BlobId) -> None:
        path, diff, source = one.path, one.diff, "the blob id in a git diff"
        current, repository = self._space.read(path), self.context.repository(one.path)

        def has_id(data: bytes | None, name: str) -> bool:
            return data is not None and object_id(b"blob", data).startswith(name)

        new = current
        if not has_id(current, diff.new_id):
            if current is not None and has_id(current.replace(b"\r\n", b"\n"), diff.new_id):
                return
            old = current if has_id(current, diff.old_id) else None
            if old is None and repository and diff.old_id.strip("0"):
                old = repository.blob(repository.expand(diff.old_id))
            survivor = self.context.survivor()
            if old is None and survivor:
                old = survivor.blob_named(diff.old_id)
            new = lines.rebuild(old, diff.hunks, diff.new_id)
            if new is None and survivor:  # a file that was staged outlives a reset, without a name
                new = survivor.blob_named(diff.new_id)
        if new is None:
            if one.side == "working" and current is not None:
                self.healer.refute(path, "a git diff shows another blob id than the replay has")
            if one.side == "working":
                self._contents.check_lines(
                    path, [lines.side(h, "+") for h in diff.hunks], None, one.source
                )
            return
        record = self._ledger.records.get(path)
        if one.side == "working":
            self._contents.check_bytes(path, new, source)
        elif new != current and record and (record.missing or record.origin != "tool"):
            if current is None or has_id(current, diff.old_id):
                self.healer.heal(path, new, "a printed commit")
        elif current is None and (survivor := self.context.survivor()) and repository:
            if survivor.blob_named(diff.new_id) and not repository.lookup(repository.head(), path):
                self.healer.heal(path, new, "a staged file in the surviving repository")
        if diff.mode and new != current and self._space.read(path) == new:
            self.healer.set_mode(path, executable=bool(diff.mode & 0o100))

    def _check_status(self, one: shows.GitStatus) -> None:
        context, path = self.context, one.path
        if one.kind == "deleted":
            if not any("--cached" in command for command in context.clues.commands.values()):
                self.healer.remove([path], one.source)
        else:
            self._contents.check_exists(path, one.source, listed=True)
        repository = context.repository(path) if one.kind == "changed" else None
        if repository and repository.holds(repository.head(), path, self._space.entry(path)):
            record = self._ledger.records.get(path)
            if not (context.state.commits.base and record and record.origin == "seen"):
                self.healer.refute(path, "git status shows a change that the logs do not hold")

    def _check_unlisted(self, repository: Repository, one: shows.Unlisted) -> None:
        """A file that is as it was committed before a missing program ran was left alone by it."""
        head = repository.head()
        for path, record in list(self._ledger.records.items()):
            # What git itself did, as in a pull, leaves the status clean.
            keeps = tuple(d for d in record.doubts if d.staged or d.program in ("", "git", "gh"))
            if keeps == record.doubts or path in one.listed or not within(path, one.path):
                continue
            if repository.holds(head, path, self._space.entry(path)):
                if not self.healer.is_overtaken(path):
                    self._ledger.tell(path, Confirmed(EVERYTHING, keeps))

    def _check_undone(self, repository: Repository, one: shows.Unlisted) -> None:
        """A changed file that a status leaves out was put back, unless someone committed it."""
        head = self._head(repository)
        if head is None or not (head.exact or head.followed):
            return
        changed = {
            path: item[1]
            for path, record in self._ledger.records.items()
            if record.event >= 0 and within(path, one.path) and self._space.kind(path) == "file"
            if (item := repository.lookup(head.id, path))
            and not repository.holds(head.id, path, self._space.entry(path))
        }
        # With nothing left over, a commit by hand is far likelier.
        spares_some = not one.listed.isdisjoint(changed)
        if not head.followed and not spares_some:
            return
        if head.exact and one.untracked:
            self._check_untracked(repository, head, one)
        for path, name in changed.items():
            data, current = repository.blob(name), self._space.read(path) or b""
            if path in one.listed or data is None or self.healer.is_overtaken(path):
                continue
            if data.replace(b"\r\n", b"\n") == current.replace(b"\r\n", b"\n"):
                continue
            if head.exact:
                self.healer.revert(path, data, one.source, chosen=spares_some)
            else:
                self.healer.refute(path, "git status leaves it out, though the replay changed it")

    def _check_untracked(
        self, repository: Repository, head: standing.Head, one: shows.Unlisted
    ) -> None:
        """A new file that a status leaves out was gone, unless the user's own rules ignore it."""
        for path, record in list(self._ledger.records.items()):
            name = path[len(one.path) + 1 :]
            if record.origin != "tool" or not within(path, one.path) or "/." in f"/{name}":
                continue
            if not self._space.kind(path) or repository.lookup(head.id, path):
                continue
            if any(within(path, place) for place in one.listed) or self.healer.is_overtaken(path):
                continue
            if self.context.checkout_of(path) != one.path:
                continue
            if not is_ignored(name, lambda file: self._space.read(f"{one.path}/{file}")):
                self.healer.refute(path, "git status leaves it out, so it may have been removed")

    def _check_renamed(self, one: shows.Renamed) -> None:
        context, old, new = self.context, one.old, one.path
        if not context.inside(old) or self.healer.is_overtaken(old):
            return
        repository = context.repository(new)
        committed = standing.last_committed(repository, old) if repository else None
        if self._space.kind(new) is not None:
            was, now = self._ledger.records.get(old), self._ledger.records.get(new)
            if was and now and now.origin == "seen" and was.event < now.event:
                self.healer.remove([old], one.source)
        elif self._space.kind(old) == "file":
            self.healer.move(old, new, one.source)
            self._doubt_renamed(new)
            if repository and context.plan.runs_commands:
                context.run_tool(repository.work, _STAGE_RENAME, old, new)
        elif committed is not None and one.identical:
            self.healer.heal(new, committed, "the commit before its rename")
            for doubt in self._ledger.doubts_on_content(self._space.entry(new)):
                self._ledger.doubt(new, doubt)
        else:
            self.healer.remove([old], one.source)
            self._contents.check_exists(new, one.source, listed=True)
        if one.identical and committed in (None, self._space.read(new)):
            self._contents.confirm_pieces(new)

    def _doubt_renamed(self, path: str) -> None:
        reason = "it was renamed outside the logs, and may have been changed as well"
        doubt = self.healer.doubt(Cause.UNSHOWN, reason)
        self._ledger.doubt(path, replace(doubt, pieced=True))

    def _check_differs(self, repository: Repository, one: shows.Differs) -> None:
        path, entry = one.path, self._space.entry(one.path)
        if entry is None or (current := self._space.read(path)) is None:
            return
        if not one.lines:  # only the mode is left to differ
            if current and repository.holds(repository.head(), path, entry):
                # A commit of the replay's may already hold the mode that the original's lacked.
                head = self._head(repository)
                exact = head is not None and head.exact
                if self.context.timeline.machine.platform != "windows":
                    self.healer.set_mode(path, executable=not (exact and entry.mode & 0o100))
            return
        head = self._head(repository)
        if head is None or not (item := repository.lookup(head.id, path)):
            return
        if not head.exact and not head.followed:
            return
        olds = {item[1], standing.staged(self._space, repository, path) or item[1]}
        sides = [data for name in olds if (data := repository.blob(name)) is not None]
        if sides and not any(piecing.may_differ_by(old, current, one.lines) for old in sides):
            if head.exact or not any(standing.was_doubted(self.context, old) for old in sides):
                self.healer.refute(path, f"{one.source} counts other changes than the replay has")

    def _check_in_commit(self, repository: Repository, one: shows.InCommit) -> None:
        """What a commit outside the logs changed is wrong if the replay has it as it was before."""
        path, change, source = one.path, one.change, one.source
        time = self._contents.event.time if one.commit.time is None else one.commit.time
        before = standing.commit_before(self.context, repository, one.commit, time)
        if before is None:
            return
        unchanged = repository.holds(before, path, self._space.entry(path))
        if change.old_name and one.latest:
            old = f"{one.top}/{change.old_name}"
            if repository.holds(before, old, self._space.entry(old)):
                self._check_renamed(shows.Renamed(path, source, old, change.identical))
        elif unchanged and change.exists is False and one.latest:
            self.healer.remove([path], source)
        elif unchanged and change.lines == 0 and change.mode and one.latest:
            self.healer.set_mode(path, executable=bool(change.mode & 0o100))
        elif unchanged:
            self.healer.refute(path, f"commit {one.commit.id[:7]}, which no call made, changed it")
        elif change.exists and one.latest and not repository.lookup(repository.head(), path):
            self._contents.check_exists(path, source, listed=True)

    def _head(self, repository: Repository) -> standing.Head | None:
        return standing.believed_head(self.context, repository, self._contents.index)
