"""Where one commit ends and the next begins, and what each is called."""

import bisect
import posixpath
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from replaybox.core.errors import BadInputError
from replaybox.core.redact import redact
from replaybox.history.chain import Slice, Work

APPROVALS = ("批准", "approve", "lgtm", "ship it")
GAP_MS = 30 * 60_000
_DOC = re.compile(r"docs/.+\.md")
_HEADING = re.compile(r"^#+[ \t]+(.+)", re.MULTILINE)
_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TALK_OF_SECRETS = re.compile(
    r"""__SECRET_ | 密[码碼钥] | 口令 | パスワード | 비밀번호 | парол | contraseña | mot\ de\ passe
    | \b(?:pass(?:word|wd|phrase|code|wort)|pwd?|senha|kennwort|wachtwoord|cred(?:ential)?s)\b
      (?![ -](?:reset|field|hash|valid|strength|form|page|input|manager|polic|check|change|rule))
    | \b(?:pass|pin|secret|token|key|login)\b(?:\ is\b|\ ?[:=]|\ \S*\d)
    | \b(?:log|sign)\ ?in\ (?:as\b|with\ \S+\ ?[/:])""",
    re.VERBOSE | re.IGNORECASE,
)
# Letters and digits, with a symbol or in both cases, or many of them.
_LIKE_A_PASSWORD = re.compile(
    r"(?=.*\d)(?=.*[a-zA-Z])(?:(?=.*\w[!@#$%^&*]).{6}|(?=.*[a-z])(?=.*[A-Z])[^/.]{8}|.*[^\W_]{16})"
)
_SUBJECT_WIDTH = 72
_FILES_LISTED = 20


@dataclass(frozen=True)
class Slicing:
    strategy: str
    gap_ms: int = GAP_MS
    approvals: Sequence[str] = APPROVALS
    manual: Sequence[Slice] = ()


def plan(work: Work, prompts: dict[int, str], slicing: Slicing) -> list[Slice]:
    """The slices that change something. `prompts` are by event."""
    if slicing.strategy == "manual":
        _check(slicing.manual)
        return [piece for piece, _, _ in work.divide(slicing.manual)]
    titles = {0: ""} | _starts(work, prompts, slicing)
    starts, asked = sorted(titles), sorted(prompts)
    # A plan cuts by time, so that it means the same when it comes back as a manual one.
    drafts = [
        Slice(str(start), work.times[end - 1], titles[start])
        for start, end in pairwise([*starts, len(work.times)])
        if end > start
    ]
    slices: list[Slice] = []
    for draft, events, changes in work.divide(drafts):
        paths, subject = sorted(changes), subject_of(draft.subject)
        latest = bisect.bisect_right(asked, events[0]) - 1
        if not subject and slicing.strategy != "one-shot" and latest >= 0:
            request = prompts[asked[latest]]
            subject = "" if _only_approves(request, slicing) else subject_of(request)
        more = f" and {len(paths) - 1} more" if len(paths) > 1 else ""
        subject = subject or _short_line(f"Update {posixpath.basename(paths[0])}{more}")
        lines = [f"- {_printable(path)}" for path in paths[:_FILES_LISTED]]
        lines += [f"- and {len(paths) - _FILES_LISTED} more"] * (len(paths) > _FILES_LISTED)
        slug = re.sub(r"\W+", "-", subject.lower())[:40].strip("-")
        name = f"{len(slices) + 1:02}-{slug}"
        slices.append(Slice(name, work.last_change(draft.until_ms), subject, "\n".join(lines)))
    return slices


def subject_of(text: str) -> str:
    """The first line that says anything, or nothing if that may hold a secret.

    A password can be any word in any place, so talk of one is enough.
    """
    line = _first_line(redact(_ESCAPE.sub("", text[:10_000])).text)
    risky = _TALK_OF_SECRETS.search(line) or any(map(_LIKE_A_PASSWORD.match, line.split()))
    return "" if risky else _short_line(line)


def _first_line(text: str) -> str:
    lines = map(_printable, text.splitlines())
    return next(filter(None, (" ".join(line.split()).lstrip("# ") for line in lines)), "")


def _short_line(text: str) -> str:
    line = _first_line(text)
    if len(line) <= _SUBJECT_WIDTH:
        return line
    return textwrap.wrap(line, _SUBJECT_WIDTH - 1)[0] + "…"


def _printable(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _approval(slicing: Slicing) -> re.Pattern[str]:
    # Phrases and not a pattern, since a caller's pattern could keep the server busy for ever.
    return re.compile(rf"(?<![a-z])(?:{'|'.join(map(re.escape, slicing.approvals))})", re.I)


def _only_approves(text: str, slicing: Slicing) -> bool:
    return not re.search(r"\w\w", _approval(slicing).sub("", text))


def _starts(work: Work, prompts: dict[int, str], slicing: Slicing) -> dict[int, str]:
    """The events that start a slice, each with its title if the strategy gives one."""
    match slicing.strategy:
        case "one-shot":
            return {}
        case "prompt":
            return prompts
        case "user-approve":
            approval = _approval(slicing)
            return {event: "" for event, text in prompts.items() if approval.search(text)}
        case "time-gap":
            pairs = enumerate(pairwise(work.times), 1)
            return {event: "" for event, (old, new) in pairs if new - old >= slicing.gap_ms}
        case "doc-files":
            starts: dict[int, str] = {}
            known = set(work.baseline)
            for version in work.steps:
                if version.mode and version.path not in known and _DOC.fullmatch(version.path):
                    known.add(version.path)
                    heading = _HEADING.search(work.read(version).decode(errors="replace"))
                    title = heading[1] if heading else posixpath.basename(version.path)[:-3]
                    starts.setdefault(version.event, title)
            return starts
    raise BadInputError(
        f"There is no strategy {slicing.strategy[:40]!r}. Choose doc-files, time-gap, "
        "user-approve, prompt, one-shot or manual."
    )


def _check(slices: Sequence[Slice]) -> None:
    if not slices:
        raise BadInputError("The manual strategy needs a plan. `commits plan` writes one to edit.")
    for number, piece in enumerate(slices, 1):
        if not piece.subject.strip() or "\n" in piece.subject.strip():
            fault = "needs a subject of one line"
        elif "\0" in piece.subject + piece.body:
            fault = "has a NUL in its message"
        elif number > 1 and piece.until_ms <= slices[number - 2].until_ms:
            fault = "must have a later until_ts than the entry before it"
        else:
            continue
        raise BadInputError(f"Entry {number} of the plan {fault}.", reason="BAD_PLAN")
