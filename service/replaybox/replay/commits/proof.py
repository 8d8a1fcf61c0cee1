"""Searches for the seconds, zone and identity under which a commit has its logged id."""

import math
from collections.abc import Iterator, Mapping, Sequence

from msgspec import Struct

from replaybox.git.repository import Commit, Repository
from replaybox.replay.commits import trailers
from replaybox.replay.commits.variants import Dates, Open, Settled, Variant
from replaybox.replay.state.commits import ReplayedCommit, Span

MAX_RISK = 1e-3  # of one false proof in a job
MAX_VARIANTS = 20_000  # of one commit, under one identity and zone
NEAR = 11  # seconds: commits fall this close to the start or the end of their call
_LIKELY_ROUNDS = 4
_NONE = Settled()

# Every offset in civil use, in minutes east of UTC.
ZONES = (
    *range(-720, 841, 60),
    *(-570, -210, -150, 210, 270, 330, 345, 390, 525, 570, 630, 765, 825),
)


def zone_text(minutes: int) -> str:
    return f"{'-' if minutes < 0 else '+'}{abs(minutes) // 60:02}{abs(minutes) % 60:02}"


class Proof(Struct, frozen=True):
    variant: Variant
    logged: str
    identity: str
    zone: int


class Search:
    """One search. `spent` is the chance that a match among all it tried would be luck."""

    def __init__(
        self,
        repository: Repository,
        made: Mapping[str, ReplayedCommit],
        allowance: float,
        checkpoints: trailers.Checkpoints = (),
    ) -> None:
        self._checkpoints = checkpoints
        self._far_trailers = True  # whether to try those of checkpoints outside a commit's call
        self._repository, self._made, self._allowance = repository, made, allowance
        self.spent = 0.0
        self.exhausted = False

    def run(
        self,
        record: ReplayedCommit,
        targets: Sequence[str],
        identities: Sequence[str],
        zones: Sequence[int],
        subject: str,
    ) -> Proof | None:
        chance = sum(16.0 ** -len(target) for target in targets)
        wanted = {target[:7]: target for target in targets}
        # The likeliest settings come first, and only they get the whole of a long call.
        settings = [(identity, zone) for identity in identities for zone in zones]
        rounds = [(*setting, False) for setting in settings]
        rounds.insert(1, (*settings[0], True))
        tried: set[str] = set()
        for number, (identity, zone, wide) in enumerate(rounds):
            self._far_trailers = number < _LIKELY_ROUNDS
            variants = self._variants(record, identity, zone_text(zone), wide, {}, subject)
            for variant in variants or ():
                if variant.id in tried:
                    continue
                if self.spent + chance > self._allowance:
                    self.exhausted = True
                    return None
                tried.add(variant.id)
                self.spent += chance
                if (target := wanted.get(variant.id[:7])) and variant.id.startswith(target):
                    return Proof(variant, target, identity, zone)
            if not tried:
                return None
        return None

    def _ancestor(
        self, name: str, identity: str, zone: str, known: dict[str, Open | Settled]
    ) -> Open | Settled:
        record = self._made.get(name)
        if record is None or record.proven:
            return Settled(Variant(name, name))
        if record.true_id:
            return Settled(Variant(name, record.true_id, borrowed=True))
        if name not in known:
            known[name] = _NONE
            if not record.refuted and len(known) < 200:
                known[name] = self._variants(record, identity, zone, False, known, "") or _NONE
        return known[name]

    def _variants(
        self,
        record: ReplayedCommit,
        identity: str,
        zone: str,
        wide: bool,
        known: dict[str, Open | Settled],
        subject: str,
    ) -> Open | None:
        commit = self._repository.commit(record.id)
        assert commit is not None
        choices = [self._ancestor(parent, identity, zone, known) for parent in commit.parents]
        if not (ways := math.prod(choice.count for choice in choices)):
            return None
        dates = list(_dates(record, commit, wide))
        messages = [commit.rest]
        if subject and subject != commit.subject:  # git words its own messages by version
            messages.append(commit.rest.replace(commit.subject, subject, 1))
        span = record.committed or (commit.committer.time, commit.committer.time)
        room = MAX_VARIANTS // max(ways * len(dates), 1)
        if not room:
            self.exhausted = True
            return None
        far = self._far_trailers and len(known) <= 1  # each open ancestor multiplies the variants
        messages = [
            text
            for rest in messages
            for text in trailers.messages(self._checkpoints, rest, span, far=far)[:room]
        ]
        author, committer = (
            identity if old.identity == record.identity else old.identity
            for old in (commit.author, commit.committer)
        )
        return Open(record.id, commit, (author, committer), zone, choices, dates, messages)


def _dates(record: ReplayedCommit, commit: Commit, wide: bool) -> Iterator[Dates]:
    for committed in _seconds(record.committed, wide):
        if record.authored is None:
            yield committed if record.tied else None, committed
        else:
            for authored in _seconds(record.authored, False):
                if (authored or 0) <= (committed or commit.committer.time):
                    yield authored, committed


def _seconds(span: Span | None, wide: bool) -> Sequence[int | None]:
    if span is None:
        return [None]
    seconds = range(span[1], span[0] - 1, -1)
    if wide or len(seconds) <= 2 * NEAR:
        return seconds[:MAX_VARIANTS]
    return [*seconds[:NEAR], *seconds[-NEAR:]]
