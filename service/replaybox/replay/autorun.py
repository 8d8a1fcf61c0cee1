"""Finds the files from which an editor, a shell or an agent would start programs."""

import re
from collections.abc import Iterator

from replaybox.core.patterns import regex
from replaybox.core.tree import Content, Tree
from replaybox.replay.state.report_format import RunsPrograms

_ALWAYS = ""
# A path's end, what its text must hold, and what it is. Some disks ignore case.
_KINDS = [
    (regex(rf"(?:^|/)(?:{name})$", re.I), regex(sign.encode()), what)
    for name, sign, what in (
        (
            r"\.claude/settings(\.local)?\.json",
            r'"(command|enabledPlugins|\w+Helper|\w+Refresh|\w+Export)"|\\u|\x00',
            "Claude Code hooks or helpers",
        ),
        (r"\.claude/(agents|commands|skills)/.+\.md", r"(?m)^hooks:|!`", "Claude Code hooks"),
        (r"\.mcp\.json|\.(vscode|cursor)/mcp\.json", r"command|\\u|\x00", "MCP servers"),
        (r"\.cursor/hooks\.json|\.(gemini|zed)/settings\.json", "command", "an agent's hooks"),
        (r"\.(vscode|zed)/tasks\.json|\.idea/(watcherTasks|startup)\.xml", _ALWAYS, "editor tasks"),
        (r"[^/]+\.code-workspace", '"tasks"', "editor tasks"),
        (r"\.(exrc|nvimrc|nvim\.lua|lazy\.lua|dir-locals\.el)", _ALWAYS, "an editor's script"),
        (r"\.devcontainer(/.+)?\.json", 'Command"', "a dev container's commands"),
        (r"\.envrc", _ALWAYS, "a script for direnv"),
        (r"\.?mise(\.local)?\.toml", r"hooks|_\.source|exec\(", "hooks for mise"),
    )
]
_FOLDERS = regex(r"(?:^|/)\.(claude|vscode|cursor|zed|idea|devcontainer)$", re.I)
_POSSIBLE = regex(r"(?:^|/)\.|\.code-workspace$|\.toml$", re.I)


def find_autorun(tree: Tree, content: Content) -> Iterator[RunsPrograms]:
    """They are the user's work, so they are only named."""
    for path in sorted(filter(_POSSIBLE.search, tree)):
        entry = tree[path]
        if entry.kind == "dir" or "node_modules" in path.split("/"):
            continue
        if entry.kind == "link" and _FOLDERS.search(path):
            yield RunsPrograms(path, "a link to a folder of settings")
        for name, sign, what in _KINDS:
            if name.search(path) and (
                entry.kind == "link" or sign.search(content.get(entry.digest))
            ):
                yield RunsPrograms(path, what)
