"""`replaybox serve` as a real process on a loopback port."""

import json
import os
import re
import subprocess
import time
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import grpc

from replaybox.store.store import open_store
from replaybox.store.tokens import Tokens
from tests.api.wire import Wire
from tests.conftest import PROGRAMS


def make_certificate(folder):
    folder.mkdir(exist_ok=True)
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
        "-subj /CN=replaybox -addext subjectAltName=DNS:localhost,IP:127.0.0.1 "
        "-keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


def eventually(look, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return found


def fetch(url):
    try:
        with build_opener(ProxyHandler({})).open(url, timeout=30) as reply:
            return reply.status, reply.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()


class Served:
    def __init__(self, folder, process, stack, cert):
        self.home, self.log, self.process = folder / "store", folder / "log", process
        self._stack, self._cert = stack, cert
        eventually(lambda: self.events("listening") or process.poll() is not None)
        assert process.poll() is None, self.log.read_text()
        self.address = self.events("listening")[0]["address"]

    def events(self, name):
        lines = self.log.read_text().split("\n")[:-1]
        records = [json.loads(line) for line in lines if line.startswith("{")]
        return [record for record in records if record["event"] == name]

    @contextmanager
    def tokens(self):
        with closing(open_store(self.home)) as store:
            yield Tokens(store.database)

    def token(self, name):
        with self.tokens() as tokens:
            return tokens.create(name)

    def wire(self, token=None):
        """A token needs TLS here, as gRPC attaches credentials to no other channel."""
        if not self._cert:
            return Wire(self._stack.enter_context(grpc.insecure_channel(self.address)))
        credentials = grpc.ssl_channel_credentials(self._cert.read_bytes())
        if token:
            bearer = grpc.access_token_call_credentials(token)
            credentials = grpc.composite_channel_credentials(credentials, bearer)
        return Wire(self._stack.enter_context(grpc.secure_channel(self.address, credentials)))

    def http(self, path):
        return fetch(f"http://{self.events('metrics')[0]['address']}{path}")

    def memory(self, field):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(re.search(rf"{field}:\s*(\d+)", status)[1]) << 10


@contextmanager
def served(folder, *, tls=False, env=None, **settings):
    settings |= {"home": "store", "listen": "127.0.0.1:0", "metrics_listen": "127.0.0.1:0"}
    cert = make_certificate(folder)[0] if tls else None
    if tls:
        settings |= {"tls_cert": "cert.pem", "tls_key": "key.pem"}
    config = folder / "replaybox.toml"
    config.write_text("".join(f"{key} = {json.dumps(each)}\n" for key, each in settings.items()))
    with ExitStack() as stack:
        process = subprocess.Popen(
            [PROGRAMS / "replaybox", "serve", "--config", config],
            env=os.environ | {"REPLAYBOX_HOME": ""} | (env or {}),
            stderr=stack.enter_context((folder / "log").open("w")),
        )
        stack.callback(process.wait, 60)
        stack.callback(process.terminate)
        yield Served(folder, process, stack, cert)
