"""The snapshot that a destructive command waits for, beside git; and what small changes cost."""

import hashlib
import os
import random
import string
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import Row, in_turns, seconds
from replaybox.recorder import snapshots

_IMPORT = "import sys; from replaybox.recorder import snapshots"
_TAKE = f"{_IMPORT}; snapshots.take(sys.argv[1], sys.argv[2], 'before', 'toolu_01')"
_GIT = ("git", "-c", "user.name=Dev", "-c", "user.email=dev@example.com", "-c", "gc.auto=0")


class _Project:
    """Files of 100 lines from Python's own library, 25 to a folder, committed and not packed."""

    def __init__(self, root: Path, count: int) -> None:
        library = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
        self.lines = [line for path in library for line in path.read_bytes().splitlines(True)]
        self.lines = [line for line in self.lines if line.strip()]
        self.root, self.random = root, random.Random(17)
        self.files = [root / f"src/pkg{n // 25}/module_{n}.py" for n in range(count)]
        for path in self.files:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(b"".join(self._passage(100)))
        (root / ".gitignore").write_text(".env\n*.log\nbuild/\n")
        (root / ".env").write_text("PORT=8000\n")
        for words in (("init", "-q"), ("add", "-A"), ("commit", "-qm", "Start")):
            subprocess.run([*_GIT, *words], cwd=root, check=True)
        time.sleep(1.1)  # or git would read every file again, as too new to trust

    def _passage(self, count: int) -> list[bytes]:
        start = self.random.randrange(len(self.lines) - count)
        return self.lines[start : start + count]

    def change(self, most: int) -> int:
        """Replace up to `most` lines of one file. Returns the bytes of the new lines."""
        path, new = self.random.choice(self.files), self._passage(self.random.randint(1, most))
        lines, at = path.read_bytes().splitlines(True), self.random.randrange(90)
        lines[at : at + len(new)] = new
        path.write_bytes(b"".join(lines))
        return sum(map(len, new))

    def verify(self, home: Path) -> None:
        tree = snapshots.tree(snapshots.list_snapshots(home, self.root)[-1])
        for path in self.files:
            digest = hashlib.sha256(path.read_bytes()).hexdigest()
            assert tree[str(path.relative_to(self.root))].digest == digest, path
        assert not snapshots.check(home)


def _speed(scratch: Path) -> Iterator[Row]:
    project, home = _Project(scratch / "large", 5000), scratch / "large-store"
    subprocess.run(["git", "init", "-q", "--bare", scratch / "shadow"], check=True)
    env = os.environ | {"GIT_DIR": str(scratch / "shadow"), "GIT_WORK_TREE": str(project.root)}
    env.pop("PYTHONDONTWRITEBYTECODE", None)

    def timed(*words: str | Path, changes: int = 5) -> float:
        for _ in range(changes):
            project.change(5)
        run = partial(subprocess.run, words, cwd=project.root, env=env, capture_output=True)
        return seconds(lambda: run(check=True)) * 1000

    git = partial(timed, "sh", "-c", "git add -A && git write-tree")
    ours = partial(timed, sys.executable, "-c", _TAKE, home, project.root)
    yield Row(
        "The first snapshot of 5,000 files and their `.git`", "git", ours(), git(), "ms", None
    )
    whole, theirs, loaded, bare = in_turns(
        ours,
        git,
        partial(timed, sys.executable, "-c", _IMPORT, changes=0),
        partial(timed, sys.executable, "-c", "pass", changes=0),
        rounds=21,
    )
    ours(changes=0)
    project.verify(home)
    work = "A process that snapshots them, 10 changed, less"
    beside = "`git add -A && git write-tree`"
    yield Row(f"{work} its start ({loaded:.0f} ms)", beside, whole - loaded, theirs, "ms", 1.5)
    yield Row(f"{work} only Python's ({bare:.0f} ms)", beside, whole - bare, theirs, "ms", None)


def _growth(scratch: Path, most: int) -> Row:
    """Each change has its own snapshot and call id, and every byte of the store counts."""
    project, home = _Project(scratch / f"small-{most}", 200), scratch / f"store-{most}"

    def stored() -> int:
        return sum(path.stat().st_size for path in home.rglob("*"))

    snapshots.take(home, project.root, "start")
    first, changed = stored(), 0
    for _ in range(1000):
        changed += project.change(most)
        call = "".join(project.random.choices(string.ascii_letters + string.digits, k=22))
        snapshots.take(home, project.root, "work", f"toolu_01{call}")
    project.verify(home)
    size = "one line" if most == 1 else f"1 to {most} lines"
    work = f"The store's growth from 1,000 changes of {size}, a snapshot each"
    return Row(work, "the new lines", (stored() - first) / 1000, changed / 1000, "kB", 3)


def run(scratch: Path) -> Iterator[Row]:
    yield from _speed(scratch)
    yield _growth(scratch, 5)
    yield _growth(scratch, 1)
