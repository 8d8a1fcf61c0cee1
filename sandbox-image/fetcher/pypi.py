"""Wheels from PyPI. Nothing is built, so no package's code runs."""

import hashlib
import html
import json
import os
import platform
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from fetcher import web
from fetcher.cache import PRIVATE, FetchError, checked, locked, publish

SOURCE = "pypi"
_PIP = "pip-26.0.1-py3-none-any.whl"
_PIP_SHA256 = "bdb1b08f4274833d62c1aa29e20907365a2ceb950410df15fc9521bad440122b"
_ACCEPT = "application/vnd.pypi.simple.v1+json, text/html;q=0.1"
_WEEK = 7 * 86400


def files(name: str) -> list[dict[str, Any]]:
    """As the index's JSON form lists them. A mirror that serves only HTML gives no times."""
    page = web.get(SOURCE, f"{checked(name)}/", _ACCEPT)
    if page is None:
        raise FetchError(f"{web.host(SOURCE)} has no package {name}")
    if page.lstrip().startswith(b"{"):
        return list(json.loads(page)["files"])
    links = re.findall(r"""<a\s([^>]*?href=["']([^"']+)[^>]*)>\s*([^<\s]+)""", page.decode())
    return [
        {"filename": text, "url": html.unescape(url), "yanked": "data-yanked" in attributes}
        for attributes, url, text in links
    ]


def releases(name: str) -> dict[str, float]:
    found: dict[str, float] = {}
    fits = re.compile(rf"-(any|.*manylinux\w*_{platform.machine()}.*)\.whl$")
    for file in files(name):
        if fits.search(file["filename"]) and not file.get("yanked"):
            uploaded = file.get("upload-time")
            time = datetime.fromisoformat(uploaded).timestamp() if uploaded else 0.0
            version = file["filename"].split("-")[1]
            found[version] = min(time, found.get(version, time))
    return found


def _pip() -> Path:
    wheel = PRIVATE / _PIP
    with locked("pip") as work:
        if not wheel.exists():
            url = next((file["url"] for file in files("pip") if file["filename"] == _PIP), None)
            data = url and web.download(SOURCE, urljoin(f"{web.address(SOURCE)}/pip/", url))
            if not data or hashlib.sha256(data).hexdigest() != _PIP_SHA256:
                raise FetchError(f"{web.host(SOURCE)} has no true copy of {_PIP}")
            (work / _PIP).write_bytes(data)
            publish(work / _PIP, wheel)
    return wheel


def install(name: str, version: str, prefix: Path, work: Path, released: float = 0) -> None:
    """Its dependencies are those of its own week, since later ones may have broken it."""
    argv = [sys.executable, f"{_pip()}/pip", "install", "--only-binary=:all:", "--no-cache-dir"]
    argv += ["--quiet", "--no-input", "--disable-pip-version-check", "--retries=2"]
    argv += ["--use-deprecated=legacy-certs"]  # its newer way fails on a mirror named by number
    if released:
        argv += ["--uploaded-prior-to", datetime.fromtimestamp(released + _WEEK, UTC).isoformat()]
    argv += ["--target", str(prefix), f"{checked(name)}=={checked(version)}"]
    env = {**os.environ, "PIP_INDEX_URL": web.address(SOURCE), "TMPDIR": str(work)}
    done = subprocess.run(argv, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    if done.returncode:
        # Only after its retries does pip say that no version was found, which is not the cause.
        lines = done.stderr.strip().splitlines() or [f"status {done.returncode}"]
        cause = next((line for line in lines if "Retrying" in line), lines[-1])
        raise FetchError(f"pip failed with {web.host(SOURCE)}: {cause.split(' broken by ')[-1]}")
