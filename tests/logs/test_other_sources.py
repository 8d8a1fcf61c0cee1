"""Queued words, hooks, PowerShell and the project's other names, as the timeline gives them."""

import json
import random

import pytest

from replaybox.logs.discover import find_logs
from replaybox.logs.events import Bash, Prompt, Write
from replaybox.logs.paths import sandbox_path
from replaybox.logs.powershell import read_command
from tests.logbuilder import START, Log
from tests.logs.helpers import ROOT, events_of, only, timeline_of


def queue(log, operation, content=None):
    record = {"type": "queue-operation", "operation": operation, "timestamp": log.timestamp}
    log.records.append(record | {"content": content})
    return log.wait(1)


def swap_last_call(log, given):
    call = log.records[-2]["message"]["content"][0]["id"]
    stdout = json.dumps({"hookSpecificOutput": {"updatedInput": given}})
    body = {"type": "hook_success", "toolUseID": call, "stdout": stdout}
    return log.record("attachment", attachment=body)


def test_queued_words_count_once_when_they_were_typed():
    log = Log(ROOT).prompt("Go").bash("a")
    queue(queue(log, "enqueue", "Stop!"), "enqueue", '{"task_id":"b1"}').bash("b")
    queue(log, "remove")
    log.record("attachment", attachment={"type": "queued_command", "prompt": "Stop!"})
    queue(queue(log, "enqueue", "Never mind"), "popAll")
    queue(queue(log, "enqueue", "Next"), "dequeue").prompt("Next")
    told = [(e.text, e.queued) if isinstance(e, Prompt) else e.command for e in events_of(log)]
    assert told == [("Go", False), "a", ("Stop!", True), "b", ("Next", False)]


def test_a_hook_swaps_a_command_or_a_file():
    log = swap_last_call(Log(ROOT).bash("cat a", "short"), {"command": "trim a"})
    swap_last_call(log.bash("ls", "a"), {"command": "ls -a"})
    log.call("Write", {"file_path": "a", "content": "1"}, "Done")
    filtered, plain, write = events_of(swap_last_call(log, {"file_path": "b", "content": "2"}))
    assert (filtered.command, filtered.asked, filtered.output) == ("trim a", "cat a", "")
    assert (plain.command, plain.output) == ("ls -a", "a")
    assert (write.path, write.content) == (f"{ROOT}/b", "2")


def test_a_record_with_the_folder_after_its_own_cd_runs_in_the_one_before():
    log = Log(ROOT).prompt("Go").bash("cd src && ls", cwd="src").bash("cd lib && ls", cwd="src")
    assert [event.cwd for event in only(Bash, events_of(log))] == [ROOT, f"{ROOT}/src"]


@pytest.mark.parametrize(
    ("command", "script"),
    [
        (
            "git add src\\a.cs; git commit -m 'It''s done'",
            "git add src/a.cs; git commit -m 'It'\"'\"'s done'",
        ),
        ("git commit -m @'\nOne $x\n\nTwo\n'@", "git commit -m 'One $x\n\nTwo'"),
        ("cd src && npm.cmd install 2>&1 | Out-Null", f"cd {ROOT}/src && npm install"),
        ("del a; dotnet build", f"rm -rf {ROOT}/a; dotnet build"),
        ('& "C:\\Program Files\\Git\\git.exe" add .', "git add ."),
        ("& $tool build", None),
        ("git show HEAD:a > a", None),
        ("if ($x) { git reset --hard }", None),
    ],
)
def test_plain_programs_in_powershell_are_run(command, script):
    [event] = events_of(Log(ROOT).call("PowerShell", {"command": command}, ""))
    assert (event.command if isinstance(event, Bash) else None) == script


@pytest.mark.parametrize(
    ("command", "output"),
    [
        ("realpath ~/link", ROOT),
        ("cd /home/dev/link && pwd -P", ROOT),
        ("ln -s app ../link", ""),
        ("ls -la ~", f"lrwxrwxrwx 1 dev dev 9 May  4 09:00 link -> {ROOT}"),
    ],
)
def test_work_through_a_link_is_found_and_belongs_to_the_root(command, output, tmp_path):
    own = Log(ROOT).bash(command, output)
    linked = Log("/home/dev/link").wait(60).write("a", "1\n")
    other = Log("/home/dev/other").write("b", "2\n")
    for log in (own, linked, other):
        log.save(tmp_path)
    assert set(find_logs(tmp_path, [ROOT], [])) == {own.name, linked.name}
    assert [event.path for event in only(Write, events_of(own, linked, other))] == [f"{ROOT}/a"]


def test_any_powershell_gives_absolute_paths():
    words = """mv ren ni md rm cd popd gci sc git & ( ) { } | ; , > '' "" ' $a $a= = $_ -Path -Name
        -Destination -Force -ItemType -Filter a *.cs .. \\ @( `""".split()
    chance = random.Random(1)
    for _ in range(5000):
        command = " ".join(chance.choices(words, k=chance.randint(1, 7)))
        effects = read_command(command, ROOT, sandbox_path).effects
        assert all(effect.path.startswith("/") for effect in effects), command


def test_renames_are_followed_back_through_every_name(tmp_path):
    first = Log("/home/dev/one").write("a", "1\n").bash("cd .. && mv one two")
    second = Log("/home/dev/two").wait(60).write("b", "1\n").bash(f'mv "$PWD" {ROOT}')
    own = Log(ROOT, start=START.replace(hour=12)).write("c", "1\n")
    for log in (first, second, own):
        log.save(tmp_path)
    assert len(find_logs(tmp_path, [ROOT], [])) == 3
    assert timeline_of(first, second, own).roots == (ROOT, "/home/dev/two", "/home/dev/one")


def test_a_folder_moved_into_the_project_is_no_older_name():
    own = Log(ROOT).write("a", "1\n").wait(60).bash("mv ../lib .")
    assert timeline_of(own, Log("/home/dev/lib").write("b", "1\n")).roots == (ROOT,)
