"""Where one commit ends and the next begins."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.history import subjects
from replaybox.history.chain import Slice, Work
from replaybox.history.requests import Request, Requests

APPROVALS = ("批准", "approve", "lgtm", "ship it")
GAP_MS = 30 * 60_000
_NIGHT_MS = 8 * 3_600_000
_DOC = regex(r"docs/.+\.md")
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
    ends = list(work.times)
    if slicing.strategy in ("auto", "doc-files"):
        # These start at a change, which can have the same time as the event before it.
        ends[:-1] = (min(time, following - 1) for time, following in pairwise(work.times))
    drafts = [
        Slice(str(start), ends[end - 1], titles[start])
        for start, end in pairwise([*sorted(titles), len(work.times)])
        if end > start
    ]
    slices: list[Slice] = []
    answered: set[Request] = set()
    auto = slicing.strategy == "auto"
    for draft, events, changes in work.divide(drafts):
        meant = Counter(requests.answered_by(event)[1] for event in events)
        # Where sessions ran side by side, the request that did most of the work comes first.
        order = [one for one, _ in meant.most_common()] if auto else list(meant)[:1]
        fresh = [one for one in order if one and one not in answered]
        answered.update(fresh)
        named = [] if slicing.strategy == "one-shot" else [_subject(one, slicing) for one in fresh]
        subject, *others = list(dict.fromkeys(filter(None, (draft.subject, *named)))) or [""]
        subject = subject or subjects.from_change(
            subjects.compare(path, work.before(path, events[0]), work.held(new))
            for path, new in changes.items()
        )
        paths = sorted(changes)
        lines = [f"- {subjects.printable(path)}" for path in paths[:_FILES_LISTED]]
        lines += [f"- and {len(paths) - _FILES_LISTED} more"] * (len(paths) > _FILES_LISTED)
        if others and not draft.subject:
            lines = [*(f"Also: {other}" for other in others[:_FILES_LISTED]), "", *lines]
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
    """Each request starts a commit, unless it belongs with the work before it.

    A new document takes the requests that follow it, until another plan or another day. A plan
    takes the remarks that touch up its files. A cut never falls inside another request's work.
    """
    documents = _documents(work)
    answers = {step.event: requests.answered_by(step.event) for step in work.steps}
    paths: dict[Request | None, set[str]] = defaultdict(set)
    last_seen: dict[Request | None, int] = {}
    next_step: dict[int, int] = {}  # of the same request, if that comes without a pause
    for step in work.steps:
        request = answers[step.event][0]
        paths[request].add(step.path)
        earlier = last_seen.get(request)
        if request and earlier and work.times[step.event] - work.times[earlier] < GAP_MS:
            next_step[earlier] = step.event
        last_seen[request] = step.event

    starts: dict[int, str] = {}
    begun: set[Request | None] = {None}
    planned: set[str] = set()  # the files of this commit's plans
    covered, last, busy_until = False, 0, -1
    for event, (request, meant) in answers.items():
        idle = work.times[event] - last
        if event in documents:
            starts[event], covered = documents[event], True
        elif request and request not in begun:
            new_plan = meant is not None and meant.is_plan and meant not in begun
            covered = covered and not new_plan and idle < _NIGHT_MS
            touches_up = (
                not new_plan
                and idle < GAP_MS
                and len(paths[request] & planned) * 2 >= len(paths[request])
                and not subjects.from_request(request.text)
            )
            if not (covered or touches_up or event < busy_until):
                starts[event], planned = "", set()
            if new_plan:
                planned |= paths[request]
        begun |= {request, meant}
        last, busy_until = work.times[event], max(busy_until, next_step.get(event, -1))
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
