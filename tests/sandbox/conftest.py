import hashlib
import uuid

import pytest

from replaybox.core.execution import Command, Layout
from replaybox.sandbox import Docker, SandboxLimits

MIB = 1 << 20
TIGHT = SandboxLimits(memory=128 * MIB, disk=32 * MIB, processes=48, seconds=60, output=8 * MIB)


class Blobs(dict):
    puts = 0

    def put(self, data):
        self.puts += 1
        digest = hashlib.sha256(data).hexdigest()
        self[digest] = data
        return digest


@pytest.fixture(scope="session")
def engine():
    engine = Docker(f"test-{uuid.uuid4()}", TIGHT)
    engine.check()
    return engine


@pytest.fixture(scope="session")
def blobs():
    return Blobs()


@pytest.fixture(scope="module")
def shared_box(engine, blobs):
    box = engine.open(Layout("/Users/ada", ("/work/app",)), blobs)
    yield box
    box.close()


@pytest.fixture
def box(shared_box):
    shared_box.apply({"/work": None, "/tmp": None})
    return shared_box


@pytest.fixture
def sh(box):
    def run(script, cwd="/work", seconds=30, **options):
        return box.run(Command(("bash", "-c", script), cwd, seconds, **options))

    return run
