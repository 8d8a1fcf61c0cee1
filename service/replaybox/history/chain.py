"""The work that a baseline lacks, and the commits that it becomes."""

import bisect
import posixpath
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from itertools import accumulate
from pathlib import PurePosixPath

from replaybox.core.errors import ReplayboxError
from replaybox.core.execution import Command, Layout, Outcome, Sandbox
from replaybox.core.objects import bytes_of, object_id, text_of
from replaybox.core.secret_files import adds_secret, find_secrets
from replaybox.core.tree import Content, Entry, Tree
from replaybox.history.versions import Version, Versions
from replaybox.replay.state.journal import LINK

_ROOT, _OBJECTS, _PACK = "/workspace/project", "/workspace/objects", "/workspace/chain.pack"
LAYOUT = Layout("/home/user", (_ROOT, _OBJECTS))
_START = f"""
git init -q --template=
echo {_OBJECTS} >.git/objects/info/alternates
git config core.autocrlf "$2"
git config core.fileMode "$3"
git config core.safecrlf false
[ -z "$1" ] || git read-tree "$1"
git write-tree
"""
# Only the files that change are ever laid out, so a commit costs little in a large project.
_REMOVE = "git update-index --force-remove -z --stdin"
_STAGE = "git update-index --add --replace -z --stdin; git write-tree"


@dataclass(frozen=True)
class Slice:
    name: str
    until_ms: int
    subject: str
    body: str = ""


@dataclass(frozen=True)
class Style:
    name: str
    email: str
    zone: tzinfo
    autocrlf: bool
    ignore_modes: bool


class Work:
    """`baseline` has each file's mode and blob id; it was brought in before event `joined`.

    `read_blob` gives a blob of it. No version is kept that would add a secret to it.
    """

    def __init__(
        self,
        versions: Versions,
        times: Sequence[float],
        baseline: Mapping[str, tuple[int, str]],
        read_blob: Callable[[str], bytes],
        joined: int,
        excluded: Collection[str],
    ) -> None:
        self.read, self.baseline, self._read_blob = versions.read, baseline, read_blob
        self.times = list(accumulate((round(time * 1000) for time in times), max))
        self.steps: list[Version] = []
        for path, history in versions.by_path.items():
            if not any(str(each) in excluded for each in (path, *PurePosixPath(path).parents)):
                # A file whose content is unknown was not deleted.
                known = [version for version in history if version.mode or not version.doubt]
                self.steps += self._without_secrets(path, self._uncommitted(known, joined))
        self.steps.sort(key=lambda version: version.event)
        self._by_path: dict[str, list[Version]] = {}
        for step in self.steps:
            self._by_path.setdefault(step.path, []).append(step)

    def held(self, version: Version) -> bytes | None:
        return self.read(version) if version.mode else None

    def before(self, path: str, event: int) -> bytes | None:
        """The file as the work before this event leaves it."""
        steps = self._by_path[path]
        if count := bisect.bisect_left(steps, event, key=lambda step: step.event):
            return self.held(steps[count - 1])
        return self._read_blob(self.baseline[path][1]) if path in self.baseline else None

    def divide(
        self, slices: Sequence[Slice]
    ) -> Iterator[tuple[Slice, list[int], dict[str, Version]]]:
        """Each slice that changes something, with the events that do so and the files it leaves."""
        held: dict[str, Version] = {}
        start = 0
        for piece in slices:
            end = self._count(piece.until_ms)
            steps, start = self.steps[start:end], end
            changes = {
                path: new
                for path, new in {version.path: version for version in steps}.items()
                if not (new.same_file(held[path]) if path in held else self._in_baseline(new))
            }
            held |= changes
            if changes:
                yield piece, [step.event for step in steps if step.path in changes], changes

    def last_change(self, until_ms: int) -> int:
        """The time of the last step up to this one."""
        return self.times[self.steps[self._count(until_ms) - 1].event]

    def _count(self, until_ms: int) -> int:
        return bisect.bisect_right(self.steps, until_ms, key=lambda step: self.times[step.event])

    def _uncommitted(self, history: list[Version], joined: int) -> list[Version]:
        early = sum(version.event < joined for version in history)
        for count in range(early, 0, -1):
            if history[count - 1].event < 0 and not joined:
                return history[count:]
            if self._in_baseline(history[count - 1]):
                return history[count:]
        if history and history[0].path in self.baseline:
            history = history[max(early - 1, 0) :]
        return [version for version in history if version.event >= 0]

    def _without_secrets(self, path: str, history: list[Version]) -> list[Version]:
        """What a version that is passed over changed goes with the next one that is kept."""

        def committed() -> bytes:
            return self._read_blob(self.baseline[path][1]) if path in self.baseline else b""

        def is_safe(version: Version) -> bool:
            data = self.read(version)
            if adds_secret(path, data, committed):
                return False
            # Less is proof enough where it was taken out again.
            found = find_secrets(path, data, loosely=True)
            lasting = self.read(history[-1]) + committed() if found else b""
            return all(secret in lasting for secret in found)

        kept = [version for version in history if version.mode in (0, LINK) or is_safe(version)]
        return kept if path in self.baseline or any(version.mode for version in kept) else []

    def _in_baseline(self, version: Version) -> bool:
        held = self.baseline.get(version.path)
        if not held or not version.mode:
            return not held and not version.mode
        return held == (version.mode, object_id(b"blob", self.read(version)))


