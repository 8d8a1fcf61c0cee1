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
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.claude.mock import Mock, text_of

REPOSITORY = Path(__file__).parents[2]
CLIENT = REPOSITORY / ".tools/claude/claude_agent_sdk/_bundled/claude"
PLUGIN = REPOSITORY / "plugin"
PROGRAMS = Path(sys.executable).parent
TOOLS = "Bash,Edit,Read,Write"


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
        """The inputs of the calls that needed a person's yes. With `-p` there is nobody to ask."""
        return [d["tool_input"] for e in self.events for d in e.get("permission_denials", [])]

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

    def run(self, prompt, *script, plugin=None, allow=TOOLS, flags=(), cwd=None):
        """One `claude -p` session in which the model plays `script`, all of it."""
        words = ["-p", "--output-format", "stream-json", "--verbose", "--include-hook-events"]
        words += ["--allowedTools", allow] if allow else []
        words += ["--plugin-dir", plugin] if plugin else []
        words += [] if "--permission-mode" in flags else ["--permission-mode", "manual"]
        with Mock(script) as mock:
            done = self._client(mock, [*words, *flags, "--", prompt], cwd=cwd)
        assert not mock.script, f"The session ended early.\n{done.stdout[-3000:]}{done.stderr}"
        return Session(mock.requests, [json.loads(line) for line in done.stdout.splitlines()])

    def command(self, *words, expect=0):
        """A subcommand of the client, such as `plugin validate`."""
        with Mock() as mock:
            return self._client(mock, words, expect=expect)

    def replaybox(self, *words, expect=0, cwd=None):
        return self._start([PROGRAMS / "replaybox", *words], {}, expect, cwd or self.root)

    def sh(self, line, expect=0, cwd=None):
        """What the user types in a terminal of their own. Returns its output."""
        return self._start(["bash", "-ec", line], {}, expect, cwd).stdout

    def _client(self, mock, words, expect=0, cwd=None):
        env = {
            "ANTHROPIC_BASE_URL": mock.url,
            "ANTHROPIC_API_KEY": "dummy",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "CLAUDE_CODE_MAX_RETRIES": "0",
            # Whatever is meant for another host comes to the mock, which refuses it.
            "HTTP_PROXY": mock.url,
            "HTTPS_PROXY": mock.url,
            "NO_PROXY": "127.0.0.1",
        }
        return self._start([CLIENT, *words], env, expect, cwd)

    def _start(self, words, env, expect, cwd):
        who = {}
        if self._user:
            who = {"user": self._user.pw_uid, "group": self._user.pw_gid, "extra_groups": []}
            for path in (self.root, *self.root.rglob("*")):
                if os.path.lexists(path) and path.lstat().st_uid == 0:
                    os.lchown(path, who["user"], who["group"])
        done = subprocess.run(
            list(map(str, words)),
            cwd=cwd or self.project,
            env=self.env | env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=300,
            **who,
        )
        said = f"{done.returncode}\n{done.stdout[-5000:]}{done.stderr}"
        assert expect in (None, done.returncode), said
        return done
