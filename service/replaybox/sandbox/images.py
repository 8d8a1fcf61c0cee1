"""Build the sandbox image on first use: a Debian base, the tools, then the agent."""

import fcntl
import hashlib
import io
import os
import re
import tarfile
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from docker.auth import load_config
from docker.errors import APIError, DockerException, NotFound

from replaybox.core.errors import BadInputError, SandboxError
from replaybox.core.patterns import regex
from replaybox.sandbox import toolchains
from replaybox.sandbox.bootstrap import SUITE, NoBaseError, make_base
from replaybox.sandbox.daemon import Daemon, transient

Progress = Callable[[str], None]

REGISTRY_BASE = f"debian:{SUITE}-slim"
LOCAL_BASE = f"replaybox-base:{SUITE}"

_RATE_LIMIT = regex(r"too ?many ?requests|rate limit|status 429", re.I)
_BAD_LOGIN = regex(r"unauthorized|authentication|password", re.I)


def read_context() -> dict[str, bytes]:
    """The files of sandbox-image/, from the wheel or else from the checkout."""
    here = Path(__file__).resolve().parent
    folder = here / "context" if (here / "context").is_dir() else here.parents[2] / "sandbox-image"
    files = {path.relative_to(folder): path for path in folder.rglob("*") if path.is_file()}
    return {
        name.as_posix(): path.read_bytes()
        for name, path in sorted(files.items())
        if "__pycache__" not in name.parts
    }


def _hash(files: Mapping[str, bytes]) -> str:
    digest = hashlib.sha256()
    for name, data in sorted(files.items()):
        digest.update(f"{name}\0{len(data)}\0".encode() + data)
    return digest.hexdigest()[:16]


def _archive(files: Mapping[str, bytes]) -> io.BytesIO:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    buffer.seek(0)
    return buffer


@contextmanager
def _build_lock(progress: Progress) -> Iterator[None]:
    """Spares a second build. Builds that do overlap, as two users' may, are only slower."""
    # Not under HOME or TMPDIR, which may differ between processes that share an engine.
    path = f"/tmp/replaybox-image-{os.getuid()}.lock"
    lock = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress("Waiting for another replaybox process that is building the sandbox image")
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield
    finally:
        os.close(lock)


