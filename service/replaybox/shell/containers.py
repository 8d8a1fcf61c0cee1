"""Finds the command that `docker run` and its kin start, and where it may see the project."""

import posixpath
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from replaybox.shell.places import Site
from replaybox.shell.words import names, split

_ENGINES = names("docker podman nerdctl finch docker-compose podman-compose")
_BEFORE = """
    -f --file -p --project-name --project-directory --profile --env-file -H --host -c --context
    --config -l --log-level --ansi --progress
"""
_VALUED = """
    -v --volume --mount --volumes-from -w --workdir -e --env --env-file -u --user -p --publish
    --name --entrypoint --network --net --platform -l --label -h --hostname -m --memory --cpus
    --add-host --cap-add --cap-drop --device --dns --gpus --group-add --ipc --pid --pull --restart
    --security-opt --shm-size --tmpfs --ulimit --userns --index --link --expose --log-driver
    --log-opt --health-cmd --health-interval --health-retries --health-timeout --runtime -a
    --attach --network-alias --pod --sysctl --stop-timeout --stop-signal --cidfile --detach-keys
"""


class Contained(NamedTuple):
    argv: tuple[str, ...]  # empty if the image's own command runs
    image: str  # or the service or container
    workdir: str  # empty if the command line does not say
    mounts: dict[str, str] | None  # writable: path inside -> path outside; None if set elsewhere


def contained(program: str, args: Sequence[str], site: Site) -> Contained | None:
    """None unless this call starts a command in a container."""
    if program not in _ENGINES:
        return None
    words = split(args, _BEFORE, stop=True).operands
    composed = program.endswith("compose") or words[:1] == ("compose",)
    if words[:1] in (("compose",), ("container",)):
        words = split(words[1:], _BEFORE, stop=True).operands
    if words[:1] not in (("run",), ("exec",)):
        return None
    given = split(words[1:], _VALUED, clusters=True, stop=True)
    if not given.operands:
        return None
    try:
        entry = shlex.split(" ".join(given.values("--entrypoint")))
    except ValueError:
        entry = given.values("--entrypoint")
    stated = words[0] == "run" and not composed and not given.has("--volumes-from")
    mounts = _mounts(given.values("-v --volume"), given.values("--mount"), site)
    workdir = "".join(given.values("-w --workdir")[-1:])
    argv = (*entry, *given.operands[1:])
    return Contained(argv, given.operands[0], workdir, mounts if stated else None)


def _mounts(volumes: Sequence[str], mounts: Sequence[str], site: Site) -> dict[str, str]:
    pairs = []
    for volume in volumes:
        source, target, options, *_ = (*volume.split(":"), "", "")
        if "ro" not in options.split(",") and (target or "*" in source):
            pairs.append((source, target or "*"))
    for mount in mounts:
        fields = dict(field.partition("=")[::2] for field in mount.split(","))
        if fields.get("readonly", fields.get("ro")) not in ("", "true", "1"):
            target = fields.get("target") or fields.get("dst") or fields.get("destination", "*")
            pairs.append((fields.get("source") or fields.get("src", ""), target))
    # A bare name is a volume of the engine's own, and an expansion may be any folder.
    return {
        posixpath.normpath(target): "*" if "*" in source or "$" in source else site.path(source)
        for source, target in pairs
        if source.startswith((".", "/", "*", "$"))
    }


def outside(path: str, call: Contained, site: Site) -> list[str]:
    """The places in the project that a path in the container may be.

    A relative path starts from a working folder that is not known.
    """
    mounts = call.mounts
    if mounts is not None and path.startswith("/") and "*" not in (*mounts, *mounts.values()):
        below = [source for target, source in mounts.items() if Site(path).holds(target)]
        return below + [
            posixpath.normpath(posixpath.join(source, posixpath.relpath(path, target)))
            for target, source in mounts.items()
            if Site(target).holds(path)
        ]
    folders = ["*"] if mounts is None else mounts.values()
    roots = [site.project if folder == "*" else folder for folder in folders]
    if path.startswith(("/tmp/", "/var/log/")):
        return []
    name = posixpath.basename(path)
    # A folder may be the mount itself, under any name; a file keeps its name.
    if "." not in name.strip(".") and (path.startswith("/") or name.strip(".") in ("", "*")):
        return roots
    return [f"{root}/{start}{name}" for root in roots for start in ("", "*/")]
