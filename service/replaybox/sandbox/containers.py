"""Start, remove and sweep containers. Every restriction on them is set here."""

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any, NamedTuple

from docker.errors import APIError, DockerException
from docker.types import LogConfig, Ulimit

from replaybox.core.errors import SandboxError
from replaybox.core.execution import SCRATCH, Command, Layout
from replaybox.core.tools import FOLDER
from replaybox.sandbox import creator, enforcement
from replaybox.sandbox.channel import Channel
from replaybox.sandbox.daemon import Daemon, transient
from replaybox.sandbox.early import Early
from replaybox.sandbox.limits import MAX_PATHS, MIB, SandboxLimits
from replaybox.sandbox.mounts import IDENTITY, inside, plan_mounts
from replaybox.sandbox.session import Session

OWNER, CREATOR, JOB = "replaybox.owner", "replaybox.creator", "replaybox.job"
SERIAL = "replaybox.serial"

_in_use: set[str] = set()  # the serials of this process's sandboxes

_PYTHON = ["/usr/bin/python3", "-I", "-S", "-X", "utf8", "-c"]
_MAIN = "import sys; sys.path.append('/opt/replaybox'); from {}.main import main; main()"
_FETCHER_SCRATCH = 2048 * MIB  # holds a conda channel's whole index, if it comes in one piece
_HEADROOM = 64 * MIB  # lets the agent see a command pass the disk limit before a write fails
_SCRATCH_SIZE = 256 * MIB
_AGENT_MEMORY = 1024 * MIB  # its index of the largest tree, and /dev/shm
_START_SECONDS = 600  # no live creator takes this long to start a container

# Podman adds a writable /var/tmp that no scan would see, and may copy in the host's secrets.
_PODMAN_EXTRAS = ("/var/tmp", "/run/secrets")

# Prints 1 for each argument that could be mounted over, else 0.
_VACANT = """
for path; do
  case "$(LC_ALL=C ls -A -- "$path/" 2>&1)" in
    "" | *": No such file or directory") [ "$(realpath -m -- "$path")" = "$path" ] ;;
    *) false ;;
  esac && printf 1 || printf 0
done
"""


class Launched(NamedTuple):
    """A running container whose agent has yet to be spoken to."""

    settings: tuple[str, set[str], str]  # its image, mounts and volume
    connection: Any
    cleanup: ExitStack


