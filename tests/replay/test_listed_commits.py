"""Commits and merges that no plain `git commit` in the logs made."""

import subprocess

from replaybox.logs.events import Bash, Status
from replaybox.replay.bash.proxies import without_proxies
from replaybox.replay.state.listings import find_listing, fits
from replaybox.shell.syntax import parse
from tests.logbuilder import Log

ROOT = "/home/dev/app"


def bash(command, output=""):
    where = {"time": 0, "ended": 0, "session": "", "log": "", "line": 0}
    return Bash(**where, command=command, output=output, cwd=ROOT)


def test_only_a_listing_that_leaves_nothing_out_gives_the_order():
    shown = "bbbbbbb (HEAD -> main) Two\naaaaaaa One"
    for command in ("git log --oneline -5", "rtk git log -n 2 --oneline | head -3"):
        assert find_listing(bash(command, shown)).ids == ("bbbbbbb", "aaaaaaa")
    for words in ("--all", "-- a.py", "side", "--format='%h %an'", "| grep o", "--reverse"):
        assert find_listing(bash(f"git log --oneline {words}", shown)) is None


def test_a_subject_may_be_cut_or_carry_a_trailer():
    assert fits("Add the ti...", "Add the tides")
    assert fits("Add it Change-Id: I12", "Add it")
    assert not fits("Add it again", "Add it")


def test_a_proxy_is_peeled_and_its_output_is_not_trusted():
    event = without_proxies(bash("rtk git add a && A=1 rtk git commit -m 'rtk git log'", "ok"))
    assert event.command == "git add a && A=1 git commit -m 'rtk git log'"
    assert not event.output_whole
    failed = without_proxies(bash("rtk git commit -m x", "FAILED: git commit"))
    assert failed.status is Status.FAILED
    for command in ("jj git push", "echo git add a", "brew install git", "./run git add a"):
        assert parse(command).parts[0].program != "git"


def test_jujutsu_and_a_wrapper_commit_the_whole_tree(recover):
    log = Log(ROOT)
    log.bash("git init -q")
    log.write("a", "a\n")
    log.bash("jj commit -m Draft -R .")
    log.bash("jj commit -m Nested -R .notes")
    log.write("b", "b\n")
    log.bash("jj describe -r @- -m One")
    log.bash("jj describe -m Two")
    log.write("c", "c\n")
    log.bash("jj new")
    log.write("d", "d\n")
    log.bash('T="Three"\nB=$(cat <<\'E\'\nWhy\nE\n)\nvc push --title "$T" --body "$B"', "pushed")
    log.bash("notify send -m Hello", "pushed")
    result = recover(log)
    assert result.subjects == ["One", "Two", "Three"]
    assert result.git("log", "--format=", "--name-only").split() == ["d", "b", "c", "a"]
    assert result.git("log", "-1", "--format=%b") == "Why"
    assert result.git("status", "--short") == ""


def test_a_run_of_hand_commits_keeps_its_order_and_leaves_later_work_out(original, recover):
    original.bash("git init -q").write("a", "a\n").commit("One")
    original.write("b", "b\n").write("c", "c\n")
    original.hand("git add b; git commit -m Two -m Why; git commit --allow-empty -m Three")
    original.prompt("Go on").bash("git add c && git commit -m Four").bash("git log --oneline")
    result = recover(original)
    assert result.subjects == ["One", "Two", "Three", "Four"]
    assert result.git("log", "--format=", "--name-only").split() == ["c", "b", "a"]
    said = ["no logged call" in row["reason"] for row in result.report["commits"]]
    assert said == [False, True, True, False]


def test_merges_made_elsewhere_keep_the_work(original, recover):
    original.bash("git init -q").write("a", "a\n").commit("One")
    original.bash("git checkout -qb topic").write("b", "b\n").commit("Two")
    merge = "Merge pull request #1 from dev/topic"
    original.hand(f"git checkout -q main; git merge --no-ff topic -m '{merge}' -m Body")
    original.prompt("Next").write("c", "c\n").commit("Three").bash("git log --oneline --graph")
    original.bash("git checkout -qb other").write("d", "d\n").commit("Four")
    original.hand("git checkout -q main; git merge --squash other; git commit -m Unseen")
    original.prompt("Last").write("e", "e\n").bash("git add e && git commit -m Five")
    result = recover(original)
    first_parents = result.git("log", "--first-parent", "--format=%s", "main").split("\n")
    assert first_parents == ["Five", "Three", merge, "One"]
    assert result.git("log", "--merges", "--format=%s") == merge
    assert [(result.folder / name).read_text() for name in "bd"] == ["b\n", "d\n"]
    assert result.flagged == {"d"}
    assert result.report["loss"] is None


def test_a_commit_that_cannot_be_reproduced_is_kept_on_its_branch(original, recover):
    original.bash("git init -q").write("a", "a\n").commit("One").hand("git branch fetched")
    original.write("b", "b\n").bash("git checkout -q fetched && git add b && git commit -m Two")
    result = recover(original)
    assert result.git("log", "--format=%s", "fetched") == "Two\nOne"
    assert result.git("log", "--format=%s", "main") == "One"
    assert result.git("show", "fetched:b") == "b"


def test_a_pull_brings_back_a_squashed_branch_with_other_work(recover):
    log = Log(ROOT)
    log.write("a", "a\n")
    log.bash("git init -q && git add a && git commit -m One", "[main (root-commit) aaaaaaa] One")
    log.bash("git checkout -qb topic")
    log.write("a", "A\n", before="a\n")
    log.bash("git commit -am Two", "[topic bbbbbbb] Two")
    summary = "Updating aaaaaaa..ccccccc\nFast-forward\n a | 2 +-\n z | 1 +\n 2 files changed"
    log.bash("git checkout -q main && git pull", summary)
    log.bash("git log --oneline", "ccccccc Both (#3)\naaaaaaa One")
    result = recover(log)
    assert result.git("log", "--format=%s", "main") == "Both (#3)\nOne"
    assert (result.folder / "a").read_text() == "A\n"
    assert result.report["loss"] is None


def test_a_baseline_under_other_ids_is_not_made_again(recover, tmp_path):
    git = ["git", "-C", tmp_path / "old", "-c", "user.name=Dev", "-c", "user.email=dev@localhost"]
    (tmp_path / "old").mkdir()
    subprocess.run([*git, "init", "-qb", "main"], check=True)
    subprocess.run([*git, "commit", "-q", "--allow-empty", "-m", "Two"], check=True)
    log = Log(ROOT)
    log.bash("touch a")
    log.bash("git log --oneline", "ccccccc Three\nbbbbbbb Two\naaaaaaa One")
    result = recover(log, "--baseline", tmp_path / "old")
    assert result.subjects == ["Two", "Three"]
    assert [row["subject"] for row in result.report["commits"]] == ["Three"]
