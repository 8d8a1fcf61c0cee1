"""Where the engine listens, and what to do when nothing answers there."""

import os
import platform
import re
import shutil
import sys
from pathlib import Path
from typing import Any

from docker.context import ContextAPI
from docker.utils import kwargs_from_env

DEFAULT_SOCKET = "/var/run/docker.sock"
ROOT_PODMAN = "/run/podman/podman.sock"


def find_engine() -> dict[str, Any]:
    """The client's `base_url` and `tls`: what the user chose, else the first socket there is."""
    found: dict[str, Any] = dict(kwargs_from_env())
    if "base_url" in found:
        return found
    found = {"base_url": f"unix://{DEFAULT_SOCKET}", **ContextAPI.kwargs_from_context(), **found}
    if socket_of(found["base_url"]) in (DEFAULT_SOCKET, "/var/run/docker.sock"):
        usable = (path for path in _sockets() if os.access(path, os.W_OK))
        found["base_url"] = f"unix://{next(usable, DEFAULT_SOCKET)}"
    return found


def _sockets() -> list[str]:
    run = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
    sockets = [DEFAULT_SOCKET, f"{run}/docker.sock", f"{run}/podman/podman.sock", ROOT_PODMAN]
    if sys.platform == "darwin" and (temporary := os.environ.get("TMPDIR")):
        sockets += sorted(map(str, Path(temporary, "podman").glob("*-api.sock")))
    return sockets


def socket_of(address: str) -> str:
    match = re.fullmatch(r"(?:http\+)?unix://(.*)", address)
    return f"/{match[1].lstrip('/')}" if match else ""


def why_unreachable(address: str, error: BaseException) -> str:
    while cause := error.__cause__ or error.__context__:
        error = cause
    detail = str(error.strerror if isinstance(error, OSError) and error.strerror else error)[:300]
    path, shown = socket_of(address), re.sub(r"(//[^/:@]*):[^/]*@", r"\1@", address)
    if address.startswith("ssh://"):
        cause_text = "it needs the package paramiko" if isinstance(error, NameError) else detail
        return (
            f"Docker at {shown} cannot be reached over ssh: {cause_text}. Forward its socket "
            "with `ssh -NL ~/docker.sock:/var/run/docker.sock HOST`, and set "
            "DOCKER_HOST=unix://$HOME/docker.sock."
        )
    if not path:
        return (
            f"Docker does not answer at {shown}: {detail}. Start it there, or correct "
            "DOCKER_HOST or `docker context`."
        )
    if isinstance(error, PermissionError):
        return (
            f"This user has no permission to use Docker's socket, {path}. Run "
            "`sudo usermod -aG docker $USER` and log in again, or use rootless Docker or Podman."
        )
    if not isinstance(error, ConnectionError | FileNotFoundError):
        return f"Docker at {path} does not answer properly: {detail}. Restart it."
    chosen = ", which DOCKER_HOST names" if os.environ.get("DOCKER_HOST") else ""
    return f"Docker is not running at {path}{chosen}. {_first_step(path)}"


def _first_step(path: str) -> str:
    """The socket's path tells whose it is; failing that, what is installed does."""
    mac, wsl = sys.platform == "darwin", "microsoft" in platform.release().lower()
    root = os.getuid() == 0
    sudo, systemd = "" if root else "sudo ", os.path.isdir("/run/systemd/system")
    if mac:
        podman = "podman machine start"
    elif not systemd:
        podman = "podman system service --time 0 &"
    elif root or path == ROOT_PODMAN:
        podman = f"{sudo}systemctl start podman.socket"
    else:
        podman = "systemctl --user start podman.socket"
    docker = f"{sudo}systemctl start docker" if systemd else f"{sudo}service docker start"
    desktop = "open -a Docker" if mac else "systemctl --user start docker-desktop"
    steps = [
        ("podman" in path, podman),
        ("colima" in path, "colima start"),
        (".orbstack" in path, "orb start"),
        ("/.rd/" in path, "rdctl start"),
        ("/.docker/" in path, desktop),
        (path.startswith("/run/user/"), "systemctl --user start docker"),
        (mac and os.path.isdir("/Applications/Docker.app"), desktop),
        (not mac and _has("dockerd"), docker),
        (_has("orb"), "orb start"),
        (_has("colima"), "colima start"),
        (_has("rdctl"), "rdctl start"),
        (_has("podman"), podman),
    ]
    if step := next((step for fits, step in steps if fits), None):
        return f"Start it with `{step}`."
    if wsl:
        return "Start it in Windows: open Docker Desktop, with its WSL integration turned on."
    if mac:
        return "Start it once it is installed: `brew install colima docker && colima start`."
    if _has("apt-get"):
        return f"Start it by installing it: `{sudo}apt-get install docker.io`."
    return "Start it once it is installed: see https://docs.docker.com/engine/install/."


def _has(program: str) -> bool:
    """Debian keeps dockerd off an ordinary user's PATH."""
    return bool(shutil.which(program, path=f"{os.environ.get('PATH', '')}:/usr/sbin"))
