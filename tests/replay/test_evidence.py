"""Checking and healing, and the verdicts that follow."""

import pytest

from tests.logbuilder import Log
from tests.recorder import ROOT

LONG = "".join(f"line {number}\n" for number in range(1, 61))


@pytest.fixture
def project(original):
    return original.bash("git init -q").write("a.txt", LONG).write("b.txt", "b\n").commit("Start")


@pytest.mark.parametrize(
    "look",
    [
        lambda p: p.read("a.txt"),
        lambda p: p.read("a.txt", 1, 40).read("a.txt", 35),
        lambda p: p.edit("a.txt", "line 2\n", "two\n"),
        lambda p: p.bash("cat a.txt"),
        lambda p: p.bash("cat b.txt; echo ---; cat a.txt"),
        lambda p: p.bash("git diff"),
        lambda p: p.bash("git status --short && git diff HEAD -- a.txt"),
        lambda p: p.commit("By hand").bash("git show"),
    ],
)
def test_a_hand_edit_is_healed_from(project, recover, look):
    project.hand("sed -i 's/line 30/thirty/' a.txt")
    look(project)
    assert recover(project).is_exactly(project.truth())


@pytest.mark.parametrize(
    "look",
    [
        lambda p: p.read("a.txt", 25, 10),
        lambda p: p.edit("a.txt", "line 31\n", "x\n", keep_original=False),
        lambda p: p.edit("a.txt", "thirty", "x", keep_original=False),
        lambda p: p.bash("git status"),
        lambda p: p.bash("git status -s"),
        lambda p: p.bash("ls -l"),
        lambda p: p.bash("head -n 40 a.txt"),
        lambda p: p.commit("By hand"),
    ],
)
def test_a_hand_edit_that_cannot_be_healed_is_flagged(project, recover, look):
    project.hand("sed -i 's/line 30/thirty/' a.txt")
    look(project)
    result = recover(project)
    assert "a.txt" in result.flagged
    assert result.files["a.txt"][0].count(b"\n") == 60


def test_a_listing_shows_files_made_removed_and_made_executable_by_hand(project, recover):
    project.hand("rm b.txt; echo new > c.txt; chmod +x a.txt")
    result = recover(project.bash("ls -la"))
    assert result.flagged == {"c.txt"}
    assert result.is_honest_about(project.truth())


def test_a_missing_file_keeps_its_fragments_through_edits_and_moves(original, recover):
    original.hand(f"printf '{LONG}' > old.txt")
    original.read("old.txt", 10, 3).edit("old.txt", "line 11", "eleven", keep_original=False)
    original.bash("mkdir lib && mv old.txt lib/new.txt && echo moved > log")
    result = recover(original)
    assert result.verdicts == {"lib/new.txt": "missing", "log": "replayed"}
    fragments = result.report["files"]["lib/new.txt"]["fragments"]
    assert [fragment["text"] for fragment in fragments] == ["line 10\neleven\nline 12"]


@pytest.mark.parametrize(
    "command",
    [
        "cp unseen copy",
        "sed -i s/1/2/ unseen a",
        "cat unseen a > joined",
        "echo more >> unseen",
        "rm unseen && echo after > a",
        "cd lib && echo new > new",
    ],
)
def test_a_command_on_a_file_that_the_logs_never_show(original, recover, command):
    original.hand("mkdir lib; echo 1 > unseen; echo 1 > a")
    result = recover(original.read("a").bash(command))
    assert (
        result.is_honest_about(original.truth())
        if "cd" not in command
        else "lib/new" in result.files
    )
    assert "a" not in result.flagged


def test_what_is_made_from_a_doubtful_file_is_doubtful(original, recover):
    original.tool("black", "echo 'a = 1' > a.py").write("a.py", "a=1\n").bash("black a.py")
    original.bash("cp a.py b.txt").bash("sort a.py > c.txt").bash("echo d > d.txt").read("a.py")
    assert recover(original).flagged == {"b.txt", "c.txt"}


