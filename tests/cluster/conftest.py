import subprocess

import pytest

from tests.cluster import servers
from tests.crash import rig

LIMITS = {"lease_seconds": 4, "running_per_caller": 1, "queued_per_caller": 1, "drain_seconds": 0}


@pytest.fixture(scope="module")
def cluster(backing, tmp_path_factory):
    """Tests leave it as they found it, with every process running."""
    settings = backing.new_cluster() | LIMITS
    with servers.cluster(tmp_path_factory.mktemp("cluster"), settings) as running:
        yield running


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """Three batches, each longer than an activity lasts, so that a fault can fall between."""
    steps = rig.calls(lines=1000)
    for place in (-30, -80, 5):
        steps.insert(place, rig.bash("timeout 1.2 tail -f /dev/null; echo waited >> waits"))
    return rig.save_logs(tmp_path_factory.mktemp("claude"), steps)


@pytest.fixture(scope="session")
def outcome(tmp_path_factory):
    def of(client, job):
        assert client.wait(job).state == "complete"
        target = tmp_path_factory.mktemp("outcome")
        client.download(job, target=target)
        git = ["git", "-C", target, "log", "--format=%H %s"]
        history = subprocess.run(git, capture_output=True, check=True).stdout
        return rig.files(target), history, {**client.report(job), "id": None}

    return of


@pytest.fixture(scope="session")
def unbroken(project, outcome, tmp_path_factory):
    """The outcome on one machine."""
    with rig.Server(tmp_path_factory.mktemp("alone")) as server, server.client() as client:
        found = outcome(client, client.start(**project).id)
    assert found[0] == rig.expected(lines=1000) | {"waits": "waited\n" * 3}
    return found
