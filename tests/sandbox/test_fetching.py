"""--fetch-tools, against the real sources and against a mirror on this machine."""

import base64
import io
import json
import ssl
import subprocess
import threading
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from replaybox.client import BadInputError, Client
from replaybox.core.execution import Command, Layout
from replaybox.core.programs import choose
from replaybox.core.tools import FOLDER, Fetched, Unavailable, Wanted
from replaybox.sandbox import Docker, Fetching, sources
from replaybox.sandbox.fetcher import FetchError
from replaybox.settings import load_settings
from tests.api.served import make_certificate, served
from tests.logbuilder import Log

RUFF = Wanted("ruff", before=1760000000)  # 9 October 2025, before 0.14.1
TIMES = {"1.9.0": 1, "2.3.9": 2, "2.3.11": 3, "2.4.4": 4, "2.4.10": 6, "1.9.1": 5, "3.0.0rc1": 7}


def docker(volume, allowed="all", network=""):
    return Docker(f"test-{uuid.uuid4()}", fetching=Fetching(allowed, volume, network))


def fetch(engine, *wishes):
    said = []
    toolbox = engine.toolbox(said.append)
    with closing(toolbox.fetcher):
        return [toolbox.program(wanted) for wanted in wishes], said


@pytest.fixture(scope="module")
def cold():
    """A volume of its own, and what two runs said that began on it at once."""
    volume = f"replaybox-test-{uuid.uuid4()}"
    try:
        with ThreadPoolExecutor() as pool:
            yield volume, list(pool.map(lambda _: fetch(docker(volume), RUFF), range(2)))
    finally:
        docker(volume).remove_fetched()


@pytest.fixture
def volume(cold):
    return cold[0]


@pytest.fixture
def inside(volume, blobs):
    engine = docker(volume)
    with closing(engine.open(Layout("/home/ada", ("/app",)), blobs, tools=True)) as box:
        yield lambda script: box.run(Command(("bash", "-c", script), "/app", 60)).output.decode()
    engine.await_removals()


def wheel(version):
    data, info = io.BytesIO(), f"black-{version}.dist-info"
    with zipfile.ZipFile(data, "w") as archive:
        archive.writestr("black.py", f"def main(): print('mirrored {version}')")
        archive.writestr(
            f"{info}/METADATA", f"Metadata-Version: 2.1\nName: black\nVersion: {version}\n"
        )
        archive.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{info}/entry_points.txt", "[console_scripts]\nblack = black:main\n")
        archive.writestr(f"{info}/RECORD", "")
    return data.getvalue()


class Mirror(BaseHTTPRequestHandler):
    FILES = ("black-1.0-py3-none-any.whl", "black-2.0-py3-none-any.whl", "black-3.0.tar.gz")

    def do_GET(self):
        self.server.asked.append(self.path)
        status, body = 404, b""
        if self.headers["Authorization"] != f"Basic {base64.b64encode(b'ada:s3cret').decode()}":
            status = 401
        elif self.path == "/simple/black/":
            status, body = 200, "".join(f'<a href="/f/{f}">{f}</a>' for f in self.FILES).encode()
        elif self.path.endswith(".whl"):
            if self.server.on_wheel():
                return
            status, body = 200, wheel(self.path.split("-")[1])
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def mirror(folder, monkeypatch):
    """An index with a password and a certificate of its own, which serves only HTML."""
    authority, key = make_certificate(folder)
    signing = (
        "openssl req -x509 -key key.pem -CA cert.pem -CAkey key.pem -days 2 -subj /CN=mirror "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -out mirror.pem"
    )
    subprocess.run(signing.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "mirror.pem", key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.asked, server.on_wheel = [], lambda: False
        server.host = f"127.0.0.1:{server.server_port}"
        monkeypatch.setenv("PIP_INDEX_URL", f"https://ada:s3cret@{server.host}/simple/")
        monkeypatch.setenv("PIP_CERT", str(authority))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("version", "before", "chosen"),
    [
        ("", None, "2.4.10"),
        ("", 5, "2.4.4"),  # not the later fix to an old line
        ("", 0, "1.9.0"),
        ("2.3", None, "2.3.11"),
        ("2", 3, "2.3.11"),
        ("2.4.10", 1, "2.4.10"),
        ("2.3.13", None, "2.3.11"),
        ("2.2.1", None, "2.3.9"),
        ("3", None, "2.4.10"),
    ],
)
def test_the_choice_of_a_release(version, before, chosen):
    assert choose(TIMES, version, before) == chosen


