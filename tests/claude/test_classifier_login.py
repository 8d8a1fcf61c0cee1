"""The model classifier with no API key, through the real client."""

import json
import subprocess
import threading

import pytest

from replaybox.core.errors import ReplayboxError
from replaybox.local.claude_chat import ClaudeLogin
from replaybox.plan.llm.classifier import ModelOptions, classify
from replaybox.plan.plan import Overrides, make_plan
from tests.claude.harness import PROGRAMS
from tests.claude.mock import Mock, failure, refusal, say, text_of
from tests.logbuilder import Log
from tests.logs.helpers import ROOT, timeline_of
from tests.model.test_classifier import Cache

FLAGS = ["recover", "--source-root", ROOT, "--enable-llm-classifier", "--dry-run"]


def turns(request):
    blocks = [b for m in request["messages"] if m["role"] == "user" for b in listed(m["content"])]
    return [json.loads(text) for text in map(text_of, blocks) if text.startswith("{")]


def listed(content):
    return content if isinstance(content, list) else [content]


def skip_all(request):
    asked = turns(request)
    events = {event["index"]: event for turn in asked for event in turn.get("events", ())}
    rest = {"reason": "junk", "action": "skip", "scope": "whole", "substring": "", "creates": []}
    decisions = [{"index": i, "hash": events[i]["hash"], **rest} for i in asked[-1]["decide"]]
    return say(f"```json\n{json.dumps({'decisions': decisions})}\n```")


def batches(count, first="touch a"):
    log = Log(ROOT, session="one").bash(first)
    for batch in range(1, count):
        for number in range(100):
            log.write(f"f{batch}-{number}", "x\n")
        log.bash(f"touch late{batch}")
    return log


def run(log, progress=lambda *_: None):
    timeline = timeline_of(log)
    options = ModelOptions("claude-sonnet-4-6", "", login=ClaudeLogin())
    plan = make_plan(timeline, Overrides())
    return classify(timeline, plan, options, Cache(), end=10**9, progress=progress, say=print)


def test_batches_are_asked_cached_and_resumed_with_nothing_else_sent(claude):
    (claude.home / "private").write_text("private words")
    (claude.logs / "CLAUDE.md").write_text("private words")
    batches(3, f"echo TOKEN=dummy0123456789 @{claude.home}/private > a").save(claude.logs)
    logs = list(claude.logs.rglob("*.jsonl"))
    limit = failure(429, "rate_limit_error", "Slow down", {"retry-after": "50"})
    with Mock([skip_all, limit], toolless=True, then=skip_all) as mock:
        failed = claude.replaybox(*FLAGS, mock=mock, expect=1)
        done = claude.replaybox(*FLAGS, mock=mock)
        again = claude.replaybox(*FLAGS, mock=mock)
    assert f"at {mock.url}, under the login" in failed.stdout + failed.stderr
    assert "rate limit" in failed.stderr and "Answers so far are kept" in failed.stderr
    assert done.stdout.count("(model: junk") == again.stdout.count("(model: junk") == 3
    assert [len(turns(request)) for request in mock.requests] == [1, 2, 1, 2]
    assert "touch late1" in text_of(mock.requests[-1]) and "> a" in text_of(mock.requests[-1])
    assert {(r["model"], len(r["tools"])) for r in mock.requests} == {("claude-sonnet-4-6", 0)}
    for secret in ("private words", "dummy0123456789"):
        assert secret not in json.dumps(mock.requests)
    assert list(claude.logs.rglob("*.jsonl")) == logs


def test_faulty_replies_are_corrected_or_left_to_the_rules(user):
    too_long = failure(400, "invalid_request_error", "prompt is too long")
    cut = say("{") | {"stop": "max_tokens"}
    with Mock([say("Sure!"), skip_all, too_long, skip_all, refusal()], toolless=True) as mock:
        user(mock)
        advice = run(batches(3))
    assert (list(advice.decisions), advice.fallbacks) == ([0, 101], {202: "the model refused"})
    assert (advice.input_tokens, advice.output_tokens) == (400, 80)
    assert "problems" in turns(mock.requests[1])[-1]
    assert "An earlier turn" not in text_of(mock.requests[3])
    with Mock(toolless=True, then=cut) as mock:
        user(mock)
        assert "cut off" in run(batches(1)).fallbacks[0]


def test_a_waiting_job_can_be_cancelled(user):
    asked, released = threading.Event(), threading.Event()

    def hang(_):
        asked.set()
        released.wait(60)
        return say("Late.")

    def progress(*_):
        if asked.is_set():
            raise ReplayboxError("Cancelled.")

    with Mock([hang], toolless=True) as mock, pytest.raises(ReplayboxError, match=r"^Cancelled.$"):
        user(mock)
        try:
            run(batches(1), progress)
        finally:
            released.set()


def test_a_server_never_uses_a_login(claude):
    batches(1).save(claude.logs)
    with Mock(toolless=True) as mock:
        command = [PROGRAMS / "replaybox", "serve", "--listen", "127.0.0.1:0"]
        env = claude.env | claude.logged_in(mock) | {"REPLAYBOX_WARM_CONTAINERS": "0"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, env=env, **pipes) as server:
            try:
                address = next(json.loads(x)["address"] for x in server.stdout if '"address"' in x)
                done = claude.replaybox(*FLAGS, "--server", address, mock=mock, expect=2)
            finally:
                server.terminate()
    assert "a server never uses your Claude login" in done.stderr
    assert not mock.requests
