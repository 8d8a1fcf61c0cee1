"""Larger images: Debian packages on top of the tools layer, each under a name."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex

REPOSITORY = "replaybox-toolchain"
PACKAGES_LABEL, TOOLS_LABEL = "replaybox.packages", "replaybox.tools"
UNKNOWN = "No such package: "

# apt would read an unknown name as a pattern, so each is looked up exactly first.
DOCKERFILE = f"""\
ARG TOOLS
FROM ${{TOOLS}}
ARG PACKAGES
RUN apt-get update --error-on=any \\
    && apt-cache dumpavail | sed -n 's/^Package: //p' > /tmp/known \\
    && for name in $PACKAGES; do \\
        grep -qxF "$name" /tmp/known || {{ echo "{UNKNOWN}$name"; exit 1; }}; done \\
    && mkdir -p /usr/share/man/man1 \\
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends $PACKAGES \\
    && apt-get clean \\
    && rm -rf /var/lib/apt/lists/* /tmp/known
ARG TOOLS
LABEL {PACKAGES_LABEL}="$PACKAGES" {TOOLS_LABEL}="$TOOLS"
""".encode()

_PACKAGE = regex(r"[a-z0-9][a-z0-9+.-]{0,98}[a-z0-9+]")
_NAME = regex(r"[a-z0-9][a-z0-9_.-]{0,99}")
_LONGEST_NAME = 60


class Toolchain(NamedTuple):
    name: str
    packages: tuple[str, ...]
    size: int  # bytes, with the layers that it shares


def checked_packages(packages: Iterable[str]) -> list[str]:
    wanted = sorted(set(packages))
    for package in wanted:
        if not _PACKAGE.fullmatch(package):
            raise BadInputError(
                f"{package[:100]!r} is not a Debian package name. Write one such as golang-go.",
                reason="BAD_PACKAGE",
            )
    return wanted


def name_for(packages: list[str]) -> str:
    name = "_".join(packages).replace("+", "x")
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 9]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def tag_of(name: str) -> str:
    if not _NAME.fullmatch(name):
        raise not_built(name)
    return f"{REPOSITORY}:{name}"


def not_built(name: str) -> BadInputError:
    return BadInputError(
        f"There is no image {name[:100]!r}. `replaybox image list` shows the names, and "
        "`replaybox image build --with PACKAGE` makes one.",
        reason="IMAGE_NOT_FOUND",
    )