def test_two_runs_fetch_once_and_a_later_one_needs_no_network(cold, volume):
    (first, said), (second, also) = cold[1]
    assert first == second == [Fetched("0.14.0", f"{FOLDER}/programs/ruff/0.14.0/bin")]
    assert sum(line.startswith("Fetching ruff 0.14.0 from ") for line in said + also) == 1
    (again, other), said = fetch(docker(volume, network="none"), RUFF, Wanted("uv"))
    assert [again] == first
    assert said[0] == "Using ruff 0.14.0, fetched earlier"
    assert "cannot be reached" in other.reason


def test_a_sandbox_runs_what_is_fetched_after_its_start_and_cannot_change_it(volume, inside):
    (ruff, biome), _ = fetch(docker(volume), RUFF, Wanted("biome", "2.4.4"))
    assert inside(f"echo 'x=[1,2]' | {ruff.bin}/ruff format -") == "x = [1, 2]\n"
    assert inside(f"echo 'f( 1 )' | {biome.bin}/biome format --stdin-file-path=a.js") == "f(1);\n"
    assert inside(f"ls {biome.bin}") == "biome\n"
    assert "Read-only file system" in inside(f"touch {FOLDER}/x")
    with pytest.raises(BadInputError, match="is using the fetched tools"):
        docker(volume).remove_fetched()


def test_a_mirror_with_a_password_and_a_fetch_that_is_cut_short(
    volume, inside, tmp_path, monkeypatch
):
    with mirror(tmp_path, monkeypatch) as server:
        toolbox = docker(volume).toolbox(lambda _: None)
        server.on_wheel = lambda: toolbox.fetcher.interrupt() or True
        assert "was stopped" in toolbox.program(Wanted("black", "1")).reason
        server.on_wheel = lambda: False
        (old, new, absent), said = fetch(
            docker(volume), Wanted("black", "1"), Wanted("black", "3.0"), Wanted("uv")
        )
        assert f"Fetching black 1.0 from {server.host}" in said
        assert inside(f"{old.bin}/black; {new.bin}/black") == "mirrored 1.0\nmirrored 2.0\n"
        assert absent == Unavailable(f"{server.host} has no package uv")
        assert not [path for path in server.asked if path.endswith(".tar.gz")]
        assert inside(f"grep -rls s3cret {FOLDER}/programs/black") == ""
        monkeypatch.delenv("PIP_CERT")
        assert "SSL_CERT_FILE" in fetch(docker(volume), Wanted("uv"))[0][0].reason


def test_a_name_cannot_choose_a_registry_a_path_or_a_command(volume, tmp_path, monkeypatch):
    with mirror(tmp_path, monkeypatch) as server:
        odd = [
            "../ruff",
            "/tmp/x",
            "a;touch x",
            "$(id)",
            "--pre",
            "1\n",
            f"https://{server.host}/a",
        ]
        wishes = [Wanted(name) for name in (*odd, "requests", "other::ruff")]
        wishes += [Wanted("black", version) for version in (*odd, "1.0 --pre", "１")]
        answers, said = fetch(docker(volume), *wishes)
        assert {type(answer) for answer in answers} == {Unavailable}
        assert not said
        with closing(docker(volume, "pypi").toolbox(said.append).fetcher) as fetcher:
            for word in odd:  # the container checks for itself
                for name, version in ((word, "1.0"), ("black", word)):
                    with pytest.raises(FetchError, match="neither a package's name nor"):
                        fetcher.ask(
                            "install", source="pypi", name=name, version=version, programs=[]
                        )
            with pytest.raises(FetchError, match="does not allow conda-forge"):
                fetcher.ask("releases", source="conda-forge", name="go", refresh=False)
        assert not server.asked


