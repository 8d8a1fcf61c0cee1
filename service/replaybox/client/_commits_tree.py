"""Checks a chain out in a repository of its own, to inspect. It borrows the project's objects."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from replaybox.client._commits_apply import span
from replaybox.client._commits_git import Git
from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading, writing
from replaybox.local.files import create_unique
from replaybox.local.paths import local_path
from replaybox.settings import load_settings

_STAMP = ".git/replaybox-checked-out"


def vacant(git: Git, folder: Path) -> Path:
    folder = local_path(folder).resolve()
    with reading(folder):
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInputError(f"{folder} exists. Give --target a new or empty folder.")
    if any(folder.is_relative_to(own.resolve()) for own in (git.top, git.common)):
        raise BadInputError(f"{folder} is inside the repository. Give --target a folder outside.")
    return folder


def renew(git: Git, baseline: str, tip: str) -> Path:
    """In replaybox's own folder, in place of the project's earlier ones that nobody changed."""
    previews = load_settings().home / "previews"
    parent = previews / hashlib.sha256(bytes(git.top)).hexdigest()[:12]
    with writing(parent):
        for private in (previews.parent, previews, parent):
            private.mkdir(0o700, parents=True, exist_ok=True)
        for old in parent.iterdir():
            with suppress(OSError):
                if _is_untouched(old):
                    shutil.rmtree(old)
        folder = create_unique(parent / (git.top.name or "root"), "-", Path.mkdir)
    try:
        return check_out(git, baseline, tip, folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def check_out(git: Git, baseline: str, tip: str, folder: Path) -> Path:
    def there(*words: str, stdin: bytes = b"") -> None:
        git.run("-C", str(folder), *words, stdin=stdin, real=True)

    wanted = "".join(f"{name}\n" for name in span(baseline, tip))
    pack = git.run("pack-objects", "-q", "--revs", "--stdout", stdin=wanted.encode())
    with writing(folder):
        folder.mkdir(parents=True, exist_ok=True)
        there("init", "-q", "--template=")
        (folder / ".git/objects/info/alternates").write_bytes(bytes(git.common / "objects") + b"\n")
        if (git.common / "shallow").is_file():
            shutil.copyfile(git.common / "shallow", folder / ".git/shallow")
        there("index-pack", "--stdin", stdin=pack)
        there("update-ref", "HEAD", tip)
        if baseline:
            there("update-ref", "refs/tags/baseline", baseline)
        there("read-tree", "--reset", "-u", tip)
        (folder / _STAMP).touch()
    return folder


def _is_untouched(folder: Path) -> bool:
    made = (folder / _STAMP).stat().st_mtime_ns
    for place, folders, files in os.walk(folder):
        paths = (Path(place, name) for name in (*folders, *files))
        # Even `git status` renews the index.
        others = (path for path in paths if path not in (folder / ".git", folder / ".git/index"))
        if any(path.lstat().st_ctime_ns > made for path in others if path != folder / _STAMP):
            return False
    return True
