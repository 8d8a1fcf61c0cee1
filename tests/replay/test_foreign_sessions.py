"""What another project's session did to this one comes back, and the rest of it stays at home."""

from tests.logbuilder import Log
from tests.plan.test_foreign import OTHER, ROOT, backed_up, private_session


def test_the_store_and_the_page_hold_nothing_of_the_other_project(recover, cli, tmp_path, home):
    claude, page = tmp_path / "claude", tmp_path / "page.html"
    log = private_session().edit(".env", "KEY", "PRIVATE", before="KEY=PRIVATE\n")
    backup = claude / backed_up(log, ".env", "e@v2")
    backup.parent.mkdir(parents=True)
    backup.write_text("KEY=PRIVATE\n")
    log.call("Glob", {"pattern": "*"}, f"{OTHER}/PRIVATE")
    log.bash("ls ../app", "a\nledger.py\nparser.py").prompt("Share the library").write(
        "lib.py", "x = 1\n"
    )
    log.bash("sed -i s/1/2/ lib.py").bash("cp lib.py ../app/").write(f"{ROOT}/b", "b\n")
    log.save(claude)
    own = Log(ROOT).wait(-600).write("a", "a\n").write("ledger.py", "").write("parser.py", "")
    Log("/home/dev/twin").write("ledger.py", "PRIVATE").write("parser.py", "").save(claude)

    result = recover(own, "--strict", "--require-clean")
    assert result.report["files"].keys() == {"a", "b", "lib.py", "ledger.py", "parser.py"}
    assert (tmp_path / "recovered-0/lib.py").read_text() == "x = 2\n"
    assert result.report["notes"] == result.report["advice"] and not result.report["damage"]
    assert "--source-root /home/dev/twin" in result.report["advice"][0]
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert b"Share the library" in stored and b"PRIVATE" not in stored
    cli("report", result.report["id"], "--html", page)
    assert "Share the library" in page.read_text() and "PRIVATE" not in page.read_text()
