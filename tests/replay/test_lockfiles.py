"""uv.lock, resolved by a real uv from the real index. Cargo's test is in check_cargo_lock.py."""

import tomllib

import pytest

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


def test_a_workspace_member_has_no_lockfile_of_its_own(recover):
    log = Log("/home/dev/app").write("Cargo.toml", '[workspace]\nmembers = ["a"]\n')
    log.write("a/Cargo.toml", '[package]\nname = "a"\n').bash("cd a && cargo test")
    assert recover(log, expect=None).flagged == {"Cargo.lock"}