class Containers:
    def __init__(
        self, daemon: Daemon, owner: str, limits: SandboxLimits, runtime: str | None
    ) -> None:
        self._api, self._owner, self._limits, self._runtime = daemon.api, owner, limits, runtime
        self._daemon = daemon
        self._counts_swap = True  # until the engine says otherwise
        self._vacant: dict[tuple[str, str], bool] = {}  # by image and path
        self._removals: set[threading.Thread] = set()
        self._lock = threading.Lock()

    def open(
        self, layout: Layout, image: str, job: str, tools: str = "", early: Early | None = None
    ) -> Session:
        """`tools` names the volume of fetched programs, if the sandbox is to see them."""
        mounts = self.mounts(layout, image, job)
        launched = early.take((image, {*mounts}, tools)) if early else None
        return self._attend(launched or self.launch(mounts, image, job, tools), layout.home, mounts)

    def mounts(self, layout: Layout, image: str, job: str) -> list[str]:
        def find_vacant(paths: list[str]) -> set[str]:
            if new := [path for path in paths if (image, path) not in self._vacant]:
                with closing(self._open_bare(image, job)) as probe:
                    answers = probe.run(Command(("sh", "-c", _VACANT, "sh", *new), "/", 60)).output
                for path, bit in zip(new, answers, strict=False):
                    self._vacant[image, path] = bit == ord("1")
            return {path for path in paths if self._vacant.get((image, path))}

        return plan_mounts(layout, find_vacant)

    def launch(self, mounts: list[str], image: str, job: str, tools: str = "") -> Launched:
        with self._daemon.translated("start the sandbox"):
            connection, cleanup = self._launch(partial(self._create, mounts, image, job, tools))
        return Launched((image, {*mounts}, tools), connection, cleanup)

    def _attend(self, launched: Launched, home: str, mounts: list[str]) -> Session:
        channel, remove = Channel(launched.connection), partial(self._discard, launched.cleanup)
        return Session(channel, remove, home=home, mounts=mounts, limits=self._limits)

    def _open_bare(self, image: str, job: str) -> Session:
        return self._attend(self.launch(["/tmp"], image, job), "/tmp", ["/tmp"])

    def start_fetcher(
        self, image: str, job: str, tools: str, network: str | None
    ) -> tuple[Any, ExitStack]:
        """The one container with a network. It sees the volume, and nothing of any project."""

        def create(cleanup: ExitStack) -> str:
            asked = self._restrictions([], f"{tools}:{FOLDER}:rw")
            asked["NetworkMode"] = network or "bridge"
            asked["Tmpfs"] = {"/tmp": f"rw,nosuid,nodev,mode=1777,size={_FETCHER_SCRATCH}"}
            return str(self._make("fetcher", "1001:1001", image, job, asked, cleanup)["Id"])

        with self._daemon.translated("start the container that fetches"):
            return self._launch(create)

    def _discard(self, cleanup: ExitStack, wait: bool) -> None:
        if not wait:
            # Not a daemon, so the process outlives it. An exiting interpreter may refuse a thread.
            removal = threading.Thread(target=cleanup.close, name="remove", daemon=False)
            with self._lock, suppress(RuntimeError):
                removal.start()
                self._removals = {removal, *(each for each in self._removals if each.is_alive())}
                return
        cleanup.close()

    def await_removals(self) -> None:
        for removal in self._removals:
            removal.join()

    @transient
    def _launch(self, create: Callable[[ExitStack], str]) -> tuple[Any, ExitStack]:
        with ExitStack() as cleanup:
            container = create(cleanup)
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            stream: Any = self._api.attach_socket(container, params=streams)
            cleanup.callback(stream._response.close)
            # The library's file wrapper can neither write nor time out.
            connection = getattr(stream, "_sock", stream)
            cleanup.callback(connection.close)
            try:
                self._api.start(container)
            except APIError as error:
                said = str(error.explanation)
                if lost := enforcement.refused(said):
                    raise enforcement.unenforced(lost, self._limits.waived, [said]) from error
                raise
            return connection, cleanup.pop_all()

    def check_limits(self, image: str) -> None:
        """Start a container, unless the engine says that it can enforce every limit."""
        with self._daemon.translated("describe itself"):
            about = self._api.info()
        able = all(about.get(key) for key in ("MemoryLimit", "CpuCfsQuota", "PidsLimit"))
        if not able or "name=rootless" in (about.get("SecurityOptions") or ()):
            self._open_bare(image, "").close()

    def _make(
        self, program: str, user: str, image: str, job: str, asked: Any, cleanup: ExitStack
    ) -> Any:
        serial = secrets.token_hex(8)
        _in_use.add(serial)
        cleanup.callback(_in_use.discard, serial)
        labels = {OWNER: self._owner, CREATOR: creator.this_process(), JOB: job, SERIAL: serial}
        created = self._api.create_container(
            image,
            entrypoint=[*_PYTHON, _MAIN.format(program)],
            command=[],
            user=user,
            hostname="sandbox",
            working_dir="/",
            stdin_open=True,  # and, as it is not detached, closed when the host hangs up
            labels=labels,
            host_config=asked,
            use_config_proxy=False,
        )
        cleanup.callback(self._remove, created["Id"])
        return created

    def _create(
        self, mounts: list[str], image: str, job: str, tools: str, cleanup: ExitStack
    ) -> str:
        """A container that has every restriction that was asked for."""
        asked = self._restrictions(mounts, tools and f"{tools}:{FOLDER}:ro")
        created = self._make("agent", "1000:1000", image, job, asked, cleanup)
        container: str = created["Id"]
        warnings, made = created.get("Warnings") or [], self._api.inspect_container(container)
        if shared := [
            mount["Destination"]
            for mount in made.get("Mounts") or ()
            if mount["Type"] != "tmpfs" and (mount.get("Name"), mount["RW"]) != (tools, False)
        ]:
            raise SandboxError(
                f"The container engine mounts {', '.join(shared)} from its host in the sandbox, "
                "so nothing was run. Remove `volumes` and `mounts` from containers.conf.",
                reason="LIMIT_NOT_ENFORCED",
            )
        lost = enforcement.dropped(asked, made["HostConfig"], warnings) - {*self._limits.waived}
        if lost == {"swap"} and asked["MemorySwap"] > 0:
            self._counts_swap = False
            return self._create(mounts, image, job, tools, cleanup)
        if lost:
            raise enforcement.unenforced(lost, self._limits.waived, warnings)
        return container

    def _restrictions(self, mounts: list[str], volume: str) -> Any:
        limits, podman = self._limits, self._daemon.podman
        sizes = dict.fromkeys(mounts, limits.disk + _HEADROOM)
        sizes |= {SCRATCH: _SCRATCH_SIZE, IDENTITY: MIB}
        # Podman knows neither uid nor nr_inodes. Its U stands for the container's user.
        own = "U,notmpcopyup" if podman else f"uid=1000,gid=1000,nr_inodes={MAX_PATHS}"
        tmpfs = {
            path: f"rw,exec,nosuid,nodev,mode=755,{own},size={size}" for path, size in sizes.items()
        }
        for path in _PODMAN_EXTRAS if podman else ():
            if not inside(path, mounts) and not any(inside(mount, [path]) for mount in mounts):
                tmpfs[path] = "ro,notmpcopyup,mode=755,size=4096"
        memory = limits.memory + sum(sizes.values()) + _AGENT_MEMORY
        # Where swap cannot be counted, the container is kept from using any.
        swap = {"memswap_limit": memory}
        if "swap" in limits.waived:
            swap = {"memswap_limit": -1}
        elif not self._counts_swap:
            swap = {"memswap_limit": -1, "mem_swappiness": 0}
        cgroup: dict[str, dict[str, Any]] = {
            "memory": {"mem_limit": memory, **swap},
            "cpus": {"cpu_period": 100_000, "cpu_quota": int(limits.cpus * 100_000)},
            "processes": {"pids_limit": limits.processes + 1},
        }
        wanted = (keys for name, keys in cgroup.items() if name not in limits.waived)
        return self._api.create_host_config(
            network_mode="none",
            read_only=True,
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            ipc_mode="private",
            init=False,
            tmpfs=tmpfs,
            binds=[volume] if volume else None,
            ulimits=[Ulimit(name="core", soft=0, hard=0)],
            log_config=LogConfig(type="none"),
            auto_remove=True,
            runtime=self._runtime,
            **{key: value for keys in wanted for key, value in keys.items()},
        )

    def _remove(self, container: str) -> None:
        # If Docker cannot be reached the agent still exits, as its stdin closes.
        with suppress(DockerException, OSError):
            try:
                self._api.remove_container(container, force=True)
            except APIError as error:
                if error.status_code == 409:  # it is removing itself
                    self._api.wait(container, timeout=30, condition="removed")

    def sweep(self) -> None:
        with self._daemon.translated("list containers"):
            found = self._api.containers(all=True, filters={"label": f"{OWNER}={self._owner}"})
        for container in found:
            labels = container["Labels"]
            alive = creator.is_alive(labels.get(CREATOR, ""))
            if labels.get(CREATOR) == creator.this_process() and SERIAL in labels:
                alive = labels[SERIAL] in _in_use  # or else Docker was away when it was closed
            if alive is None:  # a running agent exits by itself when its creator goes
                recent = time.time() - container["Created"] < _START_SECONDS
                alive = recent or container["State"] == "running"
            if not alive:
                self._remove(container["Id"])
