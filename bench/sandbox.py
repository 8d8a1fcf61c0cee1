"""A checkpoint beside `docker commit`, and `exec` beside `docker run`."""

import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from itertools import count
from pathlib import Path

from bench.measure import Row, in_turns, seconds
from bench.server import running_server
from replaybox.client import Client
from replaybox.core.execution import Command, Layout
from replaybox.core.tree import Tree
from replaybox.jobs.service import container_label
from replaybox.sandbox import Docker
from replaybox.settings import load_settings
from replaybox.store.manifests import Manifests
from replaybox.store.records import Checkpoint
from replaybox.store.states import Move
from replaybox.store.store import open_store

FILES = 5000
FILL = f"""
import os
for number in range({FILES}):
    os.makedirs(f"app/{{number // 25}}", exist_ok=True)
    with open(f"app/{{number // 25}}/{{number}}.py", "w") as file:
        file.write(f"value = {{number}}\\n" * 100)
"""
CHANGE = ("sh", "-c", "echo pass >> app/0/0.py")


def docker(*words: str) -> str:
    return subprocess.check_output(["docker", *words], text=True).strip()


def run(scratch: Path) -> Iterator[Row]:
    engine = Docker(str(scratch))
    image = engine.image(lambda _: None)
    yield _checkpoint(scratch, engine, image)
    yield _exec(scratch, image)


def _checkpoint(scratch: Path, engine: Docker, image: str) -> Row:
    """Ours also counts the command, which cannot be timed apart from the scan after it."""
    with ExitStack() as stack:
        store = stack.enter_context(closing(open_store(scratch / "checkpoints")))
        job, _ = store.records.create(
            owner="bench",
            kind="bench",
            request_id="",
            fingerprint="",
            holder=store.presence.name,
            spec=b"",
            status=b"",
            inputs=b"",
        )
        job = store.records.write(job, move=Move.START)
        content = stack.enter_context(closing(store.content(job.id)))
        box = stack.enter_context(closing(engine.open(Layout("/home/dev", ("/tmp",)), content)))
        manifests, numbers = Manifests(content), count(1)
        tree: Tree = {}

        def checkpoint(argv: tuple[str, ...], changed: int) -> None:
            changes = box.run(Command(argv, "/tmp", 60)).changes
            made = {path: entry for path, entry in changes.items() if entry}
            assert sum(entry.kind == "file" for entry in made.values()) == changed
            tree.update(made)
            number = next(numbers)
            state = content.put(str(number).encode())
            point = Checkpoint(number, number, manifests.save(tree), state, b"", time.time_ns())
            store.records.write(job, pack=content.seal(), checkpoint=point)

        other = docker("run", "-d", "--network=none", "-w", "/tmp", image, "sleep", "600")
        images: list[str] = []
        stack.callback(lambda: images and docker("rmi", *images))
        stack.callback(docker, "rm", "-f", other)

        def commit() -> float:
            docker("exec", other, *CHANGE)
            return seconds(lambda: images.append(docker("commit", other)))

        checkpoint(("python3", "-c", FILL), FILES)
        docker("exec", other, "python3", "-c", FILL)
        ours, theirs = in_turns(lambda: seconds(lambda: checkpoint(CHANGE, 1)), commit, rounds=5)

        last = store.records.checkpoint(job.id, next(numbers) - 1)
        assert last
        with closing(store.content(job.id)) as stored:
            kept = stored.get(Manifests(stored).load(last.manifest)["/tmp/app/0/0.py"].digest)
        assert kept.decode().strip() == docker("exec", other, "cat", "app/0/0.py")
    work = f"A checkpoint of {FILES:,} files, one changed"
    return Row(work, "`docker commit`", ours * 1000, theirs * 1000, "ms", 1 / 30)


def _exec(scratch: Path, image: str) -> Row:
    """A pause lets the server replace the used container, so that neither side pays for that."""
    settings = load_settings()
    with running_server(scratch) as address, Client(address) as client:
        with closing(open_store(settings.home)) as store:
            label = f"label=replaybox.owner={container_label(store, settings)}"

        def true() -> None:
            assert client.exec(["true"]).exit_code == 0

        def served() -> float:
            taken = seconds(true)
            time.sleep(1.5)
            return taken

        served()
        ours, theirs = in_turns(
            served,
            lambda: seconds(lambda: docker("run", "--rm", "--network=none", image, "true")),
            rounds=5,
        )
    assert not docker("ps", "-aq", "--filter", label)
    work = "`exec` of `true` on a server, with a container warm"
    return Row(work, "`docker run --rm`", ours * 1000, theirs * 1000, "ms", 0.2)
