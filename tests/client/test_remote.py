import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from replaybox.client import BadInputError, Client, ReplayboxError, _connection, _download

CASE = Path(__file__).parents[1] / "corpus/recorded/basic"
ROOT = "/home/dev/projects/todo-cli"


class Server:
    """A real one, on a port that it keeps when it is started again."""

    def __init__(self):
        with socket.create_server(("127.0.0.1", 0)) as vacant:
            self.address = f"127.0.0.1:{vacant.getsockname()[1]}"
        self.process = self.starting = None

    def start(self, *flags):
        words = [sys.executable, "-m", "replaybox", "serve", "--listen", self.address, *flags]
        self.process = subprocess.Popen(words, stderr=subprocess.PIPE, text=True)
        assert any("Listening" in line for line in self.process.stderr)

    def kill(self):
        if self.starting:
            self.starting.join()
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def crash(self):
        self.kill()
        self.starting = threading.Thread(target=self.start)
        self.starting.start()


@pytest.fixture
def server():
    server = Server()
    yield server
    server.kill()


def test_upload_watch_and_download_each_outlive_a_crash(server, tmp_path, monkeypatch):
    monkeypatch.setattr(_connection, "_FIRST_CONTACT_SECONDS", 0)  # only patience can pass this
    big = tmp_path / "survivor/big"
    big.parent.mkdir()
    big.write_bytes(os.urandom(24 << 20))
    crashed, news, pieces = [], [], _download._pieces

    def crash_once(phase):
        if phase not in crashed:
            crashed.append(phase)
            server.crash()

    def uploading(progress):
        if progress.done > 12 << 20:
            crash_once("upload")

    def watching(progress):
        news.extend(progress.messages)
        crash_once("watch")

    def downloading(connection, request):
        for piece in pieces(connection, request):
            crash_once("download")
            yield piece

    monkeypatch.setattr(_download, "_pieces", downloading)
    server.start()
    with Client(server.address) as client:
        job = client.start(
            source_roots=[ROOT],
            claude_dir=CASE / "claude",
            baseline=big.parent,
            on_progress=uploading,
        )
        assert client.wait(job.id, on_progress=watching).state == "complete"
        client.download(job.id, target=tmp_path / "tree")
        assert len(list(client.recoveries())) == 1
        assert crashed == ["upload", "watch", "download"]
        assert any("Lost the server" in line for line in news)
        assert (tmp_path / "tree/big").read_bytes() == big.read_bytes()

        server.kill()
        monkeypatch.setattr(_connection, "PATIENCE_SECONDS", 0.2)
        with pytest.raises(ReplayboxError, match="Lost the server"):
            client.get(job.id)


def certificate(folder, name):
    cert, key = folder / f"{name}.crt", folder / f"{name}.key"
    words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*words.split(), *names], check=True, capture_output=True)
    return cert, key


def test_tls_and_tokens(server, cli, tmp_path):
    cert, key = certificate(tmp_path, "server")
    token = cli("token", "create", "dev").stdout.strip()
    server.start("--tls-cert", cert, "--tls-key", key)
    for options, reason, told in [
        ({"ca_cert": cert}, "UNAUTHENTICATED", "needs a token"),
        ({"ca_cert": cert, "token": "wrong"}, "UNAUTHENTICATED", "does not accept"),
        ({"token": token}, "BAD_CERTIFICATE", "not trusted"),
        ({"ca_cert": certificate(tmp_path, "other")[0]}, "BAD_CERTIFICATE", "not trusted"),
        ({"ca_cert": key}, "BAD_CERTIFICATE", "no certificate"),
    ]:
        with Client(f"tls://{server.address}", **options) as client:
            with pytest.raises(BadInputError, match=told) as refusal:
                client.exec("true")
            assert refusal.value.reason == reason

    (tmp_path / "token").write_text(f"\ufeff{token}\r\n")
    flags = ["--server", server.address, "--ca-cert", cert, "--token-file", "token"]
    assert cli("exec", *flags, "echo hello").stdout == "hello\n"
    env = {"SERVER": server.address, "CA_CERT": str(cert), "TOKEN": token}
    env = {f"REPLAYBOX_{name}": value for name, value in env.items()}
    assert "no recovery" in cli("jobs", "show", "ffff", env=env, expect=2).stderr


def test_a_token_does_not_leave_the_machine_in_the_clear():
    with pytest.raises(BadInputError, match="unencrypted"):
        _connection.bearer("secret", "example.invalid:7411", protected=False)
    for local in ("127.0.0.1:1", "[::1]:1", "localhost:1", "unix:/x"):
        assert _connection.bearer("secret\n", local, protected=False)[0][1] == "Bearer secret"
