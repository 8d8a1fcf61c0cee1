"""Commands whose programs or network the sandbox lacks."""

import pytest

from tests.logbuilder import Log
from tests.recorder import ROOT

NPM = """
case $1 in
  install) mkdir -p node_modules/.bin; echo "{\\"lock\\": $RANDOM}" > package-lock.json ;;
  run) sh -c "$(jq -r ".scripts.$2" package.json)" ;;
esac
"""


def test_an_install_does_not_cost_the_commit_after_it(original, recover):
    original.tool("npm", NPM).write("package.json", "{}\n").write(".gitignore", "node_modules\n")
    original.bash("git init -q && npm install && git add -A && git commit -m Start")
    original.write("a.js", "a\n").commit("Next")
    result = recover(original)
    assert result.subjects == ["Start", "Next"]
    assert result.flagged == {"package-lock.json"}
    assert result.report["next_steps"][0]["command"] == "npm install"
    assert result.report["missing_programs"] == [{"program": "npm", "files": ["package-lock.json"]}]
    first, second = result.report["commits"]
    assert (first["verdict"], second["verdict"]) == ("rebuilt", "rebuilt")
    assert "package-lock.json" in first["reason"]
    assert "ancestor" in second["reason"]


def test_filtering_a_standins_output_is_no_halt(recover):
    log = (
        Log(ROOT).write("a", "a\n").bash("cargo test 2>&1 | grep 'test result'", "test result: ok")
    )
    assert recover(log, "--strict").report["halts"] == []


def test_a_chosen_part_is_not_held_to_the_status_of_the_whole(recover):
    log = Log(ROOT).bash("touch a && make test", "failed", exit_code=2)
    result = recover(log, "--strict", "--override-execute", "0=touch a")
    assert result.verdicts == {"a": "replayed"}


def test_a_package_script_really_runs(original, recover):
    original.tool("npm", NPM)
    original.write("package.json", '{"scripts": {"gen": "node gen.js > out.txt"}}\n')
    original.write("gen.js", "console.log(6 * 7)\n").bash("npm run gen")
    assert recover(original).is_exactly(original.truth())


@pytest.mark.parametrize(
    "command",
    [
        "tidy a.txt > t && mv t a.txt",
        "tidy a.txt | tee b.txt",
        "tidy a.txt | grep ONE >> b.txt",
        'echo "head $(tidy a.txt)" > b.txt',
        "rm -rf ./$(where)/*",
        "where | xargs rm -r",
    ],
)
def test_a_standins_silence_destroys_nothing(original, recover, command):
    original.tool("tidy", 'tr a-z A-Z < "$1"').tool("where", "echo tmp")
    original.write("a.txt", "one\n").write("b.txt", "two\n").write("tmp/x", "x\n").bash(command)
    result = recover(original)
    assert result.files["a.txt"][0] == b"one\n"
    assert b"two\n" in result.files["b.txt"][0] or "b.txt" in result.flagged
    assert result.is_honest_about(original.truth())
    assert result.report["loss"] is None


@pytest.mark.parametrize(
    "call",
    [
        "./node_modules/.bin/check",
        "source .venv/bin/activate",
        ". .venv/bin/activate",
        "env MODE=1 check",
        "echo a | xargs check",
        "make lint",
        "sh lint.sh",
        "timeout 5 check",
        "python3 -m pytest",
        "python3 -c 'import numpy'",
    ],
)
def test_a_missing_program_is_met_however_it_is_called(original, recover, call):
    original.tool("check", "true").tool("python3", "true")
    original.hand(
        "mkdir -p node_modules/.bin .venv/bin; cp /tmp/tools/check node_modules/.bin;"
        "touch .venv/bin/activate"
    )
    original.write("Makefile", "lint:\n\tcheck\n").write("lint.sh", "check\n")
    original.bash(f"{call} && echo done > after.txt")
    result = recover(original)
    assert result.files["after.txt"][0] == b"done\n"
    assert not result.flagged


def test_a_formatter_makes_its_files_doubtful_until_they_are_seen(original, recover):
    original.tool("prettier", "sed -i 's/  */ /g' *.js")
    original.write("a.js", "a  =  1\n").write("b.js", "b  =  2\n").write("c.py", "c  =  3\n")
    original.bash("prettier --write .").read("a.js")
    result = recover(original)
    assert result.files["a.js"][0] == b"a = 1\n"
    assert result.flagged == {"b.js"}


