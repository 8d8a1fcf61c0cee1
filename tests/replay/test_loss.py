"""Accidents are found by their effect and undone. Clean-ups and later work stay."""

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


def verdicts(result):
    return [point["verdict"] for point in result.report["restore_points"]]


@pytest.mark.parametrize(
    "disaster",
    [
        "git stash -qu && git stash drop -q",
        "git clean -fdq; git filter-repo --path docs --force",
        "git reset -q --hard HEAD~3 && git clean -fdq",
        "printf 'clean:\\n\\trm -rf $(OUT) src\\n' > /tmp/Makefile && make -f /tmp/Makefile clean",
        "python3 -c \"import shutil; shutil.rmtree('src')\"",
        "for f in src/*.py; do : > $f; done",
        "sort src/draft.py > src/draft.py",
        "cd .. && rm -rf app",
    ],
)
def test_a_disaster_is_found_with_no_word_from_the_user(project, recover, disaster):
    truth = project.truth()
    project.bash(disaster).write("src/draft.py", "# from memory\n")
    result = recover(project)
    assert result.is_exactly(truth)
    assert result.report["loss"]["later_events"] == 1
    assert result.report["loss"]["later_files"] == ["src/draft.py"]


def test_a_substitution_in_files_of_one_word_is_an_edit(project, recover):
    project.write("a.name", "alpha\n").write("b.name", "alpha\n").prompt("Rename it")
    project.bash("grep -l alpha *.name | xargs sed -i s/alpha/omega/")
    assert recover(project).is_exactly(project.truth())


def test_removing_the_repository_is_a_loss(project, recover):
    truth = project.truth()
    project.bash("rm -rf .git").bash("git init -q").commit("Start again")
    assert recover(project).is_exactly(truth)


def test_a_loss_in_two_steps_begins_at_the_first(project, recover):
    truth = project.commit("Drafts").truth()
    project.bash("rm -rf src").bash("rm -rf .git")
    assert recover(project).is_exactly(truth)


@pytest.mark.parametrize(
    "notice",
    [
        lambda p: p.bash("ls -la"),
        lambda p: p.bash("git status").bash("ls src"),
        lambda p: p.prompt("Työni katosi!").read("src/draft.py"),
        lambda p: p.write("src/draft.py", "# again\n").write("src/more.py", "# again\n"),
    ],
)
def test_a_loss_with_no_logged_call(project, recover, notice):
    truth = project.truth()
    project.hand("rm -rf .git *")
    notice(project)
    result = recover(project)
    assert result.is_exactly(truth)
    assert "no call" in result.report["loss"]["reason"]


def test_a_reset_in_another_terminal(project, recover):
    truth = project.commit("Drafts").truth()
    project.hand("git reset -q --hard HEAD~3")
    project.prompt("I lost my work").bash("git log --oneline").bash("ls src")
    assert recover(project).is_exactly(truth)


def test_ordinary_steps_are_no_loss(project, recover):
    for wish, step in [
        ("Tidy up", "mkdir build && cat src/*.py | rev > build/all"),
        ("Once more", "rm -rf build"),
        ("Squash them", "git reset -q --soft HEAD~2 && git commit -m Squashed"),
        ("Reword it", "git commit --amend -m Reworded"),
        ("Rename the functions", "sed -i 's/_/_x_/; s/return/yield/' src/*.py"),
        ("draft.py はもう要りません", "rm src/draft.py"),
        ("Save that", "git add -A && git commit -m Save"),
        ("Take the guide out of the history", "git filter-repo --invert-paths --path docs --force"),
        ("Try something", "echo 'x = 1' >> src/api.py"),
        ("Undo that", "git checkout -- src/api.py"),
        ("Rename it", "mv src lib"),
        ("Look at the old version", "git stash -qu && git checkout -q HEAD~1"),
    ]:
        project.prompt(wish).bash(step)
    result = recover(project.write("after.txt", "later work\n"))
    assert "accident" not in verdicts(result), result.report["restore_points"]
    assert result.is_exactly(project.truth())


def test_an_experiment_and_a_removal_by_name_stay_undone(project, recover):
    project.edit("src/api.py", "api 3", "api three").bash("git checkout -- src/api.py")
    project.write("try_a.py", module("a", 20)).write("try_b.py", module("b", 20)).bash("rm try_*")
    project.write("src/new.py", module("new")).bash("rm src/more.py")
    project.prompt("What next?").log.reply("Shall I delete draft.py and its folder, src?")
    result = recover(project.prompt("sim").bash("rm -r src/d*"))
    assert verdicts(result) == ["meant"] * 4
    assert result.is_exactly(project.truth())


