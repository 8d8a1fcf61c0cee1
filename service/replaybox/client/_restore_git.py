"""Adds commits to the user's own repository, through their git, which checks every object."""

import os
import subprocess
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from replaybox.core.errors import ReplayboxError
from replaybox.core.text import one_line

if TYPE_CHECKING:
    from replaybox.v1.restore_pb2 import ListRestorableResponse

# Inherited from a hook or a shell, these would send git to another repository.
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY", "GIT_NAMESPACE")
_NO_REF = "0" * 40


class SurvivingRepository:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def lacking(self, listing: "ListRestorableResponse") -> tuple[set[str], list[str]]:
        """The listed commits that are not here, and those here that they build on."""
        if self._git("rev-parse", "--show-object-format").strip() == "sha256":
            raise ReplayboxError(
                "The repository uses SHA-256, and the commits use SHA-1. `replaybox download` "
                "gives them in a repository of their own."
            )
        here = set(self._git("rev-list", "--all", "--ignore-missing").split())
        parents = {commit.id: commit.parent_ids for commit in listing.commits}
        lacking, have = set(), set()
        todo = [ref.commit_id for ref in listing.refs]
        while todo:
            if (name := todo.pop()) in here:
                have.add(name)
            elif name not in lacking:
                lacking.add(name)
                todo += parents.get(name, ())
        return lacking, sorted(have)

    def refs(self, prefix: str) -> dict[str, str]:
        listed = self._git("for-each-ref", "--format=%(refname) %(objectname)", prefix).split("\n")
        return dict(line.split(" ") for line in listed if line)

    def receive(self, pack: Iterable[bytes], refs: Mapping[str, str]) -> None:
        """The refs all appear at once, and only when all that they lead to is here."""
        self.take(pack, refs)
        updates = (os.fsencode(f"update {name}\0{value}\0\0") for name, value in refs.items())
        self._git("update-ref", "--no-deref", "--create-reflog", "-z", "--stdin", given=updates)

    def exchange(self, refs: Mapping[str, tuple[str, str]]) -> None:
        """Change each ref from its first value to its second, or none. "" stands for no ref."""
        updates = (
            os.fsencode(f"update {name}\0{new or _NO_REF}\0{old or _NO_REF}\0")
            for name, (old, new) in refs.items()
        )
        self._git("update-ref", "--no-deref", "-z", "--stdin", given=updates)

    def create(self) -> None:
        self._git("init", "--quiet", "--template=", "--object-format=sha1")

    def take(self, pack: Iterable[bytes], refs: Mapping[str, str]) -> None:
        """Add the objects, and check that all that `refs` would lead to is then here."""
        self._git("index-pack", "--stdin", "--strict", given=pack)
        self._git(
            "rev-list",
            "--objects",
            "--quiet",
            "--stdin",
            "--not",
            "--all",
            given=_lines(list(refs.values())),
        )

    def _git(self, *words: str, given: Iterable[bytes] = ()) -> str:
        env = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
        env["GIT_CEILING_DIRECTORIES"] = str(self._folder.parent)
        command = ["git", "--no-replace-objects", "-c", f"core.hooksPath={os.devnull}", *words]
        try:
            with tempfile.TemporaryFile() as stdin:
                stdin.writelines(given)
                stdin.seek(0)
                done = subprocess.run(
                    command, cwd=self._folder, env=env, stdin=stdin, capture_output=True
                )
        except OSError as error:
            raise ReplayboxError(
                f"Cannot run git: {error.strerror}. Check that it is installed, and the free space."
            ) from error
        if done.returncode:
            said = one_line(done.stderr.decode(errors="replace"), 500)
            raise ReplayboxError(f"git {words[0]} failed: {said}")
        return os.fsdecode(done.stdout)


def _lines(names: Sequence[str]) -> Iterable[bytes]:
    return (f"{name}\n".encode() for name in names)
