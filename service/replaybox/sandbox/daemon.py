"""The connection to the Docker engine, and its failures in the user's terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

import docker
from docker.errors import APIError, DockerException
from tenacity import retry, retry_if_exception, stop_after_attempt, wait_exponential

from replaybox.core.errors import SandboxError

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


def unreachable(error: Exception) -> SandboxError:
    if "Permission denied" in str(error):
        message = (
            "This user has no permission to use Docker's socket. Run "
            "`sudo usermod -aG docker $USER` and log in again, or use rootless Docker."
        )
    else:
        message = (
            "Docker is not running, or is not installed. Start it (`sudo systemctl start docker`, "
            "or open Docker Desktop), or set DOCKER_HOST to where it listens."
        )
    return SandboxError(message, reason="NO_DOCKER")


@contextmanager
def translated(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise SandboxError(f"Docker could not {doing}: {error.explanation}") from error
    except (DockerException, OSError) as error:
        raise unreachable(error) from error


class Daemon:
    def __init__(self) -> None:
        with translated("connect"):
            self.api = docker.from_env(version="auto", timeout=120, max_pool_size=64).api

    def check(self) -> str:
        try:
            about = self.api.version()
        except (DockerException, OSError) as error:
            raise unreachable(error) from error
        version = str(about["Version"])
        podman = any("Podman" in part["Name"] for part in about.get("Components", ()))
        if not podman and tuple(map(int, re.findall(r"\d+", version)[:3])) < OLDEST:
            raise SandboxError(
                f"Docker Engine {version} is too old. Upgrade to 20.10.10 or newer.",
                reason="NO_DOCKER",
            )
        return version
