"""Tries each part that a recovery needs."""

from typing import Literal, NamedTuple

from replaybox.core.errors import ReplayboxError
from replaybox.sandbox import Docker
from replaybox.store.store import Store


class Check(NamedTuple):
    name: str
    status: Literal["ok", "warning", "failed"]
    detail: str


def check_health(store: Store, docker: Docker) -> list[Check]:
    try:
        store.probe()
        stored = Check("store", "ok", store.database.place)
    except ReplayboxError as error:
        stored = Check("store", "failed", str(error))
    try:
        engine = Check("docker", "ok", docker.check())
        if docker.has_image():
            docker.check_limits()
            image = Check("image", "ok", "built")
        else:
            image = Check("image", "warning", "not built yet; the first recovery builds it")
    except ReplayboxError as error:
        engine = Check("docker", "failed", str(error))
        image = Check("image", "warning", "unknown without Docker")
    return [stored, engine, image]
