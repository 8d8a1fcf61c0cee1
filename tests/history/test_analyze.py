import csv
import io
import json
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from replaybox.client import Client
from replaybox.logs.timeline import read_timeline
from tests.logbuilder import Log

ROOT = "/home/dev/app"
CASES = Path(__file__).parents[1] / "corpus/recorded"


def export(tmp_path, form="jsonl", **options):
    with Client() as client:
        pieces = client.analyze(form, source_roots=[ROOT], claude_dir=tmp_path, **options)
        return b"".join(pieces).decode()


def test_every_call_appears_once_with_its_outcome(cli, tmp_path):
    log = Log(ROOT).prompt("Go").write("a.txt", "one\n").read("a.txt", "one\n").read_missing("b")
    log.call("mcp__db__query", {"sql": "select 1"}, [{"type": "text", "text": "1"}])
    log.call("WebFetch", {"url": "x"}, "Timed out", error=True)
    log.call("Bash", {"command": "rm a.txt"}, "Permission to use Bash was denied", error=True)
    log.bash("false", exit_code=3).bash("make", result=False)
    log.record("declined-call", call={"id": "d", "name": "Bash", "input": {"command": "rm -r ."}})
    fork = Log(ROOT, start=log.now)
    fork.records = [record | {"sessionId": fork.session} for record in log.records]
    fork.call("TodoWrite", {"todos": []}, "Done")
    agent = Log(ROOT, start=fork.now, session="agent-7").call("WebSearch", {"query": "q"}, "None")
    for record in agent.records:
        record.update(isSidechain=True, agentId="7", sessionId=log.session)
    for each in (log, fork, agent):
        each.save(tmp_path)

    rows = list(map(json.loads, export(tmp_path).splitlines()))
    assert [(row["tool"], row["status"], row["event"]) for row in rows] == [
        ("Write", "ok", 1),
        ("Read", "ok", 2),
        ("Read", "failed", None),
        ("mcp__db__query", "ok", None),
        ("WebFetch", "failed", None),
        ("Bash", "denied", 4),
        ("Bash", "failed", 5),
        ("Bash", "unknown", 6),
        *sorted(
            [("Bash", "denied", None), ("TodoWrite", "ok", None)],
            key=lambda row: row[0] != rows[8]["tool"],  # logged in the same millisecond
        ),
        ("WebSearch", "ok", None),
    ]
    assert (rows[1]["path"], rows[1]["output"]) == (f"{ROOT}/a.txt", "1\tone\n2\t")
    assert (rows[3]["input"], rows[3]["output"]) == ({"sql": "select 1"}, "1")
    assert (rows[6]["command"], rows[6]["exit_code"], rows[6]["seconds"]) == ("false", 3, 0.3)
    assert rows[-1]["agent"]
    counts = json.loads(export(tmp_path, "statistics"))
    assert (counts["calls"], counts["subagent_calls"], counts["sessions"]) == (11, 1, 2)

    flags = ["analyze", "--claude-dir", tmp_path, "--source-root", ROOT]
    assert "Bash 4 0 1 2 0 1" in " ".join(cli(*flags).stdout.split())
    cli(*flags, "--output", "calls.csv")
    assert (tmp_path / "calls.csv").read_bytes().decode() == export(tmp_path, "csv")
    assert "exists" in cli(*flags, "--output", "calls.csv", expect=2).stderr


def test_formulas_stay_text_and_can_be_read_back(tmp_path):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", "'=1"]
    log = Log(ROOT).write("a", "")
    for text in [*texts, 'a",=1\n=2']:
        log.call(text, {}, text).call("Bash", {"command": text}, "")
    log.save(tmp_path)
    rows = list(csv.DictReader(io.StringIO(export(tmp_path, "csv"), newline="")))
    expected = [*(f"'{text}" for text in texts), 'a",=1\n=2']
    assert [row["tool"] for row in rows[1::2]] == expected
    assert [row["output"] for row in rows[1::2]] == expected
    assert [row["command"] for row in rows[2::2]] == expected


def test_a_call_larger_than_a_message_arrives_and_damage_is_told(tmp_path):
    path = Log(ROOT).write("big", "é" * (3 << 20)).save(tmp_path)
    path.write_bytes(path.read_bytes() + b'{"type":"assistant","message":{"content":[{"ty')
    news = []
    row = json.loads(export(tmp_path, on_progress=news.append))
    assert row["input"]["content"] == "é" * (3 << 20)
    assert "Damaged records in the logs: 1." in news[0].messages[0]


@pytest.mark.parametrize("case", sorted(path.name for path in CASES.iterdir()))
def test_recorded_logs_give_all_their_calls_and_the_same_events(case):
    claude = CASES / case / "claude"
    logs = sorted(claude.glob("projects/**/*.jsonl"))
    records = [json.loads(line) for log in logs for line in log.read_bytes().splitlines()]
    made = {
        block["id"]: block["name"]
        for record in records
        if record["type"] == "assistant"
        for block in record["message"]["content"]
        if block["type"] == "tool_use"
    }
    roots = [min((record["cwd"] for record in records if "cwd" in record), key=len)]
    files = {log.relative_to(claude).as_posix(): partial(log.open, "rb") for log in logs}
    with (
        closing(read_timeline(files, roots)) as plain,
        closing(read_timeline(files, roots, every_call=True)) as whole,
    ):
        assert list(plain) == list(whole)
        calls = [(call.id, call.tool) for call in whole.calls()]
    assert len(calls) == len(dict(calls))
    assert made
    assert made.items() <= set(calls)
