"""Starts deploy/compose.yaml for real. `make test-deploy` runs this; `make test` does not."""

import json
import os
import re
import secrets
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from replaybox.sandbox.images import LOCAL_BASE, REGISTRY_BASE
from tests.api.served import eventually, fetch, make_certificate
from tests.conftest import PROGRAMS

CHECKOUT = Path(__file__).parents[2]
CASE = CHECKOUT / "tests/corpus/recorded/git-history"


def run(*command, expect=0, env=None, cwd=CHECKOUT):
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=os.environ | (env or {}),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert expect in (None, done.returncode), done.stdout[-3000:] + done.stderr[-3000:]
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def build(tag):
    """On the base that the sandbox image came from, so that no registry is needed."""
    pulled = run("docker", "image", "inspect", REGISTRY_BASE, expect=None).returncode == 0
    private = sorted(Path("/usr/local/share/ca-certificates").glob("*.crt"))
    authorities = "".join(path.read_text() for path in private).strip()
    run(
        *("docker", "build", "--network", "host", "--file", "deploy/Dockerfile", "--tag", tag),
        *("--build-arg", f"BASE={REGISTRY_BASE if pulled else LOCAL_BASE}"),
        *("--build-arg", f"EXTRA_CA={authorities}", "."),
    )


@pytest.fixture
def compose(tmp_path, monkeypatch):
    name = f"replaybox-check-{secrets.token_hex(4)}"
    build(name)
    _, key = make_certificate(tmp_path / "tls")
    key.chmod(0o644)  # for the container's user; tmp_path keeps everyone else out
    engine = os.environ.get("DOCKER_HOST", "unix:///var/run/docker.sock").removeprefix("unix://")
    variables = {
        "SERVER_IMAGE": name,
        "PUBLISH": f"127.0.0.1:{free_port()}",
        "METRICS_PORT": free_port(),
        "TLS_DIR": key.parent,
        "DOCKER_SOCKET": engine,
        "DOCKER_GID": os.stat(engine).st_gid,
    }
    for variable, value in variables.items():
        monkeypatch.setenv(variable, str(value))
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]

    def call(*arguments, **options):
        return run(*program, "-p", name, "-f", "deploy/compose.yaml", *arguments, **options)

    yield call
    call("down", "--volumes")
    run("docker", "image", "rm", "--no-prune", name)


def test_the_deployment_recovers_a_project_over_tls(compose, tmp_path):
    assert shutil.which("grpcurl"), "Install grpcurl, which conda-forge has, and put it on PATH."
    once = ("run", "--rm", "-T", "replaybox")
    assert "without a token" in compose(*once, expect=2).stderr
    insecure = ("run", "--rm", "-T", "--entrypoint", "timeout", "replaybox", "8", "replaybox")
    assert "Listening on 0.0.0.0" in compose(*insecure, "serve", "--insecure", expect=124).stderr

    token = compose(*once, "token", "create", "ci").stdout.strip()
    compose("up", "--detach", "--no-build")
    eventually(lambda: "Listening on" in compose("logs").stdout)
    assert fetch(f"http://127.0.0.1:{os.environ['METRICS_PORT']}/ready")[0] == 200

    address = os.environ["PUBLISH"]
    client = {
        "REPLAYBOX_SERVER": address,
        "REPLAYBOX_TOKEN": token,
        "REPLAYBOX_CA_CERT": str(tmp_path / "tls/cert.pem"),
    }
    command = shlex.join(["env", *map("=".join, client.items()), str(PROGRAMS / "replaybox")])
    print(run(sys.executable, "tests/corpus/score.py", "--command", command, CASE).stdout)

    manual = (CHECKOUT / "docs/api.md").read_text()
    script = re.search(r"## With grpcurl\n.*?```sh\n(.*?)```", manual, re.S)[1]
    shown = run("bash", "-ec", script.replace("localhost:7411", address), env=client, cwd=tmp_path)
    for text in ("replaybox.v1.RecoveryService", "SERVING", "CHECK_STATUS_OK", "STATE_COMPLETE"):
        assert text in shown.stdout

    container = compose("ps", "-q").stdout.strip()

    def state():
        return json.loads(run("docker", "inspect", container).stdout)[0]["State"]

    eventually(lambda: state()["Health"]["Status"] == "healthy")
    compose("stop")
    assert state()["ExitCode"] == 0


def test_systemd_accepts_the_unit(tmp_path):
    unit = (CHECKOUT / "deploy/replaybox.service").read_text()
    (tmp_path / "replaybox.service").write_text(unit.replace("/opt/replaybox/bin", str(PROGRAMS)))
    checked = run("systemd-analyze", "verify", tmp_path / "replaybox.service")
    assert "replaybox.service" not in checked.stderr
