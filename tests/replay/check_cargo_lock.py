"""Cargo.lock, resolved by a real cargo. It fetches Rust, so only `make test-cargo` runs it."""

from tests.logbuilder import Log
from tests.replay.test_lockfiles import WHEN, locked


def test_cargo_lock_is_resolved_step_by_step_as_of_each_step(recover):
    log = Log("/home/dev/app", start=WHEN).bash("cargo --version", "cargo 1.94.1 (29ea6fb6a)")
    log.bash("cargo init && cargo add itoa ryu && git add -A && git commit -qm Start")
    log.bash("cargo build", "   Compiling ryu v1.0.18\n   Compiling app v0.1.0 (/home/dev/app)")
    log.wait(60 * 86400)  # itoa 1.0.15 comes out
    log.bash("echo 'either = \"1\"' >> Cargo.toml && cargo test", "error[E0425]: x", exit_code=101)
    log.bash("cargo new --lib own && cd own && cargo add itoa")
    log.write("far/Cargo.toml", '[package]\nname = "far"\n[dependencies]\nx.git = "file:///x"\n')
    log.bash("cd far && cargo check", cwd="/home/dev/app")

    found = recover(log, "--fetch-tools", expect=None)

    versions = {"app": "0.1.0", "itoa": "1.0.14", "ryu": "1.0.18", "either": "1.15.0"}
    assert locked(found.files["Cargo.lock"][0]) == versions
    assert "either" not in locked(found.git("show", "HEAD:Cargo.lock").encode())
    assert locked(found.files["own/Cargo.lock"][0])["itoa"] == "1.0.15"
    assert found.verdicts["Cargo.lock"] == found.verdicts["src/main.rs"] == "doubtful"
    assert {n for n, word in found.verdicts.items() if word == "missing"} == {"far/Cargo.lock"}
    assert not [name for name in found.files if name.startswith(("target", "far/src"))]
