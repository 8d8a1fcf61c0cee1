"""A kind of entry that a job does not count takes no number, and moves no other event."""

import io
from contextlib import closing
from functools import partial

import pytest

from replaybox.logs.events import Rewind
from replaybox.logs.kinds import ALL_KINDS, FIRST_RELEASE_KINDS
from replaybox.logs.timeline import read_timeline
from tests.logbuilder import Log
from tests.logs.helpers import ROOT, only


def read_without(kind, *logs):
    files = {log.name: partial(io.BytesIO, b"".join(log.lines())) for log in logs}
    with closing(read_timeline(files, [ROOT], kinds=ALL_KINDS - {kind})) as timeline:
        return list(timeline)


def test_every_kind_of_the_first_release_can_still_be_read():
    assert FIRST_RELEASE_KINDS <= ALL_KINDS


@pytest.mark.parametrize(
    ("kind", "left"),
    [
        ("prompt", "Write Bash Absence"),
        ("Write", "Prompt Bash Absence"),
        ("Bash", "Prompt Write Absence"),
        ("absence", "Prompt Write Bash"),
    ],
)
def test_an_uncounted_kind_takes_no_number(kind, left):
    log = Log(ROOT).prompt("Start").write("a", "1\n").bash("ls").read_missing("b")
    assert [type(event).__name__ for event in read_without(kind, log)] == left.split()


def test_an_uncounted_call_does_not_bring_its_session_into_the_project():
    own = Log(ROOT).write("a", "1\n")
    other = Log("/home/dev/other").prompt("Look").bash(f"ls {ROOT}")
    assert len(read_without("Read", own, other)) == 3
    assert len(read_without("Bash", own, other)) == 1


def test_a_rewind_names_edits_by_the_numbers_that_remain():
    log = Log(ROOT).prompt("Start").bash("ls").reply("Done")
    fork = log.leaf
    log.prompt("Try").write("a", "1\n").reply("Done")
    log.leaf = fork
    events = read_without("Bash", log.prompt("Try again"))
    [rewind] = only(Rewind, events)
    assert [events[number].path for number in rewind.abandoned] == [f"{ROOT}/a"]
