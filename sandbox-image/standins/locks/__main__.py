"""python3 -m locks ORDER PROGRAM ARG...: does to manifests and lockfiles what this call did.

The order is JSON, from `replay/bash/fetched/locks.py`. It leaves the note `locked` with the call,
or `unfetched` with the index entries that are lacking.
"""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from locks import managers
from locks.registry import Crates, PyPI

_SCRATCH = "/run/replaybox"


def _note(kind: str, *words: str) -> None:
    with open(f"{_SCRATCH}/notes", "ab") as notes:
        notes.write(os.fsencode("\x1f".join([kind, os.getcwd(), "", *words]) + "\x1e"))


def resolve(order: dict[str, Any], program: str) -> str:
    """The complaint, if it fails both with and without the yanks and the logged versions."""
    folder, complaint = Path(os.path.abspath(order["folder"])), ""
    logged: dict[str, list[str]] = order["pins"]
    for pins in [logged, {}] if logged else [logged]:
        for yanks in (True, False):
            kind = Crates if program == "cargo" else PyPI
            index = kind(Path(order["index"]), order["before"], pins, yanks)
            with index.serving(), tempfile.TemporaryDirectory(dir=_SCRATCH) as scratch:
                run = order["args"], folder, order["bin"], Path(scratch)
                if isinstance(index, Crates):
                    complaint = managers.cargo(*run, index)
                elif isinstance(index, PyPI):
                    complaint = managers.uv(*run, index, order["python"])
            if not complaint:
                return ""
            if index.lacking:
                _note("unfetched", program, *sorted(index.lacking))
                return "the index is incomplete"
    return complaint[max(complaint.find("error:"), 0) :].replace(index.address, "")


def main() -> str | None:
    order, call = json.loads(sys.argv[1]), sys.argv[2:]
    fails = f"\x1e{' '.join(call)}\x1e" in os.environ.get("REPLAYBOX_FAIL", "")
    if fails and not order["despite_failure"]:
        return None
    try:
        if complaint := resolve(order, os.path.basename(call[0])):
            return complaint
    except (OSError, ValueError) as error:
        return str(error)
    _note("locked", *call)
    return None


sys.exit(main())