def test_a_call_without_a_result_stays_doubtful_unless_something_settles_it(recover):
    log = Log(ROOT).write("a", "a\n").write("b", "b\n").bash("echo more >> a", result=False)
    assert recover(log).flagged == {"a"}
    result = recover(log.bash("wc -l a", "1 a"))
    assert (result.files["a"][0], result.flagged) == (b"a\n", set())


def test_a_notice_that_was_cut_short_does_not_pass_for_the_whole_change(recover):
    snippet = "1\tline 1\n2\tline 2\n\n... [40 lines truncated] ..."
    notice = {"type": "edited_text_file", "filename": f"{ROOT}/a", "snippet": snippet}
    result = recover(Log(ROOT).write("a", LONG).record("attachment", attachment=notice))
    assert (result.files["a"][0], result.flagged) == (LONG.encode(), {"a"})


def test_a_redacted_copy_does_not_overwrite_a_good_file(recover):
    log = Log(ROOT).write("a", "home = /home/ada\nport = 1\n")
    log.edit("a", "port = 1", "port = 2", before="home = /home/USER\nport = 1\n")
    assert recover(log).files["a"][0] == b"home = /home/ada\nport = 2\n"


def test_strict_stops_at_a_contradiction_and_strict_reads_only_when_it_cannot_heal(recover):
    log = Log(ROOT).write("a", LONG).read("a", LONG + "more\n").read("a", "other", 5, 62)
    strict = recover(log, "--strict", expect=10)
    assert (strict.report["halt"]["event"], strict.files["a"][0]) == (1, LONG.encode())
    assert strict.flagged == {"a"}
    assert recover(log, "--strict-reads", expect=10).report["halt"]["event"] == 2
    assert recover(log, "--require-clean", expect=11).flagged == {"a"}


def test_a_session_started_in_the_parent_folder(record, recover):
    original = record(start_dir="/home/dev").write("a", "a\n").write("/home/dev/other/b", "b\n")
    original.bash("cd app && git init -q && git add -A && git commit -m One")
    original.bash("cp other/b app/copied")
    assert recover(original).is_exactly(original.truth())


@pytest.mark.parametrize("logged", [True, False])
def test_a_project_that_moved(record, recover, logged):
    original = record().bash("git init -q").write("a", "a\n").commit("One")
    (original.bash if logged else original.hand)("mv /home/dev/app /home/dev/new", cwd="/home/dev")
    original.root = "/home/dev/new"
    original.new_session().bash("echo b >> a").commit("Two")
    assert recover(original, "--source-root", ROOT).is_exactly(original.truth())


def test_a_line_of_twelve_megabytes(recover):
    text = "0123456789 é\n" * 900_000
    result = recover(Log(ROOT).write("big", text).bash("wc -l < big > count"))
    assert result.files == {"big": (text.encode(), False), "count": (b"900000\n", False)}


def test_a_copy_of_a_file_that_changed_unseen_is_flagged(original, recover):
    original.write("a", "a\n").hand("echo more >> a")
    assert recover(original.bash("cp a b").read("a")).flagged == {"b"}


def test_a_command_that_timed_out_stops_where_it_did(recover):
    log = Log(ROOT, version="1.0.128")
    log.bash("touch a; sleep 300; touch b", "Command timed out after 2m 0.0s", 1, seconds=120)
    assert recover(log).files.keys() == {"a"}


def test_a_session_that_makes_the_projects_folder(record, recover):
    original = record(start_dir="/home/dev")
    original.hand("rmdir app", cwd="/home/dev")
    original.bash("mkdir app && cd app && echo a > a")
    assert recover(original, "--strict").is_exactly(original.truth())


def test_a_project_that_was_moved_to_the_given_root(record, recover):
    original = record(root="/home/dev/old").bash("git init -q").write("a", "a\n")
    original.bash("git add a && git commit -qm One").bash("mv old app", cwd="/home/dev")
    original.root = ROOT
    original.new_session().bash("echo b >> a").commit("Two")
    assert recover(original).is_exactly(original.truth())
