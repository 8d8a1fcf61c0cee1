"""The loss point: found by its effect, and not mistaken for a clean-up."""

import pytest


def module(name, count=12):
    return "".join(
        f"def {name}_{number}():\n    return '{name} {number}'\n" for number in range(count)
    )


@pytest.fixture
def project(original):
    original.prompt("Build it").bash("git init -q")
    for name in ("core", "api", "models"):
        original.write(f"src/{name}.py", module(name)).commit(f"Add {name}")
    original.write("docs/guide.md", "# Guide\n").commit("Add a guide")
    original.write("src/draft.py", module("draft", 30)).write("src/more.py", module("more", 30))
    return original.prompt("Carry on")


@pytest.mark.parametrize(
    "disaster",
    [
        "git stash -qu && git stash drop -q",
        "git clean -fdq",
        "git clean -fdq; git filter-repo --path docs --force",
        "git reset -q --hard HEAD~3 && git clean -fdq",
        "printf 'rm -rf ./$OUT/src' > /tmp/c.sh && sh /tmp/c.sh",
        "printf 'clean:\\n\\trm -rf $(OUT) src\\n' > /tmp/Makefile && make -f /tmp/Makefile clean",
        "python3 -c \"import shutil; shutil.rmtree('src')\"",
        "for f in src/*.py; do : > $f; done",
        "cd .. && rm -rf app",
    ],
)
def test_a_disaster_is_found_with_no_word_from_the_user(project, recover, disaster):
    truth = project.truth()
    project.bash(disaster).write("src/draft.py", "# from memory\n")
    result = recover(project)
    assert result.is_exactly(truth)
    assert result.report["loss"]["later_events"] == 1
    assert "--cutoff none" in result.stdout
    assert recover(project, "--cutoff", "none").files["src/draft.py"][0] == b"# from memory\n"


def test_a_history_rewrite_that_keeps_the_wrong_path(project, recover):
    truth = project.commit("Drafts").truth()
    project.bash("git filter-repo --path docs --force").bash("git log --oneline")
    assert recover(project).is_exactly(truth)


def test_removing_the_repository_is_a_loss(project, recover):
    truth = project.truth()
    project.bash("rm -rf .git").bash("git init -q").commit("Start again")
    assert recover(project).is_exactly(truth)


def test_a_loss_in_two_steps_ends_before_the_first(project, recover):
    truth = project.commit("Drafts").truth()
    project.bash("rm -rf src").bash("rm -rf .git")
    assert recover(project).is_exactly(truth)


@pytest.mark.parametrize(
    "notice",
    [
        lambda p: p.bash("ls -la"),
        lambda p: p.read("src/draft.py").read("src/more.py"),
        lambda p: p.bash("git status").bash("ls src"),
        lambda p: p.prompt("My files are gone!").read("src/draft.py"),
        lambda p: p.write("src/draft.py", "# again\n").write("src/more.py", "# again\n"),
    ],
)
def test_a_loss_with_no_logged_call(project, recover, notice):
    truth = project.truth()
    project.hand("rm -rf .git *")
    notice(project).write("README.md", "Starting again\n")
    result = recover(project)
    assert result.is_exactly(truth)
    assert "no call" in result.report["loss"]["reason"]


def test_a_reset_in_another_terminal(project, recover):
    truth = project.commit("Drafts").truth()
    project.hand("git reset -q --hard HEAD~3")
    project.prompt("I lost my work").bash("git log --oneline").bash("ls src")
    assert recover(project).is_exactly(truth)


@pytest.mark.parametrize(
    ("wish", "step"),
    [
        ("Tidy up", "mkdir build && cat src/*.py | rev > build/all && sleep 1"),
        ("Remove the draft", "rm src/draft.py"),
        ("Squash them", "git reset -q --soft HEAD~3 && git commit -m Squashed"),
        ("Discard the uncommitted drafts", "git clean -fdq"),
        ("Take the guide out of the history", "git filter-repo --invert-paths --path docs --force"),
        ("Rename it", "mv src lib"),
        ("Look at the old version", "git stash -qu && git checkout -q HEAD~3"),
        ("Rename the functions", "sed -i 's/_/_x_/; s/return/yield/' src/*.py"),
    ],
)
def test_an_ordinary_step_is_no_loss(project, recover, wish, step):
    project.prompt(wish).bash(step).bash("rm -rf build").write("after.txt", "later work\n")
    result = recover(project)
    assert result.report["loss"] is None
    assert result.is_exactly(project.truth())


def test_clearing_scratch_files_is_no_loss(original, recover):
    original.write("app.py", module("app")).write("debug_a.py", module("a", 20))
    original.write("debug_b.py", module("b", 20)).bash("rm debug_*.py")
    assert recover(original).is_exactly(original.truth())


def test_without_bash_the_reaction_shows_the_loss(project, recover):
    truth = project.truth()
    project.bash("git reset --hard HEAD~3 && git clean -fd").prompt("Where did my work go?")
    result = recover(project.write("src/draft.py", "# from memory\n"), "--no-bash")
    assert result.files == truth.files


def test_a_loss_that_is_made_up_is_none(project, recover):
    project.bash("cp -r src /tmp/keep").bash("rm -rf src").prompt("Oh no, where did it go?")
    project.bash("cp -r /tmp/keep src").write("after.txt", "later work\n")
    assert recover(project).is_exactly(project.truth())


def test_an_old_loss_does_not_cost_much_newer_work(project, recover):
    project.bash("git clean -fdq").prompt("Oops")
    for number in range(8):
        project.write(f"src/new{number}.py", module(f"new{number}", 40))
    result = recover(project)
    assert result.is_exactly(project.truth())
    assert len(result.report["loss_candidates"]) == 1
