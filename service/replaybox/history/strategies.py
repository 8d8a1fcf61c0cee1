"""Where one commit ends and the next begins."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from replaybox.core.errors import BadInputError
from replaybox.history import subjects
from replaybox.history.chain import Slice, Work
from replaybox.history.requests import Request, Requests

APPROVALS = ("批准", "approve", "lgtm", "ship it")
GAP_MS = 30 * 60_000
_NIGHT_MS = 8 * 3_600_000
_DOC = re.compile(r"docs/.+\.md")
_FILES_LISTED = 20


@dataclass(frozen=True)
class Slicing:
    strategy: str
    gap_ms: int = GAP_MS
    approvals: Sequence[str] = APPROVALS
    manual: Sequence[Slice] = ()


def plan(work: Work, requests: Requests, slicing: Slicing) -> list[Slice]:
    """The slices that change something."""
    if slicing.strategy == "manual":
        _check(slicing.manual)
        return [piece for piece, _, _ in work.divide(slicing.manual)]
    titles = {0: ""} | _starts(work, requests, slicing)
    # A plan cuts by time, so that it means the same when it comes back as a manual one.
    drafts = [
        Slice(str(start), work.times[end - 1], titles[start])
        for start, end in pairwise([*sorted(titles), len(work.times)])
        if end > start
    ]
    slices: list[Slice] = []
    answered: set[Request | None] = {None}
    for draft, events, changes in work.divide(drafts):
        meant = Counter(requests.answered_by(event)[1] for event in events)
        # Where sessions ran side by side, the request that did most of the work names it.
        request = meant.most_common(1)[0][0] if slicing.strategy == "auto" else next(iter(meant))
        subject = draft.subject
        if not subject and request and request not in answered and slicing.strategy != "one-shot":
            subject = _subject(request, slicing)
        answered.add(request)
        subject = subject or subjects.from_change(
            subjects.compare(path, work.before(path, events[0]), work.held(new))
            for path, new in changes.items()
        )
        paths = sorted(changes)
        lines = [f"- {subjects.printable(path)}" for path in paths[:_FILES_LISTED]]
        lines += [f"- and {len(paths) - _FILES_LISTED} more"] * (len(paths) > _FILES_LISTED)
        slug = re.sub(r"\W+", "-", subject.lower())[:40].strip("-")
        name = f"{len(slices) + 1:02}-{slug}"
        slices.append(Slice(name, work.last_change(draft.until_ms), subject, "\n".join(lines)))
    return slices


def _subject(request: Request, slicing: Slicing) -> str:
    if not re.search(r"\w\w", _approval(slicing).sub("", request.text)):
        return ""
    if request.is_plan and not subjects.holds_plan(request.text):
        return subjects.title_of(request.text)
    return subjects.from_request(request.text, strict=slicing.strategy == "auto")


def _approval(slicing: Slicing) -> re.Pattern[str]:
    # Phrases and not a pattern, since a caller's pattern could keep the server busy for ever.
    return re.compile(rf"(?<![a-z])(?:{'|'.join(map(re.escape, slicing.approvals))})", re.I)


def _starts(work: Work, requests: Requests, slicing: Slicing) -> dict[int, str]:
    """The events that start a slice, each with its title if the strategy gives one."""
    match slicing.strategy:
        case "auto":
            return _documents_and_requests(work, requests)
        case "one-shot":
            return {}
        case "prompt":
            return dict.fromkeys(requests.prompts, "")
        case "user-approve":
            approval = _approval(slicing)
            return {event: "" for event, text in requests.prompts.items() if approval.search(text)}
        case "time-gap":
            pairs = enumerate(pairwise(work.times), 1)
            return {event: "" for event, (old, new) in pairs if new - old >= slicing.gap_ms}
        case "doc-files":
            return _documents(work)
    raise BadInputError(
        f"There is no strategy {slicing.strategy[:40]!r}. Choose auto, doc-files, time-gap, "
        "user-approve, prompt, one-shot or manual."
    )


def _documents(work: Work) -> dict[int, str]:
    starts: dict[int, str] = {}
    known = set(work.baseline)
    for version in work.steps:
        if version.mode and version.path not in known and _DOC.fullmatch(version.path):
            known.add(version.path)
            title = subjects.title_of(work.read(version).decode(errors="replace"))
            name = subjects.subject_of(posixpath.basename(version.path)[:-3])
            starts.setdefault(version.event, title or name)
    return starts


def _documents_and_requests(work: Work, requests: Requests) -> dict[int, str]:
    """A new document takes the requests that follow it, until another plan or another day."""
    documents = _documents(work)
    starts: dict[int, str] = {}
    begun: set[Request | None] = {None}
    covered, last = False, 0
    for event in dict.fromkeys(step.event for step in work.steps):
        request, meant = requests.answered_by(event)
        if event in documents:
            starts[event], covered = documents[event], True
        elif request not in begun:
            planned = meant is not None and meant.is_plan and meant not in begun
            covered = covered and not planned and work.times[event] - last < _NIGHT_MS
            if not covered:
                starts[event] = ""
        begun |= {request, meant}
        last = work.times[event]
    return starts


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
