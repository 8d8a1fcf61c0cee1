"""Starting from what survived."""

import pytest


@pytest.fixture
def project(original):
    original.hand("git init -q; seq 3 > old; echo x > unseen; git add .; git commit -m Old")
    return original


def work(project, name):
    project.write(f"{name}.py", f"{name} = 1\n").bash(f"echo {name} >> old")
    return project.bash(f"git add {name}.py old && git commit -m {name}")


def survive(project, tmp_path, form):
    if form == "bundle":
        project.hand("git bundle create /tmp/all.bundle --all")
        return project.export(tmp_path / "all.bundle", "/tmp/all.bundle")
    if form == "repository":
        return project.export(tmp_path / "copy")
    project.hand(f"git clone -q {'--bare' * (form == 'bare')} . /tmp/clone")
    return project.export(tmp_path / "clone", "/tmp/clone")


@pytest.mark.parametrize("form", ["bundle", "repository", "clone", "bare"])
@pytest.mark.parametrize("newer", [False, True])
def test_the_replay_builds_on_a_surviving_repository(project, recover, tmp_path, form, newer):
    if newer:
        project.write("notes.txt", "never committed\n").bash("echo dirty >> unseen")
        work(work(project, "a"), "b")
    baseline = survive(project, tmp_path, form)
    before = sorted((p, p.stat().st_mtime_ns) for p in baseline.rglob("*"))
    work(project, "c").edit("c.py", "1", "2")
    result = recover(project, "--baseline", baseline)
    assert result.is_exactly(project.truth())
    assert {commit["verdict"] for commit in result.report["commits"]} == {"proven"}
    assert sorted((p, p.stat().st_mtime_ns) for p in baseline.rglob("*")) == before


def test_a_newer_baseline_supplies_what_no_replay_could(project, recover, tmp_path):
    project.hand("echo $RANDOM > lock; git add lock")
    work(project, "a")
    baseline = survive(project, tmp_path, "bundle")
    work(project, "b")
    assert recover(project, "--baseline", baseline).is_exactly(project.truth())


def test_a_revision_picks_the_commit_to_start_from(project, recover, tmp_path):
    truth = work(project, "a").truth()
    project.hand("echo bad > unseen; git commit -qam 'After the logs'")
    baseline = survive(project, tmp_path, "repository")
    assert recover(project, "--baseline", f"{baseline}@HEAD~2").is_exactly(truth)


def test_an_unknown_revision_is_bad_input(project, cli, tmp_path):
    baseline = survive(work(project, "a"), tmp_path, "repository")
    flags = [*project.flags(), "--baseline", f"{baseline}@nope", "--target", "out"]
    assert "no revision nope" in cli("recover", *flags, expect=2).stderr


@pytest.mark.parametrize("copied_after", [0, 1, 2, 3])
def test_a_plain_folder_copied_at_any_point(original, recover, tmp_path, copied_after):
    original.hand("echo kept > unseen")
    steps = [
        lambda: original.bash("echo one >> log").write("a", "first\n"),
        lambda: original.edit("a", "first", "second"),
        lambda: original.bash("echo two >> log"),
        lambda: original.write("b", "b\n").bash("echo three >> log"),
    ]
    for number, step in enumerate(steps):
        if number == copied_after:
            baseline = original.export(tmp_path / "copy")
        step()
    assert recover(original, "--baseline", baseline).is_exactly(original.truth())
