"""The summary's lines on programs that can be fetched."""

from collections.abc import Iterator

from replaybox.cli._wording import Report, fill, plural
from replaybox.core.text import one_line


def describe_tools(report: Report) -> Iterator[str]:
    tools = report.get("tools", [])
    if ran := [_name(tool) for tool in tools if tool["status"] == "ran"]:
        yield from fill("Fetched and ran:", ran, 2)
    for tool in tools:
        if tool["status"] == "unavailable" or (tool["reason"] and tool["could_settle"]):
            cost = plural(len(tool["could_settle"]), "file")
            yield f"Did without {tool['name']}, for {cost}: {one_line(tool['reason'], 200)}"
    if files := find_awaited(report):
        names = ", ".join(tool["name"] for tool in tools if tool["status"] == "not_fetched")
        yield f"Recover with --fetch-tools to download {names}, which could settle " + (
            f"{plural(len(files), 'file')}."
        )


def describe_foreseen(report: Report) -> Iterator[str]:
    """For a dry run."""
    if names := [tool["name"] for tool in report.get("tools", [])]:
        yield f"--fetch-tools may download: {', '.join(names)}."
        if {"cargo", "uv"}.intersection(names):
            yield "To make a lockfile, it also looks up the project's dependencies by name."


def find_awaited(report: Report) -> set[str]:
    """The files that --fetch-tools could settle, if it was not given."""
    unfetched = (tool for tool in report.get("tools", []) if tool["status"] == "not_fetched")
    return {name for tool in unfetched for name in tool["could_settle"]}


def _name(tool: Report) -> str:
    ran = tool["versions"]
    others = [one for one in tool["wanted"] if not any(f"{v}.".startswith(f"{one}.") for v in ran)]
    instead = f" (in place of {' and '.join(others)})" if others else ""
    return f"{tool['name']} {' and '.join(ran)}{instead}"
