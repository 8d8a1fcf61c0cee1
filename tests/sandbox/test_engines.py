"""Engines that are away, that drop limits, or whose registry refuses."""

import json
import socket
import socketserver
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler
from types import SimpleNamespace

import docker
import pytest
from click.testing import CliRunner

from replaybox.cli import main
from replaybox.core.errors import SandboxError
from replaybox.core.execution import Command, Layout
from replaybox.sandbox import Docker, SandboxLimits, address, bootstrap, enforcement
from tests.logbuilder import Log

LAYOUT = Layout("/home/ada", ("/home/ada/app",))
DISCARDED = "Your kernel does not support {} or the cgroup is not mounted. Limit discarded."
NO_SWAP = "No swap limit capabilities. Memory limited without swap."
ABSENT = {"message": "no such image"}


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """One with no engine: every place where replaybox looks is under `tmp_path`."""
    for name in ("DOCKER_HOST", "DOCKER_CONTEXT"):
        monkeypatch.delenv(name, raising=False)
    for name in ("HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("REPLAYBOX_HOME", f"{tmp_path}/store")
    monkeypatch.setattr(address, "DEFAULT_SOCKET", f"{tmp_path}/default.sock")
    monkeypatch.setattr(address, "ROOT_PODMAN", f"{tmp_path}/root.sock")
    return tmp_path


@pytest.fixture
def fake(machine):
    """Answers as a rootless Podman would, from its socket, with no image yet."""
    state = SimpleNamespace(pull=(200, {}), pulled=False, posts={})

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_GET(self):
            parts = [{"Name": "Podman Engine"}]
            if self.path.endswith("/version"):
                self.answer(200, {"ApiVersion": "1.41", "Version": "5.8.2", "Components": parts})
            else:
                self.answer(200 if state.pulled and "debian" in self.path else 404, ABSENT)

        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            what = self.path.partition("?")[0].rpartition("/")[2]
            state.posts.setdefault(what, []).append(dict(self.headers))
            if what == "create":
                state.pulled = state.pull == (200, {})
            self.answer(*(state.pull if what == "create" else (200, {})))

        def answer(self, status, value):
            body = json.dumps(value).encode()
            self.send_response_only(status)
            self.send_header("Transfer-Encoding", "chunked")
            self.send_header("Connection", "close")
            self.end_headers()
            self.wfile.write(b"%x\r\n%s\r\n0\r\n\r\n" % (len(body), body))

    (machine / "podman").mkdir()
    with socketserver.UnixStreamServer(f"{machine}/podman/podman.sock", Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield state
        server.shutdown()


def test_without_docker_the_error_has_both_ways_out(machine):
    Log("/home/ada/app").bash("echo a > a").save(machine / "claude")
    logs = ["--claude-dir", f"{machine}/claude"]
    recover = ["recover", *logs, "--source-root", "/home/ada/app", "--target", f"{machine}/out"]
    for words in (recover, ["doctor", *logs]):
        done = CliRunner().invoke(main, words)
        said = " ".join(done.output.split())
        assert (done.exit_code, "Start it" in said, "--no-bash" in said) == (1, True, True), said
    assert CliRunner().invoke(main, [*recover, "--no-bash"]).exit_code == 0


@pytest.mark.parametrize(
    ("system", "path", "installed", "step"),
    [
        ("darwin", "/Users/a/.docker/run/docker.sock", "", "`open -a Docker`"),
        ("darwin", "/Users/a/.colima/default/docker.sock", "orb", "`colima start`"),
        ("darwin", "/var/run/docker.sock", "podman", "`podman machine start`"),
        ("linux", "/var/run/docker.sock", "dockerd", "`sudo systemctl start docker`"),
        ("linux", "/var/run/docker.sock", "podman", "`systemctl --user start podman.socket`"),
        ("linux", "/run/user/7/docker.sock", "dockerd", "`systemctl --user start docker`"),
        ("wsl", "/var/run/docker.sock", "", "WSL integration"),
    ],
)
def test_the_step_fits_the_system(monkeypatch, system, path, installed, step):
    with monkeypatch.context() as patch:
        patch.setattr("sys.platform", system.replace("wsl", "linux"))
        patch.setattr("platform.release", lambda: "6.6-microsoft" if system == "wsl" else "6.6")
        patch.setattr("os.getuid", lambda: 7)
        patch.setattr("os.path.isdir", lambda folder: "systemd" in folder)
        patch.setattr("shutil.which", lambda program, path: program == installed)
        said = address.why_unreachable(f"unix://{path}", FileNotFoundError())
    assert step in said


def test_other_causes_are_not_called_a_stopped_docker(machine, monkeypatch):
    monkeypatch.delattr("docker.api.client.SSHHTTPAdapter", raising=False)  # as without paramiko
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{unheard.getsockname()[1]}"
        for host, cause in [
            (f"ssh://ada@{place}", "over ssh: it needs the package paramiko"),
            (f"tcp://{place}", f"{place}: Connection refused"),
            (f"ftp://{place}", "Invalid bind address protocol"),
        ]:
            monkeypatch.setenv("DOCKER_HOST", host)
            with pytest.raises(SandboxError, match=cause):
                Docker("test").check()


def test_podmans_socket_is_found(fake):
    assert Docker("test").check() == "Podman 5.8.2"


@pytest.mark.parametrize(
    ("pull", "cause"),
    [
        ((500, {"message": "toomanyrequests: slow down"}), "rate limit.*docker login"),
        ((200, {"error": "toomanyrequests: slow down"}), "rate limit.*docker login"),
        ((200, {"error": "no space left on device"}), "no space left on device"),
    ],
)
def test_a_failed_pull_names_its_cause(fake, monkeypatch, pull, cause):
    fake.pull = pull
    monkeypatch.setattr(bootstrap.shutil, "which", lambda _: None)
    with pytest.raises(SandboxError, match=cause):
        Docker("test").image(print)


def test_a_broken_credential_helper_stops_nothing(fake, machine, monkeypatch):
    (machine / "config.json").write_text('{"credsStore": "absent"}')
    monkeypatch.setattr(bootstrap.shutil, "which", lambda _: None)
    fake.pull = (429, {"message": "later"})
    with pytest.warns(UserWarning, match="docker-credential-absent"):
        with pytest.raises(SandboxError, match=r"rate limit.*helper.*docker-credential-absent"):
            Docker("test").image(print)
        fake.pull = (200, {})
        assert Docker("test").image(print).startswith("replaybox-sandbox:")
    assert len(fake.posts["build"]) == 2


def test_builds_are_sent_no_password(fake, machine):
    (machine / "config.json").write_text('{"auths": {"registry.example": {"auth": "YTpi"}}}')
    Docker("test").image(print)
    assert ["X-Registry-Config" in headers for headers in fake.posts["build"]] == [False, False]


@pytest.fixture
def drop(engine, monkeypatch):
    """Makes the real engine lose a field, with a warning or, as Podman does, without."""
    engine.image(print)
    create, asked = docker.APIClient.create_container, []

    def arrange(field, warning):
        def create_without(self, *args, host_config, **options):
            asked.append(host_config)
            lost = host_config.get(field, 0) > 0
            less = {**host_config, field: -1} if lost else host_config
            made = create(self, *args, host_config=less, **options)
            return {**made, "Warnings": [warning] if lost and warning else []}

        monkeypatch.setattr(docker.APIClient, "create_container", create_without)
        return asked

    return arrange


@pytest.mark.parametrize("warning", [DISCARDED.format("pids limit capabilities"), ""])
def test_nothing_runs_without_a_limit_unless_it_is_waived(drop, blobs, tmp_path, warning):
    drop("PidsLimit", warning)
    with pytest.raises(SandboxError, match="REPLAYBOX_WAIVED_LIMITS=processes") as caught:
        Docker(str(tmp_path)).open(LAYOUT, blobs)
    assert caught.value.reason == "LIMIT_NOT_ENFORCED"
    label = {"label": f"replaybox.owner={tmp_path}"}
    assert docker.from_env().containers.list(all=True, filters=label) == []
    if warning:
        waiving = Docker(str(tmp_path), SandboxLimits(waived=("processes",)))
        waiving.open(LAYOUT, blobs).close()


def test_swap_that_cannot_be_counted_is_turned_off(drop, blobs, tmp_path):
    asked = drop("MemorySwap", NO_SWAP)
    with closing(Docker(str(tmp_path)).open(LAYOUT, blobs)) as box:
        assert box.run(Command(("true",), "/", 30)).exit_code == 0
    assert asked[-1]["MemorySwappiness"] == 0


def test_each_complaint_is_tied_to_its_limit():
    asked = {"Memory": 9, "MemorySwap": 9, "CpuQuota": 9, "PidsLimit": 9}
    for warning, lost in [
        (DISCARDED.format("memory limit capabilities"), {"memory"}),
        (DISCARDED.format("CPU CFS scheduler"), {"cpus"}),
        (NO_SWAP, {"swap"}),
        ("Resource limits are ignored on this system", {"memory", "swap", "cpus", "processes"}),
        ("The requested image's platform does not match the host's", set()),
    ]:
        assert enforcement.dropped(asked, asked, [warning]) == lost
    assert enforcement.refused("the requested cgroup controller `cpu` is not available") == {"cpus"}


def test_podman_gets_only_mount_options_that_it_knows(engine, blobs, monkeypatch):
    image, asked = engine.image(print), {}

    def refuse(self, *_, host_config, **options):
        asked.update(host_config["Tmpfs"])
        raise SandboxError("far enough")

    monkeypatch.setattr(docker.APIClient, "create_container", refuse)
    monkeypatch.setattr("replaybox.sandbox.daemon._is_podman", lambda _: True)
    with pytest.raises(SandboxError, match="far enough"):
        Docker("test").open(LAYOUT, blobs, image=image)
    names = {option.partition("=")[0] for text in asked.values() for option in text.split(",")}
    assert names == {"rw", "ro", "exec", "nosuid", "nodev", "mode", "size", "U", "notmpcopyup"}
    assert asked["/var/tmp"].startswith("ro,")


def test_commands_have_tmpdir_and_a_working_rg(sh):
    done = sh('echo needle > a; echo b > "${TMPDIR:?}/b"; rg -l needle')
    assert (done.output, list(done.changes)) == (b"a\n", ["/tmp/b", "/work/a"])
