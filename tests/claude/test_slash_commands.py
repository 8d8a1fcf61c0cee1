"""Each slash command runs the real CLI on what the real client did, before the model has a say."""

import json
import re
import shlex

from tests.claude.harness import PLUGIN
from tests.claude.mock import bash, call, say, text_of

NOTES = "Milk, and the user's own words.\n"
COMMANDS_ONLY = ["--strict-mcp-config", "--settings", '{"disableAllHooks": true}']


def test_each_reaches_the_cli(claude):
    used = set()

    def typed(line, *script, code=0):
        """No tool is allowed, so what runs is allowed by the plugin."""
        used.add(line.split()[0].removeprefix("/").removeprefix("replaybox:"))
        session = claude.run(line, *script, plugin=PLUGIN, allow="", flags=COMMANDS_ONLY)
        assert session.requests, session.events[-1]
        shown = re.search(r"<output>(.*)\[exit code (\d+)\]", text_of(session.requests[0]), re.S)
        assert int(shown[2]) == code, shown[1]
        return shown[1], session

    notes = claude.project / "my notes.txt"
    claude.sh("git init -q; git commit -q --allow-empty -m Start")
    work = claude.run(
        "Write the shopping list",
        call("Write", file_path=str(notes), content=NOTES),
        call("Write", file_path=str(claude.project / "plan.txt"), content="Shop.\n"),
    )
    worked = work.start["session_id"]

    assert "my notes.txt" in typed(f"/replay {worked}")[0]
    assert "Tool calls: 2" in typed("/replaybox:replay-analyze")[0]
    assert "Write the shopping list" in typed("/replay-status")[0]
    plan = claude.root / "plan.json"
    typed(f"/replay-plan --output {plan}")
    assert [entry["subject"] for entry in json.loads(plan.read_text())]
    typed(f"/replay-execute --plan {plan} --apply --yes")
    assert claude.sh("git show 'HEAD:my notes.txt'") == NOTES

    draft = claude.project / "draft.txt"
    claude.run("Start a draft", call("Write", file_path=str(draft), content="Never committed.\n"))
    claude.run("Run the tests", bash("git clean -fd"))
    assert not draft.exists()
    assert NOTES in typed("/replay-recover-file 'my notes.txt'")[0]

    # The agent learns of a failure, and gains no leave to apply what the user has not seen.
    apply = "replaybox undo --yes"
    shown, session = typed("/replay-undo", bash(apply), code=2)
    assert "draft.txt" in shown
    assert session.denied == [{"command": apply}]
    assert not draft.exists()
    typed("/replay-undo --yes")
    assert draft.read_text() == "Never committed.\n"

    others = {path.stem for path in PLUGIN.glob("commands/*.md")} - used
    assert others == {"replay-recover-project"}  # the next test's


def test_recovering_takes_the_deleted_folder_and_not_the_shell_s_new_one(claude):
    project, target = claude.project / "Zoë's $app `(1)`", claude.root / "recovered"
    project.mkdir()
    wipe = f"rm -rf {shlex.quote(str(project))}"
    claude.run(
        ["Write the shopping list", "Check it", f"/replay-recover-project --target {target}"],
        call("Write", file_path=str(project / "notes.txt"), content=NOTES),
        say("Written."),
        bash(wipe),
        bash("ls"),  # refused, and the client moves its shell
        say("The folder is gone."),
        plugin=PLUGIN,
        flags=COMMANDS_ONLY,
        cwd=project,
        answer=lambda given: given["command"] == wipe,
    )
    assert not project.exists()
    assert (target / "notes.txt").read_text() == NOTES
