"""What the real client makes of the guard's question."""

import json
import shlex

from tests.claude.harness import Claude
from tests.claude.mock import bash

EXPIRE = "git reflog expire --expire=now --all"
COMMIT = "echo a > a; git init -q; git add a; git commit -qm a"


def test_a_yes_lets_the_command_run_and_bypassed_permissions_do_not(claude):
    claude.sh(COMMIT)
    claude.replaybox("archive", "install")

    session = claude.run("Tidy up", bash(EXPIRE), bash("rm a"), answer=lambda _: True)

    (question,) = session.questions
    assert "erases reflogs" in question["decision_reason"]
    assert not claude.sh("git reflog") and not (claude.project / "a").exists()

    # Only an ordinary user may bypass permissions, and may be unable to run this Python. So their
    # hook repeats the answer that the guard has just given.
    repeat = f"cat >/dev/null; printf %s {shlex.quote(session.hooks('PreToolUse')[0]['stdout'])}"
    hooks = {"PreToolUse": [{"hooks": [{"type": "command", "command": repeat}]}]}
    with Claude(ordinary_user=True) as other:
        (other.logs / "settings.json").write_text(json.dumps({"hooks": hooks}))
        other.sh(COMMIT)
        flags = ["--permission-mode", "bypassPermissions"]
        assert other.run("Tidy up", bash(EXPIRE), flags=flags).denied == [{"command": EXPIRE}]
        assert other.sh("git reflog")
