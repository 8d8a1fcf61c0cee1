from replaybox.cli._summary import summary
from replaybox.cli._terminal import say

LOSS = {"event": 240, "time": "2026-05-29T13:20:00Z", "reason": "rm -rf src", "later_events": 12}


def report(**fields):
    return {"id": "abc", "status": "complete", "root": "/app", "files": {}, "commits": []} | fields


def test_counts_then_the_loss_then_what_to_do():
    files = {f"f{n}": {"verdict": "doubtful", "reason": "formatted"} for n in range(7)}
    files |= {"ok": {"verdict": "verified"}, "gone": {"verdict": "missing", "reason": "binary"}}
    steps = [{"command": "npm install", "reason": "needs the network"}]
    whole = report(files=files, loss=LOSS, loss_candidates=[LOSS], next_steps=steps)
    text = "\n".join(summary(whole, ["/out"]))
    order = [
        "Recovered /app in /out",
        "1 verified, 7 doubtful, 1 missing",
        "event 240",
        "12 later events",
        "--cutoff none",
        "gone (missing): binary",
        "and 3 more",
        "npm install",
    ]
    assert sorted(order, key=text.index) == order
    assert text.count("event 240") == 1


def test_text_from_logs_stays_text(capsys):
    name = "[/x]\x1b]0;title\x07\x9b2J\r\nfake\u202e\udcff"
    say(*summary(report(files={name: {"verdict": "doubtful", "reason": "why"}})))
    assert "  [/x]]0;title2J fake\ufffd (doubtful): why\n" in capsys.readouterr().out
