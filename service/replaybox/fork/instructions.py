"""Which instruction files a fork has, and how the model is shown them.

The client loads none by itself: it would take them from this machine as it is today, and a skill
can start commands there.
"""

import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.fork.values import Fork
from replaybox.local.errors import reading
from replaybox.local.paths import claude_folder
from replaybox.logs.paths import sandbox_path

USER = "~/.claude/"
Reader = Callable[[str], str | None]

_MEMORY = regex(r"(.*/)??(\.claude/)?CLAUDE(\.local)?\.md")
_RULE = regex(r"(.*/)?\.claude/rules/.+\.md")
_SKILL = regex(r"(.*/)?\.claude/skills/(?P<name>[^/]+)/SKILL\.md")
_HEAD = regex(r"---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)", re.DOTALL)
_CODE = regex(r"```.*?```|`[^`\n]*`", re.DOTALL)
_OUTSIDE = ("~", "/", "../")
_MOST_BYTES = 4 << 20
_MOST_HOPS = 5


def is_instruction(name: str) -> bool:
    return any(kind.fullmatch(name) for kind in (_MEMORY, _RULE, _SKILL))


def skill_name(name: str) -> str:
    """Empty if the file is no skill."""
    return found["name"] if (found := _SKILL.fullmatch(name)) else ""


