"""Serves the fetched indexes on loopback, without what was published after the step.

What is not in the cache is recorded, for the replay to have fetched before it tries again.
"""

import json
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,99}(@[\w.+!-]{1,64})?", re.ASCII)
_FILE_PATH = re.compile(r"/packages/(\w\w/\w\w/\w{60}/[^/#?]+)")


class UnfetchedError(Exception):
    pass


@dataclass
class Registry:
    folder: Path
    before: float
    pins: Mapping[str, list[str]] = field(default_factory=dict)  # versions that the logs show
    yanks: bool = True  # Yanks are undated, so one may have come after the step.
    lacking: set[str] = field(default_factory=set)
    address: str = ""

    def answer(self, path: str) -> bytes | None:
        raise NotImplementedError

    def read(self, name: str) -> bytes:
        """Empty if the registry has no such entry."""
        if not _NAME.fullmatch(name):
            return b""
        path = self.folder / name
        # A release's metadata never changes. A list of releases must be newer than the step.
        if not path.exists() or ("@" not in name and path.stat().st_mtime < self.before):
            self.lacking.add(name)
            raise UnfetchedError
        return path.read_bytes()

    def is_out(self, published: str | None) -> bool:
        return not published or datetime.fromisoformat(published).timestamp() <= self.before

    @contextmanager
    def serving(self) -> Iterator[None]:
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                try:
                    body = registry.answer(self.path)
                    status = HTTPStatus.NOT_FOUND if body is None else HTTPStatus.OK
                except UnfetchedError:
                    body, status = None, HTTPStatus.BAD_REQUEST  # neither retried nor got around
                self.send_response(status)
                self.send_header("Content-Type", "application/vnd.pypi.simple.v1+json")
                self.send_header("Content-Length", str(len(body or b"")))
                self.end_headers()
                self.wfile.write(body or b"")

            def log_message(self, *_: object) -> None:
                pass

        class Server(ThreadingHTTPServer):
            request_queue_size = 256

            def handle_error(self, *_: object) -> None:
                pass  # a resolver hangs up on what it no longer needs

        with Server(("127.0.0.1", 0), Handler) as server:
            self.address = f"http://127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()


def _series(version: str) -> str:
    """Cargo locks one version of each of these: 1, 0.3, 0.0.7."""
    found = re.match(r"(0\.){0,2}\d+", version)
    return found[0] if found else version


def _numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


class Crates(Registry):
    locked: frozenset[tuple[str, str]] = frozenset()  # these stay on offer whatever their date

    def answer(self, path: str) -> bytes | None:
        if path == "/config.json":
            return json.dumps({"dl": f"{self.address}/-"}).encode()
        name = path.rpartition("/")[2]
        releases = [json.loads(line) for line in self.read(name).splitlines()]
        out = {one["vers"] for one in releases if self.is_out(one.get("pubtime"))}
        pins = {_series(pin): pin for pin in reversed(self.pins.get(name, [])) if pin in out}
        lines = []
        for one in releases:
            version = one["vers"]
            pin = pins.get(_series(version))
            if (name, version) in self.locked or (version in out and pin in (None, version)):
                one["yanked"] = one.get("yanked", False) and self.yanks and not pin
                lines.append(json.dumps(one))
        return "\n".join(lines).encode() or None


class PyPI(Registry):
    def answer(self, path: str) -> bytes | None:
        if found := re.fullmatch(r"/simple/([^/]+)/", path):
            return self._page(found[1])
        if found := re.fullmatch(r"/packages/.*/([^/-]+)-([^/-]+)-[^/]*\.whl\.metadata", path):
            name = re.sub(r"[_.]+", "-", found[1]).lower()
            return self.read(f"{name}@{found[2].replace('%2B', '+').replace('%21', '!')}") or None
        return None

    def _page(self, name: str) -> bytes | None:
        listed: list[dict[str, Any]] = json.loads(self.read(name) or b"[]")
        files = [one for one in listed if self.is_out(one["upload-time"])]
        out = {one["version"] for one in files}
        pin = next((pin for pin in self.pins.get(name, []) if pin in out), None)
        offered = []
        for one in files:
            # Older ones stay, since a lockfile may hold them for other versions of Python.
            if pin is None or _numbers(one["version"]) <= _numbers(pin):
                place = _FILE_PATH.search(one["url"])
                one["url"] = f"{self.address}/packages/{place[1] if place else one['filename']}"
                one["yanked"] = bool(one.get("yanked")) and self.yanks and pin != one["version"]
                one["core-metadata"] = one["filename"].endswith(".whl")
                offered.append(one)
        page = {"meta": {"api-version": "1.1"}, "name": name, "files": offered}
        return json.dumps(page).encode() if offered else None
