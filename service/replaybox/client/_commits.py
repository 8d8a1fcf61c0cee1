"""Turns uncommitted work into commits."""

import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from replaybox.client._calls import RecoveryCalls
from replaybox.client._values import Progress
from replaybox.core.errors import BadInputError, ReplayboxError

if TYPE_CHECKING:
    from replaybox.client._commits_git import CheckoutState, Git
    from replaybox.v1.commits_pb2 import Slicing


@dataclass(frozen=True, kw_only=True)
class CommitSlice:
    name: str
    until: datetime
    """Steps that began at or before this time, and after the previous slice's, belong to it."""
    subject: str
    body: str = ""


@dataclass(frozen=True, kw_only=True)
class CommitPlan:
    baseline: str | None
    slices: tuple[CommitSlice, ...]
    uncommitted: tuple[tuple[str, str], ...]
    """Each path of the working tree that the baseline has otherwise, and how."""
    unlogged: tuple[str, ...]
    """Those of them that no logged step changed."""
    withheld: tuple[str, ...] = ()
    """Those of them that seem to hold a secret, and so stay uncommitted."""
    passing: tuple[str, ...] = ()
    """Other paths that the commits may hold, though the working tree has them as the baseline."""


@dataclass(frozen=True, kw_only=True)
class ChainCommit:
    id: str
    time: datetime
    subject: str
    files: tuple[tuple[str, str], ...] = ()
    """Each path that it changes, and how. Not filled in for a dropped commit."""


@dataclass(frozen=True, kw_only=True)
class CommitChain:
    baseline: str | None
    commits: tuple[ChainCommit, ...]
    divergence: tuple[tuple[str, str], ...]
    """Each path where the working tree differs from the logs: added, removed, changed, mode."""
    dropped: tuple[ChainCommit, ...]
    """Commits after the baseline, which applying takes off the branch."""
    applied: bool = False
    backup_tag: str | None = None
    undo: str | None = None
    """A shell command that puts the branch and the index back."""
    withheld: tuple[str, ...] = ()
    """Working files that seem to hold a secret. They stay uncommitted, and are no divergence."""
    tree: str | None = None
    """A separate repository with the commits checked out, if `target` asked for one."""
    tree_error: str | None = None
    """Why there is none, though `target` was true."""


class _Options(TypedDict, total=False):
    source_roots: Sequence[str | os.PathLike[str]]
    claude_dir: str | os.PathLike[str] | None
    logs_dirs: Sequence[str | os.PathLike[str]]
    archived: bool
    editor_history: bool
    send_ignored: bool
    fetch_tools: bool
    baseline: str | None
    before: datetime | None
    strategy: str
    gap: timedelta | None
    approvals: Sequence[str]
    slices: Sequence[CommitSlice]
    on_progress: Callable[[Progress], None]


