"""uv.lock, resolved by a real uv from the real index. Cargo's test is in check_cargo_lock.py."""

import json
import tomllib
from pathlib import Path
from unittest.mock import Mock

import pytest

from replaybox.core.tools import Unavailable
from replaybox.sandbox.toolbox import FetchingToolbox
from replaybox.shell.managers import resolution
from tests.logbuilder import Log

WHEN = "2025-02-10T09:00:00Z"
MANIFEST = (
    '[project]\nname = "{}"\nversion = "1.0"\nrequires-python = ">=3.13"\ndependencies = [{}]\n'
)


def locked(data):
    return {one["name"]: one["version"] for one in tomllib.loads(data.decode())["package"]}


@pytest.mark.parametrize(
    ("call", "kind", "runs"),
    [
        ("cargo +1.80 test --offline -- --help", "follow", "update --workspace"),
        (
            "cargo b --manifest-path=a/C.toml",
            "follow",
            "update --workspace --manifest-path a/C.toml",
        ),
        ("cargo update -p serde", "update", "update -p serde"),
        ("cargo add serde -F derive", "edit", "add serde -F derive"),
        ("cargo new --name x app", "scaffold", "new --name x app"),
        ("uv run --directory api pytest --frozen", "follow", "lock --directory api"),
        ("uv sync --all-extras -P six", "update", "lock -P six"),
        ("uv add --dev pytest", "edit", "add --dev pytest --no-sync"),
    ],
)
def test_a_call_becomes_one_that_builds_nothing(call, kind, runs):
    found = resolution(call.split())
    assert (found.kind, " ".join(found.args)) == (kind, runs)


@pytest.mark.parametrize(
    "call",
    [
        "cargo install --path .",
        "cargo build --locked",
        "cargo add serde --dry-run",
        "cargo fmt",
        "uv sync --frozen",
        "uv run --no-project x.py",
        "uv pip install six",
        "uv add secret --index https://packages.example/simple",
    ],
)
def test_other_calls_are_not_resolved(call):
    assert resolution(call.split()) is None


def test_uv_lock_is_resolved_step_by_step_as_of_each_step(recover):
    log = Log("/home/dev/app", start=WHEN)
    log.bash("uv init --python 3.13 && git add -A && git commit -qm Start")
    log.bash("uv add idna 'six<2' && git add -A && git commit -qm Add", " + six==1.16.0")
    log.wait(280 * 86400)  # idna 3.11 comes out
    log.bash("uv --version", "uv 0.5.29")
    log.bash("uv add iniconfig")
    log.write("own/pyproject.toml", MANIFEST.format("own", '"x @ git+https://git.example/x"'))
    log.bash("cd own && uv lock")
    log.write("tool/pyproject.toml", MANIFEST.format("tool", '"idna"'))
    log.bash("cd tool && uv run python -c 'print(1)'", "1")

    found = recover(log, "--fetch-tools", expect=None)

    data = found.files["uv.lock"][0]
    assert locked(data) == {"app": "0.1.0", "idna": "3.10", "six": "1.16.0", "iniconfig": "2.3.0"}
    assert b"127.0.0.1" not in data + found.files["pyproject.toml"][0]
    assert b"[options]" not in data
    assert b'"idna>=3.10"' in found.files["pyproject.toml"][0]
    assert found.files[".python-version"][0] == b"3.13\n"
    assert set(locked(found.git("show", "HEAD:uv.lock").encode())) == {"app", "idna", "six"}
    for name in ("uv.lock", "pyproject.toml", "README.md"):
        assert [one["cause"] for one in found.report["files"][name]["doubts"]][-1] == "regenerated"
    assert locked(found.files["tool/uv.lock"][0])["idna"] == "3.11"
    assert (found.verdicts["own/uv.lock"], found.verdicts["own/pyproject.toml"]) == (
        "missing",
        "replayed",
    )


def test_without_the_flag_the_workspaces_lockfile_is_flagged(recover):
    log = Log("/home/dev/app").write("Cargo.toml", '[workspace]\nexclude = ["apart"]\n')
    for name in ("member", "apart"):
        log.write(f"{name}/Cargo.toml", f'[package]\nname = "{name}"\n')
        log.bash("cargo test", cwd=f"/home/dev/app/{name}")
    log.write("py/uv.lock", "version = 1\n").write("py/pyproject.toml", MANIFEST.format("py", ""))
    log.bash("uv run python -c 'print(1)'", "1", cwd="/home/dev/app/py")
    assert recover(log, expect=None).flagged == {"Cargo.lock", "apart/Cargo.lock", "py/uv.lock"}


@pytest.mark.parametrize(
    "entry", ["../x", "a/b", "-r", "https://x.example/a", "a@../1", "a b", "a;id", "a\n", ""]
)
def test_a_dependencys_name_chooses_no_address_or_path(entry):
    fetcher = Mock()
    assert isinstance(FetchingToolbox(fetcher).index("pypi", ["six", entry], 0), Unavailable)
    fetcher.ask.assert_not_called()


def test_the_index_is_served_as_of_the_step(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "sandbox-image/standins")
    monkeypatch.setattr("sys.dont_write_bytecode", True)
    from locks.registry import Crates, UnfetchedError

    releases = [("0.9.0", 2020, False), ("1.0.0", 2021, False), ("1.1.0", 2022, True)]
    rows = [
        json.dumps({"vers": version, "pubtime": f"{year}-01-01T00:00:00Z", "yanked": yanked})
        for version, year, yanked in [*releases, ("1.2.0", 2024, False)]
    ]
    (tmp_path / "abc").write_text("\n".join(rows))

    def offered(**options):
        lines = Crates(tmp_path, 1.68e9, **options).answer("/3/a/abc").splitlines()
        return [one["vers"] for one in map(json.loads, lines) if not one["yanked"]]

    assert offered() == offered(pins={"abc": ["1.2.0"]}) == ["0.9.0", "1.0.0"]
    assert offered(yanks=False) == ["0.9.0", "1.0.0", "1.1.0"]
    assert offered(pins={"abc": ["1.1.0"]}) == ["0.9.0", "1.1.0"]
    later = Crates(tmp_path, (tmp_path / "abc").stat().st_mtime + 1)
    with pytest.raises(UnfetchedError):
        later.answer("/3/a/abc")
    assert later.lacking == {"abc"}
