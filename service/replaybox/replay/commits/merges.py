"""Brings one branch's work into another, as a forge or another terminal did."""

import re

from replaybox.core.patterns import regex
from replaybox.git.trees import Files, flatten
from replaybox.replay.commits import making
from replaybox.replay.files.record import EVERYTHING, Cause, Doubt, FileRecord
from replaybox.replay.state.context import ReplayContext

_PULL_REQUEST = regex(r" \([#!]\d+\)$")


def is_merge(subject: str) -> bool:
    return re.match(r"Merged? (pull request|branch|remote-tracking|PR|in) ", subject) is not None


def is_squash(subject: str) -> bool:
    return _PULL_REQUEST.search(subject) is not None


def unmerged(context: ReplayContext, tip: str | None) -> dict[str, str]:
    """The branches with replayed work that `tip` lacks, and their tips, latest first."""
    repository, commits = making.project(context), context.state.commits
    held = set(repository.ancestry([tip] if tip else []))
    order = {record.id: n for n, record in enumerate(commits.made) if not record.squashed}
    found = [
        (order[name], ref.removeprefix("refs/heads/"), name)
        for ref, name in repository.refs().items()
        if ref.startswith("refs/heads/") and name in order and name not in held
    ]
    return {branch: name for _, branch, name in sorted(found, reverse=True)}


def named_by(context: ReplayContext, subject: str, tip: str | None) -> str | None:
    """The tip of the branch that a merge's or a squashed commit's subject speaks of."""
    if not (is_merge(subject) or is_squash(subject)):
        return None
    repository, title = making.project(context), _PULL_REQUEST.sub("", subject)
    held = set(repository.ancestry([tip] if tip else []))
    for branch, name in unmerged(context, tip).items():
        if is_merge(subject):
            if re.search(rf"[ /']{re.escape(branch)}($|[ '])", subject.partition(" into ")[0]):
                return name
        elif any(
            (commit := repository.commit(own)) and commit.subject == title
            for own in repository.ancestry([name], held)
        ) or any(title in text and "pr create" in text for text in context.clues.forge):
            return name
    return None


def fork_of(context: ReplayContext, ours: str, theirs: str) -> str | None:
    repository = making.project(context)
    held = set(repository.ancestry([ours]))
    shared = [name for name in repository.ancestry([theirs]) if name in held]
    return shared[-1] if shared else None


def merge_files(context: ReplayContext, ours: str, theirs: str) -> tuple[Files, list[str]]:
    """The merged files, and those that conflict, of which `theirs` is taken."""
    fork = making.files_of(context, fork_of(context, ours, theirs))
    files, other = making.files_of(context, ours), making.files_of(context, theirs)
    changed = [
        name for name in sorted(fork.keys() | other.keys()) if fork.get(name) != other.get(name)
    ]
    both = [name for name in changed if files.get(name) not in (fork.get(name), other.get(name))]
    if both:
        script = 'git merge-tree --write-tree "$1" "$2"'
        outcome = context.run_tool(context.state.root, script, ours, theirs)
        if not outcome.exit_code:
            return flatten(making.project(context), outcome.output[:40].decode()), []
    kept = {name: item for name, item in files.items() if name not in changed}
    return kept | {name: other[name] for name in changed if name in other}, both


def check_out(context: ReplayContext, index: int, changes: making.Changes, reason: str) -> None:
    """Change working files as git would. What stood against their content comes back with it."""
    for path, entry in changes.items():
        doubts = context.ledger.doubts_on_content(entry)
        context.space.place(path, entry)
        if entry is None:
            context.ledger.forget(path)
            continue
        context.ledger.changed(path, FileRecord(index, reason, "command"), EVERYTHING)
        for doubt in doubts:
            context.ledger.doubt(path, doubt)


def flag_conflicts(context: ReplayContext, index: int, names: list[str]) -> None:
    reason = "both sides of a merge changed it, and the logs do not show how that was resolved"
    for name in names:
        if context.space.kind(path := f"{making.project(context).work}/{name}"):
            context.ledger.doubt(path, Doubt(index, Cause.SKIPPED, reason))
