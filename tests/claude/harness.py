"""The real Claude Code client, with an emptied environment and a temporary HOME, against a mock.

    with Claude() as claude:
        session = claude.run("Tidy up", bash("rm a.txt"), say("Gone."))
        session.results[0].text, session.requests, claude.project, claude.replaybox("doctor")

The client runs scripted commands on this machine, so they may touch only what is under `root`.
"""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.claude.mock import Mock, text_of

REPOSITORY = Path(__file__).parents[2]
CLIENT = REPOSITORY / ".tools/claude/claude_agent_sdk/_bundled/claude"
PLUGIN = REPOSITORY / "plugin"
PROGRAMS = Path(sys.executable).parent
TOOLS = "Bash,Edit,Read,Write"
TIMEOUT_SECONDS = 300


@dataclass(frozen=True)
class Result:
    text: str
    failed: bool


@dataclass(frozen=True)
class Session:
    requests: list  # what the model was sent
    events: list  # the client's stream-json output, hooks included

    @property
    def start(self):
        """What was loaded: `tools`, `slash_commands`, `skills`, `mcp_servers`, `plugins`."""
        return next(event for event in self.events if event.get("subtype") == "init")

    @property
    def results(self):
        """Of the tool calls, in order."""
        messages = (event["message"] for event in self.events if event["type"] == "user")
        return [
            Result(text_of(block), bool(block.get("is_error")))
            for message in messages
            for block in message["content"]
            if isinstance(block, dict) and block["type"] == "tool_result"
        ]

    @property
    def denied(self):
        """The inputs of the calls that needed a person's yes, and did not get it."""
        return [d["tool_input"] for e in self.events for d in e.get("permission_denials", [])]

    @property
    def questions(self):
        """What `answer` was asked: each has `input` and `decision_reason`."""
        return [event["request"] for event in self.events if event["type"] == "control_request"]

    def hooks(self, event):
        """Each has `stdout`, `stderr` and `exit_code`."""
        ended = (e for e in self.events if e.get("subtype") == "hook_response")
        return [e for e in ended if e["hook_event"] == event]


