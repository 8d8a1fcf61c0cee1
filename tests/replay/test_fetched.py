"""Fetched programs in place of stand-ins. Ruff is really fetched and run."""

import json
from types import SimpleNamespace

import pytest

from replaybox.core.tools import Wanted
from replaybox.replay.bash.fetched import versions
from tests.logbuilder import Log

ROOT = "/home/dev/app"
PIN = '[dependency-groups]\ndev = ["ruff==0.12.0"]\n[tool.ruff.format]\nquote-style = "single"\n'
RAW, TIDY = 'x  =  "{}"\n', "x = '{}'\n"


def causes(result):
    files = result.report["files"]
    return {name: files[name]["doubts"][0]["cause"] for name in result.flagged}


def test_a_commit_holds_the_formatters_work_and_proves_it(original, recover):
    original.tool("ruff", """sed -i "s/  =  / = /; s/\\"/'/g" src/*.py""")
    original.bash("git init -q").write("pyproject.toml", PIN).write("src/a.py", RAW.format("a"))
    original.write("Makefile", "tidy:\n\truff format src\n").commit("Start")
    original.bash("make tidy && git commit -am Tidy")
    result = recover(original, "--fetch-tools")
    assert result.is_exactly(original.truth())
    assert result.report["halts"] == []
    assert "Fetched and ran: ruff 0.12.0" in result.stdout


def test_its_work_is_a_guess_and_gives_way_to_the_logs(recover):
    log = Log(ROOT).write("pyproject.toml", PIN)
    log.write("package.json", json.dumps({"scripts": {"tidy": "uvx ruff format"}}))
    log.write("passed.py", RAW.format("p"))
    log.bash("ruff format --check passed.py", "1 file already formatted")
    for name in ("guess", "read", "sized", "seen_raw"):
        log.write(f"{name}.py", RAW.format(name) + "y = 1\n")
    log.bash("npm run tidy >/dev/null")
    log.read("read.py", TIDY.format("read") + "y = 1\n")
    log.bash("wc -c sized.py", f"{len(TIDY.format('sized')) + 6} sized.py")
    log.read("seen_raw.py", RAW.format("seen_raw").strip(), 1, 3)

    plain = recover(log)
    assert plain.files["guess.py"][0].startswith(b"x  =")
    [row] = plain.report["tools"]
    assert (row["name"], row["status"]) == ("ruff", "not_fetched")
    assert row["could_settle"] == ["guess.py", "seen_raw.py", "sized.py"]
    assert "--fetch-tools to download ruff, which could settle 3 files" in plain.stdout

    result = recover(log, "--fetch-tools")
    tidy = {name for name, (data, _) in result.files.items() if data.startswith(b"x = '")}
    assert tidy == {"guess.py", "read.py", "sized.py"}
    assert causes(result) == {"guess.py": "regenerated", "seen_raw.py": "stand_in"}
    [row] = result.report["tools"]
    assert (row["versions"], row["unconfirmed"]) == (["0.12.0"], ["guess.py"])
    assert not any(name.startswith(".ruff_cache") for name in result.files)

    assert "may download: ruff." in recover(log, "--dry-run").stdout


def test_a_formatter_that_fails_costs_only_its_files(recover):
    log = Log(ROOT).write("pyproject.toml", PIN + "no-such-setting = 1\n")
    log.write("a.py", RAW.format("a")).write("b.txt", "b\n").bash("ruff format")
    result = recover(log, "--fetch-tools")
    assert causes(result) == {"a.py": "stand_in"}
    [row] = result.report["tools"]
    assert (row["status"], row["could_settle"]) == ("unavailable", ["a.py"])
    assert "Did without ruff, for 1 file: it failed at event 3" in result.stdout


def test_what_a_powershell_script_writes_is_flagged_without_it(recover):
    log = Log(ROOT).write("a.txt", "a\n").write("b.txt", "b\n")
    log.write("gen.ps1", "'x' | Set-Content out.txt\n'y' | Out-File -FilePath .\\a.txt\n")
    log.call("PowerShell", {"command": ".\\gen.ps1"}, "", {"stdout": ""})
    result = recover(log)
    assert result.flagged == {"a.txt", "out.txt"}
    assert [row["name"] for row in result.report["tools"]] == ["pwsh"]


@pytest.mark.parametrize(
    ("name", "file", "text", "call", "version"),
    [
        ("rustfmt", "rust-toolchain.toml", '[toolchain]\r\nchannel = "1.80"\r\n', "", "1.80"),
        ("rustfmt", "rust-toolchain", "\ufeff1.79.0\n", "", "1.79.0"),
        ("rustfmt", "rust-toolchain", "1.79.0\n", "cargo +1.81.0 fmt", "1.81.0"),
        ("gofmt", "go.mod", "module m\n\ngo 1.22.3\n", "", "1.22.3"),
        ("black", "uv.lock", '[[package]]\nname = "black"\nversion = "24.1.0"\n', "", "24.1.0"),
        (
            "ruff",
            ".pre-commit-config.yaml",
            "- repo: x/ruff-pre-commit\n  rev: v0.4.1",
            "",
            "0.4.1",
        ),
        ("prettier", "yarn.lock", 'prettier@^3.0.0:\n  version "3.3.2"\n', "", "3.3.2"),
        ("prettier", "package.json", '{"prettier": "^3.0.0"}', "npx prettier@2.8.8 -w .", "2.8.8"),
        ("biome", "bun.lock", '"@biomejs/biome": ["@biomejs/biome@2.3.13", ""', "", "2.3.13"),
        ("node", ".nvmrc", "v22\n", "", "22"),
    ],
)
def test_a_pin_above_the_folder_gives_the_version(name, file, text, call, version):
    space = SimpleNamespace(read={f"{ROOT}/{file}": text.encode()}.get)
    context = SimpleNamespace(space=space, state=SimpleNamespace(root=ROOT))
    step = SimpleNamespace(event=SimpleNamespace(time=5.0))
    assert versions.choose(context, step, name, f"{ROOT}/sub", call) == Wanted(name, version, 5.0)


def test_with_no_pin_the_logs_give_the_version(recover):
    log = Log(ROOT).write("a.py", "x  =  1\n").bash("ruff format")
    result = recover(log.bash("ruff --version", "ruff 0.12.0"), "--fetch-tools")
    assert result.files["a.py"][0] == b"x = 1\n"
    assert result.report["tools"][0]["versions"] == ["0.12.0"]
