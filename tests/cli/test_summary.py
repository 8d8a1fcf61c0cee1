import shlex
from dataclasses import replace

import pytest

from replaybox.cli._pasting import Rerun
from replaybox.cli._server import Server
from replaybox.cli._summary import summary
from replaybox.cli._terminal import say

LOSS = {"event": 240, "time": "2026-05-29T13:20:00Z", "reason": "rm -rf src", "later_events": 12}
RERUN = Rerun(server=Server("host:7411", None, None, insecure=False), roots=["/app"], flags=[])


def report(**fields):
    return {"id": "abc", "status": "complete", "root": "/app", "files": {}, "commits": []} | fields


def test_counts_then_the_loss_then_what_to_do():
    files = {f"f{n}": {"verdict": "doubtful", "reason": "formatted"} for n in range(7)}
    files |= {"ok": {"verdict": "verified"}, "gone": {"verdict": "missing", "reason": "binary"}}
    steps = [{"command": "npm install", "reason": "needs the network"}]
    whole = report(files=files, loss=LOSS, loss_candidates=[LOSS], next_steps=steps)
    text = "\n".join(summary(whole, RERUN, ["/out"]))
    order = [
        "Recovered /app in /out",
        "1 verified, 7 doubtful, 1 missing",
        "event 240",
        "12 later events",
        "--cutoff none",
        "gone (missing): binary",
        "and 3 more",
        "npm install",
    ]
    assert sorted(order, key=text.index) == order
    assert text.count("event 240") == 1


def test_text_from_logs_stays_text(capsys):
    name = "[/x]\x1b]0;title\x07\x9b2J\r\nfake\u202e\udcff"
    say(*summary(report(files={name: {"verdict": "doubtful", "reason": "why"}}), RERUN))
    assert "  [/x]]0;title2J fake\ufffd (doubtful): why\n" in capsys.readouterr().out


def commands(lines):
    """The words after `recover` in each command."""
    found = [shlex.split(line) for line in lines if " --cutoff " in line]
    return [words[words.index("recover") + 1 :] for words in found]


def test_the_loss_and_every_candidate_get_a_whole_command_with_a_new_target(tmp_path):
    others = [LOSS | {"event": n, "time": f"2026-05-28T10:00:0{n}.250Z"} for n in range(7)]
    roots, flags = ["/it's $HOME; an app", "/old"], ["--author", "A B <a@example.com>"]
    rerun = replace(RERUN, roots=roots, flags=flags, place=tmp_path / "my out.tar.gz")
    (tmp_path / "my out-before-240").mkdir()
    lines = list(summary(report(loss=LOSS, loss_candidates=others), rerun))
    wanted = [(LOSS["time"], "before-240-2"), ("none", "everything")]
    wanted += [(point["time"], f"before-{point['event']}") for point in others]
    same = ["--source-root", roots[0], "--source-root", roots[1], *flags]
    assert commands(lines) == [
        [*same, "--cutoff", time, "--target", f"{tmp_path}/my out-{end}", "--server", "host:7411"]
        for time, end in wanted
    ]
    assert "other flags" not in "".join(lines)


def test_a_command_says_so_when_the_first_flags_are_unknown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = list(summary(report(loss_candidates=[LOSS]), replace(RERUN, flags=None)))
    assert [words[5] for words in commands(lines)] == [f"{tmp_path}/app-before-240"]
    assert "Add any other flags" in lines[-1]


@pytest.mark.parametrize(
    ("count", "named"),
    [(0, []), (2, ["f0, f1"]), (5, ["f0, f1, f2, f3, f4"]), (8, ["f0, f1, f2, f3, f4 and 3 more"])],
)
def test_the_loss_names_the_files_whose_later_work_is_left_out(count, named):
    loss = LOSS | {"later_files": [f"f{n}" for n in range(count)]}
    lines = summary(report(loss=loss), RERUN)
    assert [line.partition(": ")[2] for line in lines if "is left out" in line] == named


def test_restore_points_with_no_line_of_their_own_are_counted():
    points = [LOSS | {"verdict": "accident"}, LOSS | {"event": 3, "verdict": "meant"}]
    with_loss = summary(report(loss=LOSS, restore_points=points), RERUN)
    assert "The report lists 1 more restore point." in with_loss
    assert "The report lists 2 restore points." in summary(report(restore_points=points), RERUN)


def test_programs_assumed_harmless_take_one_line():
    assumed = [{"program": "kubectl", "events": [3, 9]}, {"program": "mytool", "events": [4]}]
    before, after = (list(summary(r, RERUN)) for r in (report(), report(assumed_harmless=assumed)))
    assert after == [*before, "", "Skipped, and only assumed to write nothing: kubectl, mytool"]
