import re
import shlex

import pytest
from msgspec.structs import replace

from replaybox.cli._pasting import Rerun
from replaybox.cli._server import Server
from replaybox.cli._summary import summary
from replaybox.cli._terminal import say

LOSS = {"event": 240, "time": "2026-05-29T13:20:00Z", "reason": "rm -rf src", "later_events": 12}
UNDONE = LOSS | {"verdict": "accident", "undone": True}
RERUN = Rerun(server=Server("host:7411", None, None, insecure=False), roots=["/app"], flags=[])


def report(**fields):
    return {"id": "abc", "status": "complete", "root": "/app", "files": {}, "commits": []} | fields


def test_counts_then_the_loss_then_what_to_do():
    files = {f"f{n}": {"verdict": "doubtful", "reason": "formatted"} for n in range(7)}
    files |= {"ok": {"verdict": "verified"}, "gone": {"verdict": "missing", "reason": "binary"}}
    steps = [{"command": "npm install", "reason": "needs the network", "event": 3}]
    whole = report(files=files, loss=UNDONE, restore_points=[UNDONE], next_steps=steps)
    text = "\n".join(summary(whole, RERUN, ["/out"]))
    order = [
        "Recovered /app in /out",
        "1 verified, 7 doubtful, 1 missing",
        "Undid 1 accident",
        "event 240",
        "--keep 240 --target",
        "1 missing   binary: gone",
        "7 doubtful  formatted: f0, f1",
        "\n  npm install\n",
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
    found = [shlex.split(line) for line in lines if " --source-root " in line]
    return [words[words.index("recover") + 1 :] for words in found]


def test_a_verdict_is_overruled_by_a_whole_command_with_a_new_target(tmp_path):
    roots = ["/it's $HOME; an app", "/old"]
    flags = ["--author", "A B <a@example.com>", "--undo", "24", "--undo", "240"]
    rerun = replace(RERUN, roots=roots, flags=flags, place=tmp_path / "my out.tar.gz")
    (tmp_path / "my out-keep-240").mkdir()
    lines = summary(report(loss=UNDONE, restore_points=[UNDONE]), rerun)
    same = ["--source-root", roots[0], "--source-root", roots[1], *flags[:-2]]
    target = f"{tmp_path}/my out-keep-240-2"
    assert commands(lines) == [
        [*same, "--keep", "240", "--target", target, "--server", "host:7411"]
    ]
    assert "any others" not in "".join(lines)


@pytest.mark.parametrize(("accidents", "others"), [(1, 0), (0, 1), (3, 1), (9, 9)])
def test_every_accident_and_large_loss_is_named_on_one_screen(accidents, others):
    reason = f"`{'long ' * 50}`: 190 lines in 2 files lost"
    undone = [UNDONE | {"event": 700 + n, "reason": reason} for n in range(accidents)]
    left = [LOSS | {"event": 800 + n, "verdict": "meant"} for n in range(others)]
    files = [{"path": f"f{n}", "action": "merged"} for n in range(99 * accidents)]
    found = report(files=CLEAN, restore_points=undone + left, loss_candidates=left)
    lines = summary(found | {"undone_files": files}, RERUN)
    assert len(lines) <= 24
    assert max(len(line) for line in lines if "--server" not in line) <= 100
    text = "\n".join(lines)
    assert all(str(point["event"]) in text for point in undone + left)
    assert ("190 lines in 2 files lost  [--keep 700]" in text) == bool(accidents)
    assert ("[--undo 800]" in text) == bool(others)
    assert "No file is doubtful" not in text


def test_a_command_says_so_when_the_first_flags_are_unknown(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = list(summary(report(loss_candidates=[LOSS]), replace(RERUN, flags=None)))
    assert [words[5] for words in commands(lines)] == [f"{tmp_path}/app-undo-240"]
    assert "any others that `recover` was given" in "".join(lines)


def test_conflicts_and_repairs_that_gave_way_are_named():
    actions = {"a": "restored", "b": "conflict", "c": "merged", "d": "reverted"}
    files = [{"path": path, "action": action} for path, action in actions.items()]
    lines = summary(
        report(restore_points=[UNDONE | {"later_files": ["c"]}], undone_files=files), RERUN
    )
    assert "Back: a, c" in lines
    assert "Later changes gave way in: c, d" in lines
    assert "In conflict, with both sides between markers: b" in lines
    assert "restore abc --into . --merge" in lines[-1]


def test_an_accident_that_was_undone_only_in_part_gets_both_flags():
    found = report(loss=UNDONE, restore_points=[UNDONE], loss_candidates=[UNDONE])
    text = "\n".join(summary(found, RERUN))
    assert "[--keep 240]" in text
    assert "[--undo 240]" in text


def test_a_stored_result_that_ends_before_its_loss_says_so():
    text = "\n".join(summary(report(loss=LOSS, loss_candidates=[LOSS]), RERUN))
    assert "just before a loss, without 12 later events" in text
    assert text.count("event 240") == 1


def test_restore_points_with_no_line_of_their_own_are_counted():
    points = [UNDONE, LOSS | {"event": 3, "verdict": "meant"}]
    with_loss = summary(report(loss=UNDONE, restore_points=points), RERUN)
    assert "The report lists 1 more restore point." in with_loss
    assert "The report lists 1 restore point." in summary(report(restore_points=points[1:]), RERUN)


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
        ({"next_steps": [{"command": "make " + "x" * 99, "event": 3}]}, "\n  make " + "x" * 99),
        ({"next_steps": [{"command": "make", "event": 3}] * 5}, "(2 more on the page)"),
        ({"runs_programs": [{"path": f"{n}/.envrc"} for n in range(30)]}, "29/.envrc"),
        ({"loss_candidates": [LOSS]}, "is not back"),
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


def test_a_stored_step_that_was_never_checked_is_not_suggested():
    steps = [{"command": "curl -fL -o ../a https://x.test/a", "reason": "event 3 could not run"}]
    assert "curl" not in "".join(summary(report(next_steps=steps), RERUN))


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
