import json
import os
import subprocess
from pathlib import Path

import pytest

from replaybox import hooks
from replaybox.hooks.guard import before
from replaybox.hooks.harm import Harm
from replaybox.recorder import snapshots

SCRIPT = Path(hooks.__file__).with_name("hook.sh")
BIG = 1 << 30  # sparse, and past every cap


def sh(line, cwd):
    who = "git -c user.name=Dev -c user.email=dev@example.org"
    subprocess.run(["sh", "-ec", line.replace("GIT", who)], cwd=cwd, check=True)


@pytest.fixture
def project(home):
    (root := home / "app").mkdir()
    files = {
        ".gitignore": "data/\nnode_modules/\n.env\n",
        ".env": "KEY=1",
        "src/a.py": "a",
        "Makefile": "clean:\n\trm -rf data\ntidy:\n\trm -f src/a.py\n",
        "package.json": '{"scripts": {"ship": "git push -f"}}',
        "wipe.sh": '#!/bin/sh\nset -e\ncd "$(dirname "$0")"\nD=data\nrm -rf "$D"/*\n',
        "data/db.bin": "",
        "node_modules/x/big.node": "",
        "../notes/todo.txt": "mine",
    }
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name in ("data/db.bin", "node_modules/x/big.node"):
        os.truncate(root / name, BIG)
    sh(
        "git init -qb main; git add .; GIT commit -qm First; GIT commit -qm Theirs --allow-empty;"
        "git update-ref refs/remotes/origin/main HEAD; GIT commit -q --amend --allow-empty -m Ours;"
        "GIT commit -qm Dropped --allow-empty; git reset -q HEAD~; git config alias.pf 'push -f'",
        root,
    )
    return root


def question(command, project, home):
    return before(home / "store", command, str(project), [str(project)], "call", guard=True)


ASKED = {
    "git filter-repo --path src": "Ours",
    "cd src && sudo env A=1 sh -c 'git filter-branch --all'": "rewrites",
    "uvx git-filter-repo --force": "rewrites",
    "git reflog expire --expire=now --all && git gc --prune=now": "Dropped",
    "git push --force-with-lease": "Theirs",
    "git -C . push origin +main": "Theirs",
    "git pf origin main": "Theirs",
    "npm run ship": "forced push",
    "eval 'git push -f'": "forced push",
    "bash <<EOF\ngit push -uf origin main\nEOF": "forced push",
    "echo 'git push -f' | sh": "forced push",
    "rm -rf data": "data/db.bin",
    "rm -rf {src,da*}": "data/db.bin",
    'rm -rf "$PWD"': "data/db.bin",
    "for d in src data; do rm -r $d; done": "data/db.bin",
    "rm -r $(cat list)": "data/db.bin",
    "git clean -fdx": "data/db.bin",
    "make clean": "data/db.bin",
    "./wipe.sh": "data/db.bin",
    ": > data/db.bin": "data/db.bin",
    "mv src/a.py data/db.bin": "data/db.bin",
    "find . -name '*.bin' -delete": "data/db.bin",
    "find data -type f | xargs rm": "data/db.bin",
    "mv data old && rm -rf old": "data/db.bin",
    """bash -c 'export A="x" D=data; rm -r $D'""": "data/db.bin",
    "cd src; ../wipe.sh": "data/db.bin",
    "python3 -c \"import shutil; shutil.rmtree('data')\"": "data/db.bin",
    "rm -rf ~/notes": "todo.txt",
    "cd ~ && rm notes/$NOT_SET/*": "todo.txt",
}
SILENT = [
    "rm -rf src .env .git",
    "rm -rf node_modules missing",
    "make tidy",
    "mv data kept",
    'clear() { rm -f "$1"/*; }',
    "git clean -fd; git reset --hard; git clean -nx",
    "git push origin main; git push -nf; git filter-repo --analyze; git reflog",
    "echo 'git push -f; rm -rf data' > note.txt",
    "echo more >> data/db.bin",
    "find . -name '*.pyc' -delete",
    "find . -name '*.orig' | xargs rm -rf",
    't=$(mktemp -d); rm -rf "$t"',
    "python3 build.py",
    "if (((",
]


def test_the_guard_asks_only_about_rewrites_and_what_it_could_not_save(project, home):
    for command, named in ASKED.items():
        assert named in (asked := question(command, project, home)), command
        assert "node_modules" not in asked
    for command in SILENT:
        assert question(command, project, home) == "", command


def test_a_snapshot_comes_first_also_of_another_repository(project, home):
    assert question("cat src/a.py | uniq -c", project, home) == ""
    assert not snapshots.projects(home / "store")
    sh("git init -q", home / "notes")
    assert question("rm -rf ../notes", project, home) == ""
    assert len(snapshots.projects(home / "store")) == 2


def test_a_tracked_file_that_was_left_out_counts_once_it_has_changed(project, home):
    snapshots.exclude(home / "store", project / "src")
    assert question("git reset --hard", project, home) == ""
    (project / "src/a.py").write_text("by hand")
    assert "src/a.py (you excluded it)" in question("git checkout -- .", project, home)


def test_a_snapshot_that_is_late_counts_as_none(project, home, monkeypatch):
    monkeypatch.setattr("replaybox.hooks.guard._SAVING", 0)
    assert "src/a.py" in question("rm -r src", project, home)


def test_with_no_snapshot_only_destruction_is_asked_about(project, home):
    (home / "store").write_text("in the way")
    assert "src/a.py" in question("rm -r src", project, home)
    assert question("python3 build.py > new.txt", project, home) == ""
    assert "todo.txt" in question("rm -r notes", home, home)


ORDINARY = [
    "git status && pytest -q 2>&1 | tail -20",
    "git add -A; git commit -m \"$(cat <<'EOF'\nrm what's > old\nEOF\n)\"",
    'grep -rn "a\\|b; rm" . 2>/dev/null',
    "sed -n 1,5p é.py",
]
DOUBTFUL = [
    "ls > a",
    "ls\nrm a",
    "ls & rm a",
    'echo "$(rm a)"',
    "echo `rm a`",
    'find . "-delete"',
    "ls # don't\nrm x # don't",
    'echo "a\\"" ; rm x; echo "\\""',
    "echo \\' ; rm x; echo \\'",
    "sed -n 1p -i a",
    "sort -o a b",
    "git diff --output=a",
    "./ls",
    "make",
]


@pytest.mark.parametrize("separators", [(",", ":"), (", ", ": ")])
def test_only_ordinary_calls_pass_without_python(separators):
    for command in [*ORDINARY, *DOUBTFUL, *ASKED]:
        event = {"tool_input": {"description": '"command":"ls"', "command": command}}
        done = subprocess.run(
            ["sh", SCRIPT, "PreToolUse", "echo"],
            input=json.dumps(event, separators=separators).encode(),
            capture_output=True,
            check=True,
        )
        assert (done.stdout == b"") == (command in ORDINARY), command


def test_scripts_that_call_themselves_and_huge_expansions_end(tmp_path):
    (tmp_path / "loop.sh").write_text("sh loop.sh; A=$A$A; rm " + "{a,b}" * 40)
    assert Harm("sh loop.sh", str(tmp_path)).changes
