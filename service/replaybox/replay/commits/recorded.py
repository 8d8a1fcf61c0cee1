"""Accounts for the replay's commits once a snapshot has put the real repository in place."""

from replaybox.git.repository import Repository
from replaybox.replay.state.commits import ReplayedCommit
from replaybox.replay.state.context import ReplayContext

_NEAR = 120  # seconds between the date that the replay gave a commit and its own


def adopt(context: ReplayContext, replayed: Repository | None) -> None:
    """`replayed` is the repository that gave way."""
    state, real = context.state.commits, context.repository()
    if real is None or real.work != context.state.root:
        state.recorded = []
        return
    state.recorded = context.state.baseline.tips = real.tips()
    state.made[:] = [one for one in state.made if one.id != state.base]
    state.base, state.originals, state.guessed = "", {}, []
    state.behind = state.open = False
    for record in list(state.made):
        if record.gitdir != real.gitdir or record.survived or record.proven:
            continue
        if name := _original(context, real, replayed, record):
            record.id, record.true_id, record.why = name, "", ""
            record.proven = record.tree_proven = True
            record.refuted = record.no_match = False
            record.committed = record.authored = None
        else:
            state.made.remove(record)


def _original(
    context: ReplayContext, real: Repository, replayed: Repository | None, record: ReplayedCommit
) -> str | None:
    if real.has(record.id):
        return record.id
    if record.logged:
        return next(filter(real.commit, real.starting(record.logged)), None)
    if (ours := replayed.commit(record.id) if replayed else None) is None:
        return None
    taken = {one.id for one in context.state.commits.made}
    twins = (
        name
        for name in real.ancestry(real.tips(), taken)
        if (commit := real.commit(name)) and commit.subject == ours.subject
        if abs(commit.committer.time - ours.committer.time) <= _NEAR
    )
    return next(twins, None)
