"""Whole projects from real logs, Bash included, beside the peer that runs no commands.

BENCH_PROJECTS names a folder of cases, laid out as those of tests/corpus: each has `claude/`,
`truth.json` and perhaps `baseline.bundle`.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.logs import PEER
from bench.measure import REPLAYBOX, Row, in_turns, seconds
from replaybox.core.objects import object_id

_VARIABLE = "BENCH_PROJECTS"


@dataclass(frozen=True)
class Case:
    folder: Path
    roots: list[str]
    author: str
    changed: dict[str, str]  # the blob id of each file that differs from the baseline's

    def exact(self, *trees: Path) -> int:
        """How many of the changed files one of these folders holds, byte for byte."""
        return sum(
            any(_blob_id(tree / name) == blob for tree in trees)
            for name, blob in self.changed.items()
        )


def run(scratch: Path) -> Iterator[Row | str]:
    if not (given := os.environ.get(_VARIABLE)):
        yield f"| Whole projects: left out, since {_VARIABLE} names no folder | | | | | | |"
        return
    cases = [_read(path) for path in sorted(Path(given).expanduser().glob("*/truth.json"))]
    if not cases:
        raise SystemExit(f"{_VARIABLE} is {given}, but no folder in it has a truth.json.")
    ours, theirs = list[float](), list[float]()
    for case in cases:
        found = set[int](), set[int]()
        our, their = in_turns(
            partial(_ours, case, scratch, found[0]), partial(_peer, case, scratch, found[1])
        )
        ours.append(our)
        theirs.append(their)
        # Real logs leave some files out of reach, so the two sides' outputs cannot be equal.
        work = f"{case.folder.name}: {min(found[0])} of {len(case.changed)} changed files exact"
        yield Row(work, f"{PEER.name}: {min(found[1])}", our, their, "s", None)
    work = f"{len(cases)} whole projects, Bash included"
    yield Row(work, PEER.name, sum(ours), sum(theirs), "s", 10)


def _read(path: Path) -> Case:
    truth = json.loads(path.read_bytes())
    changed = {
        name: one["blob"] for name, one in truth["files"].items() if one["via"] != "baseline"
    }
    roots = [truth["source_root"], *truth.get("other_roots", [])]
    return Case(path.parent, roots, truth.get("author") or "", changed)


def _ours(case: Case, scratch: Path, exact: set[int]) -> float:
    """The command hosts its own service on an empty store, and starts its own container."""
    with tempfile.TemporaryDirectory(dir=scratch) as place:
        words = ["env", f"REPLAYBOX_HOME={place}/store", REPLAYBOX, "recover"]
        words += ["--claude-dir", str(case.folder / "claude"), "--target", f"{place}/out"]
        words += [f"--source-root={root}" for root in case.roots]
        words += [f"--baseline={bundle}" for bundle in case.folder.glob("baseline.bundle")]
        words += [f"--author={case.author}"] if case.author else []
        took = _timed(words)
        exact.add(case.exact(Path(place, "out")))
    return took


def _peer(case: Case, scratch: Path, exact: set[int]) -> float:
    with tempfile.TemporaryDirectory(dir=scratch) as place:
        logs = str(case.folder / "claude")
        took = _timed([str(PEER), "extract-files", "--claude-dir", logs, "--output", place])
        exact.add(case.exact(*(Path(place + root) for root in case.roots)))
    return took


def _timed(words: list[str]) -> float:
    return seconds(lambda: subprocess.run(words, stdout=subprocess.DEVNULL, check=True))


def _blob_id(path: Path) -> str | None:
    if path.is_symlink():
        return object_id(b"blob", os.fsencode(path.readlink()))
    return object_id(b"blob", path.read_bytes()) if path.is_file() else None
