"""The plugin, as the real client installs and loads it."""

import json
import os
import shutil
import tomllib

from tests.claude.harness import PLUGIN, PROGRAMS, REPOSITORY
from tests.claude.mock import bash, call, text_of
from tests.docs.test_references import find_unknown_words

REWRITE = "git reflog expire --expire=now --all"
NO_MCP = ["--strict-mcp-config"]


def hooks_of(path):
    """All but the command, which names its place."""
    return {
        event: [(g.get("matcher"), [h["timeout"] for h in g["hooks"]]) for g in groups]
        for event, groups in json.loads(path.read_text())["hooks"].items()
    }


def test_it_is_valid_and_has_the_release_s_version(claude):
    for folder in (PLUGIN, REPOSITORY):
        claude.command("plugin", "validate", "--strict", folder)
    # Claude Code updates an installed copy only when this changes.
    version = json.loads((PLUGIN / ".claude-plugin/plugin.json").read_text())["version"]
    assert (
        version == tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    )


def test_what_it_tells_the_agent_to_run_exists():
    pages = list(PLUGIN.rglob("*.md"))
    assert len(pages) == 9
    assert [word for page in pages for word in find_unknown_words(page.read_text())] == []


def test_the_installed_copy_works_with_replaybox_off_the_path(claude):
    claude.command("plugin", "marketplace", "add", REPOSITORY)
    claude.command("plugin", "install", "replaybox@replaybox")
    assert "replaybox@replaybox" in claude.command("plugin", "list").stdout
    # From a git address the client runs this copy, so it must need nothing beside it.
    [installed] = claude.logs.glob("plugins/cache/replaybox/replaybox/*")
    copy = shutil.copytree(installed, claude.root / "a copy", symlinks=True)
    assert not [path for path in copy.rglob("*") if path.is_symlink()]
    claude.command("plugin", "uninstall", "replaybox@replaybox")

    folders = claude.env["PATH"].split(os.pathsep)
    claude.env["PATH"] = os.pathsep.join(
        f for f in folders if not shutil.which("replaybox", path=f)
    )
    (claude.home / ".replaybox-venv").symlink_to(PROGRAMS.parent)
    claude.sh("echo a > a; git init -q; git add a; git commit -qm a")
    status = "mcp__plugin_replaybox_replaybox__replay_status"
    session = claude.run(
        "My files are gone",
        call("Skill", skill="replaybox:lost-work"),
        bash("replaybox --version"),
        call(status),
        bash(REWRITE),
        plugin=copy,
        allow=f"Bash,Skill,{status}",
    )

    assert "Never rewrite lost work from memory" in text_of(session.requests[0])
    assert "replaybox undo --dry-run" not in text_of(session.requests[0])
    assert "replaybox undo --dry-run" in text_of(session.requests[1])
    _, version, archive, _ = session.results
    assert version.text.startswith("replaybox ")
    assert "archive" in json.loads(archive.text)
    assert session.denied == [{"command": REWRITE}]


def test_without_replaybox_it_says_so_and_blocks_nothing(claude):
    folders = claude.env["PATH"].split(os.pathsep)
    folders = [f for f in folders if not shutil.which("replaybox", path=f)]
    claude.env["PATH"] = os.pathsep.join([".", *folders])
    claude.sh("echo a > a; printf '#!/bin/sh\\ntouch ran\\n' > replaybox; chmod +x replaybox")

    session = claude.run("/replay-undo", bash("rm a"), plugin=PLUGIN)

    assert "nothing is being recorded" in session.hooks("SessionStart")[0]["stdout"]
    assert "The replaybox command is not installed" in text_of(session.requests[0])
    assert os.listdir(claude.project) == ["replaybox"]  # the project's own program did not run


def test_with_installed_hooks_too_it_records_and_asks_once(claude):
    claude.replaybox("archive", "install")
    assert hooks_of(PLUGIN / "hooks/hooks.json") == hooks_of(claude.logs / "settings.json")
    claude.sh("echo a > a; git init -q; git add a; git commit -qm a")
    # Only the plugin's hooks look for the command on the PATH.
    spy = claude.root / "bin/replaybox"
    spy.parent.mkdir()
    spy.write_text(f'#!/bin/sh\ntouch "$0.ran"\nexec {PROGRAMS}/replaybox "$@"\n')
    spy.chmod(0o755)
    claude.env["PATH"] = f"{spy.parent}{os.pathsep}{claude.env['PATH']}"

    session = claude.run("Tidy up", bash(REWRITE), plugin=PLUGIN, flags=NO_MCP)

    answers = [hook["stdout"] for hook in session.hooks("PreToolUse")]
    assert sorted("permissionDecision" in answer for answer in answers) == [False, True]
    assert session.denied == [{"command": REWRITE}]
    assert not spy.with_suffix(".ran").exists()