def test_the_replay_sees_the_tools_and_has_no_network(volume, cli, home, tmp_path, monkeypatch):
    monkeypatch.setenv("REPLAYBOX_FETCH_VOLUME", volume)
    with mirror(tmp_path / "tls", monkeypatch) as server:
        probe = (
            "import os, socket\n"
            f"refused = socket.socket().connect_ex(('127.0.0.1', {server.server_port})) != 0\n"
            f"print(socket.if_nameindex(), refused, os.path.isdir('{FOLDER}/programs/ruff'))\n"
        )
        log = Log("/home/dev/app").write("probe.py", probe).bash("python3 probe.py > seen.txt")
        log.save(home / ".claude")
        cli("recover", "--source-root", "/home/dev/app", "--target", "out", "--fetch-tools")
    assert (tmp_path / "out/seen.txt").read_text() == "[(1, 'lo')] True True\n"
    ruff = next(
        row for row in json.loads(cli("image", "tools", "--json").stdout) if row["name"] == "ruff"
    )
    assert ruff["version"] == "0.14.0"
    assert ruff["size"] > 10_000_000


def test_a_log_and_its_project_choose_no_source_and_a_failure_is_not_reused(
    volume, home, tmp_path, monkeypatch
):
    monkeypatch.setenv("REPLAYBOX_FETCH_VOLUME", volume)
    with mirror(tmp_path, monkeypatch) as server:
        own, theirs = f"https://ada:s3cret@{server.host}/own", f"https://{server.host}/theirs"
        monkeypatch.setenv("REPLAYBOX_FETCH_FROM", f"all conda-forge={own}")
        monkeypatch.delenv("PIP_INDEX_URL")
        log = Log("/home/dev/app").write(".condarc", f"channel_alias: {theirs}\n")
        log.write(".npmrc", f"registry={theirs}\n").write("a.js", "f( 1 )\n")
        log.bash(f"CONDARC=.condarc CONDA_CHANNEL_ALIAS={theirs} prettier --write a.js")
        log.save(home / ".claude")
        with Client() as client:
            start = partial(
                client.start, source_roots=["/home/dev/app"], fetch_tools=True, reuse=True
            )
            first = client.wait(start().id).id
            assert "s3cret" not in json.dumps(client.report(first))
            assert start().id != first
        assert {path.split("/")[1] for path in server.asked} == {"own"}


def test_a_server_fetches_only_by_a_setting(home, tmp_path):
    Log("/home/dev/app").write("a.txt", "a\n").save(home / ".claude")
    with served(tmp_path) as server, Client(server.address) as client:
        with pytest.raises(BadInputError, match="REPLAYBOX_FETCH_FROM") as refused:
            client.start(source_roots=["/home/dev/app"], fetch_tools=True)
        assert refused.value.reason == "FETCH_NOT_ALLOWED"


def test_mirrors_come_from_the_usual_settings(home, monkeypatch):
    for name in "PIP_INDEX_URL UV_DEFAULT_INDEX UV_INDEX_URL PIP_CONFIG_FILE CARGO_HOME".split():
        monkeypatch.delenv(name, raising=False)
    for name in "CONDARC CONDA_CHANNEL_ALIAS MAMBA_CHANNEL_ALIAS".split():
        monkeypatch.delenv(name, raising=False)
    for path, text in {
        ".config/pip/pip.conf": "\ufeff[global]\r\nindex-url = https://p.example/simple/\r\n",
        ".condarc": 'channel_alias: "https://c.example/"\n',
        ".cargo/config.toml": '[source.crates-io]\nreplace-with = "m"\n'
        '[source.m]\nregistry = "sparse+https://r.example/index/"\n',
    }.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    assert sources.addresses("ALL") == {
        "conda-forge": "https://c.example/conda-forge",
        "pypi": "https://p.example/simple",
        "crates": "https://r.example/index",
    }
    assert sources.addresses("PyPI=https://own.example/s, ") == {"pypi": "https://own.example/s"}
    monkeypatch.setenv("REPLAYBOX_FETCH_FROM", "npm")
    with pytest.raises(BadInputError, match="REPLAYBOX_FETCH_FROM: Write it like all"):
        load_settings()
