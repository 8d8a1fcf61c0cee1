import copy

import pytest

from replaybox.core.errors import BadInputError
from replaybox.logs.events import (
    Absence,
    Bash,
    Edit,
    FileCall,
    Prompt,
    Rewind,
    Snapshot,
    Status,
    View,
    Write,
)
from tests.logbuilder import START, Log
from tests.logs.helpers import CORPUS, ROOT, corpus_case, events_of, only, timeline_of

CASES = sorted(path.parent.relative_to(CORPUS).as_posix() for path in CORPUS.glob("*/*/truth.json"))


@pytest.mark.parametrize("case", CASES)
def test_heads_agree_with_events_and_nothing_is_lost(case):
    timeline, _ = corpus_case(case)
    for head, event in zip(timeline.heads, timeline, strict=True):
        assert (head.kind, head.time) == (type(event), event.time)
        assert head.path == getattr(event, "path", getattr(event, "cwd", ""))
        assert head.status == (event.status if isinstance(event, FileCall) else None)
    assert not [damage for damage in timeline.damage if damage.lost]


def test_sessions_interleave_by_time_but_keep_their_own_order():
    first = Log(ROOT).bash("a").wait(60).bash("c").wait(-600).bash("d")
    second = Log(ROOT).wait(30).bash("b")
    for logs in ((first, second), (second, first)):
        assert [event.command for event in events_of(*logs)] == list("abcd")


def test_a_fork_adds_only_its_own_calls_and_lends_a_missing_result():
    original = Log(ROOT).prompt("go").bash("a", "out")
    fork = Log(ROOT + "/sub", start=START.replace(hour=12))
    fork.records = [r | {"cwd": fork.root} for r in copy.deepcopy(original.records)]
    fork.bash("b")
    original.records.pop()
    prompt, a, b = events_of(fork, original)
    assert (prompt.text, a.cwd, a.output, a.log, b.command) == (
        "go",
        ROOT,
        "out",
        original.name,
        "b",
    )


def test_a_result_may_come_before_its_call():
    log = Log(ROOT).bash("a", "out")
    log.records.reverse()
    assert [(e.command, e.output) for e in events_of(log)] == [("a", "out")]


def test_a_later_call_of_one_reply_runs_where_the_earlier_one_ended():
    log = Log(ROOT).bash("cd src").bash("rm x")
    first, moved, second, _ = log.records
    second["message"]["id"] = first["message"]["id"]
    moved["cwd"] = ROOT + "/src"
    assert [event.cwd for event in events_of(log)] == [ROOT, ROOT + "/src"]


@pytest.mark.parametrize(
    ("version", "text", "status", "exit_code"),
    [
        ("2.1.358", "Exit code 3\nboom", Status.FAILED, 3),
        ("1.0.128", "boom", Status.FAILED, None),
        ("1.0.128", "Command timed out after 2m 0.0s", Status.INTERRUPTED, None),
        ("1.0.128", "The user doesn't want to proceed with this tool use.", Status.DENIED, None),
        ("2.1.39", "Format the code before committing.", Status.DENIED, None),
        ("2.1.116", "<tool_use_error>Cancelled: parallel tool call", Status.DENIED, None),
        ("2.1.358", None, Status.UNKNOWN, None),
    ],
)
def test_how_a_command_ended(version, text, status, exit_code):
    (event,) = events_of(Log(ROOT, version).call("Bash", {"command": "x"}, text, error=True))
    assert (event.status, event.exit_code) == (status, exit_code)


def test_escape_at_the_prompt_differs_from_escape_during_the_run():
    commands = only(Bash, corpus_case("recorded/hand-edits")[0])
    stopped = {event.status: event.command for event in commands}
    assert stopped[Status.DENIED] == "git clean -fd"
    assert Status.INTERRUPTED in stopped
    assert any(event.by_user and "1135d4f" in event.output for event in commands)


@pytest.mark.parametrize(
    ("version", "command", "script"),
    [
        ("2.0.77", "echo 'a!b' \"c!d\"", "echo 'a\\!b' \"c\\!d\""),
        ("2.0.77", 'echo "c!d"', None),
        ("1.0.128", "cat > f <<'EOF'\n#!/bin/sh\nEOF", None),
        ("2.1.358", "echo 'a!b'", None),
    ],
)
def test_old_clients_escape_some_exclamation_marks(version, command, script):
    assert events_of(Log(ROOT, version).bash(command))[0].script == script


