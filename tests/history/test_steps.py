import json
import os
import subprocess
from pathlib import Path

import pytest

from replaybox.client import BadInputError, Client
from replaybox.logs.discover import find_session
from tests.logbuilder import Log

CASES = sorted((Path(__file__).parents[1] / "corpus/recorded").iterdir())
ROOT = "/home/dev/app"


def files_in(folder):
    return {
        str(path.relative_to(folder)): (
            path.lstat().st_mode & 0o170100,
            os.readlink(path).encode() if path.is_symlink() else path.read_bytes(),
        )
        for path in folder.rglob("*")
        if ".git" not in path.parts and (path.is_symlink() or path.is_file())
    }


def apply(folder, patch):
    folder.mkdir(exist_ok=True)
    done = subprocess.run(["git", "apply"], cwd=folder, input=patch, capture_output=True)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_the_steps_add_up_to_the_recovered_tree(case, tmp_path):
    root = json.loads((case / "truth.json").read_text())["source_root"]
    with Client() as client:
        job = client.wait(client.start(source_roots=[root], claude_dir=case / "claude").id).id
        client.download(job, target=tmp_path / "recovered")
        recovered = files_in(tmp_path / "recovered")
        steps = client.steps(job)[: client.report(job)["events"]["end"]]
        for step in steps:
            if step.changed_files:
                apply(tmp_path / "stepped", client.diff(job, step.number).patch)
        last = steps[-1].number
        apply(tmp_path / "combined", client.diff(job, 0, last).patch)
        assert recovered
        assert files_in(tmp_path / "stepped") == files_in(tmp_path / "combined") == recovered
        for name, (_, content) in recovered.items():
            assert client.read_file(job, name, step=last).content == content


def test_stepping_through_one_of_two_interleaved_sessions(cli, tmp_path, home):
    mine = Log(ROOT, session="aaaa-1").write("a.txt", "one\n").wait(100)
    mine.bash("sed -i s/one/two/ a.txt; printf '\\033[2Jdone'", "\x1b[2Jdone").save(
        home / ".claude"
    )
    other = Log(ROOT, session="bbbb-2").wait(50).write("b.txt", "b\n")
    other.save(home / ".claude")

    listed = json.loads(cli("replay", "latest", "--json").stdout)
    assert (listed["session"], listed["root"]) == ("aaaa-1", ROOT)
    assert [(s["number"], s["tool"]) for s in listed["steps"]] == [(0, "Write"), (2, "Bash")]
    shown = cli("replay", "AAAA", "--step", 2).stdout
    assert "  > sed -i" in shown
    assert "  | done" in shown
    assert "-one\n+two\n" in shown
    assert shown.endswith("Files touched so far: 1\n  a.txt\n")
    combined = cli("replay", "aaaa", "--to", 2)
    assert "other sessions: bbbb-2" in combined.stderr
    apply(tmp_path / "tree", combined.stdout.encode())
    assert (tmp_path / "tree/a.txt").read_text() == "two\n"
    assert cli("replay", "aaaa", "--step", 0, "--file", "a.txt").stdout == "one\n"
    assert "from 0 to 2" in cli("replay", "aaaa", "--step", 3, expect=2).stderr


def test_a_session_is_found_by_prefix_and_leads_to_its_whole_project(tmp_path):
    Log(ROOT, session="abcd-1").write("README.md", "a\n").save(tmp_path)
    Log(f"{ROOT}/src", session="abcd-2").wait(9).write("b", "b\n").save(tmp_path)
    Log("/home/dev", session="cafe-3").wait(5).write("web/package.json", "{}").save(tmp_path)
    Log(ROOT, session="idle-4").wait(99).prompt("hello").save(tmp_path)

    assert find_session("latest", tmp_path, []) == ("abcd-2", ROOT)
    assert find_session(" cafe ", tmp_path, []) == ("cafe-3", "/home/dev/web")
    assert find_session("latest", tmp_path, [], ["/home/dev/web"])[0] == "cafe-3"
    for typed, words in {"abc": "too short", "abcd": "More than one", "ffff": "No session"}.items():
        with pytest.raises(BadInputError, match=words):
            find_session(typed, tmp_path, [])
