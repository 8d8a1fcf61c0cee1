"""Loops that wait for something that never arrives in the sandbox."""

import pytest

from tests.logbuilder import Log
from tests.recorder import ROOT

WAITS = [
    'until [ "$(gh run view 41 -q .status)" = completed ]; do sleep 10; done',
    'while true; do s=$(gh run view); [ "$s" = ok ] && break; sleep 10; done',
    "(npm run dev > /tmp/dev.log 2>&1 &)\nuntil grep -q Ready /tmp/dev.log; do sleep 0.5; done",
    "(until [ -e /tmp/up ]; do sleep 1; done) & wait",
    "until [ -e /tmp/up ]; do :; done",
    'n=0; until [ "$(gh run view)" = ok ]; do n=$((n + 1)); done',
    "bash -c 'set -eu; until [ -e /tmp/up ]; do sleep 1m; done'",
    "export PATH=/usr/bin:$PATH; sleep 1h",
    "zsh wait.sh",
    "bash wait.sh",
    "sh wait.sh",
]
FINITE = {
    "for i in 1 2 3; do echo $i >> f0; sleep 1; done": "1\n2\n3\n",
    "i=0; while [ $i -lt 3 ]; do i=$((i + 1)); echo $i >> f1; sleep 9; done": "1\n2\n3\n",
    "yes '' | head -300 | while read -r line; do echo x; done > f2": "x\n" * 300,
    "i=0; until [ $i = 300 ]; do i=$((i + 1)); done; echo $i > f3": "300\n",
    "false; while [ $? != 0 ]; do echo once >> f4; done": "once\n",
    "set -- $(seq 200); while [ $# != 0 ]; do echo x >> f5; shift; done": "x\n" * 200,
    "setsid sh -c 'seq 30000 | wc -l >> f6' & sleep 1; echo b >> f6": "30000\nb\n",
    "(sleep 1; echo b >> f7) & seq 30000 | wc -l >> f7; wait": "30000\nb\n",
}


def in_shell(shell, command):
    return command if shell == "bash" else f"zsh <<'END'\n{command}\nEND"


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_wait_ends_and_the_rest_of_the_command_runs(recover, shell):
    log = Log(ROOT).write("wait.sh", "until [ -e /tmp/up ]; do sleep 2; done\n")
    for number, wait in enumerate(WAITS):
        text = f"{wait}\necho after > after{number}"
        if shell == "zsh":
            log.write(f"{number}.zsh", text)
        log.bash(text if shell == "bash" else f"zsh {number}.zsh")
    result = recover(log, "--strict")
    assert {f"after{number}" for number in range(len(WAITS))} <= set(result.verdicts)
    assert result.flagged == set()


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_a_finite_loop_stays_exact(recover, shell):
    log = Log(ROOT)
    for command in FINITE:
        log.bash(in_shell(shell, command))
    result = recover(log, "--strict")
    assert result.flagged == set()
    for number, text in enumerate(FINITE.values()):
        assert (result.folder / f"f{number}").read_text() == text


def test_what_an_ended_loop_might_have_written_is_doubted(recover):
    log = Log(ROOT).write("kept", "a\n").write("unreached", "a\n")
    log.bash("until [ -e /tmp/up ]; do echo try >> tries; sleep 1; done")
    log.bash("while :; do if [ -e /tmp/up ]; then echo b > unreached; break; fi; sleep 1; done")
    log.bash("n=0; until [ -e /tmp/up ]; do n=$((n + 1)); sleep 1; done; echo $n > count")
    log.bash("until [ -e /tmp/up ]; do echo try; sleep 1; done > printed")
    assert recover(log).flagged == {"tries", "unreached", "count", "printed"}
