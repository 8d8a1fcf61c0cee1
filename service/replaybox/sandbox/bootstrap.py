"""Make a Debian root filesystem from the host's apt sources, without changing the host."""

import os
import shutil
import subprocess
from collections import deque
from collections.abc import Callable
from pathlib import Path

SUITE = "bookworm"


class NoBaseError(Exception):
    """Its text ends a sentence with the cause."""


def _run(argv: list[str], folder: Path, progress: Callable[[str], None]) -> list[str]:
    with subprocess.Popen(
        argv,
        cwd=folder,
        env={**os.environ, "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    ) as process:
        lines: deque[str] = deque(maxlen=1000)
        for line in process.stdout or ():
            lines.append(line.rstrip())
            if line.startswith("I: "):
                progress(f"Debian base: {line[3:].strip()}")
    if process.returncode:
        raise NoBaseError("\n".join([f"{Path(argv[0]).name} failed:", *list(lines)[-8:]]))
    return list(lines)


def _private_apt(folder: Path, progress: Callable[[str], None]) -> tuple[list[str], str]:
    """An apt-get command with fresh package lists of its own, and the Debian mirror it uses."""
    if not shutil.which("apt-get"):
        raise NoBaseError("this machine has no apt to make it from.")
    for name in ("lists/partial", "cache"):
        (folder / name).mkdir(parents=True)
    # Read last, so that it clears the host's hooks, which would touch the host's own caches.
    (folder / "apt.conf").write_text(
        f'Dir::State::Lists "{folder}/lists"; Dir::Cache "{folder}/cache";\n'
        'Acquire::Retries "1"; Acquire::http::Timeout "15"; Acquire::Languages "none";\n'
        "#clear APT::Update::Pre-Invoke;\n"
        "#clear APT::Update::Post-Invoke;\n"
        "#clear APT::Update::Post-Invoke-Success;\n"
    )
    apt = ["apt-get", "--config-file", str(folder / "apt.conf")]
    # Its status is ignored: one broken source of a third party must not stop the build.
    subprocess.run([*apt, "update"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
    query = ["indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Identifier: Packages"]
    mirrors = [line for line in _run([*apt, *query], folder, progress) if ":/" in line]
    if not mirrors:
        raise NoBaseError("none of this machine's apt sources is a Debian mirror that answers.")
    return apt, mirrors[0]


def make_base(folder: Path, progress: Callable[[str], None]) -> Path:
    """Work in the empty `folder` and return a tar of the root filesystem inside it."""
    apt, mirror = _private_apt(folder, progress)
    archive = folder / "base.tar"
    mmdebstrap, debootstrap = shutil.which("mmdebstrap"), shutil.which("debootstrap")
    if not mmdebstrap and debootstrap and os.geteuid() == 0:
        _run([debootstrap, "--variant=minbase", SUITE, "root", mirror], folder, progress)
        _run(["tar", "-C", "root", "--exclude=*.deb", "-cf", str(archive), "."], folder, progress)
        return archive
    if not mmdebstrap:
        _run([*apt, "download", "mmdebstrap"], folder, progress)
        package = next(folder.glob("mmdebstrap_*.deb"))
        _run(["dpkg-deb", "--extract", str(package), "tool"], folder, progress)
        mmdebstrap = str(folder / "tool/usr/bin/mmdebstrap")
    options = ["--variant=minbase", "--dpkgopt=force-unsafe-io"]
    _run(["perl", mmdebstrap, *options, SUITE, str(archive), mirror], folder, progress)
    return archive
