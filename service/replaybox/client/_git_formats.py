"""Repositories that the sandbox's git cannot read as they are: reftable and SHA-256."""

import io
import os
import subprocess
from collections import defaultdict
from pathlib import Path

from dulwich.config import ConfigFile

from replaybox.core.errors import BadInputError

_REFLOG = "--format=%gD%x00%H%x00%gn <%ge>%x00%gs"


def extension(config: Path, name: str) -> str:
    """The value of one of the repository's `extensions`; empty if it has none."""
    try:
        return _parse(config.read_bytes()).get("extensions", name).decode().lower()
    except (FileNotFoundError, KeyError, ValueError):
        return ""


def refuse_sha256(path: Path) -> BadInputError:
    return BadInputError(
        f"{path} uses SHA-256 ids, and replaybox reads only SHA-1 history. For the files, run "
        "`replaybox recover` with no --baseline, or with a copy of the checkout that has no .git; "
        "`replaybox restore` then adds them to this one.",
        reason="BAD_BASELINE",
    )


def refs_as_files(git_dir: Path, config: bytes) -> dict[str, bytes]:
    """A reftable repository's HEAD, refs, reflogs and config, as git's older format has them."""
    files, packed = {}, []
    listed = _git(git_dir, "for-each-ref", "--format=%(objectname) %(refname) %(symref)")
    for value, name, target in (line.split(b" ") for line in listed.splitlines()):
        if target:
            files[os.fsdecode(name)] = b"ref: %s\n" % target
        else:
            packed.append(b"%s %s\n" % (value, name))
    files["packed-refs"] = b"".join(packed)
    branch = _git(git_dir, "symbolic-ref", "-q", "HEAD", ok=1)
    files["HEAD"] = b"ref: " + branch if branch else _git(git_dir, "rev-parse", "HEAD")

    logs: dict[str, list[tuple[bytes, ...]]] = defaultdict(list)
    walk = ("log", "-g", "--all", "--no-show-signature", "--date=raw", _REFLOG)
    for line in _git(git_dir, *walk).split(b"\n")[:-1]:
        selector, new, person, action = line.split(b"\0", 3)
        name, _, time = selector.removesuffix(b"}").partition(b"@{")
        logs[os.fsdecode(name)].append((new, person, time, action))
    for ref, newest_first in logs.items():
        rows = newest_first[::-1]
        olds = [b"0" * len(rows[0][0]), *(row[0] for row in rows[:-1])]
        if ref == "HEAD" or ref.startswith("refs/"):
            lines = (
                b"%s %s %s %s\t%s\n" % (old, *row) for old, row in zip(olds, rows, strict=True)
            )
            files[f"logs/{ref}"] = b"".join(lines)

    settings, written = _parse(config), io.BytesIO()
    del settings[(b"extensions",)][b"refstorage"]
    settings.write_to_file(written)
    return files | {"config": written.getvalue()}


def _parse(config: bytes) -> ConfigFile:
    return ConfigFile.from_file(io.BytesIO(config), expand_includes=False)


def _git(git_dir: Path, *words: str, ok: int = 0) -> bytes:
    """Only for commands that write nothing and run no program that the repository names."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "GIT_NO_REPLACE_OBJECTS": "1"}
    command = ["git", "--no-pager", f"--git-dir={git_dir}", *words]
    try:
        done = subprocess.run(command, env=env, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        cause = f"cannot run git: {error.strerror}"
    else:
        if done.returncode in (0, ok):
            return done.stdout
        cause = " ".join(done.stderr.decode(errors="replace").split())[-300:]
    raise BadInputError(
        f"{git_dir} keeps its refs in a reftable, which takes git 2.45 or later to read ({cause}). "
        "Install that, or give a bundle made with `git bundle create FILE --all`.",
        reason="GIT_FAILED",
    )
