"""What an execution did, in words."""

from collections import Counter

from replaybox.client import Execution, PathChange, RefChange, UnreachableCommit

_SHOWN = 40


def summary(done: Execution) -> list[str]:
    ending = f"Stopped: {done.reason}." if done.limit else f"Exit code {done.exit_code}."
    inside = [each for each in done.paths if not each.path.startswith("/")]
    outside = [each for each in done.paths if each.path.startswith("/")]
    counts = Counter(each.change for each in inside)
    tally = ", ".join(f"{counts[word]} {word}" for word in ("added", "changed", "deleted"))
    changed = done.paths or done.refs or done.unreachable
    verdict = "; the original is untouched" if changed else ", and changed no file or ref"
    return [
        f"{ending} It ran on a copy{verdict}.",
        *_section(f"Paths ({tally})", _paths(inside)),
        *_section("Outside the project", _paths(outside)),
        *_section("Refs", [_ref(each) for each in done.refs]),
        *_section(
            f"Commits made unreachable ({len(done.unreachable)})",
            [_commit(each) for each in done.unreachable],
        ),
        *_section("Left out of the copy", [f"{path} {why}" for path, why in done.left_out]),
        *_section(
            "Disabled in the saved tree, so that git runs none of it (see *.disabled)",
            [f"{path}: {what}" for path, what in done.disabled],
        ),
    ]


def _section(title: str, lines: list[str]) -> list[str]:
    if len(lines) > _SHOWN:
        lines = [*lines[:_SHOWN], f"and {len(lines) - _SHOWN} more; --json lists all"]
    return [f"{title}:", *(f"  {line}" for line in lines)] if lines else []


def _paths(changes: list[PathChange]) -> list[str]:
    """Losses first. In a long list, a folder that came or went whole takes one line."""
    whole = {c.path for c in changes if c.kind == "folder" and c.change != "changed"}
    held: Counter[str] = Counter()
    shown = []
    for change in changes:
        top = change.path
        while len(changes) > _SHOWN and (parent := top.rpartition("/")[0]) in whole:
            top = parent
        if top == change.path:
            shown.append(change)
        else:
            held[top] += 1
    shown.sort(key=lambda each: ("deleted", "changed", "added").index(each.change))
    return [_path(change, held[change.path]) for change in shown]


def _path(change: PathChange, held: int) -> str:
    line = f"{change.change:<8}{change.path}{'/' if change.kind == 'folder' else ''}"
    if change.change == "changed" and change.old_mode != change.new_mode:
        return f"{line} (mode {change.old_mode:o} -> {change.new_mode:o})"
    return f"{line} ({held} inside)" if held else line


def _where(repository: str) -> str:
    return "" if repository == "." else f"{repository}: "


def _ref(ref: RefChange) -> str:
    old, new = (value and (value if "/" in value else value[:10]) for value in (ref.old, ref.new))
    what = (
        f"{old} -> {new}" if old and new else f"created at {new}" if new else f"deleted, was {old}"
    )
    return f"{_where(ref.repository)}{ref.name} {what}"


def _commit(commit: UnreachableCommit) -> str:
    fate = " (destroyed)" if commit.destroyed else ""
    return f"{_where(commit.repository)}{commit.id[:10]} {commit.subject}{fate}"
