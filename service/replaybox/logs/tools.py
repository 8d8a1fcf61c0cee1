"""Calls of tools other than the client's own file tools and Bash: MCP servers and worktrees."""

import re
from collections.abc import Iterator
from typing import Any

from replaybox.core.hunks import Hunk
from replaybox.core.patterns import regex
from replaybox.logs import events
from replaybox.logs.edits import to_crlf
from replaybox.logs.entries import LogEntry
from replaybox.logs.events import Effect, Replacement, Status
from replaybox.logs.fields import get, items, maybe
from replaybox.logs.file_calls import status_of
from replaybox.logs.paths import Roots, has_drive

_HARMLESS = frozenset(
    """Agent AskUserQuestion BashOutput Brief Config CronCreate CronDelete CronList EnterPlanMode
    ExitPlanMode exit_plan_mode KillBash KillShell LS LSP NotebookRead PushNotification
    RemoteTrigger ScheduleWakeup SendMessage SendUserFile SendUserMessage Skill SlashCommand Sleep
    StructuredOutput Task TaskCreate TaskGet TaskList TaskOutput TaskStop TaskUpdate TeamCreate
    TeamDelete TodoRead TodoWrite ToolSearch WebFetch WebSearch AgentOutputTool Workflow""".split()
)
_READS = frozenset(
    """read get list search find query view show describe fetch lookup grep glob tree info stat
    status diff log inspect count think thinking sequentialthinking diagnostics overview
    open upload""".split()
)
_WRITES = frozenset(
    """write edit create replace insert delete remove move rename copy update set save apply patch
    append format reformat fix generate download export refactor put run execute""".split()
)
_ONLY_MAKES = frozenset("write create save generate download export copy move rename".split())
_PATH_KEY = regex(r"path|file|dest|target|output|source|dir", re.IGNORECASE)
_NO_PATH_KEY = regex(r"name_path|memory")
_IN_PATCH = regex(r"^(?:\+\+\+ (?:b/)?|--- (?:a/)?|\*\*\* \w+ (?:File|to): )([^\t\n]+)", re.M)
_HUNK = regex(r"^@@ -(\d{1,9})\S* \+(\d{1,9})\S* @@.*\n((?:[-+ \\].*\n)+)", re.MULTILINE)
_FAILED = regex(r"""(?:\{"result": ?")?Error\b""")  # some servers do not mark their errors
_WORKTREE_AT = regex(r"worktree at (.+?)(?: on branch (\S+?))?\.(?: |$)")
_MAX_NAMES = 200


def kind_of(tool: str, given: object) -> str:
    """The kind of entry that a call makes; "other" if it cannot change a file."""
    if tool in ("EnterWorktree", "ExitWorktree"):
        return "worktree"
    if tool == "Monitor":
        return tool if maybe(given, "command") else "other"
    name, words = _name(tool), _words(tool)
    if not tool or tool in _HARMLESS or (words & _READS and not words & _WRITES):
        return "other"
    if not isinstance(given, dict):
        return "tool"
    if given.get("dryRun") is True or given.get("dry_run") is True:
        return "other"
    keys = given.keys() - {"max_answer_chars", "dryRun", "allow_multiple_occurrences"}
    # With any other input, such as a host, the call may mean something else.
    if not path_of(given):
        return "tool"
    if name in ("write_file", "create_text_file") and maybe(given, "content") is not None:
        whole = given.get("mode", "rewrite") == "rewrite" and len(keys - {"mode"}) == 2
        return "tool write" if whole else "tool"
    if name == "edit_file" and keys == {"path", "edits"} and _edits(given):
        return "tool edit"
    literal = name == "replace_content" and given.get("mode") == "literal"
    return (
        "tool edit" if literal and keys == {"relative_path", "needle", "repl", "mode"} else "tool"
    )


def path_of(given: object) -> str:
    return get(given, "path", "") or get(given, "relative_path", "")


def find_names(value: object, key: str = "") -> Iterator[tuple[str, bool]]:
    """The strings of an input that could name a file, and whether their key says that they do."""
    if isinstance(value, dict):
        for inner, item in value.items():
            yield from find_names(item, inner)
    elif isinstance(value, list):
        for item in value:
            yield from find_names(item, key)
    elif isinstance(value, str) and "\n" in value:
        yield from ((name, True) for name in _IN_PATCH.findall(value) if name != "/dev/null")
    elif isinstance(value, str) and 0 < len(value) < 500:
        name = value.removeprefix("file://")
        if "://" not in name and "\0" not in name:
            yield name, bool(_PATH_KEY.search(key)) and not _NO_PATH_KEY.search(key)


