"""One run of cargo or uv against a `Registry`. Each returns its complaint, or "" on success."""

import json
import os
import re
import subprocess
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from locks.registry import Crates, PyPI, UnfetchedError

_CRATES_IO = "registry+https://github.com/rust-lang/crates.io-index"
_PYPI, _PYPI_FILES = b'"https://pypi.org/simple"', b'"https://files.pythonhosted.org/packages/'
_NO_TARGET = re.compile(r"manifest at `([^`]+)`\s+Caused by:\s+(?:no targets|can't find (.*))")
_OWN_INDEX = re.compile(r"^\s*(index-url\s*=|default\s*=\s*true)", re.M)
_MAX_ABSENT_TARGETS = 50
# uv wants an interpreter that the project accepts, though it only asks it to describe itself.
_PYTHON = """#!/bin/sh
/usr/bin/python3 "$@" | jq -c --arg v "$REPLAYBOX_PYTHON" --arg me "$0" '
    .sys_executable = $me | .sys_base_executable = $me
    | .markers += {python_full_version: $v, implementation_version: $v,
                   python_version: ($v | split(".")[:2] | join("."))}'
"""


def _run(argv: Sequence[str], tools: str, scratch: Path, env: Mapping[str, str]) -> str:
    kept = {key: value for key, value in os.environ.items() if key.startswith("GIT_CONFIG")}
    kept |= {"PATH": f"{scratch}:{tools}:/usr/bin:/bin", "HOME": str(scratch), **env}
    done = subprocess.run(argv, env=kept, stdin=subprocess.DEVNULL, capture_output=True)
    return (done.stderr.decode(errors="replace") or "it failed") if done.returncode else ""


def _upwards(folder: Path, *names: str) -> list[Path]:
    return [path for up in (folder, *folder.parents) for n in names if (path := up / n).is_file()]


def cargo(args: Sequence[str], folder: Path, tools: str, scratch: Path, index: Crates) -> str:
    for lock in _upwards(folder, "Cargo.lock")[:1]:
        packages = tomllib.loads(lock.read_text()).get("package", [])
        public = (one for one in packages if one.get("source") == _CRATES_IO)
        index.locked = frozenset((one["name"].lower(), one["version"]) for one in public)
    for name, _ in index.locked:
        with suppress(UnfetchedError):
            index.read(name)
    if index.lacking:
        return "the index is incomplete"
    argv = ["cargo", "--config", 'source.crates-io.replace-with="dated"']
    argv += ["--config", f'source.dated.registry="sparse+{index.address}/"', *args]
    env = {"CARGO_NET_RETRY": "0", "CARGO_NET_OFFLINE": "false", "CARGO_HTTP_PROXY": ""}
    with ExitStack() as lent:
        for _ in range(_MAX_ABSENT_TARGETS):
            complaint = _run(argv, tools, scratch, env)
            if not (found := _NO_TARGET.search(complaint)):
                break
            # Cargo reads no manifest whose sources are absent, but their content is no matter.
            named = re.search(r"`([^`]+\.rs)`", found[2] or "")
            source = Path(found[1]).parent / (named[1] if named else "src/lib.rs")
            if source.exists():
                break
            for parent in reversed([up for up in source.parents if not up.exists()]):
                parent.mkdir()
                lent.callback(parent.rmdir)
            source.touch()
            lent.callback(source.unlink)
    return complaint


def uv(
    args: Sequence[str], folder: Path, tools: str, scratch: Path, index: PyPI, python: str
) -> str:
    settings = "\n".join(p.read_text() for p in _upwards(folder, "pyproject.toml", "uv.toml"))
    if _OWN_INDEX.search(settings) or any(re.match(r"UV_\w*INDEX", key) for key in os.environ):
        return "the project has a package index of its own"
    (scratch / "uv").mkdir(exist_ok=True)
    (scratch / "uv/uv.toml").write_text(f"index-url = {json.dumps(f'{index.address}/simple')}\n")
    (scratch / "python3").write_text(_PYTHON)
    (scratch / "python3").chmod(0o755)
    env = {
        "XDG_CONFIG_HOME": str(scratch),
        "UV_NO_BUILD": "1",
        "UV_NO_CACHE": "1",
        "UV_HTTP_RETRIES": "0",
        "UV_PYTHON_DOWNLOADS": "never",
        "UV_PROJECT_ENVIRONMENT": str(scratch / "venv"),
        "TMPDIR": str(scratch),
        "REPLAYBOX_PYTHON": python,
    }
    here = {
        _PYPI: f'"{index.address}/simple"'.encode(),
        _PYPI_FILES: f'"{index.address}/packages/'.encode(),
    }
    for lock in _upwards(folder, "uv.lock"):
        if set(re.findall(rb'registry = ("http[^"]*")', lock.read_bytes())) - {_PYPI}:
            return "the project has a package index of its own"
    _respell(folder, here)
    try:
        return _run(["uv", *args], tools, scratch, env)
    finally:
        _respell(folder, {new: old for old, new in here.items()})


def _respell(folder: Path, spellings: Mapping[bytes, bytes]) -> None:
    """uv.lock names the index, and uv keeps a locked version only if that is the one in use."""
    for lock in _upwards(folder, "uv.lock"):
        data = lock.read_bytes()
        for old, new in spellings.items():
            data = data.replace(old, new)
        lock.write_bytes(data)
