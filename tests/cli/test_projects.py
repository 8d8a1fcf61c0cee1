import json
from datetime import UTC, date, datetime, time, timedelta

import pytest

from replaybox.client._inputs import gather
from replaybox.core.times import read_time
from tests.logbuilder import Log


def test_projects_are_listed_wherever_their_sessions_started(cli, home):
    here = home / "here"
    here.mkdir()
    logs = [
        Log(here).write("src/a", "1").write("src/a", "2").bash("git commit -m x", exit_code=1),
        Log("/home/dev").write("code/blog/index.html", "1").write(".config/x/y", "1"),
        Log("/srv/work").write("api/src/a", "1").bash("cd api && git init && git commit -m x"),
        Log("/home/dev/chat").prompt("Hello"),
        Log("C:\\Users\\ada\\app").call("Write", {"file_path": "C:\\Users\\ada\\app\\a"}, "ok"),
    ]
    for log in logs:
        log.save(home / ".claude")
    listed = json.loads(cli("projects", "--json").stdout)
    assert {p["root"]: (p["files"], p["commits"], p["exists"]) for p in listed} == {
        str(here): (1, 0, True),
        "/home/dev/code/blog": (1, 0, False),
        "/srv/work/api": (1, 1, False),
        "C:\\Users\\ada\\app": (1, 0, False),
    }
    assert all(p["first"].startswith("2026-05-04T09:00") for p in listed)
    assert "/srv/work/api" in cli("projects").stdout
    assert not (home / "replaybox").exists()


@pytest.mark.parametrize(
    "typed",
    ["/Users/ada/my app/", ' "/Users/ada/my app" ', "/Users/ada/my\\ app", "~/my app", None],
)
def test_a_root_as_people_type_it(typed, tmp_path):
    Log("/Users/ada/my app").write("a", "1").save(tmp_path)
    Log("/Users/ada/my app/src").write("b", "1").save(tmp_path)
    inputs = gather([typed] if typed else [], None, [tmp_path], None)
    assert (inputs.roots, len(inputs.logs)) == (["/Users/ada/my app"], 2)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026-05-29 13:20", datetime(2026, 5, 29, 13, 20)),
        ("2026/5/29 1:20 PM", datetime(2026, 5, 29, 13, 20)),
        ("2026-05-29", datetime(2026, 5, 29)),
        ("2026-05-29 15:20:00 +0200", datetime(2026, 5, 29, 13, 20, tzinfo=UTC)),
        ("2026-05-29 13:20 UTC", datetime(2026, 5, 29, 13, 20, tzinfo=UTC)),
        ("2026-05-29T13:20:00.250Z", datetime(2026, 5, 29, 13, 20, 0, 250000, tzinfo=UTC)),
    ],
)
def test_a_time_as_people_type_it(typed, meant):
    assert read_time(typed) == meant.astimezone()


def test_times_from_now():
    for typed in ("90 minutes ago", "1.5h ago", "1h30m ago", "an hour 30 min ago"):
        assert round((datetime.now(UTC) - read_time(typed)) / timedelta(minutes=1)) == 90
    yesterday = datetime.combine(date.today() - timedelta(days=1), time(9))
    assert read_time("yesterday 9am") == yesterday.astimezone()
    for typed in ("01/02/2026 13:20", "2 months ago", "13:20 CET"):
        with pytest.raises(ValueError, match="cannot read"):
            read_time(typed)


def test_the_summary_echoes_the_cutoff_and_places_damage(cli, tmp_path):
    log = Log("/home/dev/app", session="s").write("a", "1").wait(7200).write("b", "2")
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/s.jsonl").write_bytes(b"".join([*log.lines(), b'{"type":"assis']))
    flags = ["--logs-dir", "logs", "--no-bash", "--target", "out", "--cutoff", "2026-05-04 12:00"]
    shown = cli("recover", *flags, env={"TZ": "EET-2"}).stdout
    assert "Cutoff   2026-05-04 12:00:00 +0200" in shown
    assert "s.jsonl, line 5: a record that is cut short" in shown
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["a"]
