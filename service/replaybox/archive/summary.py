"""What a session comes to, from its items in order."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise

from replaybox.archive.queries import moment, usage
from replaybox.core.redact import redact
from replaybox.core.sessions import LONGEST_NAME, Session, SessionOutline
from replaybox.core.text import normalized, one_line
from replaybox.logs.conversation import Conversation, Item
from replaybox.logs.paths import sandbox_path

_PAUSE_SECONDS = 15 * 60
_MOST_TOOLS, _MOST_FILES, _MOST_LISTED, _MOST_REQUESTS = 100, 1000, 50, 5
_LINE, _PARAGRAPH = 300, 2000
_CUT_OFF = {
    "prompt": "The last request has no answer.",
    "call": "The last call has no result.",
    "result": "Nothing follows the last result.",
    "reply": "The last reply is unfinished.",
    "thinking": "The last reply is unfinished.",
}


def summarize(
    id: str, items: Sequence[Item], read: Conversation, text_of: Callable[[Item], str]
) -> tuple[Session, SessionOutline]:
    """The items have lost their text by now. `text_of` gives it, redacted."""
    own = [item for item in items if not item.subagent]
    prompts = [item for item in own if item.kind == "prompt"]
    requests = prompts or [item for item in own or items if item.kind in ("command", "prompt")]
    calls = [item for item in items if item.kind == "call"]
    answered = {item.call for item in items if item.kind == "result"}
    worked = [call for call in calls if call.call in answered and not call.failed]
    inside = sandbox_path(read.project) + "/"
    files = sorted({call.path.removeprefix(inside) for call in worked if call.path})
    last = next((item for item in reversed(own or items) if item.ending), items[-1])
    ending, reply = last.ending or "finished", [item for item in own if item.kind == "reply"][-1:]
    detail = one_line(text_of(last), _LINE) if last.kind == "notice" else ""
    if ending == "cut_off":
        detail = _CUT_OFF.get(last.kind, detail)

    tasks = _tasks(call for call in calls if not call.failed)
    done = [f"Committed {commit}" for item in items for commit in item.commits]
    done += [subject for subject, status in tasks if status == "completed"]
    left = [subject for subject, status in tasks if status not in ("completed", "deleted")]
    asked = prompts[-1].time if prompts else 0
    left += [
        f"Check whether this {call.tool} call ran: {text_of(call)}"
        for call in calls
        if call.call not in answered and call.time >= asked
    ]
    if prompts and ending != "finished":
        left.append(f"Finish the last request: {text_of(prompts[-1])}")

    objective = text_of(requests[0]) if requests else ""
    gaps = (after.time - before.time for before, after in pairwise(items))
    tokens = [sum(counts[n] for _, counts in read.usage.values()) for n in range(4)]
    session = Session(
        id=id,
        project=read.project[:4096],
        branch=read.branch[:_LINE],
        title=one_line(objective, 120),
        started=moment(items[0].time),
        ended=moment(items[-1].time),
        active_seconds=round(sum(gap for gap in gaps if gap <= _PAUSE_SECONDS), 3),
        ending=ending,
        ending_detail=detail,
        events=len(items),
        prompts=len(prompts),
        tool_calls=len(calls),
        failed_calls=sum(call.failed for call in calls),
        tools=dict(sorted(Counter(call.tool for call in calls).most_common(_MOST_TOOLS))),
        files_touched=len(files),
        tokens=usage(tokens),
        damaged_records=read.damaged,
        name=_label(read.name),
        model=_label(read.models.get(False) or read.models.get(True, "")),
    )
    return session, SessionOutline(
        objective=_paragraph(objective),
        requests=_lines(map(text_of, requests[1:][-_MOST_REQUESTS:])),
        done=_lines(redact(text).text for text in list(dict.fromkeys(done))[-_MOST_LISTED:]),
        next=_lines(redact(text).text for text in left[-_MOST_LISTED:]),
        files=tuple(path[:_LINE] for path in files[:_MOST_FILES]),
        last_reply=_paragraph(text_of(reply[0])) if reply else "",
    )


def _tasks(calls: Iterable[Item]) -> list[tuple[str, str]]:
    """The subject and the last status of each task on the model's own list."""
    tasks: dict[str, tuple[str, str]] = {}
    for call in calls:
        if call.subagent and call.all_tasks:  # that is a list of its own
            continue
        if call.all_tasks:
            tasks = {subject: (subject, s) for subject, s in tasks.values() if s == "completed"}
        for task in call.tasks:
            key = task.subject if call.all_tasks else task.id or call.key
            subject, status = tasks.get(key, ("", ""))
            tasks[key] = task.subject or subject, task.status or status
    return [task for task in tasks.values() if task[0]]


def _label(text: str) -> str:
    return one_line(normalized(redact(text).text), LONGEST_NAME)


def _lines(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(one_line(text, _LINE) for text in texts)


def _paragraph(text: str) -> str:
    return text.strip() if len(text) <= _PARAGRAPH else text[:_PARAGRAPH].strip() + "…"
