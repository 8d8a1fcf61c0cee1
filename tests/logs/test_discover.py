import unicodedata

import pytest

from replaybox.logs.discover import find_logs, known_roots
from replaybox.logs.paths import sandbox_path
from tests.logbuilder import Log
from tests.logs.helpers import ROOT, events_of, timeline_of


def test_only_sessions_that_touch_the_root_are_found(tmp_path):
    wanted = [
        Log(ROOT).bash("git worktree add -b fix ../hotfix"),
        Log(ROOT + "/src").bash("ls"),
        Log("/home/dev/hotfix").write("f", "x"),
        Log("/home/dev").bash("cd app && touch f"),
        Log("/home/dev/other").bash("cp f ../app/"),
        Log("/home/dev/notes").bash('touch "$HOME/app/f"'),
        Log("/tmp").write(ROOT + "/f", "x"),
    ]
    unrelated = [Log(ROOT + "-old").bash(f"ls {ROOT}-old"), Log("/home/dev").bash("ls other/app")]
    for log in wanted + unrelated:
        log.save(tmp_path)
    backups = [f"file-history/{log.session}/a@v1" for log in (wanted[0], unrelated[0])]
    for name in [*backups, "settings.json"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert set(find_logs(tmp_path, [ROOT], [])) == {log.name for log in wanted} | {backups[0]}
    assert {e.log for e in events_of(*wanted, *unrelated)} == {log.name for log in wanted}


@pytest.mark.parametrize("level", [0, 1, 2])
def test_a_logs_dir_may_be_any_level_of_a_claude_folder(tmp_path, level):
    log = Log(ROOT).bash("ls")
    path = log.save(tmp_path / "copy")
    assert find_logs(tmp_path / "none", [ROOT], [path.parents[level]]) == {log.name: path}
    assert known_roots(tmp_path / "none", [path.parents[level]]) == [ROOT]


@pytest.mark.parametrize("path", ["C:\\x\\y", "c:/x/y", "/c/x/y", "\\\\?\\C:\\x\\y", "..\\y"])
def test_windows_spellings_are_one_path(path):
    assert sandbox_path(path, "C:\\x\\z") == "/c/x/y"


@pytest.mark.parametrize(
    ("logged", "typed", "spelt"),
    [
        ("C:\\Users\\dev\\App", "c:/users/dev/app/", "/c/Users/dev/App"),
        ("/private/tmp/app", "/tmp/app", "/private/tmp/app"),
        ("/Users/dev/café", unicodedata.normalize("NFD", "/Users/dev/café"), "/Users/dev/café"),
    ],
)
def test_a_root_takes_the_logs_spelling(tmp_path, logged, typed, spelt):
    log = Log(logged).write(typed + "/f", "x")
    log.save(tmp_path)
    timeline = timeline_of(log, root=typed)
    assert (timeline.roots, timeline[0].path) == ((spelt,), spelt + "/f")
    assert len(find_logs(tmp_path, [typed], [])) == 1
