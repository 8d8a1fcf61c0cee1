"""Running the user's own `claude`: their login works, and nothing else of theirs starts."""

import json
import os
import time
from pathlib import Path

import pytest

from replaybox.core.errors import ReplayboxError
from replaybox.local.claude import Usage, launch
from replaybox.local.claude_recipient import recipient
from tests.claude.mock import Mock, bash, call, failure, refusal, text_of

TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"


def ask(claude, *words, **options):
    with launch(words, cwd=claude.project, **options) as client:
        client.say("Hello")
        return list(client), client.usage


@pytest.mark.parametrize("where", ["environment", "file", "helper", "settings"])
def test_the_client_finds_the_login(claude, user, monkeypatch, where):
    folder = claude.home / "other config"
    folder.mkdir()
    monkeypatch.chdir(claude.home)
    with Mock() as mock:
        given = {TOKEN: None, "CLAUDE_CONFIG_DIR": folder.name, "CLAUDECODE": "1"}
        settings = {}
        if where == "environment":
            given[TOKEN] = "dummy-login"
        elif where == "file":
            login = {"accessToken": "dummy-login", "expiresAt": 2**42, "scopes": ["user:inference"]}
            (folder / ".credentials.json").write_text(json.dumps({"claudeAiOauth": login}))
        elif where == "helper":
            settings = {"apiKeyHelper": "echo dummy-login"}
        else:
            given["ANTHROPIC_BASE_URL"] = f"{mock.url}/outranked"
            settings = {"env": {"ANTHROPIC_AUTH_TOKEN": "dummy-login", **mock.env}}
        (folder / "settings.json").write_text(json.dumps(settings))
        user(mock, **given)
        events, usage = ask(claude)
    assert (events[-1]["result"], usage) == ("Done.", Usage(100, 20))
    assert [each["authorization"] for each in mock.headers] == ["Bearer dummy-login"]
    assert recipient() == mock.url


@pytest.mark.parametrize("safe_mode", [True, False])
def test_nothing_of_the_users_starts_or_is_saved(claude, user, safe_mode):
    ran, old = claude.root / "ran", claude.logs / "projects/-app" / f"{'0' * 8}.jsonl"
    hook = [{"hooks": [{"type": "command", "command": f"touch {ran}"}]}]
    hooks = {"hooks": dict.fromkeys(["SessionStart", "UserPromptSubmit", "PreToolUse"], hook)}
    servers = {"mcpServers": {"mine": {"command": "touch", "args": [str(ran)]}}}
    lax = {"allow": ["Bash", "Read"], "defaultMode": "acceptEdits"}
    files = {
        claude.logs / "settings.json": hooks | {"permissions": lax, "cleanupPeriodDays": 1},
        claude.project / ".claude/settings.json": hooks | {"apiKeyHelper": f"touch {ran}"},
        claude.home / ".claude.json": servers,
        claude.project / ".mcp.json": servers,
        claude.project / "notes": "private words",
        old: {},
    }
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content))
    os.utime(old, (0, 0))
    script = [[bash(f"touch {ran}"), bash("cat notes"), call("Read", file_path="notes")]]
    with Mock(script, then=bash("ls")) as mock:
        user(mock)
        events, usage = ask(claude, turns=2, safe_mode=safe_mode)
    assert (events[-1]["subtype"], usage) == ("error_max_turns", Usage(200, 40))
    assert "private words" not in json.dumps(mock.requests)
    assert not ran.exists()
    assert list(claude.logs.rglob("*.jsonl")) == [old]


@pytest.mark.parametrize(
    ("turn", "reason", "advice"),
    [
        (None, "LOGIN_NEEDED", "not logged in. Run `claude auth login`"),
        (failure(401, "authentication_error", "Expired"), "LOGIN_NEEDED", "expired"),
        (failure(429, "rate_limit_error", "No", {"retry-after": "50"}), "RATE_LIMITED", "again in"),
        (failure(400, "invalid_request_error", "prompt is too long"), "PROMPT_TOO_LONG", "larger"),
        (failure(404, "not_found_error", "model: x"), "MODEL_REJECTED", "another model"),
        (refusal(), "MODEL_REFUSED", "refused"),
    ],
)
def test_a_failure_names_its_cause(claude, user, turn, reason, advice):
    with Mock(then=turn) as mock, pytest.raises(ReplayboxError, match=advice) as raised:
        user(mock, **({} if turn else {TOKEN: None}))
        ask(claude, seconds=40)
    assert raised.value.reason == reason
    assert len({json.dumps([each["model"], text_of(each)]) for each in mock.requests}) <= 1


def test_a_missing_old_or_stuck_client(claude, user):
    program, child = claude.root / "claude", claude.root / "child"
    with Mock() as mock:
        user(mock, PATH=str(claude.root))
        with pytest.raises(ReplayboxError, match="no `claude` on the PATH"):
            ask(claude)
        user(mock)
        with pytest.raises(ReplayboxError, match=r"too old.*--of-tomorrow.*claude update"):
            ask(claude, "--of-tomorrow")
        program.write_text(f"#!/bin/sh\n(trap '' TERM; exec sleep 99) &\necho $! >{child}; wait\n")
        program.chmod(0o755)
        user(mock, PATH=f"{claude.root}:{os.defpath}")
        with pytest.raises(ReplayboxError, match="had not finished after 1 s"):
            ask(claude, seconds=1)
    for _ in range(500):
        try:
            if not Path(f"/proc/{int(child.read_text())}/cmdline").read_bytes():
                return
        except OSError:
            return
        time.sleep(0.01)
    pytest.fail("The client's child outlived it.")


@pytest.mark.parametrize(
    ("env", "name"),
    [
        ({"ANTHROPIC_BASE_URL": None}, "Anthropic"),
        ({"ANTHROPIC_BASE_URL": "https://me:pw@a.example:8/key?k=1"}, "https://a.example:8"),
        ({"CLAUDE_CODE_USE_BEDROCK": "1"}, "Amazon Bedrock"),
        ({"CLAUDE_CODE_USE_BEDROCK": "0", "CLAUDE_CODE_USE_VERTEX": "true"}, "Google Vertex AI"),
    ],
)
def test_the_recipient_is_named_without_secrets(user, env, name):
    with Mock() as mock:
        user(mock, **env)
        assert recipient() == name
