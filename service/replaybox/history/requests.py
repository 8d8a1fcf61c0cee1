"""Which request each step of a timeline answers."""

import bisect
from collections import defaultdict
from dataclasses import dataclass
from itertools import accumulate

from replaybox.history import subjects
from replaybox.logs.events import Prompt, Status
from replaybox.logs.fields import get
from replaybox.logs.timeline import Timeline


@dataclass(frozen=True)
class Request:
    event: int  # the first that can answer it
    text: str
    is_plan: bool = False
    continues: bool = False  # it only adds to the request before it


class Requests:
    """The user's messages, and the plans that they approved. Read the logs with `every_call`."""

    def __init__(self, timeline: Timeline) -> None:
        self._sessions = [entry.session for entry in timeline.entries]
        self.prompts: dict[int, str] = {}  # by event
        self._by_session: dict[str, list[Request]] = defaultdict(list)
        times = list(accumulate((head.time for head in timeline.heads), max))
        for call in timeline.calls():
            if call.tool in ("ExitPlanMode", "exit_plan_mode") and call.status is Status.OK:
                # The answer has the plan as the user left it, and may be alone in having it.
                text = call.output.partition("Approved Plan")[2] or get(call.input, "plan", "")
                request = Request(bisect.bisect_right(times, call.time), text, is_plan=True)
                self._by_session[call.session].append(request)
        for index, head in enumerate(timeline.heads):
            if head.kind is Prompt and isinstance(event := timeline[index], Prompt):
                if not event.agent:
                    text = self.prompts[index] = event.text
                    continues = event.queued or subjects.only_resumes(text)
                    request = Request(index, text, subjects.holds_plan(text), continues)
                    self._by_session[event.session].append(request)
        for asked in self._by_session.values():
            asked.sort(key=lambda request: request.event)
            asked[1:] = [request for request in asked[1:] if not request.continues]

    def answered_by(self, event: int) -> tuple[Request | None, Request | None]:
        """The last request before this event in its own session, and what that one agrees to.

        The second is the first again, unless that is a bare go-ahead.
        """
        asked = self._by_session.get(self._sessions[event], [])
        count = bisect.bisect_right(asked, event, key=lambda request: request.event)
        recent = asked[max(count - 3, 0) : count][::-1]
        meant = (one for one in recent if one.is_plan or not subjects.only_agrees(one.text))
        return next(iter(recent), None), next(meant, None)