def build(
    sandbox: Sandbox,
    content: Content,
    objects: Tree,
    baseline: str,
    work: Work,
    slices: Sequence[Slice],
    style: Style,
) -> tuple[str, bytes]:
    """The last commit and a pack of the chain; both empty if no slice changes what git stores."""
    folder = Entry("dir", 0o755)
    borrowed = {f"{_OBJECTS}/{path}": entry for path, entry in objects.items()}
    sandbox.apply({_ROOT: folder, _OBJECTS: folder, **borrowed})
    settings = (str(style.autocrlf), str(not style.ignore_modes))
    tip, tree = baseline, _printed_id(_run(sandbox, _START, baseline, *settings))
    for number, (piece, events, changes) in enumerate(work.divide(slices), 1):
        placed: dict[str, Entry | None] = {}
        for path, version in changes.items():
            # Each slice has its own mtime, or git could take a file of the same size as unchanged.
            placed[f"{_ROOT}/{path}"] = _entry(version, work.read(version), content, number)
        for path in [path for path, entry in placed.items() if entry]:
            while (path := posixpath.dirname(path)) != _ROOT:
                placed[path] = folder
        sandbox.apply(placed)
        if gone := "".join(f"{path}\0" for path, new in changes.items() if not new.mode):
            _run(sandbox, _REMOVE, stdin=gone)
        kept = "".join(f"{path}\0" for path, new in changes.items() if new.mode)
        old, tree = tree, _printed_id(_run(sandbox, _STAGE, stdin=kept))
        if tree == old:
            continue
        seconds = work.times[events[-1]] // 1000
        date = f"@{seconds} {datetime.fromtimestamp(seconds, style.zone):%z}"
        person = {"NAME": style.name, "EMAIL": style.email, "DATE": date}
        env = {
            f"GIT_{role}_{key}": person[key] for role in ("AUTHOR", "COMMITTER") for key in person
        }
        message = f"{piece.subject.strip()}\n\n{piece.body}".rstrip() + "\n"
        script = 'git commit-tree "$1" ${2:+-p "$2"}'
        tip = _printed_id(_run(sandbox, script, tree, tip, stdin=message, env=env))
    if tip == baseline:
        return "", b""
    wanted = f"{tip}\n^{baseline}\n" if baseline else f"{tip}\n"
    packed = _run(sandbox, f"git pack-objects -q --revs --stdout >{_PACK}", stdin=wanted)
    pack = packed.changes[_PACK]
    assert pack is not None
    return tip, content.get(pack.digest)


def _entry(version: Version, data: bytes, content: Content, seconds: int) -> Entry | None:
    if not version.mode:
        return None
    if version.mode == LINK:
        return Entry("link", 0o777, seconds * 10**9, target=text_of(data))
    return Entry("file", version.mode & 0o777, seconds * 10**9, len(data), content.put(data))


def _run(
    sandbox: Sandbox, script: str, *words: str, stdin: str = "", env: dict[str, str] | None = None
) -> Outcome:
    argv = ("sh", "-ec", script, "sh", *words)
    outcome = sandbox.run(Command(argv, _ROOT, 600, env or {}, bytes_of(stdin)))
    if outcome.exit_code:
        cause = outcome.reason or outcome.output.decode(errors="replace").strip()[-300:]
        raise ReplayboxError(f"Git could not build the commits: {cause}\nNothing was changed.")
    return outcome


def _printed_id(outcome: Outcome) -> str:
    return outcome.output.strip()[-40:].decode(errors="replace")
