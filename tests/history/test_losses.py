"""One accident with later work after it, as each way of looking into a recovery shows it."""

import json
from types import SimpleNamespace

import pytest

from replaybox.agents import Tools
from replaybox.client import BadInputError, Client
from tests.archive.samples import SECRET
from tests.logbuilder import Log

ROOT = "/home/dev/app"
HEAD = "".join(f"def first_{n}(): return {n}\n" for n in range(12))
TAIL = "".join(f"def second_{n}(): return {n}\n" for n in range(30))
LATER = HEAD.replace("first_0()", "renamed()")
NOTES = "".join(f"A note on part {n} of the design.\n" for n in range(9))
RESET = 6


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    claude = tmp_path_factory.mktemp("claude")
    log = Log(ROOT).prompt("Begin").write("app.py", HEAD)
    log.bash("git init -q && git add . && git commit -qm Begin")
    log.write("app.py", HEAD + TAIL, HEAD).write("notes.md", NOTES)
    log.prompt(f"Make the build pass, with {SECRET}").bash("git reset -q --hard && git clean -qfd")
    between = log.now
    log.prompt("Rename the first function").edit("app.py", "first_0()", "renamed()", HEAD)
    log.save(claude)
    with Client() as client:

        def recover(**options):
            return client.wait(
                client.start(source_roots=[ROOT], claude_dir=claude, **options).id
            ).id

        yield SimpleNamespace(
            client=client, job=recover(), recover=recover, claude=claude, between=between
        )


def test_a_file_has_the_lost_work_and_the_later_work(past):
    merged = past.client.read_file(past.job, "app.py")
    assert (merged.content.decode(), merged.step) == (LATER + TAIL, None)
    assert f"step {RESET} undone" in merged.reason
    whole = past.client.read_file(past.job, "notes.md")
    assert (whole.content.decode(), whole.step.number) == (NOTES, 4)


def test_steps_stay_as_they_happened(past):
    client, job = past.client, past.job
    versions = [(v.step.number, v.size, v.loss) for v in client.file_versions(job, "app.py")]
    sizes = [len(HEAD), len(HEAD + TAIL), len(HEAD), len(LATER)]
    assert versions == list(zip([1, 3, RESET, 8], sizes, ["", "", "accident", ""], strict=True))
    assert client.read_file(job, "app.py", step=8).content.decode() == LATER
    assert b"-def second_0" in client.diff(job, RESET).patch
    then = client.read_file(job, "app.py", before=past.between)
    assert then.content.decode() == HEAD
    assert f"lacks what step {RESET} took" in then.reason


def test_a_verdict_is_overruled_and_a_cutoff_may_be_an_event(past):
    (point,) = past.client.restore_points(past.job)
    assert (point.event, point.verdict, point.undone) == (RESET, "accident", True)
    assert point.files == ("app.py", "notes.md")
    kept = past.client.read_file(past.recover(keep=[RESET]), "app.py")
    assert kept.content.decode() == LATER
    assert f"lacks what step {RESET} took" in kept.reason
    assert past.client.read_file(past.recover(cutoff=2), "app.py").content.decode() == HEAD
    with pytest.raises(BadInputError, match="both --undo and --keep"):
        past.recover(undo=[RESET], keep=[RESET])


def test_an_agent_sees_the_same_with_secrets_masked(past):
    tools = Tools(past.client, past.claude)
    listed = tools.replay_restore_points(f"{ROOT}/src")
    (point,) = listed["restore_points"]
    assert (point["event"], point["verdict"]) == (RESET, "accident")
    assert "Make the build pass" in point["request"]
    assert SECRET not in json.dumps(listed)
    assert tools.replay_recover_file(f"{ROOT}/app.py")["text"] == LATER + TAIL
    assert tools.replay_recover_file(f"{ROOT}/app.py", step=RESET)["text"] == HEAD


def test_the_commands_start_from_a_baseline_and_mark_the_loss(cli, tmp_path):
    (tmp_path / "survivor").mkdir()
    (tmp_path / "survivor/app.py").write_text(HEAD)
    log = Log(ROOT).prompt("Sort the functions").bash("sort app.py > app.py")
    log.save(tmp_path / "claude")
    flags = ["--claude-dir", "claude", "--source-root", ROOT, "--baseline", "survivor"]
    assert cli("recover-file", "app.py", *flags).stdout == HEAD
    first, second = cli("recover-file", "app.py", "--list", *flags).stdout.splitlines()[1:]
    assert first.split()[2:5] == ["baseline", "present", str(len(HEAD))]
    assert second.split()[5:] == ["0", "app.py", "loss", "(accident)"]
    assert "[accident] sort app.py" in cli("replay", "latest", *flags).stdout
