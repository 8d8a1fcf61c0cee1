import json
import random
import shutil
import unicodedata
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from replaybox.client import BadInputError, Client, TokenUsage
from tests.archive.samples import MARKUP, ROOT, SECRET, SHOWN, finished, limited
from tests.fuzz.targets import log_seeds, with_odd_value
from tests.logbuilder import Log

RECORDED = Path(__file__).parents[1] / "corpus/recorded"


def error(text, **fields):
    return lambda log: log.reply(text, "stop_sequence", model="<synthetic>", **fields)


def flagged(text, **fields):
    return error(text, isApiErrorMessage=True, **fields)


ENDS = [
    ("finished", lambda log: log.reply("The API Error: 429 and the rate limit are fixed.")),
    ("finished", lambda log: log.reply("Done", None).prompt("<command-name>/exit</command-name>")),
    ("finished", lambda log: flagged("API Error: 500")(log).prompt("again").reply("Done")),
    ("finished", lambda log: log.reply("Done").reply("x", "tool_use", isSidechain=True)),
    ("interrupted", lambda log: log.prompt("[Request interrupted by user]")),
    (
        "interrupted",
        lambda log: log.call("Bash", {}, "The user doesn't want to proceed", error=True),
    ),
    (
        "interrupted",
        lambda log: error("No response requested.")(log.prompt("[Request interrupted by user]")),
    ),
    ("rate_limit", flagged("You've hit your limit · resets 3pm")),
    ("rate_limit", flagged("Try later", error="rate_limit")),
    ("rate_limit", error("Claude AI usage limit reached|1750000000")),
    ("rate_limit", lambda log: log.record("system", subtype="api_error", error={"status": 429})),
    ("context_overflow", flagged("Prompt is too long", error="invalid_request")),
    ("context_overflow", flagged("Context limit reached · /compact or /clear to continue")),
    ("api_error", flagged("API Error: 529 overloaded, request req_429")),
    ("api_error", error("API Error: Request timed out.")),
    ("cut_off", lambda log: log),
    ("cut_off", lambda log: log.bash("make", result=False)),
    ("cut_off", lambda log: log.bash("make")),
    ("cut_off", lambda log: log.reply("First I will", "tool_use")),
    ("running", lambda log: log.wait((datetime.now(UTC) - log.now).total_seconds()).bash("make")),
]


def test_each_way_that_a_session_ends(archive, claude):
    logs = [end(Log(ROOT).prompt("Go")) for _, end in ENDS]
    torn = Log(ROOT).prompt("Go").reply("Done")
    path = torn.save(claude)
    path.write_bytes(path.read_bytes() + b'{"parentUuid":"1","type":"user","mess')
    found = {session.id: session.ending for session in archive(*logs).sessions()}
    assert [found[log.session] for log in logs] == [word for word, _ in ENDS]
    assert found[torn.session] == "cut_off"


def test_insights_count_each_thing_once(archive):
    log = finished().wait(3600).prompt("More").edit("login.py", "K", "k").write("/tmp/x", "1")
    log.call("Write", {"file_path": "never"}, "Denied", error=True)
    for grown in (1, 7):  # the blocks of one reply
        log.reply(
            "Done", usage={"input_tokens": 2, "output_tokens": grown, "cache_read_input_tokens": 9}
        )
        log.records[-1]["message"]["id"] = "msg_same"
    found = archive(log).session("AAAA")
    assert (found.prompts, found.tool_calls, found.failed_calls) == (2, 6, 2)
    assert found.tools == {"Write": 3, "Bash": 2, "Edit": 1}
    assert found.tokens == TokenUsage(input=12, output=12, cache_read=9)
    assert (found.files_touched, found.outline.files) == (2, ("/tmp/x", "login.py"))
    assert found.active_seconds < 60 < 3600 < (found.ended - found.started).total_seconds()


