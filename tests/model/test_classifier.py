import json
import subprocess
import sys

import pytest

from replaybox.core.errors import ReplayboxError
from replaybox.plan.llm.classifier import ModelOptions, classify
from replaybox.plan.plan import Overrides, make_plan
from tests.logbuilder import Log
from tests.logs.helpers import ROOT, timeline_of
from tests.model.fake_api import FakeApi, answer, error, text, turn

KEY = "dummy-provider-key"
PLANTED = "sk-ant-api03-" + "Zq7x" * 12


class Cache(dict):
    put = dict.__setitem__


def commands(*lines):
    log = Log(ROOT, session="one")
    for line in lines:
        log.bash(line)
    return log


def touches(count):
    return commands(*(f"touch f{number}" for number in range(count)))


def run(api, log, cache=None, end=10**9, said=None, progress=lambda *_: None, **options):
    timeline = timeline_of(log)
    return classify(
        timeline,
        make_plan(timeline, Overrides()),
        ModelOptions(**{"model": "m", "api_key": KEY, "base_url": api.url, **options}),
        Cache() if cache is None else cache,
        end=end,
        progress=progress,
        say=([] if said is None else said).append,
    )


def part(substring):
    return answer(lambda _: {"scope": "substring", "substring": substring})


def test_good_reply_and_its_request():
    log = commands("ls", "npm run dev").write("a.txt", "file body")
    log.bash("npm test", "2 failed", exit_code=1).bash("npm test && git commit -m x")
    choices = {1: {"action": "skip"}, 3: {"action": "skip"}}
    choices[4] = {"scope": "substring", "substring": "git commit -m x"}
    with FakeApi(answer(lambda command: choices[command["index"]])) as api:
        advice = run(api, log, intents=("keep the lock file",))
    assert {
        i: (d.action, d.source, d.command, d.effectful) for i, d in advice.decisions.items()
    } == {
        1: ("skip", "model", None, False),
        3: ("skip", "model", None, True),
        4: ("execute", "model", "git commit -m x", False),
    }
    assert (advice.live, advice.input_tokens, advice.output_tokens) == (1, 100, 20)
    assert (advice.cache_read_tokens, advice.cache_write_tokens) == (7, 3)
    [request] = api.requests
    assert KEY in str(api.headers[0])
    assert request["output_config"]["format"]["type"] == "json_schema"
    assert "keep the lock file" in request["system"][0]["text"]
    assert "cache_control" in request["messages"][0]["content"][0]
    events = turn(request)["events"]
    assert turn(request)["decide"] == [1, 3, 4]
    assert (events[0]["command"], events[2]["path"]) == ("ls", f"{ROOT}/a.txt")
    assert (events[3]["exit_code"], events[3]["output"]) == (1, "2 failed")
    assert "file body" not in json.dumps(request)


@pytest.mark.parametrize(
    ("reply", "problem", "final"),
    [
        (answer(lambda _: {"index": 99}), "left out", True),
        (answer(lambda _: None), "left out", True),
        (answer(lambda _: {"hash": "0000"}), "hash", True),
        (answer(lambda _: {"action": "run"}), "schema", True),
        (answer(lambda _: {"substring": "touch"}), "scope", True),
        (part("rm -rf ."), "not a literal", True),
        (part(""), "not a literal", True),
        (text("Run it, I think."), "not the JSON", False),
        (text("", "schema_enforcement_failed"), "not the JSON", False),
        (text('{"decisions": [{"ind', "max_tokens"), "cut off", False),
    ],
)
def test_bad_reply_is_corrected_or_left_to_the_rules(reply, problem, final):
    with FakeApi(reply) as api:
        advice = run(api, touches(1))
    assert (list(advice.decisions), advice.fallbacks) == ([0], {})
    assert [m["role"] for m in api.requests[1]["messages"]] == ["user", "assistant", "user"]
    assert problem in str(turn(api.requests[1])["problems"])
    cache = Cache()
    with FakeApi(reply, reply, reply) as api:
        advice = run(api, touches(1), cache)
        assert not advice.decisions and problem in advice.fallbacks[0]
        assert run(api, touches(1), cache).fallbacks == (advice.fallbacks if final else {})
    assert len(api.requests) == (3 if final else 4)


@pytest.mark.parametrize(
    ("command", "substring", "valid"),
    [
        ("cat > a <<'E'\nrm b\nE", "rm b", False),
        ("cat > a <<'E' && git add a\nrm b\nE", "git add a\nrm b\nE", False),
        ("cat > a <<'E'\nrm b\nE\nmake", "cat > a <<'E'", False),
        ("echo 'x; rm b; y' > a", "rm b", False),
        ("touch a # rm b", "rm b", False),
        ("rm -r build/tmp", "rm -r build", False),
        ("echo rm b > a", "rm b > a", False),
        ("echo a | tee b", "tee b", False),
        ("cd sub && git init", "git init", False),
        (f"cd {ROOT} && make && git init", "git init", True),
        ("cat > a <<'E'\nrm b\nE\nrm b", "rm b", True),
        ("cat > a <<'E'\nrm b\nE\nmake", "cat > a <<'E'\nrm b\nE", True),
        ("echo é > a; git add a && git commit -m é; make", "git add a && git commit -m é", True),
    ],
)
def test_substring_keeps_its_meaning(command, substring, valid):
    with FakeApi(default=part(substring)) as api:
        advice = run(api, commands(command))
    assert [d.command for d in advice.decisions.values()] == ([substring] if valid else [])