def read_text(path: Path) -> str:
    """As an editor saved it."""
    with reading(path), path.open("rb") as file:
        data = file.read(_MOST_BYTES + 1)
    if len(data) > _MOST_BYTES:
        raise BadInputError(f"{path} is larger than {_MOST_BYTES >> 20} MB. Give a shorter file.")
    try:
        return data.decode("utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise BadInputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def place_of(name: str, project: Path) -> Path:
    """Where this machine has the file."""
    if name.startswith(USER):
        return claude_folder() / name.removeprefix(USER)
    return project / posixpath.expanduser(name)


def on_disk(project: Path) -> Reader:
    return lambda name: read_text(path) if (path := place_of(name, project)).is_file() else None


def present(project: Path) -> dict[str, str]:
    """The project's and the user's instructions as they are now, less those in subfolders."""
    shared = ("CLAUDE.md", "rules/**/*.md", "skills/*/SKILL.md")
    names = ["CLAUDE.md", "CLAUDE.local.md"]
    for prefix, folder in ((USER, claude_folder()), (".claude/", project / ".claude")):
        found = (path for pattern in shared for path in sorted(folder.glob(pattern)))
        names += [prefix + path.relative_to(folder).as_posix() for path in found]
    return with_imports(names, on_disk(project))


def with_imports(names: Iterable[str], read: Reader) -> dict[str, str]:
    """The texts of these files, and of those that they import with `@path`."""
    found: dict[str, str] = {}
    for _ in range(_MOST_HOPS + 1):
        new = {n: text for n in names if n not in found and (text := read(n)) is not None}
        found |= new
        names = [each for name, text in new.items() for each in imports(name, text)]
    return found


def changed(fork: Fork, changes: Mapping[str, str | None], read: Reader) -> Fork:
    """With these texts, where None drops a file. `read` gives what they newly import."""
    texts = {**fork.instructions, **changes}
    imported = {each for name, text in fork.instructions.items() for each in imports(name, text)}
    tops = [name for name in texts if is_instruction(name) or name not in imported]
    files = with_imports(tops, lambda name: texts[name] if name in texts else read(name))
    skills = (skill_name(n) for n, text in changes.items() if text != fork.instructions.get(n))
    replaced = (*fork.replaced_skills, *filter(None, skills))
    fork = replace(fork, instructions=files, replaced_skills=replaced)
    shown = loaded(fork)
    notes = [
        f"{name} is not sent: nothing up to this step would have made the client load it."
        for name, text in changes.items()
        if text is not None and name not in shown and not skill_name(name)
    ]
    return replace(fork, notes=(*fork.notes, *notes))


def loaded(fork: Fork) -> dict[str, str]:
    """The files whose whole text the model is shown, the user's first."""
    files, touched = fork.instructions, list(_touched(fork))
    imported = {each for name, text in files.items() for each in imports(name, text)}
    tops = [
        name
        for name in sorted(
            files,
            key=lambda n: (not n.startswith(_OUTSIDE), n.count("/"), n.lower() != "claude.md", n),
        )
        if (is_instruction(name) or name not in imported) and _applies(name, files[name], touched)
    ]
    return with_imports(tops, files.get)


def preamble(fork: Fork) -> str:
    """What goes ahead of the first prompt."""
    parts = [f"The working directory is {fork.cwd}."]
    if files := loaded(fork):
        parts.append("Follow these instructions exactly. They take precedence over your defaults.")
    for name, text in files.items():
        whose = "the user's own, for every project" if name.startswith("~") else "for this project"
        parts.append(f"Instructions from {_full(name, fork)} ({whose}):\n\n{body(text)}")
    skills = [
        f"- {skill_name(name)}: {_field(text, 'description') or body(text).partition(chr(10))[0]}"
        f" ({_full(name, fork)})"
        for name, text in fork.instructions.items()
        if skill_name(name) and _field(text, "disable-model-invocation") != "true"
    ]
    if skills:
        parts.append("\n".join(["Skills that the Skill tool can load:", *skills]))
    return "<system-reminder>\n" + "\n\n".join(parts) + "\n</system-reminder>"


def body(text: str) -> str:
    """Without its front matter."""
    return text[head.end() if (head := _HEAD.match(text)) else 0 :].strip()


def _full(name: str, fork: Fork) -> str:
    return name if name.startswith("~") else posixpath.join(fork.root, name)


def _field(text: str, key: str) -> str:
    """From the front matter, on one line."""
    head = _HEAD.match(text)
    found = head and re.search(rf"(?m)^{key}:[ \t]*(?:[>|][-+]?)?(.*(?:\n[ \t-].*)*)", head[1])
    return " ".join(found[1].split()).strip("\"'") if found else ""


def imports(name: str, text: str) -> list[str]:
    words = [] if skill_name(name) else re.findall(r"(?<!\S)@([\w./~-]+)", _CODE.sub("", text))
    folder = posixpath.dirname(name)
    paths = (posixpath.normpath(posixpath.join("" if w[0] == "~" else folder, w)) for w in words)
    # The client asks before a project's file may import from outside, and here nobody can answer.
    return [path for path in paths if name.startswith(_OUTSIDE) or not path.startswith(_OUTSIDE)]


def _touched(fork: Fork) -> Iterator[str]:
    """The project's files that the history's calls name, and the working directory."""
    calls = (b.get("input") for message in fork.history for b in message["content"])
    paths = (c.get("file_path") or c.get("notebook_path") for c in calls if isinstance(c, dict))
    root, cwd = sandbox_path(fork.root), sandbox_path(fork.cwd)
    for path in paths:
        if isinstance(path, str):
            yield sandbox_path(path, cwd).removeprefix(f"{root}/")
    yield f"{cwd}/".removeprefix(f"{root}/")


def _applies(name: str, text: str, touched: list[str]) -> bool:
    """A subfolder's file, or a rule with `paths`, waits until the agent gets there."""
    if skill_name(name):
        return False
    found = _MEMORY.fullmatch(name) or _RULE.fullmatch(name)
    folder = (found[1] or "") if found and not name.startswith(_OUTSIDE) else ""
    inside = [path.removeprefix(folder) for path in touched if path.startswith(folder)]
    if _RULE.fullmatch(name) and (paths := _field(text, "paths")):
        globs = re.findall(r"(?:\{[^{}]*\}|[^\s,\[\]\"'])+", paths)
        return any(_glob(g).fullmatch(path) for g in globs if g != "-" for path in inside)
    return not folder or bool(inside)


def _glob(pattern: str) -> re.Pattern[str]:
    """As in .gitignore, with `{a,b}`."""

    def translate(found: re.Match[str]) -> str:
        if len(word := found[0]) > 1 and word[0] == "{":
            return f"(?:{'|'.join(map(re.escape, word[1:-1].split(',')))})"
        return {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}.get(word, re.escape(word))

    anywhere = "" if "/" in pattern.rstrip("/") else "(?:.*/)?"
    middle = re.sub(r"\*\*/?|\{[^{}]*\}|.", translate, pattern.removeprefix("./").strip("/"))
    return re.compile(f"{anywhere}{middle}(?:/.*)?")
