"""The summary of a real recovery, and the commands that end it."""

import json
import subprocess

from tests.logbuilder import Log


def test_the_overview_is_printed_and_its_commands_work_when_pasted(cli, tmp_path):
    log = Log("/home/dev/app").write("a.txt", "one\n").bash("m4 in.m4 > out.txt")
    log.read("old.txt", "a middle line", start=5, total=20).save(tmp_path / "claude")
    survivor = tmp_path / "it's left"
    survivor.mkdir()
    (survivor / "in.m4").write_text("eval(6*7)\n")
    flags = ["--claude-dir", "claude", "--source-root", "/home/dev/app", "--baseline", survivor]
    lines = cli("recover", *flags, "--target", "out", "--report", "r.json").stdout.splitlines()

    report = json.loads((tmp_path / "r.json").read_text())
    assert [report["files"][name]["rank"] for name in ("old.txt", "out.txt")] == [1, 2]
    assert report["files"]["out.txt"]["doubts"][0]["program"] == "m4"
    assert "  1 missing   never whole in the logs: old.txt" in lines
    assert "  1 missing   m4 could not run: out.txt" in lines

    page, restore = (line for line in lines if f" {report['id']} --" in line)
    subprocess.run(f"{page} && {restore} --yes", shell=True, check=True, cwd="/")
    assert (tmp_path / f"replaybox-{report['id']}.html").exists()
    assert (survivor / "a.txt").read_text() == "one\n"
