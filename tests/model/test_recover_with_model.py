"""The model classifier as a user meets it, with the real SDK and a loopback provider."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.logbuilder import Log
from tests.model.fake_api import FakeApi, answer, error

PROJECT = Path(__file__).parents[2]


def choose(command):
    if "junk" in command["command"]:
        return {"action": "skip", "reason": "only junk"}
    if "&&" in command["command"]:
        return {"scope": "substring", "substring": command["command"].split(" && ")[0]}
    return {}


@pytest.fixture
def api(monkeypatch):
    with FakeApi(default=answer(choose)) as api:
        monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
        monkeypatch.setenv("REPLAYBOX_MODEL_RETRIES", "0")
        yield api


@pytest.fixture
def log(home):
    log = Log("/home/dev/app").bash("touch junk")
    log.bash("echo TOKEN=dummy0123456789 > kept && touch dropped").bash("touch plain")
    log.save(home / ".claude")
    return log


FLAGS = ["--source-root", "/home/dev/app", "--enable-llm-classifier"]


def grow(log, home):
    for number in range(120):
        log.write(f"f{number}", "x\n")
    log.bash("touch late").save(home / ".claude")


def test_decisions_are_followed_shown_and_cached(api, log, cli, tmp_path):
    done = cli("recover", *FLAGS, "--target", "out", "--report", "report.json")
    assert "0 cached, 1 live; tokens: 110 in" in done.stdout
    assert sorted(os.listdir(tmp_path / "out")) == ["kept", "plain"]
    assert (tmp_path / "out/kept").read_text() == "TOKEN=dummy0123456789\n"
    assert "dummy0123456789" not in json.dumps(api.requests)
    files = json.loads((tmp_path / "report.json").read_text())["files"]
    assert files["junk"]["verdict"] == files["dropped"]["verdict"] == "missing"

    done = cli("recover", *FLAGS, "--dry-run", "--override-skip", 2, "--from-index", 1)
    assert re.findall(r"\((\w+): ", done.stdout) == ["model", "override"]
    assert len(api.requests) == 1
    cli("recover", *FLAGS, "--dry-run", "--override-classifier-cache")
    assert len(api.requests) == 2


def test_a_lasting_failure_keeps_the_answers_paid_for(api, log, cli, home, tmp_path):
    grow(log, home)
    api.replies += [answer(choose), error(529)]
    failed = cli("recover", *FLAGS, "--override-classifier-cache", "--target", "out", expect=1)
    assert "replaybox resume" in failed.stdout + failed.stderr
    job = json.loads(cli("jobs", "--json").stdout)[0]["id"]

    tail = cli("recover", *FLAGS, "--skip-uncached-tail", "--target", "part")
    assert "Events from 100 on were left out" in tail.stdout
    assert (tmp_path / "part/plain").exists() and not (tmp_path / "part/late").exists()
    assert "1 cached, 1 live" in cli("resume", job, "--target", "out").stdout
    assert len(api.requests) == 3
    assert (tmp_path / "out/late").exists()


def test_no_key_or_no_opt_in_is_refused_before_any_work(log, cli, home):
    refused = cli("recover", *FLAGS, "--target", "out", expect=2, env={"PATH": str(home)})
    assert "`claude` on the PATH, or else ANTHROPIC_API_KEY" in refused.stderr
    refused = cli("recover", *FLAGS[:2], "--custom-intent", "x", "--target", "out", expect=2)
    assert "--enable-llm-classifier" in refused.stderr
    assert not list(home.rglob("*.pack"))


def test_one_command_scores_the_rules_against_the_model(api):
    api.default = answer(lambda command: {"action": "skip"})
    command = [sys.executable, "-m", "tests.model.compare", "tests/corpus/hazards/heredoc-sed"]
    done = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True, check=True)
    assert "rules: cases 1/1, files 5/5" in done.stdout
    assert "model: cases 0/1, files 1/5" in done.stdout
