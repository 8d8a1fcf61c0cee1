"""An editor's saves, among the logged events."""

import shlex
from datetime import timedelta

import pytest
from click.testing import CliRunner

from replaybox.cli import main
from tests.editors import Editor
from tests.logbuilder import START, Log
from tests.recorder import AUTHOR, ROOT

LONG_AGO = START - timedelta(days=3)
WORK = "".join(f"line {n} of the work\n" for n in range(30))


@pytest.fixture
def save(home):
    def save(source, name, text):
        """By hand, in a `Log` or, for real too, in a `Recorder`."""
        log = getattr(source, "log", source)
        Editor(home).save(f"{ROOT}/{name}", text, log.wait(2).now)
        if log is not source:
            source.hand(f"printf %s {shlex.quote(text)} > {name}")
        log.wait(2)

    return save


def texts(recovered):
    return {name: data.decode() for name, (data, _) in recovered.files.items()}


def run(tmp_path, *words):
    flags = ["--claude-dir", tmp_path / "claude", "--source-root", ROOT]
    done = CliRunner().invoke(main, list(map(str, [*words, *flags])), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def test_a_hand_edit_after_the_last_event_comes_back(home, save, recover, tmp_path):
    log = Log(ROOT).prompt("Start").write("a.txt", "one\n").write("b.txt", "two\n")
    before = log.now.isoformat()
    save(log, "a.txt", "one\r\nby hand")
    save(log, ".env", "KEY=1\n")
    Editor(home).save(f"{ROOT}-other/a.txt", "another project\n", log.now)

    found = recover(log, "--strict")
    assert texts(found) == {"a.txt": "one\r\nby hand", "b.txt": "two\n", ".env": "KEY=1\n"}
    assert found.verdicts["a.txt"] == "verified"
    assert "VS Code" in found.report["files"]["a.txt"]["reason"]
    for flags in (["--no-editor-history"], ["--cutoff", before]):
        without = recover(log, *flags)
        assert texts(without) == {"a.txt": "one\n", "b.txt": "two\n"}
        assert without.report["events"] == found.report["events"]
    file = run(tmp_path, "recover-file", f"{ROOT}/a.txt")
    assert (file.stdout_bytes, "VS Code" in file.stderr) == (b"one\r\nby hand", True)
    assert run(tmp_path, "recover-file", f"{ROOT}/a.txt", "--before", before).stdout == "one\n"


def test_saves_land_in_the_right_commits(original, save, recover):
    original.prompt("Start").bash("git init").write("a.txt", "one\n").commit("First")
    save(original, "a.txt", "two\n")
    save(original, "new.txt", "by hand\n")
    original.prompt("Commit").commit("Second")
    save(original, "a.txt", "three\n")
    original.hand("git commit -qam Third")
    save(original, "a.txt", "four\n")
    original.prompt("Look").bash("git log --oneline")
    found = recover(original)
    assert found.is_exactly(original.truth())
    assert not found.report["halts"]


def test_older_saves_give_way_to_later_work(home, save, recover):
    editor = Editor(home)
    for name in ("spec.md", "read.txt", "made.txt"):
        editor.save(f"{ROOT}/{name}", WORK + name, LONG_AGO)
    log = Log(ROOT).prompt("Start").read("read.txt", "pulled\n").write("made.txt", "new\n")
    save(log, "made.txt", "by hand\n")
    save(log, "gone.txt", "by hand too\n")
    log.prompt("Rewrite made.txt and remove gone.txt").write("made.txt", "later\n")
    editor.save(f"{ROOT}/gone.txt", "while it asked for leave\n", log.now + timedelta(seconds=5))
    log.bash("rm gone.txt", seconds=30)
    found = recover(log)
    assert texts(found) == {
        "spec.md": WORK + "spec.md",
        "read.txt": "pulled\n",
        "made.txt": "later\n",
    }
    assert found.flagged == {"spec.md"}
    assert found.report["loss"] is None


def test_a_stale_buffer_is_a_loss(save, recover, tmp_path):
    log = Log(ROOT).prompt("Start").write("a.txt", WORK).write("b.txt", "two\n")
    log.prompt("More").edit("a.txt", "line 3 of the work\n", "a better line\n", WORK)
    save(log, "a.txt", WORK)
    found = recover(log)
    assert "a better line" in texts(found)["a.txt"]
    assert "VS Code" in found.report["loss"]["reason"]
    assert texts(recover(log, "--cutoff", "none"))["a.txt"] == WORK
    assert "a better line" in run(tmp_path, "recover-file", f"{ROOT}/a.txt").stdout


def test_an_accident_is_undone_with_the_saves_around_it(save, recover, tmp_path):
    log = Log(ROOT).prompt("Start").write("src/a.txt", WORK).write("b.txt", "two\n")
    save(log, "src/a.txt", WORK + "by hand\n")
    log.prompt("Tidy up").bash("rm -rf ./$EMPTY/s*")
    save(log, "b.txt", "two\nafterwards\n")
    wanted = {"src/a.txt": WORK + "by hand\n", "b.txt": "two\nafterwards\n"}
    assert texts(recover(log)) == wanted
    (checkout := tmp_path / "checkout").mkdir()
    (checkout / "b.txt").write_text(wanted["b.txt"])
    run(tmp_path, "undo", "--repo", checkout, "--yes")
    assert (checkout / "src/a.txt").read_text() == wanted["src/a.txt"]


def test_a_resumed_recovery_weighs_each_save_once(save, recover, tmp_path):
    log = Log(ROOT).prompt("Start").write("a.txt", "one\n")
    save(log, "a.txt", "two\n")
    save(log, "a.txt", "three\n")
    log.edit("a.txt", "three", "four", "other\nthree\n")
    save(log, "b.txt", "by hand\n")
    halted = recover(log, "--on-halt", "stop", expect=10)
    assert texts(halted) == {"a.txt": "three\n"}
    words = ["resume", halted.report["id"], "--on-halt", "resume", "--target", tmp_path / "on"]
    assert CliRunner().invoke(main, list(map(str, words))).exit_code == 0
    resumed = {path.name: path.read_text() for path in (tmp_path / "on").iterdir()}
    assert resumed == texts(recover(log)) == {"a.txt": "other\nfour\n", "b.txt": "by hand\n"}


def test_a_baseline_outranks_only_the_saves_before_it(original, save, recover, tmp_path):
    original.prompt("Start").bash("git init").write("a.txt", "one\n").write("b.txt", "one\n")
    original.commit("First")
    for name in ("a.txt", "gone.txt"):
        save(original, name, "outdated\n")
    original.hand("git add -A; git commit -qm Second; echo pulled > a.txt; rm gone.txt")
    original.hand("git commit -qam Third; git bundle create -q /tmp/all.bundle --all")
    original.export(tmp_path / "all.bundle", "/tmp/all.bundle")
    save(original, "b.txt", "not committed\n")
    found = recover(original, "--baseline", tmp_path / "all.bundle", "--author", AUTHOR)
    assert found.is_exactly(original.truth())
