"""Lists and installs programs. One is whole once programs/NAME/VERSION/bin exists."""

import json
import re
import shutil
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from fetcher import conda, pypi, web
from fetcher.cache import ROOT, UnfitError, checked, locked, publish, size_of

Say = Callable[[str], None]

_SOURCES = {conda.SOURCE: conda, pypi.SOURCE: pypi}
_PROGRAMS = ROOT / "programs"


def _listing(name: str) -> dict[str, Any]:
    path = _PROGRAMS / checked(name) / "releases.json"
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def _keep_listing(name: str, listing: dict[str, Any], work: Path) -> None:
    (work / "listing").write_text(json.dumps(listing))
    publish(work / "listing", _PROGRAMS / name / "releases.json")


def releases(say: Say, source: str, name: str, refresh: bool) -> dict[str, Any]:
    """`times` by version, and when they were `listed`."""
    host = web.host(source)
    if (listing := _listing(name)) and not refresh:
        return listing
    say(f"Looking up {name} at {host}")
    listing = {"listed": time.time(), "times": _SOURCES[source].releases(name)}
    with locked(name) as work:
        _keep_listing(name, listing, work)
    return listing


def install(say: Say, source: str, name: str, version: str, programs: list[str]) -> str:
    """The folder that has those programs, and none that would hide one of the sandbox's."""
    folder = _PROGRAMS / checked(name) / checked(version)
    if not (folder / "bin").exists():
        with locked(name) as work:
            if not (folder / "bin").exists():
                say(f"Fetching {name} {version} from {web.host(source)}")
                _install(source, name, version, programs, folder, work)
                return str(folder / "bin")
    say(f"Using {name} {version}, fetched earlier")
    return str(folder / "bin")


def _install(
    source: str, name: str, version: str, programs: list[str], folder: Path, work: Path
) -> None:
    # Packages are made to fit the path that they are installed at, so they cannot be moved there.
    prefix, listing = folder / "files", _listing(name)
    shutil.rmtree(folder, ignore_errors=True)
    try:
        _SOURCES[source].install(name, version, prefix, work, listing["times"].get(version, 0))
        subprocess.run(["chmod", "-R", "a+rX", str(folder)], check=True)
        (launchers := work / "launchers").mkdir()
        for program in programs:
            if (prefix / "bin" / checked(program)).exists():
                _add_launcher(prefix, launchers / program)
        if not any(launchers.iterdir()):
            raise UnfitError(f"{name} {version} has no program {programs[0]}")
        publish(launchers, folder / "bin")
    except Exception as error:
        shutil.rmtree(folder, ignore_errors=True)
        if isinstance(error, UnfitError):
            listing["times"].pop(version, None)
            _keep_listing(name, listing, work)
        raise


def _add_launcher(prefix: Path, launcher: Path) -> None:
    """A script gets the interpreter and the libraries that were fetched with it."""
    program = prefix / "bin" / launcher.name
    with program.open("rb") as file:
        named = re.match(rb"#!\s*(?:/usr/bin/env\s+)?\S*?([\w.]+)\s", file.read(256))
    interpreter = named[1].decode() if named else ""
    if interpreter and (prefix / "bin" / interpreter).exists():
        line = f"NODE_DISABLE_COMPILE_CACHE=1 exec {prefix}/bin/{interpreter} {program}"
    elif interpreter.startswith("python"):
        line = f"PYTHONPATH={prefix} exec /usr/bin/python3 -S {program}"
    else:
        line = f"exec {program}"
    launcher.write_text(f'#!/bin/sh\n{line} "$@"\n')
    launcher.chmod(0o755)


def sizes(say: Say) -> list[tuple[str, str, int]]:
    """The name, version and bytes of each program, and then of whatever else the volume holds."""
    folders = sorted(path.parent for path in _PROGRAMS.glob("*/*/bin"))
    rows = [(folder.parent.name, folder.name, size_of(folder)) for folder in folders]
    rest = size_of(ROOT) - sum(size for _, _, size in rows)
    return [*rows, ("indexes and installers", "", rest)]
