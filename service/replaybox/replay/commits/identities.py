"""Who made the commits, and in which time zone: the candidates, likeliest first."""

import re
from datetime import datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from replaybox.replay.commits.proof import ZONES
from replaybox.replay.state.context import ReplayContext

UNKNOWN = "Unknown <unknown@localhost>"
_MOST = 8


def split_identity(identity: str) -> tuple[str, str]:
    name, _, email = identity.rpartition("<")
    return name.strip(), email.rstrip("> ")


def identities(context: ReplayContext) -> list[str]:
    clues, options = context.clues, context.options
    guesses = [options.default_author, *_from_baseline(context)[0]]
    guesses += [identity for identity, _ in clues.authors.most_common(4)]
    guesses = [identity for identity in guesses if identity]
    emails = [*clues.emails, *(split_identity(identity)[1] for identity in guesses)]
    named = [identity for identity in guesses if split_identity(identity)[0] in clues.names]
    mixed = [f"{name} <{email}>" for name in dict.fromkeys(clues.names) for email in emails]
    nameless = [f"{name} <unknown@localhost>" for name in clues.names[:1]]
    ranked = [
        context.state.commits.identity,
        options.author,
        *clues.configured,
        *named,
        *guesses,
        *mixed,
    ]
    return list(dict.fromkeys(filter(None, [*ranked, *nameless])))[:_MOST] or [UNKNOWN]


def zones(context: ReplayContext, when: float) -> list[int]:
    """Minutes east of UTC. A proven zone still moves by an hour with summer time."""
    likely = [zone for zone, _ in context.clues.zones.most_common(3)]
    likely += [*_from_baseline(context)[1], *_hinted(context.options.zone_hint, when), 0]
    if (zone := context.state.commits.zone) is not None:
        likely = [zone, zone + 60, zone - 60, *likely]
    return list(dict.fromkeys([*likely, *ZONES]))


def _hinted(hint: str, when: float) -> list[int]:
    if re.fullmatch(r"[+-]\d{4}", hint):
        return [_minutes(hint)]
    try:
        offset = datetime.fromtimestamp(when, ZoneInfo(hint)).utcoffset() if hint else None
    except (ZoneInfoNotFoundError, ValueError):
        return []
    return [] if offset is None else [int(offset.total_seconds()) // 60]


def _minutes(zone: str) -> int:
    return int(f"{zone[0]}1") * (int(zone[1:3]) * 60 + int(zone[3:]))


def _from_baseline(context: ReplayContext) -> tuple[list[str], list[int]]:
    """The identities and zones of the baseline's latest commits."""
    tips = context.state.baseline.tips
    repository = context.repository() if tips else None
    people, offsets, name = list[str](), list[int](), tips[0] if tips else None
    while repository and len(offsets) < 20 and (commit := repository.commit(name)):
        people += [commit.committer.identity, commit.author.identity]
        offsets.append(_minutes(commit.author.zone))
        name = commit.parents[0] if commit.parents else None
    humans = [person for person in people if "noreply@github.com" not in person]
    return list(dict.fromkeys(humans))[:4], offsets[:1]