class Claude:
    """One user's machine: `home`, with `store` and `logs` in it, and an empty `project`.

    The client will not bypass permissions as root. With `ordinary_user`, a test that runs as root
    hands the folders to `nobody`, who runs everything and has no Docker.
    """

    def __init__(self, parent=None, ordinary_user=False):
        if not CLIENT.exists():
            pytest.fail("Claude Code is not installed. Run `make claude`.", pytrace=False)
        self.root = Path(tempfile.mkdtemp(prefix="claude-", dir=parent)).resolve()
        self.home, self.project = self.root / "home", self.root / "project"
        self.store, self.logs = self.home / "replaybox", self.home / ".claude"
        for folder in (self.logs, self.project, self.root / "tmp"):
            folder.mkdir(parents=True)
        (self.home / ".gitconfig").write_text(
            "[user]\nname = Dev\nemail = dev@example.org\n[init]\ndefaultBranch = main\n"
        )
        self._user = pwd.getpwnam("nobody") if ordinary_user and os.geteuid() == 0 else None
        folders = [PROGRAMS, *(Path(shutil.which(name)).parent for name in ("git", "bash"))]
        self.env = {
            "HOME": str(self.home),
            "TMPDIR": str(self.root / "tmp"),
            "CLAUDE_CODE_TMPDIR": str(self.root / "tmp"),
            "PATH": os.pathsep.join([*map(str, folders), os.defpath]),
            "SHELL": shutil.which("bash"),
            "LANG": "C.UTF-8",
            "REPLAYBOX_HOME": str(self.store),
            "DOCKER_HOST": os.environ.get("DOCKER_HOST", ""),
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        shutil.rmtree(self.root, ignore_errors=True)  # a background hook may still be writing

    def run(self, prompt, *script, plugin=None, allow=TOOLS, flags=(), cwd=None, answer=None):
        """One `claude -p` session in which the model plays `script`, all of it.

        `answer` is the user: it gets the input of a call that needs their yes, and returns a bool.
        Without it there is nobody to ask. With it, `prompt` may be a list, to be typed in turn.
        """
        words = ["-p", "--output-format", "stream-json", "--verbose", "--include-hook-events"]
        words += ["--allowedTools", allow] if allow else []
        words += ["--plugin-dir", plugin] if plugin else []
        words += [] if "--permission-mode" in flags else ["--permission-mode", "manual"]
        with Mock(script) as mock:
            if answer:
                events = self._converse(mock, [*words, *flags], cwd, prompt, answer)
            else:
                done = self._start([CLIENT, *words, *flags, "--", prompt], _env(mock), 0, cwd)
                events = [json.loads(line) for line in done.stdout.splitlines()]
        assert not mock.script, f"The session ended early: {events[-3:]}"
        return Session(mock.requests, events)

    def command(self, *words, expect=0):
        """A subcommand of the client, such as `plugin validate`."""
        with Mock() as mock:
            return self._start([CLIENT, *words], _env(mock), expect, None)

    def replaybox(self, *words, expect=0, cwd=None, mock=None, env=None):
        """With `mock`, the client is on the PATH, pointed there, and logged in by a dummy token."""
        env = (self.logged_in(mock) if mock else {}) | (env or {})
        return self._start([PROGRAMS / "replaybox", *words], env, expect, cwd or self.root)

    def logged_in(self, mock):
        path = os.pathsep.join([str(CLIENT.parent), self.env["PATH"]])
        return mock.env | {"PATH": path, "CLAUDE_CODE_OAUTH_TOKEN": "dummy-token"}

    def sh(self, line, expect=0, cwd=None):
        """What the user types in a terminal of their own. Returns its output."""
        return self._start(["bash", "-ec", line], {}, expect, cwd).stdout

    def _converse(self, mock, words, cwd, prompt, answer):
        words = [
            CLIENT,
            *words,
            "--input-format",
            "stream-json",
            "--permission-prompt-tool",
            "stdio",
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        events, prompts = [], [prompt] if isinstance(prompt, str) else list(prompt)
        with subprocess.Popen(**self._process(words, _env(mock), cwd), **pipes) as client:

            def send(**message):
                print(json.dumps(message), file=client.stdin, flush=True)

            def go_on():
                if prompts:
                    send(type="user", message={"role": "user", "content": prompts.pop(0)})
                else:
                    client.stdin.close()

            watchdog = threading.Timer(TIMEOUT_SECONDS, client.kill)
            watchdog.start()
            try:
                go_on()
                for event in map(json.loads, client.stdout):
                    events.append(event)
                    if event["type"] == "result":
                        go_on()
                    elif event["type"] == "control_request":
                        given = event["request"]["input"]
                        choice = {"behavior": "deny", "message": "No."}
                        if answer(given):
                            choice = {"behavior": "allow", "updatedInput": given}
                        reply = {"subtype": "success", "request_id": event["request_id"]}
                        send(type="control_response", response=reply | {"response": choice})
            finally:
                watchdog.cancel()
        assert client.returncode == 0, events[-3:]
        return events

    def _start(self, words, env, expect, cwd):
        done = subprocess.run(
            **self._process(words, env, cwd),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_SECONDS,
        )
        said = f"{done.returncode}\n{done.stdout[-5000:]}{done.stderr}"
        assert expect in (None, done.returncode), said
        return done

    def _process(self, words, env, cwd):
        options = {"args": list(map(str, words)), "cwd": cwd or self.project, "text": True}
        if self._user:
            options |= {"user": self._user.pw_uid, "group": self._user.pw_gid, "extra_groups": []}
            for path in (self.root, *self.root.rglob("*")):
                if os.path.lexists(path) and path.lstat().st_uid == 0:
                    os.lchown(path, options["user"], options["group"])
        return options | {"env": self.env | env}


def _env(mock):
    return mock.env | {"ANTHROPIC_API_KEY": "dummy", "CLAUDE_CODE_MAX_RETRIES": "0"}
