import json
import os
import re
from pathlib import Path

import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from replaybox.core.errors import BadInputError
from replaybox.settings import Settings, load_settings
from replaybox.v1 import recovery_pb2 as pb
from tests.api.served import eventually, served
from tests.api.wire import bash, refused, write

CHECKOUT = Path(__file__).parents[2]


def is_serving(wire):
    reply = health_pb2_grpc.HealthStub(wire.channel).Check(health_pb2.HealthCheckRequest())
    return reply.status == reply.SERVING


def test_metrics_and_logs(tmp_path):
    with served(tmp_path) as server:
        api = server.wire()
        job = api.create(api.spec([write("a", "1")]))
        api.wait(job)
        with refused("NOT_FOUND", "RECOVERY_NOT_FOUND"):
            api.get("nothing")
        ended = 'replaybox_job_seconds_count{state="complete"} 1.0'
        eventually(lambda: ended in server.http("/metrics")[1])
        metrics = server.http("/metrics")[1]
    assert 'replaybox_call_errors_total{code="NOT_FOUND"} 1.0' in metrics
    assert 'replaybox_jobs{state="queued"} 0.0' in metrics and job not in metrics
    lines = server.log.read_text().splitlines()
    records = [json.loads(line) for line in lines if not line.startswith("Listening on")]
    assert job in [record.get("job") for record in records]
    assert server.process.returncode == 0


def test_readiness_follows_docker_and_the_store(tmp_path):
    link = tmp_path / "docker.sock"
    with served(tmp_path, env={"DOCKER_HOST": f"unix://{link}"}) as server:
        assert server.http("/ready") == (503, "not ready: docker\n")
        assert not is_serving(server.wire())
        engine = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock")
        link.symlink_to(engine.removeprefix("unix://"))
        eventually(lambda: is_serving(server.wire()))
        assert server.http("/ready") == (200, "ready\n")
        (server.home / "packs").rename(tmp_path / "packs")
        (server.home / "packs").touch()
        eventually(lambda: server.http("/ready") == (503, "not ready: store\n"))


def test_a_missing_runtime_fails_the_job_instead_of_falling_back(tmp_path):
    with served(tmp_path, runtime="no-such-runtime", max_attempts=1) as server:
        api = server.wire()
        job = api.create(api.spec([bash("echo 1 > a")]))
        assert "no-such-runtime" in api.wait(job, pb.RECOVERY_STATE_FAILED).failure.message


def test_variables_override_the_file(tmp_path, monkeypatch):
    config = tmp_path / "replaybox.toml"
    text = '\ufeffworkers = 3\r\nmax_events = 7\r\nsandbox_disk = "8 GiB"\r\ntls_key = "k.pem"\r\n'
    config.write_text(text)
    monkeypatch.setenv("REPLAYBOX_CONFIG", str(config))
    monkeypatch.setenv("REPLAYBOX_WORKERS", "5")
    monkeypatch.setenv("REPLAYBOX_TOKEN", "for the client")
    found = load_settings()
    assert (found.workers, found.max_events, found.sandbox_disk) == (5, 7, 8 << 30)
    assert found.tls_key == tmp_path / "k.pem"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("wrokers = 3", "Did you mean workers"),
        ("max_line_bytes = 0", "max_line_bytes in .*toml"),
        ("sandbox_disk = 8GiB", "not TOML"),
    ],
)
def test_a_fault_in_the_file_is_named(tmp_path, text, fault):
    (tmp_path / "a.toml").write_text(text)
    with pytest.raises(BadInputError, match=fault):
        load_settings(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("key", "typed", "value"),
    [
        ("sandbox_disk", " 1.5 gib", 3 << 29),
        ("sandbox_disk", "4G", 4 * 10**9),
        ("quota_per_caller", "0", 0),
        ("max_events", "1_000 ", 1000),
        ("retention_days", ".5", 0.5),
        ("model", "4", "4"),
        ("sandbox_disk", "1,5GB", None),
        ("sandbox_disk", "0", None),
        ("sandbox_cpus", "1e999", None),
        ("drain_seconds", "nan", None),
        ("workers", "1.5", None),
        ("waived_limits", "disk", None),
    ],
)
def test_a_variable_is_read_as_typed_or_refused_by_name(monkeypatch, key, typed, value):
    monkeypatch.setenv(name := f"REPLAYBOX_{key.upper()}", typed)
    if value is None:
        with pytest.raises(BadInputError, match=name):
            load_settings()
    else:
        assert getattr(load_settings(), key) == value


def test_a_misspelt_variable_is_named(monkeypatch):
    monkeypatch.setenv("REPLAYBOX_WORKER", "3")
    with pytest.raises(BadInputError, match="Did you mean REPLAYBOX_WORKERS"):
        load_settings()


def test_the_manual_lists_every_setting_and_the_sample_loads():
    keys = re.findall(r"^\| ([^|]+)", (CHECKOUT / "docs/operations.md").read_text(), re.M)
    listed = re.findall(r"`(\w+)`", "".join(keys))
    assert set(Settings.__struct_fields__) <= set(listed)
    assert load_settings(CHECKOUT / "deploy/replaybox.toml").tls_cert
