"""Short logs in which one doubt, or one guess, could hide another."""

import pytest

from replaybox.replay.files.disposable import is_disposable
from replaybox.replay.loss.words import regrets, removes
from tests.logbuilder import Log

ROOT = "/home/dev/app"


@pytest.mark.parametrize(
    ("written", "shown"),
    [
        ("role = ADMIN", "role = USER"),
        ("# ==== a", "# **** a"),
        ("grant(ROOT, 1)", "grant(USER, 1)"),
    ],
)
def test_a_word_that_may_be_a_redaction_is_not_trusted(recover, written, shown):
    log = Log(ROOT).write("a.py", f"{written}\n").read("a.py", f"{shown}\n")
    log.write("b.py", f"x\n{written}\ny\n").read("b.py", shown, start=2, total=4)
    result = recover(log.read("a.py", f"{shown}\n"))
    assert result.files["a.py"][0] == f"{shown}\n".encode()
    assert result.flagged == {"a.py", "b.py"}


def test_an_unmistakable_redaction_leaves_the_file_alone(recover):
    log = Log(ROOT).write("a.ini", "home = /home/ada/x\n").read("a.ini", "home = /home/USER/x\n")
    result = recover(log)
    assert result.files["a.ini"][0] == b"home = /home/ada/x\n"
    assert not result.flagged


@pytest.mark.parametrize(("name", "options"), [("executable.js", "-lh"), ("CRLF.js", "-l")])
def test_a_listing_does_not_settle_the_text(recover, name, options):
    row = f"-rw-r--r-- 1 dev dev 6 May  4 09:00 {name}"
    log = Log(ROOT).write(name, "a='b'\n").bash(f"prettier --write {name}", f"{name} 9ms")
    assert recover(log.bash(f"ls {options}", f"total 4\n{row}")).flagged == {name}


@pytest.mark.parametrize("use", ["python3 gen.py > out.txt", "cp gen.py out.txt"])
def test_a_doubt_about_the_mode_hides_none_about_the_text(recover, use):
    log = Log(ROOT).read("gen.py", "#!/usr/bin/env python3\nprint( 1 )\n").bash("black gen.py")
    result = recover(log.bash(use))
    assert ["text"] in [doubt["about"] for doubt in result.report["files"]["out.txt"]["doubts"]]


def test_a_doubt_about_the_mode_alone_does_not_pass_to_output(recover):
    log = Log(ROOT).read("gen.py", "#!/usr/bin/env python3\nprint(1)\n")
    assert recover(log.bash("python3 gen.py > out.txt")).flagged == {"gen.py"}


def test_a_read_does_not_settle_a_skipped_chmod(recover):
    log = Log(ROOT).write("run", "echo\n").bash("chmod +x run").read("run", "echo\n")
    assert recover(log, "--no-bash").flagged == {"run"}


@pytest.mark.parametrize("flags", [(), ("--no-bash",)])
def test_a_wrapped_or_unknown_rewriter_is_not_assumed_harmless(recover, flags):
    log = Log(ROOT).write("a.py", "a=1\n").write("b.txt", "b\n")
    log.bash("docker compose run web black .").bash("frob --in-place b.txt")
    log.write("c.txt", "c\n").bash("quux now")
    result = recover(log, *flags)
    assert result.flagged == {"a.py", "b.txt"}
    assert result.report["assumed_harmless"] == [{"program": "quux", "events": [5]}]


def test_a_source_folder_named_like_build_output_is_reported(recover):
    names = ["src/build/compile.py", "lib/target/arm.py", "build/out.py", "a/node_modules/x.js"]
    paths = [f"{ROOT}/{name}" for name in names]
    log = Log(ROOT).write("a.py", "a\n")
    log.call("Glob", {"pattern": "**/*"}, "\n".join(paths), {"filenames": paths})
    assert recover(log).flagged == set(names[:2])


@pytest.mark.parametrize(
    ("name", "files", "expected"),
    [
        ("web/dist/a.js", {"web/package.json": b"{}"}, True),
        ("web/dist/a.js", {".gitignore": b"dist/\n"}, True),
        ("build/make.py", {".gitignore": b"*.pyc\n"}, False),
        ("src/build/a.py", {".gitignore": b"/build\n"}, False),
        ("src/coverage.py", {}, False),
    ],
)
def test_what_counts_as_build_output(name, files, expected):
    assert is_disposable(name, files.get) is expected


@pytest.mark.parametrize("words", ["add a retry for lost connections", "now recover from errors"])
def test_one_word_does_not_outweigh_the_request(recover, words):
    old = "".join(f"line_{number} = {number}\n" for number in range(40))
    log = Log(ROOT).write("src/old.py", old).write("src/net.py", "a\n")
    log.prompt("Remove old.py").bash("rm src/old.py").prompt(words).write("src/net.py", "retry\n")
    result = recover(log)
    assert result.files == {"src/net.py": (b"retry\n", False)}
    assert [point["verdict"] for point in result.report["restore_points"]] == ["meant"]


def test_restore_points_are_listed_under_every_cutoff(recover):
    log = Log(ROOT).write("a.py", "a\nb\n").write("b.py", "c\nd\n").bash("rm *.py")
    log.write("c.py", "later\n")
    (point,) = recover(log, "--cutoff", "none").report["restore_points"]
    assert (point["files"], point["undone"]) == (["a.py", "b.py"], False)


@pytest.mark.parametrize(
    "text",
    [
        "add a retry for lost connections",
        "recover from a panic in the handler",
        "the cache should be wiped on logout",
        "check that the session is gone after expiry",
        "what happened in the last release?",
        "we need to fall back to polling",
        "guard against accidental double clicks",
        "add an oops page",
        "恢复连接时重试",
    ],
)
def test_ordinary_text_is_no_reaction_and_no_request(text):
    assert not regrets(text) and not removes(text)


def test_no_file_stays_verified_across_a_program_that_was_skipped(recover, tmp_path):
    log = Log(ROOT).write("a.txt", "one\n")
    backup = tmp_path / "claude/file-history" / log.session / "0123456789abcdef@v2"
    backup.parent.mkdir(parents=True)
    backup.write_text("one\n")
    tracked = {"a.txt": {"backupFileName": backup.name, "version": 2, "backupTime": log.timestamp}}
    snapshot = {"trackedFileBackups": tracked, "timestamp": log.timestamp}
    log.prompt("Next").records.append(
        {"type": "file-history-snapshot", "messageId": log.leaf, "snapshot": snapshot}
    )
    log.wait(5)
    assert recover(log, "--no-bash").verdicts == {"a.txt": "verified"}
    assert recover(log.bash("./run-tests"), "--no-bash").verdicts == {"a.txt": "replayed"}


@pytest.mark.parametrize(
    ("request_", "reply", "expected"),
    [
        ("Split it up", "Taulukko on poissa, tarvitsen sen heti uudelleen", "accident"),
        ("Split it up", "Thanks!", "meant"),
        ("Cut table.py down to its import", "What does the module still export, then?", "meant"),
    ],
)
def test_a_gutted_file_is_judged_by_what_follows(recover, request_, reply, expected):
    table = "".join(f"row_{number} = {number}\n" for number in range(40))
    log = Log(ROOT).write("table.py", table).prompt(request_).write("table.py", "import x\n")
    result = recover(log.prompt(reply), "--no-bash")
    assert [point["verdict"] for point in result.report["restore_points"]] == [expected]
    assert (result.files["table.py"][0] == table.encode()) is (expected == "accident")