def test_the_clients_notices_tell_which_files_a_formatter_changed(recover):
    lines = [f"let v{number} = {number};" for number in range(40)]
    log = Log(ROOT).write("a.js", "\n".join([*lines[:20], "x=1", *lines[20:], ""]))
    log.write("b.js", "same\n").write("c.js", "read since\n").read("c.js", "read since\n")
    log.bash("prettier --write .")
    shown = enumerate([*lines[12:20], "x = 1;", *lines[20:28]], 13)
    snippet = "\n".join(f"{number}\t{line}" for number, line in shown)
    notice = {"type": "edited_text_file", "filename": f"{ROOT}/a.js", "snippet": snippet}
    result = recover(log.record("attachment", attachment=notice).bash("true"))
    assert result.files["a.js"][0].decode() == "\n".join([*lines[:20], "x = 1;", *lines[20:], ""])
    assert result.flagged == {"c.js"}


def test_a_proven_commit_shows_that_a_formatter_changed_nothing(original, recover):
    original.tool("prettier", "true").bash("git init -q").write("a.js", "a = 1\n")
    original.bash("prettier --write .").commit("Add a")
    assert recover(original).verdicts == {"a.js": "verified"}


def test_a_commit_does_not_vouch_for_a_file_formatted_after_it_was_staged(original, recover):
    original.tool("prettier", "echo 'a = 1' > a.js").bash("git init -q").write("a.js", "a=1\n")
    original.bash("git add a.js").bash("prettier --write .").bash("git commit -m A")
    result = recover(original)
    assert result.refs == original.truth().refs
    assert result.flagged == {"a.js"}


def test_a_scaffold_made_over_the_network(original, recover):
    original.tool(
        "npx",
        "mkdir -p web/src; echo '{}' > web/package.json; echo 'old' > web/src/app.js;"
        "echo '<p>' > web/index.html",
    )
    original.bash("npx create-vite web && cd web && echo notes > NOTES.md")
    original.edit("web/src/app.js", "old", "new").read("web/package.json")
    original.bash("git init -q && git add -A && git commit -m Scaffold")
    result = recover(original)
    assert result.is_honest_about(original.truth())
    assert result.flagged == {"web/", "web/index.html"}
    assert result.subjects == ["Scaffold"]
    [remake] = [step["command"] for step in result.report["next_steps"]]
    assert remake.startswith('(cd "$(mktemp -d)" && ')
    assert remake.endswith(" && npx create-vite web && pwd)")


def test_the_part_that_failed_in_the_log_fails_here(original, recover):
    original.tool("pytest", "echo '1 failed'; exit 1").tool("lint", "true").bash("git init -q")
    original.write("a.py", "a\n").bash("lint && touch linted && pytest && git commit -qam x")
    assert recover(original).is_exactly(original.truth())


def test_a_failure_that_the_log_does_not_place_is_flagged(original, recover):
    original.tool("one", "true").tool("two", "false").bash("one && touch between && two")
    assert recover(original).is_honest_about(original.truth())


def test_a_commit_refused_by_a_hook_is_not_made(original, recover):
    original.bash("git init -q").write("a", "a\n").commit("First")
    original.hand("printf '#!/bin/sh\\nexit 1' > .git/hooks/pre-commit; chmod +x .git/hooks/*")
    original.write("b", "b\n").commit("Refused").hand("rm .git/hooks/pre-commit")
    original.bash("git commit -m Second")
    assert recover(original).is_exactly(original.truth())


def test_a_push_leaves_the_remote_branch_that_later_commands_name(original, recover):
    original.hand("git init -q --bare /tmp/origin.git")
    original.bash("git init -q && git remote add origin /tmp/origin.git")
    original.write("a", "a\n").commit("First").bash("git push -u origin main")
    original.bash("git checkout -q -b other origin/main && echo b > b").commit("Second")
    assert recover(original).is_exactly(original.truth())


@pytest.mark.parametrize(
    "command",
    [
        "python3 -c 'import uuid; print(uuid.uuid4())' > made",
        "date +%H:%M:%S > made",
        'echo "key=$SERVICE_KEY" > made',
        "echo $RANDOM$RANDOM > made",
    ],
)
def test_what_depends_on_chance_or_the_machine_is_flagged(recover, command):
    result = recover(Log(ROOT).bash(f"{command}; echo fixed > other", seconds=2))
    assert result.flagged == {"made"}


