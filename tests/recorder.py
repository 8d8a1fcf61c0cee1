"""Plays an original session for real, in a container, and logs it as Claude Code would.

What is on disk afterwards is the truth that a recovery from the log is compared with. The
original has no stand-ins, and may have programs (`tool`) that the replay will lack.
"""

import hashlib
import json
import os
import subprocess
import uuid
from dataclasses import dataclass
from pathlib import Path

from replaybox.core.execution import Command, Layout
from replaybox.core.tree import Entry
from replaybox.sandbox import Docker
from tests.logbuilder import Log

ROOT = "/home/dev/app"
AUTHOR = "Ada Test <ada@example.com>"


class Blobs(dict):
    def put(self, data):
        digest = hashlib.sha256(data).hexdigest()
        self[digest] = data
        return digest


class Recorder:
    def __init__(self, claude_dir, root=ROOT, zone="+0530", start_dir=None):
        self.claude_dir, self.root, self.zone = Path(claude_dir), root, zone
        self.log = Log(start_dir or root)
        self.logs = [self.log]
        self.tree, self.blobs = {}, Blobs()
        self._box = Docker(f"test-{uuid.uuid4()}").open(Layout("/home/dev", (root,)), self.blobs)
        self.hand(
            f"mkdir -p '{root}' /tmp/tools; git config --global init.defaultBranch main;"
            "git config --global user.name 'Ada Test';"
            "git config --global user.email ada@example.com",
            cwd="/tmp",
        )

    def close(self):
        self._box.close()

    def new_session(self, start_dir=None, **options):
        self.log = Log(start_dir or self.root, start=self.log.wait(60).now, **options)
        self.logs.append(self.log)
        return self

    def tool(self, name, script):
        """Install a program that only the original machine has."""
        self._put(f"/tmp/tools/{name}", f"#!/bin/bash\n{script}\n".encode(), 0o755)
        return self

    def hand(self, command, cwd=None):
        """Do something in another terminal."""
        outcome = self._run(command, cwd or self.root, self.log.wait(3).now.timestamp())
        assert outcome.exit_code == 0, outcome.output
        self.log.wait(3)
        return outcome.output.decode()

    def bash(self, command, cwd=None, seconds=2.0, result=True):
        cwd = cwd or self.log.root
        outcome = self._run(command, cwd, self.log.now.timestamp() + seconds / 2)
        self.log.bash(command, outcome.output.decode(), outcome.exit_code, cwd, seconds, result)
        return self

    def commit(self, message):
        return self.bash(f"git add -A && git commit -m '{message}'", cwd=self.root)

    def prompt(self, text):
        self.log.prompt(text)
        return self

    def write(self, name, content):
        before = self.text(name)
        self._put(self._path(name), content.encode())
        details = {"type": "create" if before is None else "update", "originalFile": before}
        given = {"file_path": self._path(name), "content": content}
        self.log.call("Write", given, "Written.", details | {"content": content})
        return self

    def edit(self, name, old, new, keep_original=True):
        before = self.text(name)
        assert old in before
        self._put(self._path(name), before.replace(old, new, 1).encode())
        self.log.edit(self._path(name), old, new, before)
        if not keep_original:  # as the client does for large files
            self.log.records[-1]["toolUseResult"]["originalFile"] = None
        return self

    def read(self, name, start=1, count=None):
        if (text := self.text(name)) is None:
            self.log.read_missing(self._path(name))
            return self
        lines = text.split("\n")
        shown = lines[start - 1 : count and start - 1 + count]
        self.log.read(self._path(name), "\n".join(shown), start, len(lines))
        return self

    def text(self, name):
        entry = self.tree.get(self._path(name))
        return entry and self.blobs[entry.digest].decode()

    def truth(self):
        """The project as it stands: its files, and its refs."""
        prefix = f"{self.root}/"
        files = {
            path[len(prefix) :]: (
                entry.target if entry.kind == "link" else self.blobs[entry.digest],
                entry.kind == "file" and bool(entry.mode & 0o100),
            )
            for path, entry in self.tree.items()
            if path.startswith(prefix) and entry.kind != "dir" and "/.git/" not in f"{path}/"
        }
        listed = self._run("git show-ref --heads --tags -d", self.root, 0).output.decode()
        return Truth(files, _refs(listed) if f"{self.root}/.git" in self.tree else {})

    def export(self, folder, source=None):
        """Copy a folder or file out of the original machine, as something that survived."""
        source = source or self.root
        for path, entry in sorted(self.tree.items()):
            if f"{path}/".startswith(f"{source}/"):
                copy = Path(f"{folder}{path[len(source) :]}")
                copy.parent.mkdir(parents=True, exist_ok=True)
                if entry.kind == "dir":
                    copy.mkdir(exist_ok=True)
                else:
                    copy.write_bytes(self.blobs[entry.digest])
                    copy.chmod(entry.mode | 0o200)
        return folder

    def flags(self):
        for log in self.logs:
            log.save(self.claude_dir)
        return ["--claude-dir", self.claude_dir, "--source-root", self.root, "--author", AUTHOR]

    def _path(self, name):
        return name if name.startswith("/") else f"{self.root}/{name}"

    def _put(self, path, data, mode=None):
        mode = mode or (self.tree[path].mode if path in self.tree else 0o644)
        self.tree[path] = Entry("file", mode, 0, len(data), self.blobs.put(data))
        self._box.apply({path: self.tree[path]})

    def _run(self, command, cwd, now):
        date = f"@{int(now)} {self.zone}"
        env = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date, "GIT_EDITOR": "true"}
        env |= {"PATH": "/tmp/tools:/usr/bin:/bin", "PYTHONDONTWRITEBYTECODE": "1"}
        outcome = self._box.run(Command(("bash", "-c", command), cwd, 60, env, clock=now or None))
        for path, entry in outcome.changes.items():
            if entry is None:
                self.tree.pop(path, None)
            else:
                self.tree[path] = entry
        return outcome


