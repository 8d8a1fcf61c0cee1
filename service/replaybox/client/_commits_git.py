"""The user's repository, through git's plumbing, with nothing that the repository names run.

New objects stay in a scratch folder, so nothing here changes the repository unless asked to.
"""

import os
import shutil
import subprocess
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.core.secret_files import adds_secret
from replaybox.local.errors import reading

_SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "",
    "core.splitIndex": "false",
    "core.safecrlf": "false",
    "protocol.allow": "never",
    "user.useConfigOnly": "true",
}
_KEPT = ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH")
_UNFINISHED = {
    "MERGE_HEAD": "merge",
    "rebase-merge": "rebase",
    "rebase-apply": "rebase",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_LOG": "bisect",
}
_IN_REFTABLE = ("CHERRY_PICK_HEAD", "REVERT_HEAD")


@dataclass(frozen=True)
class CheckoutState:
    ref: str  # the branch's full name, or HEAD if it is detached
    head: str  # empty before the first commit
    index: str  # a hash of the index file; empty if there is none
    staged: str  # the tree that the index holds
    working: str  # the tree that `git add -A` would give


class Git:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self.top, self.index, self._scratch = folder, scratch / "index", scratch
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith((*_KEPT, "GIT_AUTHOR", "GIT_COMMIT"))
        } | {"GIT_NO_LAZY_FETCH": "1", "GIT_NO_REPLACE_OBJECTS": "1"}
        self._aside: dict[str, str] = {}
        if not shutil.which("git"):
            raise ReplayboxError("Git is not installed. Install it, and run this again.")
        try:
            self.top = Path(self.text("rev-parse", "--show-toplevel"))
        except ReplayboxError as error:
            raise BadInputError(
                f"{folder} is not the working tree of a git repository. Give --repo one, or run "
                f"`git init` there.\n{error}",
                reason="NOT_A_REPOSITORY",
            ) from None
        self.own = self.top / self.text("rev-parse", "--git-dir")
        self.common = self.top / self.text("rev-parse", "--git-common-dir")
        if self.config("extensions.objectFormat") not in ("", "sha1"):
            raise BadInputError("This repository uses SHA-256 ids; only SHA-1 is supported.")
        keys = self.paths("config", "-z", "--name-only", "--list")
        self._filters = {key[7:].rpartition(".")[0] for key in keys if key.startswith("filter.")}
        settings = _SETTINGS | {
            f"filter.{name}.{key}": ""
            for name in self._filters
            for key in ("clean", "smudge", "process", "required")
        }
        self.env["GIT_CONFIG_COUNT"] = str(len(settings))
        for number, (key, value) in enumerate(settings.items()):
            self.env |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        (scratch / "objects/info").mkdir(parents=True)
        (scratch / "objects/info/alternates").write_bytes(bytes(self.common / "objects") + b"\n")
        self._aside = {
            "GIT_OBJECT_DIRECTORY": str(scratch / "objects"),
            "GIT_INDEX_FILE": str(self.index),
        }

    def run(self, *words: str, stdin: bytes = b"", real: bool = False, ok: int = 0) -> bytes:
        """`ok` is a further exit code that is no failure."""
        done = subprocess.run(
            ["git", "-C", str(self.top), *words],
            input=stdin,
            env=self.env if real else self.env | self._aside,
            capture_output=True,
            check=False,
        )
        if done.returncode not in (0, ok):
            cause = done.stderr.decode(errors="replace").strip()[-500:]
            raise ReplayboxError(f"git {words[0]} failed: {cause}", reason="GIT_FAILED")
        return done.stdout

    def text(self, *words: str, stdin: bytes = b"", ok: int = 0) -> str:
        return os.fsdecode(self.run(*words, stdin=stdin, ok=ok)).removesuffix("\n")

    def paths(self, *words: str, given: Iterable[str] = (), ok: int = 0) -> list[str]:
        stdin = b"".join(os.fsencode(path) + b"\0" for path in given)
        return os.fsdecode(self.run(*words, stdin=stdin, ok=ok)).split("\0")[:-1]

    def config(self, key: str, kind: str = "--no-type") -> str:
        return self.text("config", kind, "--get", key, ok=1)

    def commit(self, revision: str) -> str:
        name = f"{revision}^{{commit}}"
        return self.text("rev-parse", "-q", "--verify", "--end-of-options", name, ok=1)

    def tree(self, commit: str) -> str:
        return self.text("rev-parse", f"{commit}^{{tree}}") if commit else self.text("mktree")

    def new_commit(self, tree: str, parent: str, subject: str) -> str:
        parents = ("-p", parent) if parent else ()
        return self.text("commit-tree", "--no-gpg-sign", *parents, "-m", subject, tree)

    def author(self) -> str:
        try:
            self.run("var", "GIT_COMMITTER_IDENT")
            return self.text("var", "GIT_AUTHOR_IDENT").rsplit(" ", 2)[0]
        except ReplayboxError:
            raise BadInputError(
                "Git does not know who you are. Set `git config user.name` and `user.email`.",
                reason="NO_IDENTITY",
            ) from None

    def snapshot(self) -> CheckoutState:
        """Leaves the scratch index holding the working tree."""
        for name, what in _UNFINISHED.items():
            # A reftable holds the refs among these.
            if (self.own / name).exists() or (name in _IN_REFTABLE and self._has_ref(name)):
                raise BadInputError(
                    f"A {what} is under way in {self.top}. Finish or abort it first.",
                    reason="REPOSITORY_BUSY",
                )
        ref, head = self.text("symbolic-ref", "-q", "HEAD", ok=1) or "HEAD", self.commit("HEAD")
        self.index.unlink(missing_ok=True)
        index = ""
        if (self.own / "index").exists():
            with reading(self.own / "index"):
                shutil.copy2(self.own / "index", self.index)  # its time tells git what to rehash
            index = self.text("hash-object", "--no-filters", str(self.index))
        if self.run("ls-files", "--unmerged"):
            raise BadInputError(
                f"{self.top} has unresolved conflicts. Resolve them first.",
                reason="REPOSITORY_BUSY",
            )
        staged = self.text("write-tree")
        # Not `git add`, which runs `git status` in submodules, under their own settings.
        changed = self.paths("ls-files", "-z", "--modified")
        changed += self.paths("ls-files", "-z", "--others", "--exclude-standard")
        self.refuse_filtered(changed)
        self.paths("update-index", "--add", "--remove", "--replace", "-z", "--stdin", given=changed)
        return CheckoutState(ref, head, index, staged, self.text("write-tree"))

    def _has_ref(self, name: str) -> bool:
        return (self.own / "reftable").is_dir() and bool(self.commit(name))

    def history(self, seen: CheckoutState) -> Path:
        """A bare repository that borrows the objects, and has no hook, setting or working file."""
        bare = self._scratch / "history"
        files = {
            "HEAD": os.fsencode(f"{seen.head}\n" if seen.ref == "HEAD" else f"ref: {seen.ref}\n"),
            "packed-refs": self.run("for-each-ref", "--format=%(objectname) %(refname)"),
            "objects/info/alternates": bytes(self.common / "objects") + b"\n",
        }
        for name in ("shallow", "info/exclude"):
            if (self.common / name).is_file():
                with reading(self.common / name):
                    files[name] = (self.common / name).read_bytes()
        for folder in ("objects/info", "refs", "info"):
            (bare / folder).mkdir(parents=True)
        for name, data in files.items():
            (bare / name).write_bytes(data)
        for path in (bare, *bare.rglob("*")):
            os.utime(path, (1, 1))  # so that the same history is the same upload
        return bare

    def refuse_filtered(self, paths: Iterable[str]) -> None:
        found = self.paths("check-attr", "-z", "--stdin", "filter", given=paths)
        for path, name in zip(found[::3], found[2::3], strict=True):
            if name in self._filters:
                raise BadInputError(
                    f"{path} goes through the git filter {name!r}, which replaybox does not run, "
                    "so it would be stored wrongly. Commit that file yourself first.",
                    reason="FILTERED_FILE",
                )

    def excluded(self, paths: Iterable[str]) -> set[str]:
        """Which of these files and their folders git ignores, or leaves to another repository."""
        names = {str(each) for path in paths for each in (path, *PurePosixPath(path).parents)}
        names.discard(".")
        staged = self.paths("ls-files", "-z", "--stage")
        foreign = {line.partition("\t")[2] for line in staged if line.startswith("160000")}
        foreign |= {name for name in names if os.path.lexists(self.top / name / ".git")}
        # Git refuses to be asked about anything inside either kind.
        closed = foreign | {name for name in names if (self.top / name).is_symlink()}
        asked = [f"./{name}" for name in _outside(names - foreign, closed)]
        ignored = self.paths("check-ignore", "-z", "--stdin", given=asked, ok=1)
        found = foreign | {name[2:] for name in ignored}
        return set(_outside(found, found))

    def find_secrets(self, tree: str, paths: Iterable[str]) -> list[str]:
        """Those of these working files that would add a secret to the tree."""

        def is_risky(path: str) -> bool:
            file = self.top / path
            if file.is_symlink() or not file.is_file():
                return False
            with reading(file):
                data = file.read_bytes()
            return adds_secret(
                path, data, lambda: self.run("cat-file", "blob", f"{tree}:{path}", ok=128)
            )

        return list(filter(is_risky, paths))

    def hold_back(self, commit: str, paths: Collection[str]) -> str:
        """Make these paths in the scratch index as the commit has them. Gives the index's tree."""
        if paths:
            wanted, rows = set(paths), self.paths("ls-tree", "-r", "-z", self.tree(commit))
            kept = [row for row in rows if row.partition("\t")[2] in wanted]
            self.paths("update-index", "--force-remove", "-z", "--stdin", given=paths)
            self.paths("update-index", "-z", "--index-info", given=kept)
        return self.text("write-tree")

    def differences(self, old: str, new: str) -> list[tuple[str, str]]:
        """Each path that differs between two trees: added, removed, changed or mode."""
        fields = self.paths("diff-tree", "-r", "-z", "--no-renames", "--no-abbrev", old, new)
        found = []
        for line, path in zip(fields[::2], fields[1::2], strict=True):
            _, _, before, after, status = line.split()
            change = "mode" if before == after else "changed"
            found.append((path, {"A": "added", "D": "removed"}.get(status, change)))
        return found


def _outside(names: set[str], folders: set[str]) -> list[str]:
    return [n for n in names if folders.isdisjoint(map(str, PurePosixPath(n).parents))]
