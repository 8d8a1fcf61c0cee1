"""Takes back the logged moves in a checkout. A moved file keeps its time, so it looks old."""

import posixpath
from collections.abc import Mapping, Sequence

from replaybox.core.tree import Entry, Tree
from replaybox.logs.events import Bash, Status
from replaybox.replay.files.workspace import within
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.footprint import Footprint, script_footprints


def moved_back(context: ReplayContext, checkout: Mapping[str, Entry], since: int) -> Tree:
    """With each path where it was before event `since`, as far as plain `mv` commands tell."""
    tree, heads = dict(checkout), context.timeline.heads
    for at in (at for at in reversed(range(since, len(heads))) if heads[at].kind is Bash):
        for old, named, may_rename in reversed(_moves(context.timeline[at])):
            new = f"{named}/{posixpath.basename(old)}"
            if new not in tree and may_rename and named in tree:
                was_there = tree[named].kind == "dir" and (
                    posixpath.splitext(old)[1] != posixpath.splitext(named)[1]
                    or any(head.path and within(head.path, named) for head in heads[:at])
                )
                new = new if was_there else named
            if new in tree and old not in tree and context.inside(old) and context.inside(new):
                for path in [path for path in tree if within(path, new)]:
                    tree[old + path[len(new) :]] = tree.pop(path)
                while (old := posixpath.dirname(old)) not in tree and context.inside(old):
                    tree[old] = Entry("dir", 0o755)
    return tree


def _moves(event: object) -> list[tuple[str, str, bool]]:
    """Each source, its destination as named, and whether that can be its new name."""
    found: list[tuple[str, str, bool]] = []

    def note(argv: Sequence[str], cwd: str, _: str) -> list[Footprint]:
        words = argv[1:] if argv[0] == "git" else argv
        operands = [word for word in words[1:] if not word.startswith("-")]
        if words and words[0] == "mv" and len(operands) > 1 and "-t" not in words:
            *sources, named = (posixpath.normpath(posixpath.join(cwd, w)) for w in operands)
            renames = len(sources) == 1 and not operands[-1].endswith(("/", "."))
            found.extend((source, named, renames) for source in sources if "*" not in source)
        return []

    if isinstance(event, Bash) and event.status is Status.OK and "mv" in event.command:
        script_footprints(event.script or event.command, event.cwd, judge=note)
    return found
