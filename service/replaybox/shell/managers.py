"""What a call of cargo or uv does to manifests and lockfiles, as a call that builds nothing."""

import posixpath
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from replaybox.core.patterns import regex
from replaybox.shell.programs import RUNNER_VALUED
from replaybox.shell.words import names, split


class Manager(NamedTuple):
    manifest: str
    lock: str
    registry: Literal["crates", "pypi"]
    versions: re.Pattern[str]  # a line of its output that names a package and its version


MANAGERS = {
    "cargo": Manager(
        "Cargo.toml",
        "Cargo.lock",
        "crates",
        regex(
            r"^ *(?:Compiling|Checking|Downloaded|Adding|Updating|Downgrading) ([\w-]+) "
            r"(?:v\S+ -> )?v(\d+\.\d+\.\d[\w.+-]*)(?: \((?:available|latest|requires).*)?$",
            re.M,
        ),
    ),
    "uv": Manager(
        "pyproject.toml",
        "uv.lock",
        "pypi",
        regex(r"^(?: ?\+|Added|Updated) ([\w.-]+)(?:==| (?:v\S+ -> )?v)(\d[\w.+!]*)$", re.M),
    ),
}


class Resolution(NamedTuple):
    # follow: brings the lockfile in line with the manifests. update: may move it by itself.
    # edit: changes a manifest too. scaffold: makes a project.
    kind: Literal["follow", "update", "edit", "scaffold"]
    args: tuple[str, ...]
    folder: str  # where the search for the manifest starts, from the working directory
    python: str = ""  # the version that the call asks for
    makes: str = ""  # a new project's folder, from `folder`


_CARGO_FOLLOWS = names("""
    build b check c test t run r bench doc d clippy fix fetch tree metadata nextest rustc llvm-cov
""")
_CARGO_VALUED = "--manifest-path --color --config -Z --name --edition --vcs --registry"
_CHANGES_NOTHING = "-h --help --dry-run --locked --check --script"
_UV_PLACES = "--directory --project"
_UV_UPGRADES = "-U --upgrade -P --upgrade-package"
_UV_RESOLVER = f"{_UV_UPGRADES} --resolution --prerelease --exclude-newer"
_UV_VALUED = f"""
    {RUNNER_VALUED} -P --upgrade-package --resolution --prerelease --exclude-newer --name --vcs
    --description --build-backend --author-from
"""
_UV_OWN_INDEX = "-i --index-url --default-index --index --extra-index-url -f --find-links"


def resolution(argv: Sequence[str]) -> Resolution | None:
    program = posixpath.basename(argv[0])
    if program == "cargo":
        return _cargo([word for word in argv[1:] if word[:1] != "+" and word != "--offline"])
    return _uv(argv[1:]) if program == "uv" else None


def _cargo(args: Sequence[str]) -> Resolution | None:
    own = args[: args.index("--")] if "--" in args else args
    given = split(own, _CARGO_VALUED)
    verb, manifest = "".join(given.operands[:1]), "".join(given.values("--manifest-path")[-1:])
    if given.has(f"{_CHANGES_NOTHING} --frozen -V") or (
        verb == "metadata" and given.has("--no-deps")
    ):
        return None
    folder = posixpath.dirname(manifest)
    if verb in _CARGO_FOLLOWS:
        place = ("--manifest-path", manifest) if manifest else ()
        return Resolution("follow", ("update", "--workspace", *place), folder)
    if verb in ("update", "generate-lockfile"):
        return Resolution("update", tuple(args), folder)
    if verb in ("add", "remove", "rm"):
        return Resolution("edit", tuple(args), folder)
    if verb in ("new", "init"):
        return Resolution("scaffold", tuple(args), folder, makes="".join(given.operands[1:2]))
    return None


def _uv(args: Sequence[str]) -> Resolution | None:
    leading = split(args, _UV_VALUED, stop=True)
    verb = "".join(leading.operands[:1])
    rest = split(leading.operands[1:], _UV_VALUED, stop=verb == "run")
    given = rest._replace(options=leading.options + rest.options)
    if given.has(f"{_CHANGES_NOTHING} {_UV_OWN_INDEX}"):
        return None
    folder = posixpath.join("", *given.values("--directory"), *given.values("--project"))
    python = "".join(given.values("-p --python")[-1:])
    if verb == "init":
        return Resolution("scaffold", tuple(args), folder, python, "".join(rest.operands[:1]))
    if verb in ("add", "remove") or (verb == "version" and (rest.operands or rest.has("--bump"))):
        unsynced = () if given.has("--no-sync --frozen") else ("--no-sync",)
        return Resolution("edit", (*args, *unsynced), folder, python)
    if verb not in ("lock", "sync", "run", "tree", "export") or given.has("--frozen --no-project"):
        return None
    if verb == "run" and given.has("--no-sync"):
        return None
    passed = f"{_UV_PLACES} {_UV_RESOLVER}".split()
    words = [w for option in given.options if option[0] in passed for w in option if w]
    kind: Literal["follow", "update"] = "update" if given.has(_UV_RESOLVER) else "follow"
    return Resolution(kind, ("lock", *words), folder, python)
