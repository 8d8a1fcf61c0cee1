"""Keeps the index entries that resolving a lockfile needs, for sandbox-image/standins/locks.

    index/crates/NAME         the crates index's lines
    index/pypi/NAME           the files of all its releases, as JSON
    index/pypi/NAME@VERSION   the metadata of one of that release's wheels

An empty file stands for a name that the source lacks. A file's time says how late it is valid.
"""

import io
import json
import os
import re
import time
import zipfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from typing import Any
from urllib.parse import urljoin

from fetcher import pypi, web
from fetcher.cache import ROOT, FetchError, checked, locked, publish

_AT_ONCE = 12
_MAX_FORESEEN = 2000  # entries that were not asked for, but that those asked for depend on
_MAX_METADATA = 16 << 20
_KEPT = ("filename", "hashes", "requires-python", "size", "upload-time", "yanked")
_RELEASE = re.compile(r"[^-]+-([^-]+)-.*\.whl|.*-(\d[^-]*)\.(?:tar\.gz|zip|tar\.bz2)")


def _normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def _time(text: str | None) -> float:
    return datetime.fromisoformat(text).timestamp() if text else 0.0


def _crate(name: str) -> bytes:
    folder = {1: "1", 2: "2", 3: f"3/{name[0]}"}.get(len(name), f"{name[:2]}/{name[2:4]}")
    data = web.get("crates", f"{folder}/{name}") or b""
    if data and b'"pubtime"' not in data:
        raise FetchError(f"{web.host('crates')} does not say when versions were published")
    return data


def _project(name: str) -> bytes:
    base, files = f"{web.address(pypi.SOURCE)}/{name}/", []
    page = web.get(pypi.SOURCE, f"{name}/", "application/vnd.pypi.simple.v1+json") or b""
    if page and b'"upload-time"' not in page:
        raise FetchError(f"{web.host(pypi.SOURCE)} does not say when files were uploaded")
    for file in json.loads(page)["files"] if page else ():
        if found := _RELEASE.fullmatch(file["filename"]):
            url = re.sub(r"(?<=://)[^/]*@", "", urljoin(base, file["url"]))  # with no password
            kept = {key: file.get(key) for key in _KEPT}
            files.append({**kept, "url": url, "version": found[1] or found[2]})
    return json.dumps(files).encode() if files else b""


def _metadata(name: str, version: str) -> bytes:
    files = json.loads((ROOT / "index/pypi" / name).read_bytes() or b"[]")
    wheels = [one for one in files if one["version"] == version and one["filename"][-4:] == ".whl"]
    if not wheels:
        return b""
    url = min(wheels, key=lambda one: one["size"] or 0)["url"].partition("#")[0]
    try:
        if data := web.download(pypi.SOURCE, f"{url}.metadata"):
            return data
    except FetchError:
        pass  # mirrors refuse in many ways what they do not have
    with zipfile.ZipFile(io.BytesIO(web.download(pypi.SOURCE, url) or b"")) as wheel:
        inside = next(n for n in wheel.namelist() if re.fullmatch(r"[^/]+-info/METADATA", n))
        with wheel.open(inside) as file:
            return file.read(_MAX_METADATA)


def _download(source: str, entry: str) -> bytes:
    name, _, version = entry.partition("@")
    if source == "crates":
        return _crate(name)
    return _metadata(name, version) if version else _project(name)


def _likely_next(source: str, entry: str, data: bytes, before: float) -> Iterator[str]:
    """What the resolver would ask for next, which saves it a round for each level."""
    releases: list[dict[str, Any]]
    if source == "crates":
        releases = [json.loads(line) for line in data.splitlines()]
        for release in [one for one in releases if _time(one.get("pubtime")) <= before][-1:]:
            for one in release["deps"]:
                if not (one.get("optional") or one.get("registry") or one.get("kind") == "dev"):
                    yield (one.get("package") or one["name"]).lower()
    elif "@" in entry:
        needs = re.findall(r"^Requires-Dist: ([\w.-]+)(.*)", data.decode(errors="replace"), re.M)
        yield from (_normal(name) for name, rest in needs if "extra" not in rest)
    else:
        releases = [one for one in json.loads(data or b"[]") if _time(one["upload-time"]) <= before]
        final = [one for one in releases if re.fullmatch(r"[\d.]+", one["version"])]
        if final:
            yield f"{entry}@{max(final, key=lambda one: _time(one['upload-time']))['version']}"


def fetch(say: Callable[[str], None], source: str, entries: list[str], before: float) -> None:
    if source not in ("crates", pypi.SOURCE):
        raise FetchError("that source has no index")
    host, folder = web.host(source), ROOT / "index" / source
    for entry in entries:
        for word in entry.split("@", 1):
            checked(word)

    def lacks(entry: str) -> bool:
        path = folder / entry
        return not path.exists() or ("@" not in entry and path.stat().st_mtime < before)

    def download(entry: str) -> bytes | None:
        try:
            for word in entry.split("@", 1):
                checked(word)
            return _download(source, entry)
        except (FetchError, zipfile.BadZipFile):
            if entry in entries:
                raise
            return None

    if not (names := sorted({entry.partition("@")[0] for entry in entries if lacks(entry)})):
        return
    say(f"Looking up at {host}, with what they depend on: {', '.join(names)}")
    seen, level = set(entries), entries
    with locked(f"index-{source}") as work, ThreadPoolExecutor(_AT_ONCE) as pool:
        while level := list(filter(lacks, level)):
            valid = max(time.time(), before + 1)  # the container's clock may lag
            found = zip(level, pool.map(download, level), strict=True)
            got = {entry: data for entry, data in found if data is not None}
            following: set[str] = set()
            for entry, data in got.items():
                (work / entry).write_bytes(data)
                os.utime(work / entry, (valid, valid))
                following.update(_likely_next(source, entry, data, before))
            for number, entry in enumerate(got):  # one sync serves them all
                (os.replace if number else publish)(work / entry, folder / entry)
            level = sorted(following - seen) if len(seen) < _MAX_FORESEEN else []
            seen.update(level)
