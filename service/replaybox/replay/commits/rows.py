"""The report's row for each commit, made or only shown."""

from collections.abc import Iterator

from msgspec.structs import replace

from replaybox.replay.commits.unlogged import baseline_aliases
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.listings import fits
from replaybox.replay.state.report_format import CommitRow, iso
from replaybox.replay.state.survivor import FOUND


def describe_commits(context: ReplayContext, end: int) -> Iterator[CommitRow]:
    commits, repository = context.state.commits, context.repository()
    survivor = context.survivor()
    made = {record.id: record for record in commits.made}
    if repository:
        recorded = set(repository.ancestry(commits.recorded or ()))
        inherited = set(repository.ancestry(context.state.baseline.tips)) - made.keys() - recorded
        offered = {tip for ref, tip in repository.refs().items() if ref.startswith(FOUND)}
        tips = (tip for tip in repository.tips(stashes=False) if tip not in offered)
        for name in repository.ancestry(tips, inherited):
            commit, record = repository.commit(name), made.get(name)
            assert commit is not None
            if name == commits.base:
                continue
            survived = bool(survivor and survivor.repository.has(name))
            if record is None:  # a tool such as filter-repo wrote it straight into a pack
                logged = name[:7] if name[:7] in context.clues.ids else ""
                proven, why, event = bool(logged) or survived, "a history rewrite made it", None
            else:
                logged, proven, why, event = record.logged, record.proven, record.why, record.event
            row = CommitRow(
                name,
                logged or None,
                "rebuilt",
                commit.subject,
                iso(commit.committer.time),
                event,
                why,
            )
            reason = "it leads to a logged id"
            if record.survived if record else survived:
                reason = "the surviving repository has it"
            if name in recorded:
                proven, reason = True, "a snapshot has it"
            if record and record.unlogged:
                reason += ", though no logged call made it"
            yield replace(row, verdict="proven", reason=reason) if proven else row
    if not (commits.made or context.plan.commits):
        return  # the logs need not be searched for clues

    clues, known = context.clues, {record.logged[:7] for record in commits.made}
    for event, printed in clues.printed.items():
        head = context.timeline.heads[event]
        for line in printed if context.events.start <= event < end else ():
            if line.id[:7] not in known and context.inside(head.path):
                if not (repository and repository.expand(line.id)):
                    why = "the command that made it was not reproduced"
                    yield CommitRow(
                        None, line.id, "missing", line.subject, iso(head.time), event, why
                    )
    known.update(line.id[:7] for printed in clues.printed.values() for line in printed)
    known.update(baseline_aliases(context) if repository else ())
    subjects = [record.subject for record in commits.made]
    for event, listing in clues.listings.items():
        own = context.inside(listing.folder) and context.events.start <= event < end
        for short in reversed(listing.ids) if own else ():
            if short in known or short not in clues.subjects:
                continue
            known.add(short)
            remade = any(fits(clues.subjects[short], subject) for subject in subjects)
            if not (remade or (repository and repository.expand(short))):
                why = "git log shows it, but no logged call made it, and it could not be placed"
                yield CommitRow(None, short, "missing", clues.subjects[short], None, None, why)
