import re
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
        "1 missing   binary: gone",
        "7 doubtful  formatted: f0, f1",
        "`npm install`",
        "report abc --html",
    ]
    assert sorted(order, key=text.index) == order
    assert text.count("event 240") == 1


def test_text_from_logs_stays_text(capsys):
    name = "[/x]\x1b]0;title\x07\x9b2J\r\nfake\u202e\udcff"
    say(*summary(report(files={name: {"verdict": "doubtful", "reason": "why"}}), RERUN))
    assert "  why: [/x]]0;title2J fake\ufffd\n" in capsys.readouterr().out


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
    assert "Add any other flags" in "".join(lines)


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


CLEAN = {"ok": {"verdict": "verified"}}


def group(files, reason="cargo could not run", *, disposable=False):
    return {"verdict": "doubtful", "reason": reason, "disposable": disposable, "files": files}


@pytest.mark.parametrize(
    ("matter", "shown"),
    [
        ({"assumed_harmless": [{"program": "kubectl"}]}, "to write nothing: kubectl"),
        ({"damage": [{"log": "s.jsonl", "line": 5, "reason": "cut", "lost": True}]}, "line 5: cut"),
        ({"disabled": [{"path": ".git/hooks/pre-commit"}]}, ".git/hooks/pre-commit"),
        ({"commits": [{"verdict": "missing", "subject": "Fix tabs"}]}, '"Fix tabs"'),
        ({"notes": ["Others may never show."]}, "Others may never show."),
        ({"next_steps": [{"command": "make " + "x" * 99}]}, "\n  make " + "x" * 99),
        ({"next_steps": [{"command": "make 'a\nb'"}]}, "1 command, on the page"),
        ({"loss_candidates": [LOSS]}, "may also have been lost"),
        ({"overview": [group(["dist/a.js"], disposable=True)]}, "only 1 file in dependencies"),
        ({"status": "halted"}, "Partly recovered"),
    ],
)
def test_an_open_matter_shows_and_is_never_all_clear(matter, shown):
    text = "\n".join(summary(report(files=CLEAN, **matter), RERUN))
    assert shown in text
    assert "No file is doubtful" not in text


def test_healed_halts_and_harmless_damage_get_no_line():
    halts = [{"event": 3, "reason": "a Read differs", "action": "took the logged content"}]
    damage = [{"log": "s.jsonl", "line": 5, "reason": "a stray line", "lost": False}]
    lines = summary(report(files=CLEAN, halts=halts, damage=damage), RERUN)
    assert lines == summary(report(files=CLEAN), RERUN)
    assert "No file is doubtful or missing." in lines


def test_a_note_with_a_flag_is_whole_however_many_come_first():
    asking = f"The logs also show it elsewhere. Add --source-root /{'old/' * 60}app"
    lines = summary(
        report(notes=[*(f"Note {n}." for n in range(9)), asking], advice=[asking]), RERUN
    )
    assert f"Note: {asking}" in lines
    assert "  and 7 more notes, in the report" in lines


@pytest.mark.parametrize("count", [1, 3, 12, 40])
@pytest.mark.parametrize("length", [1, 30, 200])
def test_any_number_of_causes_fits_a_screen_and_every_file_is_counted(count, length):
    groups = [group([f"{'d' * length}/{g}-{n}.rs" for n in range(300)]) for g in range(count)]
    groups.append(group(["node_modules/a.js"], disposable=True))
    lines = summary(report(overview=groups, notes=["A note."]), RERUN)
    assert len(lines) <= 24
    assert max(len(line) for line in lines if "--server" not in line) <= 100
    text = "\n".join(lines)
    assert "/0-0.rs" in text
    assert "node_modules" not in text
    assert (
        text.count(".rs") + sum(map(int, re.findall(r"and (\d+) more", text.replace(",", ""))))
        == 300 * count
    )


def test_only_a_program_that_cost_work_is_worth_an_image():
    costs = [{"program": "go", "files": ["go.sum"]}, {"program": "tsc", "files": ["dist/a.js"]}]
    groups = [group(["go.sum"]), group(["dist/a.js"], disposable=True)]
    lines = summary(report(overview=groups, missing_programs=costs), RERUN)
    assert lines[-1] == "  replaybox image build --with golang-go"


def test_restore_goes_into_a_working_folder_that_survived(tmp_path):
    def into(**known):
        words = shlex.split(summary(report(), replace(RERUN, **known))[-1])
        assert words[-2:] == ["--server", "host:7411"]
        return words[words.index("--into") + 1 : -2]

    root, clone, bare = tmp_path / "it's", tmp_path / "clone", tmp_path / "bare"
    for folder in (root, clone, bare / "objects"):
        folder.mkdir(parents=True)
    (bare / "HEAD").touch()
    assert into(roots=[str(root)], baseline=clone) == [str(clone)]
    assert into(roots=[str(root)], baseline=bare) == [str(root)]
    assert into(roots=[str(root)], place=root) == [".", "--dry-run"]
    assert into(roots=[str(tmp_path / "gone")]) == [".", "--dry-run"]