def file_call(entry: LogEntry, given: object, text: str, base: Any) -> events.Write | events.Edit:
    # The client gives no notice of changes to files that another program wrote.
    common = base | {"watch": 0, "status": _status(entry, text), "path": entry.path}
    crlf = maybe(given, "relative_path") is not None and has_drive(entry.start)  # Python's way
    if entry.kind == "tool write":
        content = get(given, "content", "")
        return events.Write(**common, content=to_crlf(content) if crlf else content, verbatim=True)
    everywhere = get(given, "allow_multiple_occurrences", False)
    one = Replacement(get(given, "needle", ""), get(given, "repl", ""), everywhere)
    hunks = tuple(
        Hunk(int(old), int(new), tuple(x for x in body[:-1].split("\n") if x[0] != "\\"))
        for old, new, body in _HUNK.findall(text)
    )
    newline = "\r\n" if crlf else "\n"
    return events.Edit(**common, replacements=_edits(given) or (one,), hunks=hunks, newline=newline)


def change(
    entry: LogEntry, given: object, details: object, text: str, base: Any, roots: Roots
) -> events.Change:
    if entry.kind == "worktree":
        effects = tuple(_of_worktree(entry, given, details, text, roots))
    else:
        effects = tuple(_of_call(entry, given, roots))
    status = _status(entry, text)
    return events.Change(**base, status=status, tool=entry.tool, cwd=entry.cwd, effects=effects)


def _name(tool: str) -> str:
    return tool.rpartition("__")[2]


def _words(tool: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+", _name(tool))}


def _status(entry: LogEntry, text: str) -> Status:
    status = status_of(entry)
    return Status.FAILED if status is Status.OK and _FAILED.match(text) else status


def _edits(given: object) -> tuple[Replacement, ...]:
    pairs = [(maybe(edit, "oldText"), maybe(edit, "newText")) for edit in items(given, "edits")]
    found = tuple(Replacement(old, new) for old, new in pairs if old and new is not None)
    return found if len(found) == len(pairs) else ()


def _of_worktree(
    entry: LogEntry, given: object, details: object, text: str, roots: Roots
) -> Iterator[Effect]:
    said = _WORKTREE_AT.search(text)
    logged = get(details, "worktreePath", "") or (said[1] if said else "")
    branch = get(details, "worktreeBranch", "") or (said and said[2]) or ""
    if entry.tool == "ExitWorktree":
        if (maybe(details, "action") or maybe(given, "action")) == "remove":
            yield events.RemoveWorktree(roots.resolve(logged or ".", entry.cwd), branch)
    elif logged or (entry.result and entry.result.cwd not in ("", entry.cwd)):
        after = entry.result.cwd if entry.result else ""
        yield events.AddWorktree(roots.resolve(logged or after, entry.cwd), branch)


def _of_call(entry: LogEntry, given: object, roots: Roots) -> Iterator[Effect]:
    def place(path: str) -> str:
        return roots.resolve(path, entry.start or entry.cwd)

    name, path = _name(entry.tool), path_of(given)
    keys = set(given) if isinstance(given, dict) else set()
    source, destination = get(given, "source", ""), get(given, "destination", "")
    pattern = get(given, "regex", "") or get(given, "needle", "")
    if name == "move_file" and source and destination and len(keys) == 2:
        yield events.Transfer(place(source), place(destination))
    elif name == "create_directory" and path and len(keys) == 1:
        yield events.MakeFolder(place(path))
    elif path and pattern and (name == "replace_regex" or get(given, "mode", "") == "regex"):
        template = get(given, "repl", "")
        if name != "replace_regex":  # it takes `$!1` for a group, and all else as it stands
            template = re.sub(r"\$!(\d+)", r"\\g<\1>", template.replace("\\", "\\\\"))
        everywhere = get(given, "allow_multiple_occurrences", False)
        newline = "\r\n" if has_drive(entry.start) else "\n"
        yield events.Substitute(place(path), pattern, template, everywhere, newline)
    elif command := get(given, "command", ""):
        yield events.Unrun(command, place(get(given, "cwd", ".") or "."))
    if name in ("move_file", "create_directory") and len(keys) <= 2:
        return
    if (path and pattern) or {"owner", "repo"} <= keys:  # the latter works on a forge's copy
        return
    writes, makes = (bool(_words(entry.tool) & verbs) for verbs in (_WRITES, _ONLY_MAKES))
    for logged, is_path in list(dict.fromkeys(find_names(given)))[:_MAX_NAMES]:
        sure = is_path and writes and "command" not in keys
        spelt_out = logged.startswith("/") or has_drive(logged) or "relative_path" in keys
        yield events.MayChange(place(logged), folder=sure, exists=sure and (makes or spelt_out))
    if name.endswith("rename_symbol") and (symbol := get(given, "name_path", "")):
        word = re.sub(r"\[\d+\]$", "", symbol.rpartition("/")[2])
        suffix = path.rpartition(".")[2]
        yield events.MayChange(f"{place('.')}/*.{suffix}", wild=True, containing=word)
