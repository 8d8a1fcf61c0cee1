"""Tells this build of replaybox from any other, whose recoveries may differ."""

import hashlib
from functools import cache
from pathlib import Path


@cache
def engine_revision() -> str:
    """A digest of the package's files. Unlike a number, nobody has to remember to change it."""
    package, digest = Path(__file__).parents[1], hashlib.sha256()
    for path in sorted(package.rglob("*")):
        name = path.relative_to(package)
        if "__pycache__" not in name.parts and path.is_file():
            digest.update(bytes(name) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]
