import random

import pytest

from replaybox.logs.events import Status
from tests.logbuilder import Log
from tests.logs.helpers import CORPUS, ROOT, events_of, timeline_of


def sample():
    return Log(ROOT, session="s").write("a", "one\n").edit("a", "one", "two").bash("make", "ok")


def read(lines):
    return timeline_of(files={sample().name: b"".join(lines)})


@pytest.mark.parametrize(
    "harm",
    [
        lambda lines: [b"\xef\xbb\xbf", *(line.replace(b"\n", b"\r\n") for line in lines)],
        lambda lines: [line.rstrip() for line in lines],
        lambda lines: [b"\0" * 9 + line for line in lines],
        lambda lines: [lines[0][:-30], *lines],
        lambda lines: [b"[1]\nnull\n", *lines],
        lambda lines: [line.replace(b'"gitBranch":""', b'"gitBranch":7') for line in lines],
        lambda lines: [line.replace(b'"gitBranch":""', b'"x":"\\ud83c"') for line in lines],
        lambda lines: [b'{"x":' + b"[" * 100_000 + b"\n", *lines],
    ],
    ids=["resaved", "glued", "nul", "stub", "no record", "wrong type", "surrogate", "deep"],
)
def test_every_intact_record_survives(harm):
    timeline = read(harm(sample().lines()))
    summary = [(type(event), event.status, event.time, event.ended) for event in timeline]
    assert summary == [(type(e), e.status, e.time, e.ended) for e in events_of(sample())]
    assert timeline.damage


def test_a_cut_edit_is_rebuilt_from_its_result():
    lines = sample().lines()
    lines[2] = lines[2][:-40] + b"\n"
    timeline = read(lines)
    assert timeline[1].replacements[0].new == "two"
    assert [(damage.line, damage.lost) for damage in timeline.damage] == [(3, False)]


def test_a_cut_command_is_rebuilt_from_the_record_of_its_start():
    log = sample()
    call = log.records[4]["message"]["content"][0]
    log.records[4] = {"type": "call-started", "toolUseId": call["id"], "name": "Bash"}
    log.records[4]["input"] = call["input"]
    event = events_of(log)[2]
    assert (event.command, event.output, event.status) == ("make", "ok", Status.OK)


def test_what_cannot_be_rebuilt_is_reported():
    lines = sample().lines()
    (no_command,) = read(lines[:4] + lines[5:]).damage
    (no_edit,) = read([*lines[:2], lines[2][:-40]]).damage
    assert (no_command.lost, no_edit.lost, no_edit.path) == (True, True, ROOT + "/a")


def test_half_an_emoji_is_written_as_node_writes_it():
    assert events_of(Log(ROOT).write("a", "x\ud83c"))[0].content == "x\ufffd"


def mangle(line, rng):
    at = rng.randrange(len(line))
    if rng.random() < 0.5:
        return line[:at] + rng.choice([b"", b"\0", b"\xff", b'"', b"\\ud800"]) + line[at + 1 :]
    head, colon, tail = line[at:].partition(b'":')
    wrong = rng.choice([b"null", b"7", b"[]", b"[7]", b"{}", b'""', b"true"])
    return line[:at] + head + colon + wrong + b',"was":' + tail


@pytest.mark.parametrize("case", ["bash-heavy", "hand-edits", "legacy", "mid", "text-edges"])
def test_random_harm_costs_no_other_log_and_raises_nothing(case):
    rng = random.Random(case)
    path = max((CORPUS / "recorded" / case).rglob("*.jsonl"), key=lambda p: p.stat().st_size)
    lines = path.read_bytes().splitlines(keepends=True)
    for _ in range(10):
        harmed = b"".join(mangle(line, rng) if rng.random() < 0.5 else line for line in lines)
        events = events_of(sample(), files={"projects/p/x.jsonl": harmed}, root="/")
        assert sum(event.log == sample().name for event in events) == 3


def test_a_call_without_its_path_takes_the_results():
    log = sample()
    log.records[0]["message"]["content"][0]["input"]["file_path"] = 7
    assert events_of(log)[0].path == ROOT + "/a"
