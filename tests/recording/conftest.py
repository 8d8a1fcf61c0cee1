import hashlib
import os
import stat
import subprocess
from pathlib import Path

import pytest

from replaybox.recorder import snapshots


class Project:
    def __init__(self, root, home):
        self.root, self.home = root, home
        root.mkdir(parents=True, exist_ok=True)

    def at(self, root):
        return Project(root, self.home)

    def write(self, path, data="x\n"):
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(data if isinstance(data, bytes) else data.encode())
        return file

    def git(self, *words):
        who = "-c", "user.name=Dev", "-c", "user.email=dev@example.com"
        command = "git", *who, "-c", "protocol.file.allow=always", *words
        done = subprocess.run(command, cwd=self.root, capture_output=True)
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout)

    def commit(self):
        if not (self.root / ".git").exists():
            self.git("init", "-q", "-b", "main", "--template=")
        self.git("add", "-A")
        self.git("commit", "-qm", "Work", "--allow-empty")

    def take(self, reason="work", **options):
        return snapshots.take(self.home, self.root, reason, **options)

    def listed(self):
        return snapshots.list_snapshots(self.home, self.root)

    def journal(self):
        [path] = (self.home / "snapshots/journals").glob("?" * 24)
        return path

    def on_disk(self):
        """As a snapshot that leaves nothing out would have it."""
        found = {}
        for path in self.root.rglob("*"):
            info = path.lstat()
            mode, name = stat.S_IMODE(info.st_mode), str(path.relative_to(self.root))
            if path.is_symlink():
                found[name] = "link", 0o777, info.st_mtime_ns, 0, "", os.readlink(path)
            elif path.is_dir():
                found[name] = "dir", mode, 0, 0, "", ""
            else:
                digest = hashlib.sha256(path.read_bytes()).hexdigest()
                found[name] = "file", mode, info.st_mtime_ns, info.st_size, digest, ""
        return found

    def held(self, snapshot):
        tree = snapshots.tree(snapshot)
        for entry in tree.values():
            if entry.digest:
                data = snapshots.read(snapshot, entry.digest)
                assert hashlib.sha256(data).hexdigest() == entry.digest
        return {path: entry[:6] for path, entry in tree.items()}

    def unpack(self, snapshot, into):
        out = self.at(Path(into))
        for path, entry in snapshots.tree(snapshot).items():
            if entry.kind == "dir":
                (out.root / path).mkdir()
            else:
                out.write(path, snapshots.read(snapshot, entry.digest)).chmod(entry.mode)
        return out


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "home").mkdir(exist_ok=True)
    for name in [name for name in os.environ if name.startswith(("GIT_", "XDG_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    return Project(tmp_path.resolve() / "home/app", tmp_path.resolve() / "store")


@pytest.fixture
def settled(monkeypatch):
    """Trust each file's times at once, so that the cache is used without a wait."""
    monkeypatch.setattr("replaybox.recorder.scan.Scan._settled", lambda self, found: True)