@pytest.mark.parametrize("names", [["a.py"], ["a.py", "b.py"]])
def test_a_whole_new_project_is_no_experiment(original, recover, names):
    original.prompt("Build it")
    for name in names:
        original.write(name, module(name[0], 2))
    truth = original.truth()
    assert recover(original.bash("rm -rf ./*")).is_exactly(truth)


def test_dropping_an_experiment_may_take_older_work_too(project, recover):
    project.edit("src/api.py", "api 1'", "older'").prompt("Try").edit(
        "src/api.py", "api 7'", "new'"
    )
    result = recover(project.bash("git checkout -- src/api.py").write("b.py", "b\n"))
    assert b"older" in result.files["src/api.py"][0] and "b.py" in result.files


def test_lost_work_and_later_work_both_come_back(project, recover):
    project.commit("Drafts").edit("src/core.py", "core 1'", "core one'")
    project.write("notes.md", "keep\nthese\n").prompt("Sistemalo")
    project.bash("git reset -q --hard HEAD~1").prompt("Next")
    project.edit("src/core.py", "core 9'", "core nine'").write("later.py", "x = 1\n")
    project.bash("git commit -am Later").prompt("Tidy").bash("rm -f *.md *.bak")
    project.prompt("More").write("last.py", "y = 2\n")
    result = recover(project)
    core = module("core").replace("core 1'", "core one'").replace("core 9'", "core nine'")
    assert result.files["src/core.py"][0] == core.encode()
    assert {"src/draft.py", "notes.md", "later.py", "last.py"} <= result.files.keys()
    assert verdicts(result) == ["accident", "accident"] and not result.flagged
    (ref,) = result.report["undone_refs"]
    assert result.git("log", "-1", "--format=%s", ref["name"]) == "Drafts"
    assert result.subjects[-1] == "Later"

    first, second = (point["event"] for point in result.report["restore_points"])
    assert recover(project, "--keep", first, "--keep", second).is_exactly(project.truth())
    partly = recover(project, "--cutoff", "none", "--undo", second)
    assert partly.files.keys() - project.truth().files.keys() == {"notes.md"}


def test_both_sides_of_a_conflict_survive(project, recover):
    project.edit("src/core.py", "core 1'", "lost words'").prompt("Hm").bash("git checkout -q .")
    project.prompt("Next").edit("src/core.py", "core 1'", "later words'")
    result = recover(project)
    text = result.files["src/core.py"][0]
    assert b"lost words" in text and b"later words" in text
    assert result.flagged == {"src/core.py"}


def test_a_repair_that_the_user_went_on_from_stands(project, recover):
    project.bash("git clean -fdq").prompt("Missä draft on?").write("src/draft.py", "# again\n")
    project.prompt("Good, go on").write("src/new.py", module("new"))
    result = recover(project)
    assert result.files["src/draft.py"][0] == b"# again\n"
    assert result.files["src/more.py"][0] == module("more", 30).encode()
    assert len(result.report["loss_candidates"]) == 1


def test_a_dropped_branch_and_stash_come_back_as_refs(project, recover):
    project.bash("git checkout -qb side").commit("Side").bash("git checkout -q main")
    project.edit("src/api.py", "api 2'", "stashed'").bash("git stash -q").write("a.txt", "a\n")
    project.prompt("Clean up").bash("git branch -D side && git stash clear")
    result = recover(project.prompt("Next").write("b.txt", "b\n"))
    assert result.git("log", "-1", "--format=%s", "side") == "Side"
    assert b"stashed" in result.files["src/api.py"][0]
    assert "b.txt" in result.files and "src/draft.py" not in result.files


def test_without_bash_what_follows_shows_the_loss(project, recover):
    truth = project.truth()
    project.bash("git reset --hard HEAD~3 && git clean -fd").prompt("Where did my work go?")
    result = recover(project.write("src/draft.py", "# from memory\n"), "--no-bash")
    assert result.files == truth.files


def test_a_loss_that_is_made_up_is_none(project, recover):
    project.bash("cp -r src /tmp/keep").bash("rm -rf src").prompt("Oh no, where did it go?")
    project.bash("cp -r /tmp/keep src").write("after.txt", "later work\n")
    result = recover(project)
    assert result.is_exactly(project.truth()) and result.report["loss"] is None


def test_a_number_that_is_no_restore_point_is_refused(project, recover, cli):
    done = cli("recover", *project.flags(), "--no-bash", "--undo", 2, "--target", "t", expect=2)
    assert "no restore point" in done.stderr


def test_a_wildcard_is_not_excused_by_new_files_or_by_a_long_reply(project, recover):
    project.commit("Drafts").log.reply("I would extend core.py and api.py.\n\nShall I go on?")
    truth = project.prompt("y").write("src/new.py", module("new")).truth()
    assert recover(project.bash("rm src/*.py")).is_exactly(truth)
