"""Reads what was said and done around a restore point: was it asked for, and was it regretted?"""

import re
from collections.abc import Sequence

from replaybox.logs.events import Bash, Prompt
from replaybox.logs.timeline import Timeline

NEARBY = 40  # events in which a reaction counts

# Each is a phrase about the user's own work, since any one word has innocent uses.
_THINGS = r"(files?|work|code|changes|commits?|folders?|project|repo\w*|everything|stuff|it|them)"
_ALARM = re.compile(
    r"\bwhere (did|are|is|has|have)\b[^.?!]*\b(go|gone|went)\b|\bwhere (are|is) (all|my)\b"
    rf"|\b(get|bring|want|need)\b[^.?!]{{0,30}}\b{_THINGS} back\b"
    rf"|\b({_THINGS}|they)('s|'re| is| are| has| have| got| all| just)* "
    r"(gone|wiped|nuked|destroyed|disappeared|vanished)\b"
    r"|\b(I|we|you)('ve| have)? (just |accidentally )*(lost|deleted|erased|wiped|nuked|destroyed)"
    rf" (all|my|our|the whole|the entire|{_THINGS})\b|\b(recover|undelete) (all|my|our)\b"
    r"|\bby (mistake|accident)\b|^\W*(oh no|oops)\b|\bwhat (did you( just)? do|have you done)\b"
    r"|\bdid(n.t| not) (mean|ask)\b|误删|没了|不见了|消えた",
    re.IGNORECASE,
)
_SEARCH = re.compile(r"\bgit (reflog(?! expire)|fsck)\b|\.Trash|share/Trash|extundelete|tmutil")
_REMOVE = re.compile(r"\b(remove|delete|drop|get rid|purge|strip|clean|clear|rm)\b", re.IGNORECASE)
_UNDO = re.compile(r"\b(revert|undo|roll ?back|back out)\b", re.IGNORECASE)
_DISCARD = re.compile(
    r"\b(discard|abandon|scrap|start (over|again|fresh)|from scratch"
    r"|throw\b[^.]*\b(away|out)|(drop|delete|remove)\b[^.]*\b(commit|branch|stash|experiment)\w*)\b",
    re.IGNORECASE,
)


def is_alarmed(text: str) -> bool:
    return _ALARM.search(text[:500]) is not None


def asks_for(prompt: str, paths: Sequence[str], *, by_git: bool, most: bool) -> bool:
    """Whether the request was for just this. `most` says that most of the project went."""
    # "Undo that" means the last change, and is how a week's work gets reset by mistake.
    if by_git and (_DISCARD.search(prompt) or (_UNDO.search(prompt) and not most)):
        return True
    words = set(re.findall(r"[\w-]{3,}", prompt.lower()))
    named = all(words & set(re.findall(r"[\w-]{3,}", path.lower())) for path in paths)
    return bool(paths and named and (_REMOVE.search(prompt) or _DISCARD.search(prompt)))


def prompt_before(timeline: Timeline, index: int) -> str:
    for earlier in range(index - 1, -1, -1):
        if timeline.heads[earlier].kind is Prompt and isinstance(said := timeline[earlier], Prompt):
            return said.text[:2000]
    return ""


def is_regretted(timeline: Timeline, index: int) -> bool:
    """Whether the user or the agent reacted to the event as to an accident."""
    prompts = 0
    for later in range(index + 1, min(index + NEARBY, len(timeline))):
        event = timeline[later] if timeline.heads[later].kind in (Prompt, Bash) else None
        if isinstance(event, Bash) and not prompts and _SEARCH.search(event.command):
            return True
        if isinstance(event, Prompt):
            if is_alarmed(event.text):
                return True
            if (prompts := prompts + 1) == 2:
                break
    return False
