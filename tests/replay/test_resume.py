import json

from tests.recorder import Recovered

BATCHES = 4


def build(original, batches=BATCHES):
    """Each batch has commits, state outside the project, and a last command that only reads."""
    original.tool("deploy", "echo deployed").bash("git init -q")
    for batch in range(batches):
        for number in range(25):
            original.write(f"src/m{batch}_{number}.py", f"VALUE = {number}\n")
            original.edit(f"src/m{batch}_{number}.py", "VALUE", f"VALUE_{batch}")
        original.bash(f"echo {batch} >> /tmp/count && cp /tmp/count count && deploy")
        original.bash(f"chmod +x src/m{batch}_0.py && ln -s src/m{batch}_1.py link{batch}")
        original.bash("cat /tmp/tools/deploy")  # not in the sandbox, so forcing it halts
        original.commit(f"Batch {batch}").bash(f"git tag v{batch}")
    original.write("draft.txt", "not committed\n")


def test_a_halt_in_each_batch_resumes_to_the_result_of_an_unbroken_run(
    original, recover, cli, tmp_path
):
    build(original)
    unbroken = recover(original)
    assert unbroken.is_exactly(original.truth())
    job = json.loads(cli("jobs", "show", unbroken.report["id"], "--json").stdout)
    assert len(job["checkpoints"]) > BATCHES

    cli("recover", *original.flags(), "--dry-run", "--report", "plan.json")
    decisions = json.loads((tmp_path / "plan.json").read_text())["decisions"]
    traps = [row["event"] for row in decisions if row["summary"].startswith("cat ")]
    assert len(traps) == BATCHES
    for batch, event in enumerate(traps):
        halted = recover(original, "--on-halt", "stop", "--override-execute", event, expect=10)
        assert halted.report["halt"]["event"] == event
        assert halted.files["count"][0].split()[-1] == str(batch).encode()

        outputs = ["--target", f"on-{event}", "--report", f"on-{event}.json"]
        cli("resume", halted.report["id"], "--override-skip", event, *outputs)
        resumed = Recovered(tmp_path / f"on-{event}", tmp_path / f"on-{event}.json")
        assert resumed.files == unbroken.files
        assert resumed.refs == unbroken.refs
        assert resumed.report["files"] == unbroken.report["files"]
        assert resumed.report["commits"] == unbroken.report["commits"]
        assert resumed.git("status", "--short") == "?? draft.txt"


def test_from_index_goes_on_from_what_the_target_holds(original, recover, cli, tmp_path):
    original.bash("git init -q").write("a.txt", "one\n").commit("One")
    original.bash("echo two >> a.txt").commit("Two")
    first = recover(original, "--cutoff", original.log.records[6]["timestamp"])
    assert first.subjects == ["One"]

    outputs = ["--target", first.folder, "--report", "rest.json"]
    cli("recover", *original.flags(), "--from-index", 3, *outputs)
    assert Recovered(first.folder, tmp_path / "rest.json").is_exactly(original.truth())
