"""Reads the saves that VS Code, and the editors made from it, keep of each file."""

import glob
import os
import re
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote, urlsplit

import msgspec

from replaybox.core.patterns import regex

WSL_DRIVES = "/mnt"
_NAMES = {"code": "VS Code", "code - insiders": "VS Code Insiders", "vscode": "VS Code"}
_DRIVE = regex(r"^(?:/?([a-z]):|/mnt/([a-z]))(?=/|$)", re.IGNORECASE)
_MOVES = ("moved.source", "renamed.source")
_LAST_MS = 253_402_300_800_000  # the year 10000


class Save(msgspec.Struct, frozen=True):
    root: str
    name: str  # relative to the root
    time_ms: int
    editor: str
    copy: Path


class History(msgspec.Struct):
    saves: list[Save] = msgspec.field(default_factory=list)
    unreadable: list[str] = msgspec.field(default_factory=list)  # files whose last save is gone


class _Entry(msgspec.Struct):
    id: str
    timestamp: float
    source: str = ""


class _Index(msgspec.Struct):
    resource: str
    entries: list[_Entry]


def read_history(roots: Sequence[str]) -> History:
    """No saved text is opened here, and of other projects only the index of names is."""
    found, spellings = History(), [(root, _parts(root)) for root in roots]
    spellings += [(root, _parts(os.path.realpath(root))) for root in roots if root[:1] == "/"]
    for editor, folder, serves in _folders():
        for file in sorted(glob.glob(f"{glob.escape(folder)}/*/entries.json")):
            try:
                text = Path(file).read_text(encoding="utf-8-sig")
                index = msgspec.json.decode(text, type=_Index)
                path = _path(index.resource, serves=serves)
            except (OSError, ValueError):  # nothing says which project it is of
                continue
            if located := _locate(path, spellings):
                _add(found, *located, editor, Path(file).parent, index.entries)
    found.saves.sort(key=lambda save: (save.time_ms, save.root, save.name))
    return found


def _add(
    found: History, root: str, name: str, editor: str, folder: Path, entries: list[_Entry]
) -> None:
    entries = sorted((e for e in entries if 0 < e.timestamp < _LAST_MS), key=lambda e: e.timestamp)
    # A renamed file takes its saves along, and had another name when they were made.
    first = max((at for at, entry in enumerate(entries) if entry.source in _MOVES), default=0)
    for entry in entries[first:]:
        copy = folder / entry.id
        plain = os.path.basename(entry.id) == entry.id and not os.path.islink(copy)
        if plain and os.path.isfile(copy) and os.access(copy, os.R_OK):
            found.saves.append(Save(root, name, int(entry.timestamp), editor, copy))
        elif entry is entries[-1]:
            found.unreadable.append(name)


def _folders() -> Iterator[tuple[str, str, bool]]:
    """Each editor's name and history, and whether it serves a window on another machine."""
    home = glob.escape(os.path.expanduser("~"))
    bases = [f"{home}/.config", f"{home}/Library/Application Support", f"{home}/.var/app/*/config"]
    bases += [glob.escape(os.environ[n]) for n in ("XDG_CONFIG_HOME", "APPDATA") if os.getenv(n)]
    if os.getenv("WSL_DISTRO_NAME") and not os.getenv("APPDATA"):
        bases.append(f"{glob.escape(WSL_DRIVES)}/?/Users/*/AppData/Roaming")
    places = [(f"{base}/*/User/History", -3, False) for base in bases]
    places += [
        (f"{home}/.*-server*/data/User/History", -4, True),
        (f"{home}/.local/share/code-server/User/History", -3, True),
    ]
    seen = set()
    for pattern, at, serves in places:
        for folder in sorted(glob.glob(pattern)):
            if (real := os.path.realpath(folder)) not in seen:
                seen.add(real)
                name = re.sub(r"^\.(.+)-server.*", r"\1", folder.split("/")[at])
                name = _NAMES.get(name.lower(), name[:1].upper() + name[1:60])
                yield name.encode(errors="replace").decode(), folder, serves


def _path(resource: str, *, serves: bool) -> str:
    """Empty for what is no file of this machine, such as one edited over SSH."""
    uri = urlsplit(resource)
    host, path, distro = unquote(uri.netloc).lower(), unquote(uri.path), None
    if uri.scheme == "file" and host in ("wsl$", "wsl.localhost"):
        distro, _, path = path[1:].partition("/")
    elif uri.scheme == "vscode-remote" and host.startswith("wsl+"):
        distro = host[4:]
    elif uri.scheme == "file":
        return f"/{host}{path}"
    if distro is None:
        return path if serves and uri.scheme == "vscode-remote" else ""
    own = os.getenv("WSL_DISTRO_NAME", distro).lower()
    return f"/{path}" if distro.lower() in (own, "default") else ""


def _parts(path: str) -> list[str]:
    """With a drive as `c:`, however Windows or WSL spells it."""
    if not path.startswith("/"):
        path = path.replace("\\", "/")
    path = re.sub(r"^/+(?:private/(?=(?:tmp|var|etc)/))?", "/", path)
    path = _DRIVE.sub(lambda drive: f"{drive[1] or drive[2]}:".lower(), path)
    return [part for part in path.split("/") if part]


def _locate(path: str, roots: Sequence[tuple[str, list[str]]]) -> tuple[str, str] | None:
    def folded(parts: list[str]) -> str:
        text = unicodedata.normalize("NFC", "/".join(parts))
        return text.lower() if re.match(r"[a-z]:/|[Uu]sers/", text) else text

    parts = _parts(path)
    if "\0" in path or {".", "..", ".git"} & set(parts):
        return None
    for root, top in roots:
        if len(parts) > len(top) and folded(parts[: len(top)]) == folded(top):
            return root, "/".join(parts[len(top) :])
    return None
