"""Gathers what this machine shows of a project besides its logs, less what is private."""

import os
import posixpath
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from dulwich.ignore import IgnoreFilter
from msgspec import Struct, field

from replaybox.client._baseline import LocalEntry, LocalTree
from replaybox.client._upload import Uploader
from replaybox.core.secret_names import is_secret_file
from replaybox.local.editors import Save, read_history
from replaybox.local.errors import reading
from replaybox.logs.ignore_rules import logged_rules
from replaybox.v1 import recovery_pb2

_SHOWN = 5


class LocalSightings(Struct, frozen=True):
    saves: list[Save] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)

    def upload(self, uploader: Uploader, listed: recovery_pb2.Sightings) -> None:
        for save in self.saves:
            one = listed.sightings.add(
                path=os.fsencode(f"{save.root}/{save.name}"), source=f"a save in {save.editor}"
            )
            one.time.FromMilliseconds(save.time_ms)
            one.content.CopyFrom(uploader.file(save.copy))


def gather(
    roots: Sequence[str],
    logs: Mapping[str, LocalEntry],
    baseline: LocalTree | LocalEntry | None,
    only: set[str] | None,
    *,
    with_ignored: bool,
) -> LocalSightings:
    history = read_history(roots)
    saves, gaps = [save for save in history.saves if only is None or save.name in only], []
    if unreadable := [name for name in history.unreadable if only is None or name in only]:
        gaps.append(f"The editor's last save of {listed_names(unreadable)} cannot be read.")
    if saves and not with_ignored and (private := _private(saves, roots, logs, baseline)):
        saves = [save for save in saves if save.name not in private]
        gaps.append(
            f"The editor's saves of {listed_names(sorted(private))} were not sent to the server, "
            "as git may ignore them. To use them, add --send-ignored."
        )
    return LocalSightings(saves, gaps)


def listed_names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(name[:200] for name in names[:_SHOWN]) + more


def _private(
    saves: Sequence[Save],
    roots: Sequence[str],
    logs: Mapping[str, LocalEntry],
    baseline: LocalTree | LocalEntry | None,
) -> set[str]:
    """The project is lost, so any rule counts that it is known to have had, in any folder."""
    names = {save.name for save in saves}
    places = {place for name in names for place in _with_folders(name)}
    files = {".gitignore", ".git/info/exclude"}
    files.update(f"{place}.gitignore" for place in places if place.endswith("/"))
    entries = baseline.entries if isinstance(baseline, LocalTree) else {}
    own = [_read(Path(root, file)) for root in roots for file in files]
    own += [_content(entries[file]) for file in files & entries.keys()]
    own += [_read(s.copy) for s in saves if posixpath.basename(s.name) == ".gitignore"]
    own += [rule.encode(errors="replace") for rule in logged_rules(_lines(logs))]
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    users = [_read(config / "git/ignore"), _read(Path.home() / ".gitignore_global")]
    lines = (line.strip() for text in own + users for line in text.splitlines())
    rules = IgnoreFilter([])
    for line in {line.removeprefix(b"\xef\xbb\xbf") for line in lines}:
        if line and not line.startswith((b"#", b"!")):
            with suppress(ValueError):
                rules.append_pattern(line)
    private = {
        name
        for name in names
        if is_secret_file(name) or any(map(rules.is_ignored, _from_each_folder(name)))
    }
    if any(own) or ".git" in entries:
        return private
    # With no rule to go by, only the files that the logs speak of are known to be the work.
    unnamed = {name: os.fsencode(posixpath.basename(name)) for name in names - private}
    for line in _lines(logs):
        unnamed = {name: word for name, word in unnamed.items() if word not in line}
    return private | unnamed.keys()


def _with_folders(name: str) -> list[str]:
    return [*(name[: at + 1] for at, letter in enumerate(name) if letter == "/"), name]


def _from_each_folder(name: str) -> Iterator[str]:
    parts = name.split("/")
    for start in range(len(parts)):
        yield from _with_folders("/".join(parts[start:]))


def _read(path: Path) -> bytes:
    with suppress(OSError):
        return path.read_bytes() if path.is_file() else b""
    return b""


def _content(entry: LocalEntry) -> bytes:
    if isinstance(entry.source, bytes):
        return entry.source
    return _read(entry.source) if isinstance(entry.source, Path) else b""


def _lines(logs: Mapping[str, LocalEntry]) -> Iterator[bytes]:
    for name, entry in logs.items():
        if name.endswith(".jsonl"):
            if isinstance(entry.source, bytes):
                yield from entry.source.splitlines()
                continue
            with reading(name), entry.source.open("rb") as file:
                yield from file
