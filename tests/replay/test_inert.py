"""What is worked out without a process must be what the sandbox answers."""

import json
import re

from msgspec.structs import replace

from replaybox.replay.bash import shell
from replaybox.replay.bash.inert import foresee
from replaybox.replay.state.attempt import AttemptOptions
from tests.logbuilder import Log
from tests.recorder import ROOT

SCRIPTS = {"lint": "biome check . && tsc", "all": "bun run lint", "make": "touch made"}
FORESEEN = [
    "cargo test 2>&1 | tail -20",
    "# first\ncargo fmt && cargo test 2>&1 | grep -E 'ok|FAILED' && cargo doc; echo \"exit=$?\"",
    "cargo test || echo no && cargo doc > /dev/null 2>&1",
    "cd web && npm install \\\n  left-pad",
    "bun run all 2>&1 | head -n 3",
    "npm run lint -- --fix 'a b'; npm test; bun test; yarn lint",
    "gh pr create --body \"$(cat <<'EOF'\nIt's $HOME\n\nEOF\n)\"",
    "ssh host 'cat > x' << 'EOF'\ntext\nEOF",
    'export PATH="/usr/local/go/bin:$PATH" && CGO=1 go build -o app . && ./app &',
    "curl -s localhost | grep -c x",
    'npx tsc | head; echo "===LINT==="; npm run lint',
]
LEFT_TO_THE_SANDBOX = [
    "npm run make",
    "cargo test > log",
    "cargo test && touch a",
    "cargo test $(touch b)",
    "X=$(touch c) cargo test",
    "cargo fmt *.rs",
    "psql < dump.sql",
    "cd gone && cargo test",
    "if cargo test; then cargo doc; fi",
    "cargo test | sort -o d",
    "cargo test | tail - notes.txt",
    "echo a | grep a && cargo doc",
    "sh ./tool",
    "chmod +x tool",
    "./tool",
    f'PATH="{ROOT}:$PATH" tool',
    "uv run python -c 1",
]


def test_foreseen_outcomes_are_those_of_the_sandbox(recover, monkeypatch):
    attempt, foreseen, compared = shell.Shell.attempt, set(), []

    def visible(made):
        notes = [replace(call, sink=re.sub(r"\d", "", call.sink)) for call in made.notes]
        return made.outcome.exit_code, made.output, notes, made.changed

    def both(self, options):
        first = attempt(self, options)
        if first.after is first.before and options == AttemptOptions():
            foreseen.add(self._text)
            keys = [call.key for call in first.notes]
            failing = [AttemptOptions(failing=frozenset([key]), status=3) for key in keys[:2]]
            for varied in (options, AttemptOptions(soft=frozenset(["grep"])), *failing):
                ours = attempt(self, varied)
                monkeypatch.setattr(shell, "foresee", lambda *_: None)
                compared.append((self._text, visible(ours), visible(attempt(self, varied))))
                monkeypatch.setattr(shell, "foresee", foresee)
        return first

    monkeypatch.setattr(shell.Shell, "attempt", both)
    log = Log(ROOT)
    log.write("package.json", json.dumps({"scripts": SCRIPTS}))
    log.write("web/index.js", "1\n")
    log.write("tool", "#!/bin/sh\necho ran >> ran\n")
    for command in (*FORESEEN, *LEFT_TO_THE_SANDBOX):
        log.bash(command)
    recover(log, expect=None)
    assert foreseen == set(FORESEEN)
    assert [row for row in compared if row[1] != row[2]] == []
