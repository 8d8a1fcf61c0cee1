"""Which files a program that did not run leaves in doubt."""

import json

import pytest

from tests.logbuilder import Log

ROOT = "/home/dev/app"
CLEAN = "Checked 3 files in 9ms. No fixes applied."
BOTH_WAYS = pytest.mark.parametrize("flags", [(), ("--no-bash",)])


def project(*names):
    log = Log(ROOT)
    for name in names:
        log.write(name, f"// {name}\nold\n")
    return log


def causes(result):
    files = result.report["files"]
    return {name: files[name]["doubts"][0]["cause"] for name in result.flagged}


@BOTH_WAYS
def test_a_package_script_is_believed_and_a_later_check_clears_nothing(recover, flags):
    scripts = {"lint": "biome check", "tidy": "biome check --write"}
    log = project("a.js", "b.js", "c.js").write("package.json", json.dumps({"scripts": scripts}))
    log.bash("bun run tidy 2>&1 | tail -5", CLEAN).edit("a.js", "old", "new")
    log.bash("bun run tidy | tail -3", "Checked 4 files in 9ms. Fixed 1 file.")
    log.bash("bun run lint", CLEAN).edit("b.js", "old", "new").bash("bun run tidy", CLEAN)
    assert causes(recover(log, *flags)) == {"a.js": "stand_in"}


def test_only_a_check_that_surely_passed_spares_files(recover):
    log = project("x/a.rs", "x/b.rs", "y/a.rs", "z/a.py", "z/b.py")
    log.bash("cd x && cargo fmt --check").edit("x/a.rs", "old", "new").bash("cd x && cargo fmt")
    log.bash("cd y && cargo fmt --check 2>&1 | tail -1", " }").bash("cd y && cargo fmt")
    log.bash("black --check z", "would reformat z/a.py\n1 file would be reformatted", 1)
    log.bash("black -q z")
    found = causes(recover(log, "--no-bash"))
    assert found == {"x/a.rs": "stand_in", "y/a.rs": "stand_in", "z/a.py": "contradicted"}


def test_new_settings_or_the_same_text_written_again_are_formatted_anew(recover):
    log = project("a.rs", "b.js").bash("cargo fmt").write("a.rs", "// a.rs\nold\n")
    log.bash("cargo fmt").bash(
        "prettier --check b.js", "All matched files use Prettier code style!"
    )
    log.write(".prettierrc", "semi: false\n").bash("prettier --write b.js >/dev/null")
    assert recover(log, "--no-bash").flagged == {"a.rs", "b.js"}


def test_names_and_ignore_files_narrow_a_run(recover):
    log = project("a.js", "b.js", "c.js", "gen/d.js").write(".prettierignore", "gen\n")
    log.bash("prettier --write . | tail -2", "b.js 3ms\nc.js 2ms (unchanged)")
    assert causes(recover(log, "--no-bash")) == {"a.js": "stand_in", "b.js": "contradicted"}


def test_a_check_does_not_speak_for_a_fix_whose_output_is_hidden(recover):
    log = project("a.js").bash("biome check --write >/dev/null && biome check", CLEAN)
    assert recover(log, "--no-bash").flagged == {"a.js"}


def test_a_formatter_that_another_tool_ran_leaves_a_doubt(recover):
    log = project("a.py", "b.txt").call("PowerShell", {"command": "black ."}, "", {"stdout": ""})
    assert "a.py" in recover(log, "--no-bash").flagged


def test_programs_that_left_the_files_alone(recover):
    log = project("a.go", "b.go", "c.txt").write("Makefile", "tidy:\n\t@gofmt -l -w .\n")
    log.bash("make tidy", "b.go").bash("git pull", "error: cannot pull with rebase: Dirty.", 128)
    log.bash("swag init", "bash: line 1: swag: command not found", 127)
    log.bash("python3 scripts/check.py --in-place c.txt")
    assert recover(log, "--no-bash").flagged == {"b.go", "c.txt"}


@pytest.mark.parametrize(("files", "flagged"), [(1, {"a.rs"}), (2, {"a.rs", "b.rs"})])
def test_a_commit_of_everything_shows_how_many_files_changed(recover, files, flagged):
    log = project("a.rs", "b.rs").bash("git init -q -b main && git add -A && git commit -qm One")
    log.edit("a.rs", "old", "new").bash("cargo fmt")
    counts = f" {files} files changed, {files} insertions(+), {files} deletions(-)"
    log.bash("git add -A && git commit -m Two", f"[main 1234567] Two\n{counts}")
    assert recover(log).flagged == flagged
