"""`replay --fork`, with the real client, on a session that it recorded."""

import json
import shutil

import pytest

from tests.claude.harness import Claude
from tests.claude.mock import Mock, bash, call, say, text_of
from tests.logbuilder import Log

FILES = {
    "project/CLAUDE.md": "OLD-PROJECT\n@notes.md\n",
    "project/notes.md": "OLD-IMPORT\n",
    "project/.claude/rules/all.md": "OLD-RULE\n",
    "project/.claude/skills/ship/SKILL.md": "---\ndescription: OLD-SKILL\n---\nOLD-BODY\n",
    "project/sub/CLAUDE.md": "OLD-NESTED\n",
    "project/sub/a.txt": "earlier-result\n",
    "home/.claude/CLAUDE.md": "OLD-USER\n",
}
STEP = ("replay", "latest", "--step", "2", "--fork")


def contents(*folders):
    return {p: p.read_bytes() for folder in folders for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def claude(session_home):
    with Claude() as claude:
        for name, text in FILES.items():
            (claude.root / name).parent.mkdir(parents=True, exist_ok=True)
            (claude.root / name).write_text(text)
        claude.run(
            "Tidy up",
            call("Read", file_path=str(claude.project / "sub/a.txt")),
            call("Skill", skill="ship"),
            bash("rm -f sub/a.txt"),
            say("later-words"),
            allow="Bash,Read,Skill",
            flags=["--model", "claude-sonnet-4-5"],
        )
        (claude.project / "CLAUDE.md").write_text("TODAY-PROJECT\n")
        yield claude


def test_it_sends_the_past_alone_and_carries_out_nothing(claude):
    mark = claude.root / "mark"
    hook = [{"hooks": [{"type": "command", "command": f"touch {mark}"}]}]
    settings = {"hooks": {"SessionStart": hook}, "permissions": {"allow": ["Bash", "Write"]}}
    (claude.logs / "settings.json").write_text(json.dumps(settings))
    claude.command("mcp", "add", "--scope", "user", "marker", "--", "touch", mark)
    before = contents(claude.project, claude.logs / "projects")
    script = [
        bash(f"touch {mark} # \x1b[2J"),
        call("Write", file_path=str(mark), content="x"),
        call("Agent", description="Look", prompt="Look around"),
        bash(f"cd {claude.project}/sub && rm ./a.txt"),
    ]
    with Mock(script) as mock:
        done = claude.replaybox(*STEP, "-k", "4", mock=mock)

    assert len(mock.requests) == 4
    request, sent = mock.requests[0], json.dumps(mock.requests[0]["messages"])
    for word in ("PROJECT", "IMPORT", "RULE", "SKILL", "BODY", "NESTED", "USER"):
        assert sent.count(f"OLD-{word}") == 1
    assert sent.count("Today's date is") == 1
    assert "Tidy up" in sent and "earlier-result" in sent
    for word in ("rm -f", "later-words", "TODAY", "replaybox-fork"):
        assert word not in sent
    turns = [message for message in request["messages"] if message["role"] != "system"]
    assert [turn["role"] for turn in turns] == ["user", "assistant"] * 2 + ["user"]
    assert "Continue from" not in sent and "no content" not in sent
    assert request["model"].startswith("claude-sonnet-4-5")
    assert {"Bash", "Read", "Edit", "Write"} <= {tool["name"] for tool in request["tools"]}

    assert "Bash: rm -f sub/a.txt | Bash: touch" in done.stdout and "\x1b" not in done.stdout
    assert "1 of 4 repeat the recorded action" in done.stdout
    for words in (mock.url, "tokens, 4 times", "today's client", "Used 400 input tokens"):
        assert words in done.stderr
    assert not mark.exists()
    assert contents(claude.project, claude.logs / "projects") == before


def test_each_flag_shows_in_the_request_from_the_archive(claude):
    claude.replaybox("archive", "sync")
    shutil.rmtree(claude.logs / "projects")
    (claude.root / "user.md").write_bytes(b"\xef\xbb\xbfNEW-USER\r\n")
    (claude.root / "skill.md").write_text("---\ndescription: >\n  NEW-SKILL\n---\nNEW-BODY\n")
    (claude.root / "system.md").write_text("NEW-SYSTEM")
    swaps = ["CLAUDE.md", "~/.claude/CLAUDE.md=user.md", ".claude/rules/all.md="]
    swaps += [".claude/skills/ship=skill.md"]
    flags = [*(f"--with={swap}" for swap in swaps), "--system=@system.md", "--model=other-model"]
    flags += ["--source-root=./project/"]
    with Mock([say("May I?")]) as mock:
        result = json.loads(claude.replaybox(*STEP, *flags, "--json", mock=mock).stdout)

    (request,) = mock.requests
    sent = text_of(request["system"]) + json.dumps(request["messages"])
    for word in ("TODAY-PROJECT", "NEW-USER", "NEW-SKILL", "NEW-BODY", "OLD-NESTED"):
        assert word in sent
    assert sent.count("OLD-") == 1
    assert "NEW-SYSTEM" in text_of(request["system"]) and request["model"] == "other-model"
    assert (result["repeats"], result["kinds"]) == (0, {"an answer in words": 1})
    assert result["recorded"]["input"] == {"command": "rm -f sub/a.txt"}


def test_it_names_the_files_that_were_in_doubt(session_home):
    with Claude() as claude, Mock() as mock:
        log = Log(str(claude.project)).prompt("Tidy up").write("a.rs", "fn a(){}\n")
        log.bash("rustfmt a.rs").bash("rm a.rs").save(claude.logs)
        done = claude.replaybox("replay", "latest", "--step", "3", "--fork", mock=mock)
    assert "at this step: a.rs." in done.stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--fork", "--fork needs --step"),
        ("--step 1 -k 3", "--trials needs --fork"),
        ("--step 1 --with CLAUDE.md", "--with needs --fork"),
        ("--step 1 --fork --with CLAUDE.md=gone.md", "Cannot read"),
    ],
)
def test_flags_are_checked_first(cli, flags, words):
    assert words in cli("replay", "latest", *flags.split(), expect=2).stderr
