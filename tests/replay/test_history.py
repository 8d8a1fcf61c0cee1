"""Original commit ids, and rebuilt commits where the ids cannot be had."""

import pytest

from tests.recorder import AUTHOR


def verdicts(result):
    return [commit["verdict"] for commit in result.report["commits"]]


def short_head(original):
    return original.hand("git rev-parse --short HEAD").strip()


@pytest.mark.parametrize("zone", ["-0930", "+0545", "+1300"])
def test_the_zone_is_worked_out(record, recover, zone):
    original = record(zone=zone).bash("git init -q").write("a", "a\n").commit("One")
    assert recover(original).is_exactly(original.truth())


def test_quiet_commits_are_proven_by_a_descendant(original, recover):
    original.bash("git init -q")
    for name in "abc":
        original.write(name, f"{name}\n").bash(
            f"git add -A; git commit -qm {name}; git tag -am t {name}"
        )
    original.bash("git revert --no-edit HEAD >/dev/null && git rev-parse HEAD > VERSION")
    original.write("d", "d\n").bash("git add d && git commit -m d")
    result = recover(original)
    assert result.is_exactly(original.truth())
    assert verdicts(result) == ["proven"] * 5
    assert result.git("fsck", "--no-dangling") == ""


def test_a_commit_late_or_early_in_a_long_call(original, recover):
    original.bash("git init -q").write("a", "a\n").commit("One").write("b", "b\n")
    original.bash("git add -A && git commit -m Two", seconds=300)
    assert recover(original).is_exactly(original.truth())


def test_the_identity_is_taken_from_the_logs(original, cli, tmp_path):
    original.bash("git init -q").write("a", "a\n").commit("One").bash("git log")
    flags = [flag for flag in original.flags() if flag not in ("--author", AUTHOR)]
    done = cli("recover", *flags, "--target", "out")
    assert "1 with their original ids" in done.stdout


def test_a_hand_edit_seen_later_goes_into_the_commit_that_held_it(original, recover):
    original.bash("git init -q").write("a", "a\n").write("b", "b\n").commit("One")
    original.hand("echo A > a; echo new > c")
    original.commit("By hand")
    original.hand("echo B > b")
    original.read("b").read("a").read("c").commit("Later")
    assert recover(original).is_exactly(original.truth())


def test_a_commit_made_in_another_terminal_is_found_in_git_log(original, recover):
    original.prompt("Start").bash("git init -q").write("a", "a\n").commit("One")
    original.write("b", "b\n").hand("git add -A && git commit -m 'Mine'")
    original.prompt("Go on").write("c", "c\n").commit("Three").bash("git log --oneline")
    assert recover(original).is_exactly(original.truth())


def test_rebuilt_commits_keep_message_order_time_and_files(original, recover):
    original.bash("git init -q").write("a", "a\n").hand("head -c 99 /dev/urandom > logo.png")
    original.commit("One")
    first = short_head(original)
    original.write("b", "b\n").bash("git add b logo.png ghost || git add b && git commit -m Two")
    original.write("c", "c\n").bash("git add c logo.png && git commit -m Three")
    original.bash(f"git branch old {first} && git revert --no-edit {short_head(original)}")
    result = recover(original)
    assert result.subjects == ["One", "Two", "Three", 'Revert "Three"']
    assert verdicts(result) == ["rebuilt"] * 4
    assert result.report["commits"][0]["logged_id"] == first
    assert result.git("log", "--format=%s", "old") == "One"
    assert result.flagged == {"logo.png"}
    times = zip(
        result.git("log", "--format=%ct").split(),
        original.hand("git log --format=%ct").split(),
        strict=True,
    )
    assert all(abs(int(ours) - int(theirs)) <= 1 for ours, theirs in times)
    assert any("git add c" in halt["reason"] for halt in result.report["halts"])


def test_a_full_parent_id_lets_a_tree_be_proven(original, recover):
    original.tool("black", "true").bash("git init -q").write("a.py", "a\n")
    original.bash("git add -A").tool("git", '/usr/bin/git "$@" $([ "$3" = One ] && echo -s)').bash(
        "git commit -m One"
    )
    original.bash("git log").bash("black .")
    original.write("b.py", "b\n").bash("black .").commit("Two")
    result = recover(original)
    assert verdicts(result) == ["rebuilt", "rebuilt"]
    assert result.verdicts == {"a.py": "verified", "b.py": "verified"}


