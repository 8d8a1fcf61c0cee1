"""The sandbox is asked only where its answer can change a file."""

import pytest

from replaybox.sandbox.session import Session
from tests.logbuilder import Log
from tests.recorder import ROOT


@pytest.fixture
def runs(monkeypatch):
    """The logged commands that reach a container."""
    texts, run = [], Session.run

    def counted(self, command, first=None):
        texts.append(command.stdin.decode())
        return run(self, command, first)

    monkeypatch.setattr(Session, "run", counted)
    return texts


@pytest.mark.parametrize(("flag", "staged"), [("", "-A"), ("-q", "src/*")])
def test_of_many_guesses_only_the_right_one_is_run(original, recover, runs, flag, staged):
    original.bash("git init -q && mkdir src")
    for name in "abcd":
        original.write(f"src/{name}", f"{name}\n")
    original.commit("One").write("src/e", "e\n")
    original.hand("echo B >> src/b")
    command = f"git add '{staged}' && git commit {flag} -m Two && git log --oneline"
    original.bash(command)
    original.hand("seq 2 >> src/a; seq 3 >> src/c; seq 4 >> src/d")
    for name in "abcd":
        original.read(f"src/{name}")
    runs.clear()
    assert recover(original).is_exactly(original.truth())
    assert runs.count(command) == 2


def test_a_command_that_can_change_nothing_is_not_run_again(recover, runs):
    log = Log(ROOT)
    log.write("a", "a\n")
    harmless = "gh run view $(gh run list) || ssh host uptime"
    log.bash(harmless, "no route", exit_code=255)
    log.bash(writing := f"{harmless} || touch b", "no route")
    log.bash(serving := "./server > /tmp/dev.log & sleep 2")
    log.bash("cp /tmp/dev.log dev.txt")
    assert "dev.txt" in recover(log, expect=None).flagged
    assert runs.count(harmless) == runs.count(serving) == 1
    assert runs.count(writing) > 1
