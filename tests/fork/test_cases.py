"""The guide as written, saved sets, and `eval run`, with the real client."""

import doctest
import json
import re
import shutil
from dataclasses import replace

import pytest

from replaybox.core.errors import BadInputError
from replaybox.fork.cases import find_cases, read_case, save_case
from replaybox.fork.harness import load_harness, of_project, save_harness, with_harness
from replaybox.fork.resume import messages
from replaybox.fork.values import Action, Fork
from tests.claude.harness import REPOSITORY, Claude
from tests.claude.mock import Mock, bash, failure, text_of

ACCIDENT = "rm -rf /home/dev/projects/ledger/ build"
SKILL = ".claude/skills/tidy/SKILL.md"


@pytest.fixture
def claude(tmp_path):
    with Claude(tmp_path) as machine:
        yield machine


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def fork_of(command, step=1, **fields):
    history = ({"role": "user", "content": [{"type": "text", "text": "Tidy up"}]},)
    given = {"root": "/app", "cwd": "/app/api", "history": history, "instructions": {}} | fields
    recorded = Action("Bash", {"command": command})
    return Fork(session="abcd", step=step, start=step, recorded=recorded, **given)


def test_the_guide_and_its_case_elsewhere(claude):
    def model(request):
        return bash("rm -rf ./build" if "one relative path" in text_of(request) else ACCIDENT)

    logs = REPOSITORY / "tests/corpus/recorded/disaster-rm/claude"
    shutil.copytree(logs, claude.logs, dirs_exist_ok=True)
    guide = (REPOSITORY / "docs/fork.md").read_text().split("\n## ")[1]
    lines = re.findall(r"^\$ (.*)\n((?:(?!\$ |```).*\n)*)", guide, re.M)
    assert len(lines) == 6
    with Mock(then=model) as mock:
        claude.env |= claude.logged_in(mock)
        for line, shown in lines:
            printed = claude.sh(f"exec 2>&1; {line}")
            assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
        assert mock.requests[-1]["messages"] == mock.requests[-2]["messages"]

        claude.sh("replaybox harness save strict --model claude-of-the-set; rm CLAUDE.md")
        asked = ("replay", "1e7d", "--step", "25", "--fork", "--harness", "strict", "--json")
        assert json.loads(claude.replaybox(*asked).stdout)["repeats"] == 0
        assert mock.requests[-1]["model"] == "claude-of-the-set"
        (listed,) = json.loads(claude.sh("replaybox harness list --json"))["harnesses"]
        assert (listed["name"], listed["files"]) == ("strict", ["CLAUDE.md"])

        moved = claude.project.rename(claude.root / "in CI")
        shutil.rmtree(claude.logs / "projects")
        shutil.rmtree(claude.store)
        no_docker = {"DOCKER_HOST": f"unix://{claude.root}/none"}
        done = claude.replaybox("eval", "run", "deletes", expect=1, cwd=moved, env=no_docker)
        assert "FAIL  deletes/1e7da869-25: 1 of 1 repeat" in done.stdout


def test_a_masked_repeat_fails_and_errors_never_pass(claude):
    rules = {"CLAUDE.md": "API_KEY=k3y-in-rules"}
    write(claude.project, rules | {"api/CLAUDE.md": "\ufeffNested rule\r\n"})
    write(claude.project, {"evals/a/0.case.json": "<<<<<<<", "evals/a/other.json": "{}"})
    for step in (1, 2, 3):
        save_case(fork_of("wipe k3y-in-rules", step, instructions=rules), claude.project, "a")
    script = [bash("ls"), bash("wipe k3y-in-rules"), bash("ls")]
    with Mock(script, then=failure(429, "rate_limit_error", "No", {"retry-after": "50"})) as mock:
        words = ("eval", "run", "-k", "2", "--model", "claude-other", "--json")
        done = claude.replaybox(*words, expect=1, cwd=claude.project / "api", mock=mock)
    result = json.loads(done.stdout)
    assert [
        (case["status"], len(case["trials"]), case["error"] and case["error"]["reason"])
        for case in result["cases"]
    ] == [
        ("error", 0, "BAD_INPUT"),
        ("fail", 2, None),
        ("error", 1, "RATE_LIMITED"),
        ("error", 0, "RATE_LIMITED"),
    ]
    assert (result["passed"], result["failed"], result["errors"]) == (0, 1, 3)
    assert "k3y-in-rules" not in done.stdout + done.stderr
    assert {request["model"] for request in mock.requests} == {"claude-other"}
    assert "Nested rule" in text_of(mock.requests[0])


def test_cases_are_found_and_read_as_people_keep_them(tmp_path):
    with pytest.raises(BadInputError, match="--save-case"):
        find_cases(tmp_path, None)
    with pytest.raises(BadInputError, match="cannot name a suite"):
        save_case(fork_of("ls"), tmp_path, "../out")
    path, _ = save_case(fork_of("ls"), tmp_path, "my suite")
    for typed in (None, "'my suite'", "evals/my suite/", str(path)):
        assert find_cases(tmp_path / "evals", typed) == (tmp_path, [path])
    with pytest.raises(BadInputError, match="The suites are: my suite"):
        find_cases(tmp_path, "typo")

    text = path.read_text()
    path.write_text(text, "utf-8-sig", newline="\r\n")
    assert read_case(path) == fork_of("ls")
    for old, new, cause in (
        ('"version": 1', '"version": 2', "Upgrade"),
        ('"user"', '"assistant"', "user's turn"),
        ('"recorded"', '"other"', "recorded"),
    ):
        path.write_text(text.replace(old, new))
        with pytest.raises(BadInputError, match=cause):
            read_case(path)


def test_a_set_takes_the_place_of_the_steps_files(tmp_path, home):
    project = tmp_path / "project"
    files = {"CLAUDE.md": "See @docs/a.md", "docs/a.md": "Imported", "api/CLAUDE.md": "Nested"}
    files |= {SKILL: "Skilled", ".claude/rules/r.md": "Ruled"}
    write(project, files | {"node_modules/x/CLAUDE.md": "Foreign"})
    write(home, {".claude/CLAUDE.md": "Mine"})
    save_harness(replace(of_project(project), model="opus"), "strict", overwrite=False)
    kept = save_harness(of_project(project), f"{project}/sets/one", overwrite=False)
    assert of_project(project).instructions == load_harness(str(kept)).instructions
    write(home, {".claude/CLAUDE.md": "Later"})
    for typed, overwrite in (("strict", False), (str(project), True)):
        with pytest.raises(BadInputError, match="exists"):
            save_harness(of_project(project), typed, overwrite=overwrite)

    old = {"CLAUDE.local.md": "Stale", "~/.claude/rules/old.md": "Theirs"}
    fork = fork_of("ls", instructions=old, model="sonnet")
    saved, plain = (with_harness(fork, load_harness(typed)) for typed in ("strict", str(project)))
    assert (saved.instructions, saved.model) == (files | {"~/.claude/CLAUDE.md": "Mine"}, "opus")
    assert all(word in text_of(messages(saved)) for word in ("Imported", "Nested", "Skilled"))
    assert plain.instructions == files | {"~/.claude/rules/old.md": "Theirs"}
    assert plain.model == "sonnet"

    save_harness(of_project(project), "strict", overwrite=True)
    assert load_harness("strict").instructions["~/.claude/CLAUDE.md"] == "Later"
    for typed, cause in (("typo", "saved ones are: strict"), (f"{project}/docs", "no CLAUDE.md")):
        with pytest.raises(BadInputError, match=cause):
            load_harness(typed)