class CommitCalls(RecoveryCalls):
    def plan_commits(self, repo: str | os.PathLike[str], **options: Unpack[_Options]) -> CommitPlan:
        """Cut the uncommitted work into slices. The options are those of `replaybox commits`."""
        from replaybox.v1 import commits_pb2 as pb

        with _opened(repo) as (git, seen):
            id, slicing, logged = self._prepare(git, seen, options)
            planned = self._gather("PlanCommits", pb.PlanCommitsRequest(id=id, slicing=slicing))
            uncommitted = git.differences(tree := git.tree(slicing.baseline), seen.working)
            withheld = git.find_secrets(tree, dict(uncommitted))
        named = logged.union(withheld)
        return CommitPlan(
            baseline=slicing.baseline or None,
            slices=tuple(
                CommitSlice(
                    name=s.name, until=s.until_time.ToDatetime(UTC), subject=s.subject, body=s.body
                )
                for s in (response.slice for response in planned)
            ),
            uncommitted=tuple(uncommitted),
            unlogged=tuple(path for path, _ in uncommitted if path not in named),
            withheld=tuple(withheld),
            passing=tuple(sorted(logged.difference(dict(uncommitted)))),
        )

    def build_commits(
        self,
        repo: str | os.PathLike[str],
        *,
        allow_drift: bool = False,
        target: str | os.PathLike[str] | bool = False,
        apply_if: Callable[[CommitChain], bool] | None = None,
        **options: Unpack[_Options],
    ) -> CommitChain:
        """Build the chain, and compare its end with the working tree.

        The repository changes only if `apply_if`, which is shown the chain and what it would drop,
        returns true, and then only with no divergence or with `allow_drift`.
        `target` is a new folder to check the chain out in, or true for one in replaybox's own.
        """
        from replaybox.client import _commits_apply, _commits_tree
        from replaybox.local import user
        from replaybox.v1 import commits_pb2 as pb

        with _opened(repo) as (git, seen):
            author = git.author()
            folder = None if isinstance(target, bool) else _commits_tree.vacant(git, Path(target))
            id, slicing, _ = self._prepare(git, seen, options)
            request = pb.BuildCommitsRequest(
                id=id,
                slicing=slicing,
                author=author,
                zone=user.zone_hint(),
                autocrlf=git.config("core.autocrlf", "--type=bool-or-str") in ("true", "input"),
                ignore_modes=git.config("core.fileMode", "--type=bool") == "false",
            )
            baseline = tip = slicing.baseline
            if answer := self._gather("BuildCommits", request):
                tip, pack = answer[0].tip, b"".join(response.pack for response in answer)
                _commits_apply.receive(git, baseline, tip, pack, author)
            tree = git.tree(tip)
            withheld = git.find_secrets(tree, dict(git.differences(tree, seen.working)))
            aligned = git.hold_back(tip, withheld)
            divergence = git.differences(tree, aligned)
            if divergence and allow_drift:
                tip = git.new_commit(aligned, tip, "align with working tree")

            def listed(last: str) -> tuple[ChainCommit, ...]:
                rows = _commits_apply.log(git, baseline, last, "%H", "%aI", "%s")
                return tuple(
                    ChainCommit(id=name, time=datetime.fromisoformat(time), subject=subject)
                    for name, time, subject in rows
                )

            commits, before = [], git.tree(baseline)
            for commit in listed(tip):
                commits.append(replace(commit, files=tuple(git.differences(before, commit.id))))
                before = commit.id
            chain = CommitChain(
                baseline=baseline or None,
                commits=tuple(commits),
                divergence=tuple(divergence),
                dropped=listed(seen.head),
                withheld=tuple(withheld),
            )
            if chain.commits and folder:
                chain = replace(
                    chain, tree=str(_commits_tree.check_out(git, baseline, tip, folder))
                )
            elif chain.commits and target:
                try:
                    chain = replace(chain, tree=str(_commits_tree.renew(git, baseline, tip)))
                except ReplayboxError as error:  # a partial clone, say, can still be committed to
                    chain = replace(chain, tree_error=str(error))
            if not chain.commits or (divergence and not allow_drift) or tip == seen.head:
                return chain
            if not apply_if or not apply_if(chain):
                return chain
            tag, undo = _commits_apply.apply(git, seen, tip, withheld)
            return replace(chain, applied=True, backup_tag=tag, undo=undo)

    def _prepare(
        self, git: "Git", seen: "CheckoutState", options: _Options
    ) -> tuple[str, "Slicing", set[str]]:
        """Replay the logs on the baseline. Gives the job, how to cut it, and the paths touched."""
        from replaybox.v1 import commits_pb2 as pb

        baseline = seen.head
        if (revision := options.get("baseline")) and not (baseline := git.commit(revision)):
            raise BadInputError(
                f"{git.top} has no commit {revision!r}. `git log` shows what --baseline can be.",
                reason="BAD_BASELINE",
            )
        slicing = pb.Slicing(
            baseline=baseline,
            strategy=options.get("strategy", ""),
            approvals=options.get("approvals", ()),
        )
        if (gap := options.get("gap")) is not None:
            slicing.gap.FromTimedelta(gap)
        for piece in options.get("slices", ()):
            wire = slicing.slices.add(name=piece.name, subject=piece.subject, body=piece.body)
            wire.until_time.FromDatetime(piece.until.astimezone())
        # Other saves were committed, taken back or deleted, which no editor records.
        changed = git.differences(git.tree(baseline), seen.working)
        saved = [path for path, _ in changed if os.path.lexists(os.path.join(git.top, path))]
        # Only the history is sent: the working tree is what the result is checked against.
        job = self._replayed(
            source_roots=options.get("source_roots") or [git.top],
            claude_dir=options.get("claude_dir"),
            logs_dirs=options.get("logs_dirs", ()),
            archived=options.get("archived", True),
            editor_history=options.get("editor_history", True) and saved,
            snapshots=False,  # they would bring the repository as it is, and not as it was
            send_ignored=options.get("send_ignored", False),
            fetch_tools=options.get("fetch_tools", False),
            baseline=git.history(seen) if baseline else None,
            revision=baseline,
            cutoff=options.get("before") or "none",
            on_progress=options.get("on_progress", lambda _: None),
        )
        pages = self._gather("ListWorkPaths", pb.ListWorkPathsRequest(id=job.id, baseline=baseline))
        paths = {os.fsdecode(path) for page in pages for path in page.paths}
        excluded = git.excluded(paths)
        git.refuse_filtered(paths - excluded)
        slicing.excluded.extend(map(os.fsencode, sorted(excluded)))
        kept = {p for p in paths if excluded.isdisjoint((p, *map(str, PurePosixPath(p).parents)))}
        return job.id, slicing, kept

    def _gather(self, method: str, request: object) -> list[Any]:
        from replaybox.v1.commits_pb2_grpc import CommitServiceStub

        call: Callable[[object], Iterable[Any]] = getattr(self._stub(CommitServiceStub), method)
        return self._connection.retry(lambda: list(call(request)))


@contextmanager
def _opened(repo: str | os.PathLike[str]) -> Iterator[tuple["Git", "CheckoutState"]]:
    from replaybox.client._commits_git import Git

    with tempfile.TemporaryDirectory(prefix="replaybox-") as scratch:
        git = Git(Path(repo), Path(scratch))
        yield git, git.snapshot()