def test_cut_off_reply_is_asked_for_in_halves():
    with FakeApi(text("{", "max_tokens")) as api:
        assert len(run(api, touches(4)).decisions) == 4
    assert [turn(r)["decide"] for r in api.requests] == [[0, 1, 2, 3], [0, 1], [2, 3]]


def test_refused_turn_leaves_the_conversation():
    with FakeApi(text("", "refusal")) as api:
        advice = run(api, touches(101))
    assert (advice.fallbacks[0], list(advice.decisions)) == ("the model refused", [100])
    assert len(api.requests[1]["messages"]) == 1


def test_rate_limit_and_overload_are_retried():
    with FakeApi(error(429), error(529)) as api:
        assert list(run(api, touches(1)).decisions) == [0]
    assert api.requests == [api.requests[0]] * 3


@pytest.mark.parametrize(
    ("status", "reason"),
    [(429, "UNAVAILABLE"), (529, "UNAVAILABLE"), (401, "REJECTED"), (404, "REJECTED")],
)
def test_lasting_failure_keeps_what_was_paid_for(status, reason):
    cache = Cache()
    partly = answer(lambda command: {} if command["index"] == 100 else None)
    failing = FakeApi(answer(), partly, default=error(status, f"touch {KEY}"))
    with failing as api, pytest.raises(ReplayboxError, match=str(status)) as raised:
        run(api, touches(102), cache, max_retries=1)
    assert raised.value.reason == f"MODEL_{reason}"
    assert KEY not in str(raised.value) and "touch" not in str(raised.value)
    with FakeApi() as api:
        assert len(run(api, touches(102), cache).decisions) == 102
    assert [turn(request)["decide"] for request in api.requests] == [[101]]


def test_cache_pays_only_for_what_changed():
    cache, said = Cache(), []
    with FakeApi() as api:
        assert run(api, touches(150), cache, end=1).live == 1
        first = run(api, touches(150), cache)
        second = run(api, touches(150), cache)
        assert (second.decisions, second.cached, len(api.requests)) == (first.decisions, 2, 2)
        only = run(api, touches(160), cache, cached_only=True)
        assert (only.uncached_from, len(only.decisions), len(api.requests)) == (100, 100, 2)
        grown = run(api, touches(160), cache, said=said)
        assert (grown.cached, grown.live) == (1, 1)
        assert turn(api.requests[2])["decide"] == list(range(100, 160))
        run(api, touches(160), cache, said=said, model="other")
        run(api, touches(160), cache, said=said, model="other", intents=("more",))
    causes = ["the logs grew or changed there.", "the model changed.", "--custom-intent changed."]
    assert [line.split(": ")[1] for line in said] == causes
    with FakeApi(default=answer(lambda _: {"action": "skip"})) as api:
        assert run(api, touches(160), cache, refresh=True).live == 2
        assert run(api, touches(160), cache).decisions[0].action == "skip"
    assert len(api.requests) == 2


def test_overflow_restarts_and_cached_batches_rebuild_the_conversation():
    log, cache = Log(ROOT).write("a", "x"), Cache()
    for number in range(250):
        log.bash(f"touch f{number}")
    creating = answer(lambda command: {"creates": [f"/f{command['index']}"]})
    with FakeApi(creating, error(400, "prompt is too long"), default=creating) as api:
        run(api, log, cache, end=200)
        run(api, log, cache)
    assert [len(request["messages"]) for request in api.requests] == [1, 3, 1, 3]
    assert turn(api.requests[3], 0) == turn(api.requests[2])
    assert turn(api.requests[2])["files_present"] == [f"{ROOT}/a"]
    assert "/f1" in turn(api.requests[2])["files_expected"]


def test_five_thousand_commands_stay_inside_the_window():
    log = commands(*(f"echo {'word ' * (3000 if n < 100 else 9)}> f{n}" for n in range(5000)))
    with FakeApi(default=answer(lambda command: {"creates": [f"/f{command['index']}"]})) as api:
        advice = run(api, log)
    assert (len(advice.decisions), len(api.requests)) == (5000, 50)
    for request in api.requests:
        blocks = [*request["system"], *(m["content"][0] for m in request["messages"])]
        assert sum(len(block["text"]) for block in blocks) / 2 + request["max_tokens"] < 200_000
    lengths = [len(request["messages"]) for request in api.requests]
    assert lengths.count(1) > 1 and max(lengths) > 5


def test_planted_key_never_leaves_and_comes_back_in_a_substring():
    log, cache = commands(f"make && echo {PLANTED} > .env"), Cache()
    log.write(f"{PLANTED}.txt", PLANTED)
    for pad in range(200, 260, 6):  # so that a cut falls inside the key
        log.bash("env", f"{'. ' * (pad // 2)}{PLANTED}{' .' * 900}", cwd=PLANTED)
    with FakeApi(part("echo __SECRET_1__ > .env")) as api:
        advice = run(api, log, cache, intents=(f"keep {PLANTED}",))
    assert advice.decisions[0].command == f"echo {PLANTED} > .env"
    assert "Zq7x" not in json.dumps(api.requests) + str(cache)


def test_nothing_to_decide_makes_no_request():
    with FakeApi() as api:
        assert run(api, commands("ls", "git status")).live == 0
    assert not api.requests


def test_progress_can_cancel():
    def cancel(done, total):
        if (done, total) == (1, 2):
            raise InterruptedError

    with FakeApi() as api, pytest.raises(InterruptedError):
        run(api, touches(101), progress=cancel)
    assert len(api.requests) == 1


def test_imports_without_the_sdk():
    code = "import sys, replaybox.plan.llm.classifier; sys.exit('anthropic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
