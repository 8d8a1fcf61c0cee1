"""The connection to the Docker engine, and its failures in the user's terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import docker
from docker.errors import APIError, DockerException
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from replaybox.core.errors import SandboxError
from replaybox.sandbox.address import find_engine, why_unreachable

OLDEST = (20, 10, 10)  # earlier engines block clone3 in a way that the image's glibc cannot bear


def _is_transient(error: BaseException) -> bool:
    if isinstance(error, APIError):
        return error.status_code in (500, 502, 503, 504)
    return isinstance(error, OSError)


transient = retry(
    retry=retry_if_exception(_is_transient),
    stop=stop_after_attempt(3),
    wait=wait_exponential(0.1),
    reraise=True,
)


class _Client(docker.APIClient):
    def _set_auth_headers(self, headers: dict[str, str]) -> None:
        """Builds start from local images, so they need no registry's password or helper."""


class Daemon:
    def __init__(self) -> None:
        try:
            engine = find_engine()
        except (DockerException, OSError, ValueError) as error:
            raise SandboxError(
                f"Docker's settings cannot be used: {error}. Correct the DOCKER_ variables, or "
                "run `docker context use default`.",
                reason="NO_DOCKER",
            ) from error
        self._address = engine["base_url"]
        try:
            self.api = _Client(**engine, version="auto", timeout=120, max_pool_size=64)
        except Exception as error:  # an ssh library raises errors of its own
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception) -> SandboxError:
        return SandboxError(why_unreachable(self._address, error), reason="NO_DOCKER")

    @contextmanager
    def translated(self, doing: str) -> Iterator[None]:
        try:
            yield
        except APIError as error:
            raise SandboxError(f"Docker could not {doing}: {error.explanation}") from error
        except (DockerException, OSError) as error:
            raise self._unreachable(error) from error

    @cached_property
    def podman(self) -> bool:
        with self.translated("tell its version"):
            return _is_podman(transient(self.api.version)())

    def check(self) -> str:
        try:
            about = self.api.version()
        except (DockerException, OSError) as error:
            raise self._unreachable(error) from error
        version, self.podman = str(about["Version"]), _is_podman(about)
        if self.podman:
            return f"Podman {version}"
        if tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST:
            raise SandboxError(
                f"Docker Engine {version} is too old. Upgrade to 20.10.10 or newer.",
                reason="NO_DOCKER",
            )
        return version


def _is_podman(about: dict[str, Any]) -> bool:
    return any("Podman" in part["Name"] for part in about.get("Components") or ())