def test_a_command_runs_on_its_logged_date(recover):
    result = recover(Log(ROOT).bash("date +%F > day"))
    assert result.files["day"][0] == b"2026-05-04\n"
    assert not result.flagged


def test_a_script_that_cannot_run_flags_what_it_writes(original, recover):
    original.hand("echo 'NAME = 1' > /tmp/tools/secret.py")
    original.write("data.json", "{}\n").write("other.json", "{}\n")
    script = "import sys\nsys.path += ['/tmp/tools']\nimport secret\nopen('data.json', 'w')\n"
    original.write("gen.py", script).bash("python3 gen.py 2>&1 | tail -3")
    assert recover(original).flagged == {"data.json"}


def test_no_bash_flags_what_the_commands_could_have_changed(original, recover):
    original.write("a", "a\n").write("b", "b\n").write("c", "c\n").write("d", "d\n")
    original.bash("sed -i s/a/A/ a && chmod +x b && echo new > e").bash("mv c f").read("b")
    original.write("lib/g", "g\n").bash("cp -r lib copy")
    result = recover(original, "--no-bash")
    assert result.is_honest_about(original.truth())
    assert "d" not in result.flagged


def test_macos_commands_get_bsd_and_zsh_behaviour(recover):
    log = Log("/Users/dev/my app").write("src/deep/a.txt", "foo\tfood\n")
    log.bash("sed -i '' 's/\\bfoo\\b/bar/; s/food/meal/' **/*.txt")
    log.bash("sed -i .orig 's/meal/dish/' src/deep/a.txt && mkdir copy && cp -R src/ copy")
    files = recover(log).files
    assert files["src/deep/a.txt"][0] == files["copy/deep/a.txt"][0] == b"foo\tdish\n"
    assert files["src/deep/a.txt.orig"][0] == b"foo\tmeal\n"


def test_windows_commands_reach_the_project_by_any_spelling(recover):
    log = Log("C:\\Users\\dev\\App").write("C:\\Users\\dev\\App\\a.txt", "one\r\n")
    log.bash('cd "C:\\Users\\dev\\App" && cp a.txt c:/Users/dev/App/b.txt 2>nul')
    assert recover(log).files == {"a.txt": (b"one\r\n", False), "b.txt": (b"one\r\n", False)}


@pytest.mark.parametrize(
    ("command", "flagged"),
    [
        ("./scripts/run_tests.sh", set()),
        ("source env.sh", set()),
        ("vim b.md", {"b.md"}),
        ("bash scripts/regenerate.sh", {"a.py", "b.md"}),
        ("python3 -c \"import x, glob; [open(f, 'w') for f in glob.glob('*.md')]\"", {"b.md"}),
    ],
)
def test_the_reach_of_a_script_that_is_not_at_hand(recover, command, flagged):
    log = Log(ROOT).write("a.py", "a\n").write("b.md", "b\n").bash(command)
    assert recover(log).flagged == flagged


@pytest.mark.parametrize("call", ["sudo python3 g.py", "uv run g.py", "poetry run python g.py"])
def test_a_wrapper_leads_to_the_real_program(recover, call):
    log = Log(ROOT).write("g.py", "open('made', 'w').write('x')\n").bash(call)
    assert recover(log).verdicts == {"g.py": "replayed", "made": "replayed"}


def test_what_a_script_that_cannot_run_would_have_made_is_missing(recover):
    log = Log(ROOT).write("g.py", "import yaml\nopen('out/a.txt', 'w')\n").bash("python3 g.py")
    assert recover(log).verdicts == {"g.py": "replayed", "out/a.txt": "missing"}


def test_a_signed_commit_is_rebuilt_unsigned(recover):
    log = Log(ROOT).bash("git init -q").write("a", "a\n")
    log.bash("git add -A && git commit -S -m One && git tag -s v1 -m v1", "[main abcdef1] One")
    assert recover(log).git("log", "--format=%s", "v1") == "One"


@pytest.mark.parametrize("root", ["/app", "/root", "/tmp/app"])
def test_a_root_in_an_unusual_place(recover, root):
    log = Log(root).write("/etc/app.conf", "x\n").write("a", "a\n").bash("cp a b && git init -q")
    assert recover(log).verdicts == {"a": "replayed", "b": "replayed"}
