"""The programs that a replay can have fetched, and where their versions show."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from replaybox.shell.words import split

VERSION = r"(\d{1,4}(?:\.\d{1,4}){0,2})"
_WHOLE = r"(\d{1,4}\.\d{1,4}\.\d{1,4})\b"  # fewer numbers, in output, are likelier a count


class Fetchable(NamedTuple):
    """`pins` and `says` are regular expressions, whose one group is the version."""

    formats: str = ""  # its keys in `programs.PROGRAMS`, with commas between
    pins: tuple[tuple[str, str], ...] = ()  # a file's name and a pattern, the surest first
    says: str = ""  # in a command's output
    # Options with which it treats named files as it would on finding them. It then gets only those
    # that it may change, which is much quicker than the whole project at each run.
    with_files: str = ""


def _managed(*names: str) -> tuple[tuple[str, str], ...]:
    name = f"(?:{'|'.join(names)})"
    mise = rf"""^"?(?:\w+:)?{name}"? *= *["']{VERSION}"""
    return ("mise.toml", mise), (".mise.toml", mise), (".tool-versions", rf"^{name} +{VERSION}")


def _from_npm(formats: str, package: str, *more: tuple[str, str]) -> Fetchable:
    pins = (
        ("package-lock.json", rf'"node_modules/{package}": \{{\s*"version": "{VERSION}'),
        ("bun.lock", rf'"{package}": \["{package}@{VERSION}'),
        ("pnpm-lock.yaml", rf"^  '?/?{package}[@/]{VERSION}"),
        ("yarn.lock", rf'^"?{package}@.*\s+version:? "?{VERSION}'),
        ("package.json", rf'"{package}": *"{VERSION}"'),
        *more,
        *_managed(package, package.rpartition("/")[2]),
        ("package.json", rf'"{package}": *"[~^]{VERSION}"'),
    )
    return Fetchable(formats, pins, rf"(?<![\w/-]){package}[@ ]{_WHOLE}")


def _from_pypi(formats: str, name: str) -> Fetchable:
    locked = rf'^name = "{name}"\s+version = "{VERSION}'
    exact = rf"(?<![\w-]){name}(?:\[\w+\])? *== *{VERSION}"
    lists = "requirements-dev.txt dev-requirements.txt requirements.txt constraints.txt"
    pins = (
        *((file, locked) for file in ("uv.lock", "poetry.lock", "pdm.lock")),
        *((file, exact) for file in ("pyproject.toml", *lists.split())),
        *(
            (file, rf"""^required-version *= *["'](?:==)?{VERSION}""")
            for file in (f"{name}.toml", f".{name}.toml")
        ),
        *_managed(name),
        (".pre-commit-config.yaml", rf"""/{name}(?:-pre-commit[\w-]*)?\s+rev: *["']?v?{VERSION}"""),
    )
    return Fetchable(formats, pins, rf"(?<![\w/-]){name}(?:==|-|,? ){_WHOLE}")


_RUST = (
    *(
        (file, rf"""^(?:channel *= *["'])?{VERSION}""")
        for file in ("rust-toolchain.toml", "rust-toolchain")
    ),
    *_managed("rust"),
)
_RUST_SAYS = rf"(?:^rustc |^cargo |/rust-){_WHOLE}"
_UV = (
    ("uv.toml", rf"""^required-version *= *["'](?:==)?{VERSION}"""),
    ("pyproject.toml", rf"""^\[tool\.uv\][^[]*^required-version *= *["'](?:==)?{VERSION}"""),
    *_managed("uv"),
)
_GO = (
    ("go.mod", rf"^toolchain go{VERSION}"),
    *_managed("go", "golang"),
    ("go.mod", rf"^go {VERSION}"),
)
_NODE = (
    *((file, rf"^v?{VERSION}") for file in (".nvmrc", ".node-version")),
    *_managed("node", "nodejs"),
)

# By the name that the toolbox knows.
FETCHABLE = {
    "rustfmt": Fetchable("cargo fmt, rustfmt", _RUST, _RUST_SAYS),
    "gofmt": Fetchable("go fmt, gofmt", _GO, rf"^go version go{VERSION}"),
    "ruff": _from_pypi("ruff format, ruff check", "ruff"),
    "black": _from_pypi("black", "black"),
    "prettier": _from_npm("prettier", "prettier")._replace(with_files="--ignore-unknown"),
    "biome": _from_npm(
        "biome check, biome format, biome lint",
        "@biomejs/biome",
        *((file, rf"/schemas/{VERSION}/") for file in ("biome.json", "biome.jsonc")),
    )._replace(with_files="--no-errors-on-unmatched"),
    "cargo": Fetchable("", _RUST, _RUST_SAYS),
    "uv": Fetchable("", _UV, rf"^uv {_WHOLE}"),
    "node": Fetchable("", _NODE, rf"^Node\.js v{VERSION}"),
    "pwsh": Fetchable(says=rf"^PowerShell {VERSION}"),
    "jj": Fetchable(says=rf"^jj {VERSION}"),
}
FORMATTERS = {
    key: name for name, one in FETCHABLE.items() for key in one.formats.split(", ") if key
}
RESOLVERS = frozenset(["cargo", "uv"])  # of lockfiles


def runs_whole(argv: Sequence[str]) -> str:
    """The program that could take this call as it is, with its own output and status."""
    if re.fullmatch(r"(pwsh|powershell)(\.exe)?", argv[0]):
        return "pwsh"
    if argv[0] == "jj":  # the replay follows its commits, but not what it does to working files
        given = split(argv[1:], "-R --repository")
        return "jj" if given.operands[:1] in (("restore",), ("abandon",)) else ""
    return "node" if argv[0] == "node" else ""
