"""The summary's lines on doubtful and missing files: one group for each cause."""

from collections.abc import Iterator

from replaybox.cli._wording import Report, fill, plural
from replaybox.core.text import one_line

_FEWEST_GROUPS, _MOST_LINES = 4, 3


def find_groups(report: Report) -> list[Report]:
    """The report's overview. An older report has none, so its files are grouped by their reason."""
    if "overview" in report:
        return list(report["overview"])
    groups: dict[tuple[str, str], list[str]] = {}
    for verdict in ("missing", "doubtful"):
        for name, file in report.get("files", {}).items():
            if file["verdict"] == verdict:
                groups.setdefault((verdict, file["reason"]), []).append(name)
    return [
        {"verdict": verdict, "reason": reason, "disposable": False, "files": names}
        for (verdict, reason), names in groups.items()
    ]


def describe_flagged(report: Report, room: int) -> Iterator[str]:
    """About `room` lines. Those that the groups leave over go to more names, the worst first."""
    everything = find_groups(report)
    groups = [group for group in everything if not group["disposable"]]
    output = sum(len(group["files"]) for group in everything if group["disposable"])
    if not groups:
        if output:
            yield f"To check: only {plural(output, 'file')} in dependencies or build output."
        return
    aside = f" (besides {output} in dependencies or build output)" if output else ""
    yield f"Files to check, the likeliest to be wrong first{aside}:"
    most = max(room - 1, _FEWEST_GROUPS)
    shown = groups if len(groups) <= most else groups[: most - 1]
    spare = max(room - 1 - len(groups), 0)
    digits = max(len(str(len(group["files"]))) for group in shown)
    for group in shown:
        label = f"  {len(group['files']):>{digits}} {group['verdict']:<8}  "
        start = f"{label}{one_line(group['reason'], 60)}:"
        lines = fill(start, group["files"], min(spare + 1, _MOST_LINES), len(label))
        spare -= len(lines) - 1
        yield from lines
    if rest := groups[len(shown) :]:
        files = plural(sum(len(group["files"]) for group in rest), "more file")
        yield f"  and {files} with {plural(len(rest), 'other cause')}, on the page"