def test_a_repository_older_than_the_logs_gets_a_stand_in_base(original, recover):
    original.hand(
        "git init -q -b trunk; seq 9 > a; seq 5 > b; echo c > c; echo d > d;"
        "git add .; git commit -m old"
    )
    original.edit("a", "1\n", "one\n").commit("Edit a")
    original.edit("b", "2\n", "two\n").bash("git mv c e && git rm -q d && git commit -am 'Edit b'")
    result = recover(original)
    assert result.subjects[1:] == ["Edit a", "Edit b"]
    assert result.git("branch", "--show-current") == "trunk"
    assert result.git("show", "--numstat", "--format=", "HEAD") == "1\t1\tb"
    assert result.git("status", "--short") == ""
    assert result.flagged == {"e"}
    assert result.is_honest_about(original.truth())


def test_a_worktree_that_the_client_made(record, recover):
    original = record().bash("git init -q").write("a", "a\n").commit("One")
    tree = f"{original.root}/.claude/worktrees/fix"
    original.hand(f"git worktree add -q -b worktree-fix {tree}")
    original.new_session(tree).edit(f"{tree}/a", "a", "A").bash("git commit -am Fix")
    original.new_session().bash(f"git merge -q worktree-fix && git worktree remove {tree}")
    assert recover(original).is_exactly(original.truth())


def test_a_sibling_worktree(original, recover):
    original.bash("git init -q").write("a", "a\n").commit("One")
    original.bash("git worktree add -q -b side ../app-side")
    original.new_session("/home/dev/app-side").write("/home/dev/app-side/b", "b\n")
    original.bash("git add -A && git commit -m Side")
    original.new_session().bash("git merge --no-ff -m Merge side").bash("git log --oneline")
    assert recover(original).is_exactly(original.truth())


def test_a_branch_made_in_another_terminal(original, recover):
    original.bash("git init -q").write("a", "a\n").commit("One").hand("git checkout -qb topic")
    original.write("b", "b\n").commit("Two")
    assert recover(original).is_exactly(original.truth())


def test_hooks_come_back_disabled(original, recover):
    original.bash("git init -q && git config core.pager 'less -R'")
    original.bash("echo '#!/bin/sh' > .git/hooks/pre-commit && chmod +x .git/hooks/pre-commit")
    result = recover(original)
    assert not (result.folder / ".git/hooks/pre-commit").exists()
    assert len(result.report["disabled"]) == 2


def test_a_file_that_a_global_rule_ignored_stays_out_of_the_commit(original, recover):
    original.hand("mkdir -p ~/.config/git; echo '*.local' > ~/.config/git/ignore")
    original.bash("git init -q").write("a", "a\n").write("b.local", "b\n").commit("One")
    assert recover(original).is_exactly(original.truth())


def test_a_pull_that_brings_back_the_users_own_branch(original, recover):
    original.hand("git init -q --bare /tmp/origin.git")
    original.bash("git init -q && git remote add origin /tmp/origin.git")
    original.write("a", "a\n").commit("One").bash("git push -qu origin main")
    original.bash("git checkout -qb topic").write("a", "A\n").commit("Two")
    original.hand("git push -q /tmp/origin.git topic:main")
    original.bash("git checkout -q main && git pull")
    assert recover(original).is_exactly(original.truth())


@pytest.mark.parametrize("command", ["git pull", "git fetch && git reset --hard origin/main"])
def test_other_peoples_commits_make_their_files_doubtful(original, recover, command):
    original.hand("git init -q --bare /tmp/origin.git")
    original.bash("git init -q && git remote add origin /tmp/origin.git")
    original.write("a", "a\n").write("b", "b\n").commit("One").bash("git push -qu origin main")
    original.hand(
        "git clone -q /tmp/origin.git o; cd o; echo x > a; git commit -am X; git push", "/tmp"
    )
    result = recover(original.bash(command))
    assert result.is_honest_about(original.truth())
    assert ("b" in result.flagged) == ("reset" in command)


def test_autocrlf_is_inferred_from_its_warning(original, recover):
    original.hand("git config --global core.autocrlf true")
    original.bash("git init -q").write("a", "a\n").write("b", "b\r\n").commit("One")
    original.bash("rm a && git checkout a")
    assert recover(original).is_exactly(original.truth())
