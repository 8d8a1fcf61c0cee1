"""The programs that can be fetched, and which release answers a wish."""

import re
from collections.abc import Mapping
from typing import NamedTuple

CONDA, PYPI, CRATES = "conda-forge", "pypi", "crates"


class Package(NamedTuple):
    source: str
    name: str
    programs: tuple[str, ...]


_PACKAGES = (
    Package(PYPI, "black", ("black",)),
    Package(PYPI, "ruff", ("ruff",)),
    Package(PYPI, "uv", ("uv",)),
    Package(CONDA, "biome", ("biome",)),
    Package(CONDA, "go", ("gofmt",)),
    Package(CONDA, "jujutsu", ("jj",)),
    Package(CONDA, "nodejs", ("node",)),
    Package(CONDA, "powershell", ("pwsh",)),
    Package(CONDA, "prettier", ("prettier",)),
    Package(CONDA, "rust", ("cargo", "cargo-fmt", "rustc", "rustfmt")),
)
PACKAGE_OF = {program: package for package in _PACKAGES for program in package.programs}


def numbers(version: str) -> tuple[int, ...]:
    """Empty unless it is a plain version such as 1.95.0."""
    plain = re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,3}", version)
    return tuple(map(int, version.split("."))) if plain else ()


def choose(times: Mapping[str, float], version: str, before: float | None) -> str | None:
    """Of the releases that are nearest to `version`, the highest that was out by then."""
    wanted = numbers(version)

    def distance(release: str) -> tuple[int, ...]:
        padded = (*numbers(release), 0, 0, 0)
        for place, (have, want) in enumerate(zip(padded, wanted, strict=False)):
            if have != want:  # all of an older line is below the wish, and all of a newer above
                sign = 1 if have > want else -1
                return (-place, abs(have - want), sign, *(sign * n for n in padded[place:]))
        return (-len(wanted),)

    distances = {release: distance(release) for release in times if numbers(release)}
    if not distances:
        return None
    least = min(distances.values())
    nearest = [release for release, far in distances.items() if far == least]
    out = [release for release in nearest if before is None or times[release] <= before]
    return max(out, key=numbers) if out else min(nearest, key=numbers)