class Images:
    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._api = daemon, daemon.api
        self._files = read_context()
        self.tag = f"replaybox-sandbox:{_hash(self._files)}"
        self._tools_files = {
            "Dockerfile": self._files["tools.Dockerfile"],
            "clock.c": self._files["clock.c"],
        }
        self._tools_tag = f"replaybox-tools:{_hash(self._tools_files)}"

    def exists(self, tag: str) -> bool:
        with self._daemon.translated("look up an image"):
            try:
                transient(self._api.inspect_image)(tag)
            except NotFound:
                return False
        return True

    def has_volume(self, name: str) -> bool:
        with self._daemon.translated("look up a volume"):
            try:
                transient(self._api.inspect_volume)(name)
            except NotFound:
                return False
        return True

    def remove_volume(self, name: str) -> None:
        with self._daemon.translated("remove the fetched tools"):
            try:
                self._api.remove_volume(name)
            except APIError as error:
                if error.status_code == 409:
                    raise BadInputError(
                        "A recovery is using the fetched tools. Try again when it has ended.",
                        reason="TOOLS_IN_USE",
                    ) from None
                if error.status_code != 404:
                    raise

    def ensure(self, progress: Progress) -> str:
        if not self.exists(self.tag):
            self._daemon.check()
            with _build_lock(progress):
                if not self.exists(self.tag):
                    tools = self._tools(progress)
                    progress("Adding the agent to the sandbox image")
                    self._build(self.tag, self._files, {"TOOLS": tools}, "none", progress)
        return self.tag

    def toolchain(self, name: str) -> dict[str, Any]:
        """What Docker knows of an image that `build_toolchain` made."""
        with self._daemon.translated("look up an image"):
            try:
                found: dict[str, Any] = transient(self._api.inspect_image)(toolchains.tag_of(name))
            except NotFound:
                raise toolchains.not_built(name) from None
        if toolchains.PACKAGES_LABEL not in (found["Config"].get("Labels") or {}):
            raise toolchains.not_built(name)
        return found

    def built_toolchains(self) -> list[toolchains.Toolchain]:
        with self._daemon.translated("list the images"):
            found = self._api.images(filters={"label": toolchains.PACKAGES_LABEL})
        return sorted(
            toolchains.Toolchain(
                tag.rpartition(":")[2],
                tuple(image["Labels"][toolchains.PACKAGES_LABEL].split()),
                image["Size"],
            )
            for image in found
            for tag in image["RepoTags"] or ()
            if f"{toolchains.REPOSITORY}:" in tag
        )

    def build_toolchain(self, packages: list[str], progress: Progress) -> str:
        self.ensure(progress)
        name = toolchains.name_for(packages)
        arguments = {"TOOLS": self._tools(progress), "PACKAGES": " ".join(packages)}
        network = None if self.exists(REGISTRY_BASE) else "host"
        progress(f"Installing {', '.join(packages)}")
        files = {"Dockerfile": toolchains.DOCKERFILE}
        self._build(toolchains.tag_of(name), files, arguments, network, progress)
        return name

    def ensure_with(self, name: str, progress: Progress) -> str:
        """The agent goes on top, so that a name outlives the release that built it."""
        labels = self.toolchain(name)["Config"]["Labels"]
        if labels.get(toolchains.TOOLS_LABEL) != self._tools_tag:
            packages = toolchains.checked_packages(labels[toolchains.PACKAGES_LABEL].split())
            name = self.build_toolchain(packages, progress)
        tag = f"{self.tag}-{self.toolchain(name)['Id'][-12:]}"
        if not self.exists(tag):
            progress(f"Adding the agent to the image {name}")
            self._build(tag, self._files, {"TOOLS": toolchains.tag_of(name)}, "none", progress)
        return tag

    def _tools(self, progress: Progress) -> str:
        files, tag = self._tools_files, self._tools_tag
        if not self.exists(tag):
            progress("Building the sandbox image; this happens once and takes a few minutes")
            base = self._base(progress)
            progress("Installing git, Python, Node and the shell tools")
            # A mirror that stands in for the internet may be reachable from the host alone.
            network = "host" if base == LOCAL_BASE else None
            self._build(tag, files, {"BASE": base}, network, progress)
        return tag

    def _base(self, progress: Progress) -> str:
        for tag in (REGISTRY_BASE, LOCAL_BASE):
            if self.exists(tag):
                return tag
        progress(f"Pulling {REGISTRY_BASE}")
        if not (why := self._pull_base()):
            return REGISTRY_BASE
        progress(f"{why} Making Debian from this machine's apt sources instead")
        with tempfile.TemporaryDirectory(prefix="replaybox-base-") as folder:
            try:
                archive = make_base(Path(folder), progress)
            except NoBaseError as error:
                raise SandboxError(
                    f"The sandbox image needs {REGISTRY_BASE}. {why}\n"
                    f"Or run `docker save {REGISTRY_BASE}` on a machine that has it, and "
                    f"`docker load` here. Debian could not be made here, as {error}",
                    reason="IMAGE_BUILD_FAILED",
                ) from error
            repository, tag = LOCAL_BASE.split(":")
            with self._daemon.translated("import the base image"):
                self._api.import_image_from_file(str(archive), repository, tag)
        return LOCAL_BASE

    def _pull_base(self) -> str:
        """Why it failed, if it did. The image is public, so a broken login does not stop it."""
        login: dict[str, Any] = {}
        broken = ""
        try:
            login = load_config().resolve_authconfig() or {}
        except (DockerException, ValueError, KeyError) as error:
            broken = (
                f" No login was used, since Docker's credential helper failed: {error}. Repair "
                "it, or remove credsStore and credHelpers from ~/.docker/config.json."
            )
        said = self._pull(login)
        if login and _BAD_LOGIN.search(said):
            said, broken = self._pull({}), " The saved login was refused."
        if not said:
            return ""
        if _RATE_LIMIT.search(said):
            return f"The registry's rate limit was reached: wait, or run `docker login`.{broken}"
        said = said[:300].rstrip(".")
        return f"The pull failed: {said}. Try `docker pull {REGISTRY_BASE}`.{broken}"

    def _pull(self, login: dict[str, Any]) -> str:
        """The engine's complaint, which may come in place of the stream or inside it."""
        with self._daemon.translated("pull the base image"):
            try:
                events = self._api.pull(REGISTRY_BASE, stream=True, decode=True, auth_config=login)
                said = " ".join(event["error"] for event in events if "error" in event)
            except APIError as error:
                said = f"{error.explanation} (status {error.status_code})"
        return "" if self.exists(REGISTRY_BASE) else said or "no image arrived"

    def _build(
        self,
        tag: str,
        files: Mapping[str, bytes],
        arguments: dict[str, str],
        network: str | None,
        progress: Progress,
    ) -> None:
        recent: deque[str] = deque(maxlen=8)
        with self._daemon.translated("build the sandbox image"):
            for event in self._api.build(
                fileobj=_archive(files),
                custom_context=True,
                tag=tag,
                buildargs=arguments,
                network_mode=network,
                rm=True,
                forcerm=True,
                decode=True,
            ):
                if "error" in event:
                    for line in recent:
                        if line.startswith(toolchains.UNKNOWN):
                            raise BadInputError(
                                f"Debian {SUITE} has no package {line.split()[-1]!r}. Find the "
                                "name with `apt-cache search` or at packages.debian.org.",
                                reason="UNKNOWN_PACKAGE",
                            )
                    raise SandboxError(
                        "The sandbox image did not build. Check that Docker has free disk space "
                        "and can reach Debian's packages, then try again. The build ended with:\n"
                        + "\n".join([*recent, event["error"]]),
                        reason="IMAGE_BUILD_FAILED",
                    )
                for line in event.get("stream", "").splitlines():
                    recent.append(line)
                    if line.startswith(("Fetched ", "Setting up ")):
                        progress(line.removesuffix(" ..."))
