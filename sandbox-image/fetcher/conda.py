"""Packages from conda-forge, installed by rattler with their link scripts turned off."""

import asyncio
import importlib
import platform
import shutil
import sys
from functools import cache
from pathlib import Path
from typing import Any

from fetcher import pypi, web
from fetcher.cache import PRIVATE, FetchError, UnfitError, checked, locked, publish

SOURCE = "conda-forge"
_RATTLER = "0.30.0"
_SUBDIRS = ["linux-64" if platform.machine() == "x86_64" else "linux-aarch64", "noarch"]
# Compilers and their headers are half of a toolchain's size, and nothing is ever built.
_FOR_BUILDING = ("gcc_", "gxx_", "gfortran_", "libgfortran", "sysroot_", "rust-std-", "binutils")
_UNUSED = ("conda-meta", "include", "share/doc", "share/man")  # conda-meta holds addresses


@cache
def _rattler() -> Any:
    folder = PRIVATE / f"rattler-{_RATTLER}"
    with locked("rattler") as work:
        if not folder.exists():
            pypi.install("py-rattler", _RATTLER, work / "made", work)
            publish(work / "made", folder)
    sys.path.append(str(folder))
    return importlib.import_module("rattler")


@cache
def _client() -> Any:
    rattler = _rattler()
    return rattler.Client([rattler.networking.RetryMiddleware(2)], timeout=1200)


@cache
def _gateway() -> Any:
    return _rattler().Gateway(cache_dir=Path("/tmp/repodata"), client=_client())


def _builds(name: str) -> list[Any]:
    channel = web.address(SOURCE)
    query = _gateway().query([channel], _SUBDIRS, [checked(name)], recursive=False)
    builds = [record for records in asyncio.run(query) for record in records]
    if not builds:
        raise FetchError(f"{web.host(SOURCE)} has no package {name} for {_SUBDIRS[0]}")
    return builds


def _time(build: Any) -> float:
    return float(build.timestamp.timestamp()) if build.timestamp else 0.0


def releases(name: str) -> dict[str, float]:
    builds = sorted(_builds(name), key=_time, reverse=True)
    return {str(build.version): _time(build) for build in builds}  # so the first build's time


def install(name: str, version: str, prefix: Path, work: Path, released: float = 0) -> None:
    rattler = _rattler()
    builds = [build for build in _builds(name) if str(build.version) == version]
    for build in sorted(builds, key=_time, reverse=True):
        needs = [spec for spec in build.depends if not spec.startswith((*_FOR_BUILDING, "__"))]
        solving = rattler.solve(
            [web.address(SOURCE)],
            [rattler.MatchSpec(spec, strict=False) for spec in needs],
            gateway=_gateway(),
            platforms=_SUBDIRS,
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        try:
            records = [*asyncio.run(solving), build]
        except importlib.import_module("rattler.exceptions").SolverError:
            continue
        asyncio.run(
            rattler.install(
                records,
                prefix,
                cache_dir=work,
                execute_link_scripts=False,
                show_progress=False,
                client=_client(),
            )
        )
        for unused in _UNUSED:
            shutil.rmtree(prefix / unused, ignore_errors=True)
        return
    raise UnfitError(f"{web.host(SOURCE)} lacks a package that {name} {version} needs")
