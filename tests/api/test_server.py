import signal
import subprocess
import sys
import tempfile

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import (
    ProtoReflectionDescriptorDatabase,
)

from replaybox.api.server import serve
from replaybox.core.errors import BadInputError
from replaybox.settings import load_settings
from replaybox.v1 import info_pb2
from tests.api.wire import digest, hosted

SERVE = """
from replaybox.api.server import serve
from replaybox.settings import load_settings
serve(load_settings(), "localhost:0", lambda address: print(address, flush=True))
"""


def test_serves_health_and_reflection_alone_on_its_port_until_sigterm():
    with subprocess.Popen([sys.executable, "-c", SERVE], stdout=subprocess.PIPE, text=True) as run:
        try:
            address = run.stdout.readline().strip()
            with grpc.insecure_channel(address) as channel:
                reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
                services = ProtoReflectionDescriptorDatabase(channel).get_services()
            with pytest.raises(BadInputError, match="in use"):
                serve(load_settings(), address)
        finally:
            run.send_signal(signal.SIGTERM)
    assert reply.status == reply.SERVING
    assert {"replaybox.v1.RecoveryService", "replaybox.v1.BlobService"} <= set(services)
    assert run.returncode == 0


@pytest.mark.parametrize("listen", ["0.0.0.0:0", "[::]:0", "7411", "127.0.0.1:99999"])
def test_other_addresses_are_refused_before_anything_is_made(listen):
    with pytest.raises(BadInputError, match=r"127\.0\.0\.1:"):
        serve(load_settings(), listen)
    assert not load_settings().home.exists()


def test_long_paths_work(tmp_path, monkeypatch):
    deep = tmp_path / ("long name " * 20)
    deep.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(deep))
    with hosted(deep / "store") as api:
        assert api.missing(digest(b"a")) == [digest(b"a")]


def test_checks_name_a_missing_docker(api, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    info = api.info.GetServerInfo(info_pb2.GetServerInfoRequest(run_checks=True))
    assert {check.name: check.status for check in info.checks} == {
        "store": info_pb2.CHECK_STATUS_OK,
        "docker": info_pb2.CHECK_STATUS_FAILED,
        "image": info_pb2.CHECK_STATUS_WARNING,
    }


def test_settings(home, monkeypatch):
    monkeypatch.setenv("REPLAYBOX_HOME", "")
    assert load_settings().home == home / ".local/share/replaybox"
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "data"))
    assert load_settings().home == home / "data/replaybox"
    monkeypatch.setenv("REPLAYBOX_HOME", "~/box")
    assert load_settings().home == home / "box"
    monkeypatch.setenv("REPLAYBOX_WORKERS", "none")
    with pytest.raises(BadInputError, match="REPLAYBOX_WORKERS"):
        load_settings()
