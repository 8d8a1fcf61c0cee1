import pytest

from replaybox.client import Client


@pytest.fixture
def claude(home):
    (home / ".claude").mkdir()
    return home / ".claude"


@pytest.fixture
def client():
    with Client() as hosted:
        yield hosted


@pytest.fixture
def archive(client, claude):
    """Saves logs, archives them, and returns the client."""

    def add(*logs):
        for log in logs:
            log.save(claude)
        client.sync()
        return client

    return add
