import json
import math
import random
import sqlite3
from contextlib import closing

import msgspec
import pytest

from replaybox.archive import words
from replaybox.display import facts
from tests.archive.samples import ROOT, finished, limited
from tests.logbuilder import Log

BITS = [*"ab aba B c1 1 é É ΟΣ σ 迁 移 → . .. => ' \" _ ? *".split(), " ", " ", "\n"]


@pytest.mark.parametrize("cost", [0, 10**6])  # of reading a text: the index is shunned, or used
def test_a_search_ranks_as_if_it_had_read_every_text(archive, monkeypatch, cost):
    monkeypatch.setattr(words, "_READ_TEXT", cost)
    monkeypatch.setattr(words, "_SCAN_VOCABULARY", cost)
    monkeypatch.setattr(words, "_LONGEST_WORD", 8)
    chance, log = random.Random(4), Log(ROOT)
    for _ in range(150):
        log.reply("x" + "".join(chance.choices(BITS, k=chance.randint(1, 40))))
    client = archive(log)
    texts = [event.text for event in client.events("latest")]
    folded, usual = list(map(words.folded, texts)), sum(map(len, texts)) / len(texts)

    def cut():
        text = chance.choice(texts).replace('"', " ").replace("\n", " ")
        return text[(at := chance.randrange(len(text))) : at + chance.randint(1, 9)].strip() or "x"

    for _ in range(60):
        term, other = cut(), cut()
        counts = [text.count(words.folded(term)) for text in folded]
        scores = {
            at: 1 / (1 + 1.2 * (0.25 + 0.75 * len(texts[at]) / usual) / count)
            for at, count in enumerate(counts)
            if count
        }
        found = [scores[event.number] for event in client.search(f'"{term}"', limit=5)]
        best = sorted(scores.values(), reverse=True)[:5]
        assert len(found) == len(best) and all(map(math.isclose, found, best)), term
        both = client.search(query := f'"{term}" "{other}"', limit=1000)
        assert {e.number for e in both} == {n for n in scores if words.folded(other) in folded[n]}
        assert client.search(query, offset=1, limit=2) == both[1:3]


def test_commands_answer_as_the_service_does_without_loading_it(client, claude, cli, home):
    def run(*args):
        done = cli(*args, "--json", env={"PYTHONPROFILEIMPORTTIME": "1"})
        loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
        assert "click" in loaded and not loaded & {"grpc", "replaybox.client", "replaybox.replay"}
        return json.loads(done.stdout), "replaybox.archive.indexing" in loaded

    log = finished()
    for each in (log, limited()):
        each.save(claude)
    cli("archive", "sync")
    found, indexed = run("sessions", "search", "login")
    assert found["events"] == msgspec.to_builtins(client.search("login")) != []
    assert not indexed  # the sync had indexed everything

    path = log.prompt("Add logout").save(claude)
    client.sync()
    found, indexed = run("sessions", "search", "logout")
    assert (len(found["events"]), indexed) == (1, True)

    session = client.update_session("aaaa", add_tags=["a"], name="Mine", note="Kept")
    expected = json.dumps({"version": 1} | facts.plain(session))
    assert json.dumps(run("sessions", "insights", "mine")[0]) == expected
    (index,) = home.glob("replaybox/index/*.db")
    with closing(sqlite3.connect(index)) as older:
        older.executescript("DROP TABLE vocabulary; PRAGMA user_version=3")
    assert json.dumps(run("sessions", "insights", "mine")[0]) == expected

    path.unlink()
    assert [project["commits"] for project in run("projects")[0]] == [1]


def test_a_damaged_text_is_not_shown_and_a_pruned_word_is_gone(archive, home):
    client = archive(Log(ROOT).prompt("Keep zebrafish"), limited())
    found = client.search("zebrafish")
    (index,) = home.glob("replaybox/index/*.db")
    data = index.read_bytes()
    assert b"Keep zebrafish" in data  # too short to compress
    index.write_bytes(data.replace(b"Keep zebrafish", b"Lose zebrafish"))
    assert client.search("zebrafish") == found != []
    oldest, newest = sorted(session.ended for session in client.sessions())
    assert client.prune(oldest + (newest - oldest) / 2).sessions == 1
    assert client.search("bold") and b"brafish" not in index.read_bytes()
