"""The kinds of log entry that count as events, and so take a number.

A stored job reads its logs again, and its checkpoints, report and overrides name events by number.
So a job records the kinds that it counts. Whatever becomes an event in a later release needs a new
name in `EVENT_TYPES`, even if it makes an existing type of event.
"""

from collections.abc import Iterable

from replaybox.core.errors import BadInputError
from replaybox.logs import events

# By the tool's name, or by a lower-case word for what is not a call.
EVENT_TYPES: dict[str, type[events.Event]] = {
    "Write": events.Write,
    "Edit": events.Edit,
    "MultiEdit": events.Edit,
    "NotebookEdit": events.NotebookEdit,
    "Bash": events.Bash,
    "shell": events.Bash,
    "Read": events.View,
    "notice": events.View,
    "mention": events.View,
    "Glob": events.Listing,
    "Grep": events.Listing,
    "absence": events.Absence,
    "snapshot": events.Snapshot,
    "backup": events.Snapshot,
    "prompt": events.Prompt,
    "rewind": events.Rewind,
    "queued": events.Prompt,
    "Monitor": events.Bash,
    "PowerShell program": events.Bash,
    "PowerShell": events.Change,
    "tool write": events.Write,
    "tool edit": events.Edit,
    "tool": events.Change,
    "worktree": events.Change,
    "hook": events.Change,
    "recorded": events.Snapshot,  # one of the recorder's, where there are no logs
}
# These make no event, but decide which logs concern a project: an input that a hook swapped, and
# the project's other names. With "trim", other projects' steps are emptied.
ALL_KINDS = frozenset([*EVENT_TYPES, "swap", "relation", "trim"])

# What a job counts if it recorded nothing. Adding to this would renumber stored jobs.
FIRST_RELEASE_KINDS = frozenset(
    "Write Edit MultiEdit NotebookEdit Bash shell Read notice mention Glob Grep "
    "absence snapshot backup prompt rewind".split()
)


def find_uncounted(counted: Iterable[str]) -> frozenset[str]:
    """The kinds to leave out so that only these remain. Refuses any that this release lacks."""
    if unknown := sorted(set(counted) - ALL_KINDS):
        raise BadInputError(
            f"A newer replaybox made this recovery, and counted events that this one cannot read "
            f"({', '.join(unknown)}). Upgrade to use it."
        )
    return ALL_KINDS.difference(counted)