@pytest.mark.parametrize("case", ["subagents", "legacy", "mid", "hand-edits"])
def test_totals_agree_with_the_replays_reader_despite_forks_and_subagents(case, client, claude):
    shutil.copytree(RECORDED / case / "claude", claude, dirs_exist_ok=True)
    client.sync()
    stats = client.session_stats()
    rows = b"".join(client.analyze(source_roots=list(stats.projects))).splitlines()
    tools = [json.loads(row)["tool"] for row in rows]
    assert stats.tools == {tool: tools.count(tool) for tool in tools}
    assert sum(stats.days.values()) == stats.total.tool_calls == len(tools)


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("searched")
    log = Log("/srv/shop", start=datetime.now(UTC) - timedelta(days=1)).prompt("Привет, café")
    log.bash('grep -rn "a AND b" src/foo-bar.py', "x[0]*2 100% c++ C:\\Users\\me")
    log.reply("needle " + "hay " * 500).reply("needle needle").reply("no such file, 迁")
    for each in (log, finished(), limited()):
        each.save(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPLAYBOX_HOME", str(folder / "store"))
        with Client() as client:
            client.sync(claude_dir=folder)
            yield client


@pytest.mark.parametrize(
    "query",
    [
        *(
            "src/foo-bar.py",
            "O-BAR.P",
            "x[0]*2",
            "[0",
            "*",
            "%",
            "c++",
            "C:\\Users",
            '"a',
            "AND -rn",
        ),
        *("数据库", "据库", "迁移 txt", "ПРИВЕТ", "пР", unicodedata.normalize("NFD", "CAFÉ")),
        *('"no such file"', "“such file”", "file such"),
    ],
)
def test_search_finds_any_text_as_it_was_typed(searched, query):
    assert searched.search(query)


@pytest.mark.parametrize(
    "query",
    ["foo_bar.py", '"file such"', "needle login", "nee*", "??", "库据", "hay OR zzz", SECRET, "\0"],
)
def test_search_finds_nothing_else(searched, query):
    assert searched.search(query) == []


def test_short_terms_are_found_anywhere(searched):
    texts = [e.text.lower() for s in searched.sessions() for e in searched.events(s.id)]
    for terms in (["迁"], ["FÉ"], ["e"], ["[", "2"], ['"'], ["me", "users"], ["]"], ["q", "zz"]):
        count = sum(all(term.lower() in text for term in terms) for text in texts)
        assert len(searched.search(" ".join(terms), limit=100)) == count, terms


def test_search_ranks_pages_and_filters(searched):
    for query in ("needle", "dl"):
        best, other = searched.search(query)
        assert (best.text, other.cut) == ("needle needle", True)
        assert searched.search(query, offset=1) == [other]
    assert [event.kind for event in searched.search("login", tool="bash")] == ["result", "call"]
    week = datetime.now(UTC) - timedelta(days=7)
    for wanted, count in [
        ({}, 2),
        ({"ending": "Rate limit"}, 1),
        ({"ending": "cut-off"}, 0),
        ({"since": week}, 1),
        ({"project": "SHOP"}, 1),
        ({"project": "/home/dev/"}, 1),
        ({"project": "/home/dev/ap"}, 0),
        ({"tag": "none"}, 0),
    ]:
        assert len(searched.search("迁", **wanted)) == count, wanted
    for wrong in ({"query": " "}, {"query": "a" * 1001}, {"query": "a", "ending": "crashed"}):
        with pytest.raises(BadInputError):
            searched.search(**wrong)


def test_the_index_follows_growth_holds_no_secret_and_is_rebuilt(archive, home):
    log = finished()
    client = archive(log)
    assert client.search("logout") == []
    archive(log.prompt("Add logout"))
    found = client.search("log", limit=100)
    assert len(found) == len({event.number for event in found}) == 6
    (index,) = home.glob("replaybox/index/*.db")
    assert SECRET.encode() not in index.read_bytes()
    for damage in (b"not a database" * 100, index.read_bytes()[:5000]):
        index.write_bytes(damage)
        assert client.search("log", limit=100) == found


def test_words_that_adjoin_rank_first_and_the_users_own_commands_count(archive):
    log = Log(ROOT).prompt("reset, reset git").prompt("<bash-input>git reset x</bash-input>")
    for number in range(9):
        log.reply(f"git: reset {number}")
    client = archive(log.prompt("<bash-stdout>[main 1234567] a &lt; b</bash-stdout>"))
    assert client.search("git reset")[0].text == "! git reset x"
    assert client.session("latest").outline.done == ("Committed 1234567 a < b",)


def test_no_odd_log_holds_up_the_others(archive, claude):
    chance, seeds = (
        random.Random(9),
        [*log_seeds(), *(b"".join(end(Log(ROOT)).lines()) for _, end in ENDS)],
    )
    for number in range(300):
        data = chance.choice(seeds)
        for _ in range(8):
            data = with_odd_value(data, chance)
        path = claude / f"projects/odd \udcff/{uuid.UUID(int=number)}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data[: chance.randrange(2 * len(data) + 1)])
    client = archive(finished())
    sessions = client.sessions()
    assert client.session_stats().total.sessions == len(sessions) > 100
    assert client.search("Add a login page")[0].session.startswith("aaaa")
    for session in sessions:
        assert session.id in client.brief(session.id)
        assert len(list(client.events(session.id))) == session.events


def test_long_sessions_and_texts_come_in_pages(archive):
    log = Log(ROOT).prompt("語" * 300_000)
    for number in range(1200):
        log.reply(f"{number}")
    client = archive(log)
    first, *rest = client.events("latest")
    assert (len(first.text), first.cut) == (250_000, True)
    assert [event.text for event in rest] == [str(number) for number in range(1200)]
    assert [e.number for e in client.events("latest", start=100, limit=1050)] == [*range(100, 1150)]


def test_the_brief_says_what_was_done_and_what_is_next(archive):
    log = finished().prompt("Now the rest")
    todos = [
        {"content": "Style it", "status": "completed"},
        {"content": "Test it", "status": "pending"},
    ]
    log.call("TodoWrite", {"todos": todos}, "ok")
    log.call("TaskCreate", {"subject": "Ship it"}, "Task #7 created successfully")
    log.call("TaskCreate", {"subject": "Tell Kim"}, "Task #8 created successfully")
    log.call("TaskUpdate", {"taskId": "8", "status": "completed"}, "ok")
    client = archive(log.bash("make deploy", result=False))
    outline = client.update_session("latest", note="Mind the cache").outline
    assert outline.done == ("Committed 1a2b3c4 Add login", "Style it", "Tell Kim")
    assert outline.next == (
        "Test it",
        "Ship it",
        "Check whether this Bash call ran: make deploy",
        "Finish the last request: Now the rest",
    )
    parts = ("Add a login page", "Mind the cache", "- login.py", *outline.done, *outline.next)
    assert [part for part in parts if part not in client.brief("latest")] == []


def test_every_command_prints_text_and_json(archive, cli):
    archive(finished(), limited())
    assert "wip, 重要" in cli("sessions", "tag", "bbbb", "#WIP,x", "重要").stdout.replace("x, ", "")
    cli("sessions", "tag", "bbbb", "x", "--remove")
    for words, shown, key, value in [
        (["list", "--tag=wip"], "rate limit", "more", False),
        (["status"], "sessions: 2", "version", 1),
        (["search", "bold", "red", "--since=2026-05-05"], "[bold red]", "version", 1),
        (["insights", "aaaa"], "3, 1 failed (33%)", "error_rate", 0.3333),
        (["insights"], "API Error: 429", "tags", ["wip", "重要"]),
        (["stats"], "finished 1, rate limit 1", "endings", {"finished": 1, "rate_limit": 1}),
        (
            ["diff", "aaaa", "bbbb"],
            "<i>.txt",
            "files",
            {"both": [], "only_a": ["login.py"], "only_b": ["<i>.txt"], "complete": True},
        ),
        (["brief"], SHOWN, "version", 1),
    ]:
        said = cli("sessions", *words).stdout
        assert shown in said and "\x1b" not in said and "\x07" not in said, said
        assert json.loads(cli("sessions", *words, "--json").stdout)[key] == value
    assert "sessions list" in cli("sessions", "brief", "cccc", expect=2).stderr
    assert "not a tag" in cli("sessions", "tag", "aaaa", "two words", expect=2).stderr


def test_names_stand_for_sessions_and_tags_are_cleared(archive, cli, claude):
    other = limited()
    other.records.append({"type": "custom-title", "customTitle": f"Key {SECRET}"})
    client = archive(finished(), other)
    assert client.session("key __SECRET_1__").id == other.session
    client.update_session("aaaa", add_tags=["a", "b"], note="Kept")
    said = cli("sessions", "tag", "aaaa", "c", "--clear", "--name", " Café  fix/auth ").stdout
    assert said.endswith(": c\nName: Café fix/auth\n")
    assert "#c Café fix/auth" in cli("sessions", "list").stdout
    found = client.update_session(unicodedata.normalize("NFD", "CAFÉ fix/auth"), clear_tags=True)
    assert (found.tags, found.name, found.outline.note) == ((), "Café fix/auth", "Kept")
    assert client.update_session("aaaa", name="bb").id == client.session("bb").id != other.session
    client.update_session("bbbb", name="BB")
    with pytest.raises(BadInputError, match="More than one session is called"):
        client.session("bb")
    assert client.update_session("bbbb", name="").name == "Key __SECRET_1__"
    for name in ("Latest", "x" * 101, "a\x1b[2J"):
        with pytest.raises(BadInputError):
            client.update_session("aaaa", name=name, add_tags=["never"])
    assert client.sessions(tag="never") == []
    client.prune("all")
    client.sync()
    assert client.session("aaaa").name == ""


def test_the_model_is_the_last_that_answered_the_user(archive, cli):
    log = Log(ROOT).prompt("Go").reply("a", model="claude-haiku-4-5")
    log.reply("b", model="us.anthropic.claude-opus-4-1-20250805-v1:0")
    flagged("API Error: 500")(log.reply("c", model="claude-haiku-4-5", isSidechain=True))
    assert archive(log).session("latest").model == "us.anthropic.claude-opus-4-1-20250805-v1:0"
    assert " opus-4-1 " in cli("sessions", "list").stdout


def test_filters_alone_find_events_the_newest_first(archive, cli):
    client = archive(finished(), limited())
    found = client.search(tool="write")
    assert [(e.session[0], e.kind) for e in found] == [
        (id, kind) for id in "ba" for kind in ("result", "call")
    ]
    assert client.search(tool="write", offset=1, limit=2) == found[1:3]
    assert client.search(ending="finished") == list(client.events("aaaa"))[::-1]
    assert client.search(tag="none") == []
    assert "pytest -q" in cli("sessions", "search", "--tool=Bash").stdout
    assert "or a filter" in cli("sessions", "search", expect=2).stderr


def test_exports_keep_markup_as_text_and_mask_secrets(archive, cli, tmp_path):
    client = archive(finished(), limited())
    for form in ("html", "json", "md"):
        cli("sessions", "export", "--output", f"out.{form}")
        assert "\x1b" not in (tmp_path / f"out.{form}").read_text()
        masked = "".join(client.export_session("aaaa", form))
        assert "__SECRET_1__" in masked and SECRET not in masked
    assert json.loads((tmp_path / "out.json").read_text())["events"][0]["text"] == MARKUP
    rendered = MarkdownIt().render((tmp_path / "out.md").read_text())
    for html in (rendered, (tmp_path / "out.html").read_text()):
        assert "&lt;script&gt;" in html and "{{ 7*7 }}" in html
        assert not [tag for tag in ("<script", "<b>x", "<i>") if tag in html]
    assert "exists" in cli("sessions", "export", "--output", "out.md", expect=2).stderr


def test_help_leads_with_recovery_and_fits_one_screen(cli):
    lines = cli("--help").stdout.splitlines()
    assert len(lines) < 24 and max(map(len, lines)) < 80
    assert "replaybox recover" in "".join(lines[:8])