@dataclass
class Truth:
    files: dict  # name -> (bytes or link target, executable)
    refs: dict


class Recovered:
    """A recovered folder and its report."""

    def __init__(self, folder, report):
        self.folder, self.report = Path(folder), json.loads(Path(report).read_text())
        self.verdicts = {name: row["verdict"] for name, row in self.report["files"].items()}
        self.flagged = {n for n, v in self.verdicts.items() if v in ("doubtful", "missing")}
        self.files = {}
        for path in self.folder.rglob("*"):
            name = path.relative_to(self.folder)
            if ".git" not in name.parts and (path.is_symlink() or path.is_file()):
                link = path.is_symlink()
                self.files[name.as_posix()] = (
                    os.readlink(path) if link else path.read_bytes(),
                    not link and bool(path.stat().st_mode & 0o100),
                )

    def git(self, *words):
        command = ["git", "-C", self.folder, *words]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip()

    @property
    def refs(self):
        listed = self.git("show-ref", "--heads", "--tags", "-d")
        return _refs(listed) if (self.folder / ".git").exists() else {}

    @property
    def subjects(self):
        return self.git("log", "--reverse", "--format=%s").split("\n")

    def is_exactly(self, truth):
        assert self.files == truth.files
        assert self.refs == truth.refs
        assert not self.flagged, [(name, self.report["files"][name]) for name in self.flagged]
        return True

    def is_honest_about(self, truth):
        """Whatever differs from the truth is flagged."""
        names = truth.files.keys() | self.files.keys()
        wrong = {name for name in names if truth.files.get(name) != self.files.get(name)}
        assert wrong <= self.flagged, {n: self.report["files"].get(n) for n in wrong - self.flagged}
        return True


def _refs(listing):
    """Each ref's commit. An annotated tag's own id is not in any log."""
    rows = (line.split() for line in listing.splitlines())
    return {ref.removesuffix("^{}"): name for name, ref in rows}
