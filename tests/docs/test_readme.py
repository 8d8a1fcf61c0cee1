"""The README's commands, run as written by someone whose logs hold a lost project."""

import json
import re
import shlex
import shutil
from pathlib import Path

from dulwich.objects import Blob
from dulwich.repo import Repo

CHECKOUT = Path(__file__).parents[2]
CASE = CHECKOUT / "tests/corpus/recorded/disaster-rm"


def test_the_readmes_commands_bring_a_project_back(cli, home, tmp_path):
    shutil.copytree(CASE / "claude", home / ".claude")
    truth = json.loads((CASE / "truth.json").read_text())
    script = "".join(re.findall(r"```sh\n(.*?)```", (CHECKOUT / "README.md").read_text(), re.S))

    printed = {}
    for line in re.findall(r"^replaybox (.*)", script, re.M):
        words = [re.sub(r"^~(?=/)", str(home), word) for word in shlex.split(line, comments=True)]
        printed[words[0]] = cli(*words).stdout

    assert truth["source_root"] in printed["projects"]
    assert "rm -rf /home/dev/projects/ledger/ build" in printed["sessions"]
    assert "SessionStart" in json.loads((home / ".claude/settings.json").read_text())["hooks"]
    assert json.loads((tmp_path / "report.json").read_text())["loss"]
    target = home / "ledger-recovered"
    for name, want in truth["files"].items():
        assert Blob.from_string((target / name).read_bytes()).id.decode() == want["blob"], name
    with Repo(target) as repository:
        assert repository.head().decode() == truth["refs"]["refs/heads/main"]