def test_large_output_comes_whole_from_its_saved_file():
    commands = only(Bash, corpus_case("recorded/bash-heavy")[0])
    longest = max(commands, key=lambda event: len(event.output))
    assert (len(longest.output), longest.output_whole) == (43892, True)


@pytest.mark.parametrize(
    ("given", "shown", "text"),
    [
        ({}, "1\ta\n2\t", "a\n"),
        ({}, "     1→a\n\n<system-reminder>\n2\tno\n</system-reminder>", "a"),
        ({"limit": 2}, "1\ta\n2\t", None),
        ({"offset": 2}, "2\tb\n3\t", None),
        ({}, "\n".join(f"{n}\t{'x' * 99}" for n in range(1, 900)), None),
        ({}, "File unchanged since last read.", None),
    ],
    ids=["whole", "reminder", "limit", "offset", "token cap", "stub"],
)
def test_numbered_text_is_whole_only_when_nothing_could_have_cut_it(given, shown, text):
    (view,) = events_of(Log(ROOT).call("Read", {"file_path": "f", **given}, shown))
    assert (view.path, view.text) == (ROOT + "/f", text)


def test_partial_and_missing_reads():
    view, absence = events_of(Log(ROOT).read("f", "b\nc", start=2, total=9).read_missing("g"))
    assert (view.text, view.windows[0].start, view.windows[0].lines) == (None, 2, ("b", "c"))
    assert (type(absence), absence.path) == (Absence, ROOT + "/g")


def test_a_notice_has_a_window_for_each_run_of_lines():
    notice = {"type": "edited_text_file", "filename": "f", "snippet": "1\ta\n...\n7\t\tb\n8\tc"}
    (view,) = only(View, events_of(Log(ROOT).record("attachment", attachment=notice)))
    assert [(w.start, w.lines) for w in view.windows] == [(1, ("a",)), (7, ("\tb", "c"))]


def test_a_subagent_known_only_from_progress_records():
    agent, parent = Log(ROOT).write("f", "x"), Log(ROOT)
    for record in agent.records:
        parent.record(
            "progress", data={"type": "agent_progress", "agentId": "a1", "message": record}
        )
    assert [(e.agent, e.content, e.status) for e in events_of(parent)] == [("a1", "x", Status.OK)]


@pytest.mark.parametrize("case", ["recorded/mid", "recorded/basic", "hazards/backup-only"])
def test_a_first_backup_comes_just_before_its_edit(case):
    events = list(corpus_case(case)[0])
    pairs = [(e, events[i + 1]) for i, e in enumerate(events) if isinstance(e, Snapshot)]
    assert any(isinstance(following, Prompt) for _, following in pairs)
    for snapshot, following in pairs:
        assert all(backup.key for backup in snapshot.backups if backup.name)
        if not isinstance(following, Prompt):
            assert isinstance(following, Write | Edit)
            assert [backup.path for backup in snapshot.backups] == [following.path]


def test_a_rewind_names_the_edits_left_behind():
    log = Log(ROOT).prompt("one").write("a", "1")
    fork = log.leaf
    log.prompt("two").write("b", "2").prompt("three").write("c", "3").leaf = fork
    events = events_of(log.prompt("instead").prompt("more"))
    (rewind,) = only(Rewind, events)
    assert [events[number].content for number in rewind.abandoned] == ["2", "3"]


def test_an_unknown_root_is_answered_with_the_known_ones():
    with pytest.raises(BadInputError, match=ROOT):
        timeline_of(Log(ROOT).bash("ls"), root=ROOT + "-old")


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Dangerous rm operation detected: '/home/dev/app'", Status.DENIED),
        ("replaybox: this rewrites 3 commits.", Status.DENIED),
        ("The user doesn't want to proceed with this tool use.", Status.UNKNOWN),
    ],
)
def test_a_question_that_nobody_answered_never_ran(text, status):
    """Even in a log that records the start of no call, where Esc could have come at any time."""
    given = {"command": f"rm -rf {ROOT}"}
    log = Log(ROOT).call("Bash", given, text, error=True, toolDenialKind="user-rejected")
    assert [event.status for event in only(Bash, events_of(log))] == [status]
