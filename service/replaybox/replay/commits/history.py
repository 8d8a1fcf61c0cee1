"""Keeps track of the commits that a replay makes, and gives them their original ids."""

import posixpath
from collections.abc import Sequence

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.git.output import printed_commits
from replaybox.git.repository import LOOSE, Commit, Repository
from replaybox.logs.events import Bash, Status
from replaybox.replay.commits import trailers
from replaybox.replay.commits.identities import identities, zones
from replaybox.replay.commits.proof import MAX_RISK, Proof, Search
from replaybox.replay.commits.rewrite import rewrite, store
from replaybox.replay.state.attempt import Attempt
from replaybox.replay.state.clues import HEX
from replaybox.replay.state.commits import ReplayedCommit, Span
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.listings import has_trailer

_BACKGROUND = 30  # seconds that a command may have gone on after its result
_KEEPS_AUTHOR = regex(r"--amend|\brebase\b|\bcherry-pick\b")
_STASH = regex(r"(WIP on|On|index on|untracked files on) [^:]+: ")


class History:
    def __init__(self, context: ReplayContext) -> None:
        self._context = context

    def translations(self, text: str) -> dict[str, str]:
        """The replayed commit for each logged id in the text, where the two differ."""
        found = {}
        for word in set(HEX.findall(text)):
            for record in self._context.state.commits.made:
                if record.logged[:7] == word[:7] and not record.proven:
                    found[word] = record.id
        return found

    def would_prove(self, index: int, event: Bash, attempt: Attempt) -> bool | None:
        """Whether the attempt's last commit gets a logged id; None if no search could say."""
        fresh = self._fresh(index, event, attempt)
        if not fresh:
            return None
        proof, search = self._search(fresh[-1], [*self._context.state.commits.made, *fresh])
        if proof is None:
            self._context.state.commits.risk += search.spent
        return proof is not None if search.spent else None

    def record(self, index: int, event: Bash, attempt: Attempt) -> list[ReplayedCommit]:
        state = self._context.state
        fresh = self._fresh(index, event, attempt)
        state.commits.made += fresh
        for record in fresh:
            self._prove(record)
        self._add_trailer(event, [one for one in fresh if not _STASH.match(one.subject)])
        return fresh

    def _add_trailer(self, event: Bash, fresh: Sequence[ReplayedCommit]) -> None:
        """A call's one commit belongs to the call's one checkpoint, though no id proves it."""
        if len(fresh) != 1 or not (span := (record := fresh[0]).committed):
            return
        # The hook copies the log during the call, so a copy often ends before the last result.
        last = span[1] + _BACKGROUND * (event.status is Status.UNKNOWN)
        names = trailers.written_in(self._context.state.commits.checkpoints, span[0], last)
        repository = self._open(record.gitdir)
        if len(names) == 1 and (commit := repository.commit(record.id)):
            if trailers.lacks_trailer(commit.rest):
                new = replace(commit, rest=trailers.with_trailer(commit.rest, names[0])[0])
                rewrite(self._context, repository, {record.id: new}, since=record.event)

    def is_refuted(self, name: str | None) -> bool:
        """Whether no commit on top of this one can be proven."""
        made = self._context.state.commits.made
        return any(r.id == name and r.refuted and not (r.true_id or r.proven) for r in made)

    def keep_if_proven(self, record: ReplayedCommit, commit: Commit) -> bool:
        """Store and record a commit that was made in memory, if it gets its logged id."""
        context, commits = self._context, self._context.state.commits
        record.id = store(context, self._open(record.gitdir), b"commit", commit.encode())
        proof, search = self._search(record, [*commits.made, record])
        commits.risk += search.spent
        if proof is not None:
            record.cost = search.spent
            commits.made.append(record)
            self._adopt(record, proof)
        return proof is not None

    def _fresh(self, index: int, event: Bash, attempt: Attempt) -> list[ReplayedCommit]:
        context = self._context
        found: dict[str, list[str]] = {}
        for path, entry in attempt.outcome.changes.items():
            loose = LOOSE.fullmatch(path) if entry and path not in attempt.before else None
            if loose:
                found.setdefault(loose[1], []).append(loose[2] + loose[3])
        records = []
        known = {record.id for record in context.state.commits.made}
        for gitdir, names in found.items():
            repository = self._open(gitdir)
            commits = {
                n: c for n in sorted(names) if n not in known and (c := repository.commit(n))
            }
            older = {p for commit in commits.values() for p in commit.parents} - commits.keys()
            for name in repository.ancestry(commits, older):
                records.append(self._describe(index, event, attempt, repository, name))
        self._pair(index, event, attempt, records)
        return records

    def _describe(
        self, index: int, event: Bash, attempt: Attempt, repository: Repository, name: str
    ) -> ReplayedCommit:
        commit = repository.commit(name)
        assert commit is not None
        record = ReplayedCommit(name, repository.gitdir, index, commit.subject, attempt.identity)
        span = (int(event.time), int(event.ended) + (_BACKGROUND if event.background else 0))
        stamp = int(event.ended)
        if commit.committer.time == stamp:
            record.committed = span
        if _KEEPS_AUTHOR.search(event.command):
            record.authored = self._first_written(commit) or (
                span if commit.author.time == stamp else None
            )
            if record.authored and commit.author.time == stamp:
                record.authored = (record.authored[0], span[1])
        elif commit.author.time == stamp:
            record.tied = record.committed is not None
            record.authored = None if record.tied else span
        else:
            record.authored = self._first_written(commit)
        return record

    def _first_written(self, commit: Commit) -> Span | None:
        """When a copied author date may really have been, if its source was never proven."""
        for record in reversed(self._context.state.commits.made):
            if not record.proven and (span := record.committed if record.tied else record.authored):
                source = self._open(record.gitdir).commit(record.id)
                if source and source.author == commit.author:
                    return span
        return None

    def _pair(
        self, index: int, event: Bash, attempt: Attempt, records: list[ReplayedCommit]
    ) -> None:
        """Give each commit the id that the original printed in its place."""
        logged = list(printed_commits(event.output))
        ours = printed_commits(attempt.output)
        shown = [r for line in ours for r in records if r.id.startswith(line.id)]
        for record in shown:
            if match := next((line for line in logged if line.subject == record.subject), None):
                record.logged = match.id
                logged.remove(match)
        left = [record for record in shown if not record.logged]
        if len(left) == len(logged):
            for record, line in zip(left, logged, strict=True):
                record.logged = line.id
        if len(records) == 1 and not records[0].logged:
            records[0].logged = event.commit

    def _targets(self, record: ReplayedCommit, made: Sequence[ReplayedCommit]) -> list[str]:
        clues = self._context.clues
        if record.logged:
            return [clues.ids.get(record.logged[:7], record.logged)]
        if _STASH.match(record.subject):
            return []
        taken = {other.logged[:7] for other in made}
        taken.update(line.id[:7] for lines in clues.printed.values() for line in lines)

        def free(name: str) -> bool:
            return name[:7] not in taken and clues.sighted[name[:7]] >= record.event

        named = [name for name in clues.ids_for(record.subject) if free(name)]
        bare = (name for short, name in clues.ids.items() if short not in clues.subjects)
        return named or [name for name in bare if free(name)][:8]

    def _search(
        self, record: ReplayedCommit, made: Sequence[ReplayedCommit]
    ) -> tuple[Proof | None, Search]:
        context = self._context
        by_id = {other.id: other for other in made}
        commits = context.state.commits
        allowance = (MAX_RISK - commits.risk) / 4
        search = Search(self._open(record.gitdir), by_id, allowance, commits.checkpoints)
        if not (targets := self._targets(record, made)):
            return None, search
        subject = context.clues.subjects.get(record.logged[:7], "")
        when = context.timeline.heads[record.event].time
        people, offsets = identities(context), zones(context, when)
        if record.unlogged and context.state.commits.zone is not None:
            people, offsets = people[:1], offsets[:3]  # there are many guesses to pay for
        return search.run(record, targets, people, offsets, subject), search

    def _prove(self, record: ReplayedCommit) -> None:
        state = self._context.state
        proof, search = self._search(record, state.commits.made)
        state.commits.risk += search.spent
        record.cost = search.spent
        if proof is None:
            self._give_up(record, search)
        else:
            self._adopt(record, proof)

    def _adopt(self, record: ReplayedCommit, proof: Proof) -> None:
        context, state = self._context, self._context.state
        state.commits.identity, state.commits.zone = proof.identity, proof.zone
        record.logged = record.logged or proof.logged
        by_id = {other.id: other for other in state.commits.made}
        chain = proof.variant.chain()
        repository = self._open(record.gitdir)
        commits = {}
        for name, variant in chain.items():
            link, replayed = by_id[name], repository.commit(name)
            assert variant.commit is not None and replayed is not None
            link.tree_proven, link.committed, link.authored = True, None, None
            link.subject = variant.commit.subject
            link.logged = link.logged if variant.id.startswith(link.logged) else ""
            if variant.id[:7] in context.clues.ids:
                link.logged = link.logged or variant.id[:7]
            if variant.borrowed:
                link.true_id, link.why = variant.id, "its files are proven, but an ancestor is not"
                commits[name] = replace(variant.commit, parents=replayed.parents)
            else:
                link.proven, link.why = True, ""
                commits[name] = variant.commit
        # A second match on top of a first rules out luck in the first.
        for variant in chain.values():
            for parent in variant.parents:
                if (earlier := by_id.get(parent.replaces)) is not None:
                    state.commits.risk -= earlier.cost
                    earlier.cost = 0.0
        rewrite(context, repository, commits, since=min(by_id[name].event for name in chain))
        context.say("CHECK", record.event, f"commit {proof.logged[:7]} is proven")

    def _give_up(self, record: ReplayedCommit, search: Search) -> None:
        context = self._context
        record.refuted = bool(record.logged) and not search.exhausted
        if not record.logged:
            named = [
                n
                for n in self._targets(record, context.state.commits.made)
                if n[:7] in context.clues.subjects
            ]
            record.logged = min(named, key=lambda n: context.clues.sighted[n[:7]], default="")[:7]
        shown, repository = (
            context.clues.subjects.get(record.logged[:7], ""),
            self._open(record.gitdir),
        )
        if has_trailer(shown, record.subject) and (commit := repository.commit(record.id)):
            trailer = shown.removeprefix(f"{record.subject} ")
            rest = commit.rest.replace(record.subject, f"{record.subject}\n{trailer}", 1)
            rewrite(context, repository, {record.id: replace(commit, rest=rest)})
            record.subject = shown
        if len(full := context.clues.ids.get(record.logged[:7], "")) == 40 and record.refuted:
            record.true_id = full
        if not record.logged:
            record.why = "the logs never show its id"
        elif search.exhausted:
            record.why = "there were too many candidates to rule out a chance match"
        elif not search.spent:
            record.why = "an ancestor is not the original"
        else:
            record.no_match = True
            record.why = (
                "no time, zone or known identity gives the logged id: a file, the author, "
                "a signature or a hook's trailer differs"
            )

    def _open(self, gitdir: str) -> Repository:
        context = self._context
        return Repository(context.space.tree, context.objects, gitdir, posixpath.dirname(gitdir))
