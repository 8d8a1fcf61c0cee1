"""What commands read by default, and what they say of logs that they could not."""

import json
import os
import re
import shutil
import subprocess
import uuid

import pytest

from replaybox.agents import Tools
from replaybox.client import BadInputError, Client, _inputs
from replaybox.core.times import read_exact_age
from replaybox.logs.discover import find_gaps, find_logs
from tests.api.served import served
from tests.archive.samples import ROOT
from tests.archive.test_keeping import backed_up, recovered
from tests.conftest import PROGRAMS
from tests.logbuilder import Log

ALL_CLEAR = "No file is doubtful or missing."


def half_expired(archive, claude, root=ROOT):
    old = Log(root).prompt("Go").write("a", "1")
    client = archive(old)
    (claude / old.name).unlink()
    Log(root, start=old.now).prompt("On").write("b", "2").save(claude)
    return client, old


def typed(claude, *entries):
    lines = (json.dumps({"display": "Go", "project": ROOT} | each) for each in entries)
    (claude / "history.jsonl").write_text("\ufeff" + "\r\n".join([*lines, "{cut"]))


def gaps(claude):
    return " ".join(find_gaps(claude, [ROOT], [], [], find_logs(claude, [ROOT], [])))


def test_commands_read_the_archive_and_add_nothing_to_it(archive, claude, cli, tmp_path):
    client, old = half_expired(archive, claude)
    typed(claude, {"sessionId": old.session, "timestamp": 1780000000000})
    before, flags = client.archive_status(), ["--source-root", ROOT, "--claude-dir", claude]
    assert ALL_CLEAR in cli("recover", *flags, "--target", "all").stdout
    assert sorted(os.listdir(tmp_path / "all")) == ["a", "b"]
    said = cli("recover", *flags, "--target", "part", "--no-archive").stdout
    assert os.listdir(tmp_path / "part") == ["b"]
    assert old.session[:8] in said and ALL_CLEAR not in said
    listed = cli("projects", "--json", env={"REPLAYBOX_SERVER": f"unix:{tmp_path}/none"})
    assert [(p["root"], p["files"]) for p in json.loads(listed.stdout)] == [(ROOT, 2)]
    assert cli("replay", old.session[:8], "--file", "a").stdout == "1"
    assert json.loads(b"".join(client.analyze("statistics", source_roots=[ROOT])))["calls"] == 2
    tools = Tools(client, claude)
    assert tools.replay_recover_file(f"{ROOT}/a")["text"] == "1"
    assert "are gone" in tools.replay_recover_file(f"{ROOT}/b", archived=False)["notes"][0]
    assert client.archive_status() == before


def test_commits_and_undo_read_the_archive(archive, claude, tmp_path):
    (repo := tmp_path / "app").mkdir()
    subprocess.run(["git", "init", "-q", repo], check=True)
    client, _ = half_expired(archive, claude, str(repo))
    (repo / "a").write_text("1")
    (repo / "b").write_text("2")
    assert client.plan_commits(repo).unlogged == ()
    assert client.plan_commits(repo, archived=False).unlogged == ("a",)
    shutil.rmtree(claude)
    assert client.undo(repo=repo, no_bash=True).folder == repo


def test_a_server_gets_both_archives(archive, claude, tmp_path, monkeypatch):
    monkeypatch.setattr(_inputs, "_MOST_SEARCHED_REMOTELY", 0)
    half_expired(archive, claude)
    Log("/home/dev/other").write("c", "3").save(claude)
    with served(tmp_path) as server, Client(server.address) as remote:
        remote.sync()
        shutil.rmtree(claude)
        assert (len(remote.archived_files()), len(remote.archived_files([ROOT]))) == (3, 2)
        assert recovered(remote, tmp_path / "out") == {"a": "1", "b": "2"}


def test_the_archive_mends_what_was_damaged_on_disk_since(archive, claude, tmp_path):
    log = Log(ROOT).prompt("Go").write("a", "written").write("b", "second")
    backup = backed_up(log, claude, "by hand")
    client, path = archive(log), claude / log.name
    backup.write_text("")
    path.write_bytes(path.read_bytes().replace(b"second", b"[gone]"))
    assert recovered(client, tmp_path / "out") == {"a": "by hand", "b": "second"}


def test_a_damaged_archive_is_named_and_holds_up_no_other_project(archive, claude):
    client, old = half_expired(archive, claude)
    (lost,) = client.archived_files()
    lost.fetch = lambda _: None
    inputs = _inputs.gather([ROOT], None, [], None, [lost])
    assert len(inputs.logs) == 1 and f"{old.name} in the archive" in inputs.gaps[0]


def test_a_call_that_lost_its_name_is_rebuilt_from_its_result(client, claude, tmp_path):
    path = Log(ROOT).write("a", "1").write("b", "2").save(claude)
    damaged, count = re.subn(rb'"name": ?"Write"', b'"name":null', path.read_bytes(), count=1)
    path.write_bytes(damaged)
    assert count and recovered(client, tmp_path / "out") == {"a": "1", "b": "2"}


def test_history_and_resumes_show_sessions_that_are_gone(claude):
    log, gone = Log(ROOT).prompt("Go").write("a", "1"), str(uuid.uuid4())
    log.save(claude)
    typed(
        claude,
        {"sessionId": log.session},
        {"sessionId": gone, "display": "/resume "},
        {"sessionId": gone, "project": f"{ROOT}2"},
    )
    assert gaps(claude) == ""
    typed(claude, {"timestamp": 1_500_000_000_000})
    assert "one on 2017-07" in gaps(claude)
    typed(claude)
    first = next(record for record in log.records if "uuid" in record)
    first["parentUuid"] = gone
    log.save(claude)
    assert f"that {log.session[:8]} continues" in gaps(claude)
    first["sessionId"] = gone
    log.save(claude)
    assert gone[:8] in gaps(claude)


def test_a_suffix_in_capitals_is_a_log(client, claude, tmp_path):
    path = Log(ROOT).write("a", "1").save(claude)
    path.rename(path.with_suffix(".JSONL"))
    assert recovered(client, tmp_path / "disk") == {"a": "1"}
    assert client.sync().files == 1


def test_what_cannot_be_read_is_named(claude, tmp_path):
    def run(*words):
        bound = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
        line = [*(bound if os.getuid() == 0 else ()), PROGRAMS / "replaybox", *words]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True)

    Log(ROOT).write("a", "1").save(claude)
    own = Log(ROOT).write("b", "2").save(claude)
    other = Log("/home/dev/other").write("c", "3").save(claude).parent
    (backups := claude / "file-history" / own.stem).mkdir(parents=True)
    for path in (own, other, backups):
        path.chmod(0)
    refused = run("recover", "--source-root", ROOT, "--target", "out")
    assert refused.returncode == 2 and f"Cannot read {own}" in refused.stderr
    synced = run("archive", "sync")
    assert synced.returncode == 1 and "had grown: 1." in synced.stdout
    assert [synced.stderr.count(f"{path}:") for path in (own, other, backups)] == [1, 1, 1]
    own.chmod(0o600)
    said = run("recover", "--source-root", ROOT, "--target", "out").stdout
    assert str(other) in said and str(backups) in said and ALL_CLEAR not in said


def test_a_log_that_links_to_nothing_is_not_passed_over(client, claude):
    path = Log(ROOT).write("a", "1").save(claude)
    path.with_name("other.jsonl").symlink_to("/workspace/gone.jsonl")
    with pytest.raises(BadInputError, match=r"other\.jsonl: a link to nothing"):
        client.start(source_roots=[ROOT])


@pytest.mark.parametrize("age", ["6m", "6 M", "6m ago", "1d6m", "6ms"])
def test_an_age_that_could_be_months_deletes_nothing(age):
    with pytest.raises(ValueError, match="minutes or months"):
        read_exact_age(age)
    assert read_exact_age("6 minutes") > read_exact_age("yesterday 6 am")


def test_prune_refuses_such_an_age(archive, cli):
    client = archive(Log(ROOT).write("a", "1"))
    assert "months" in cli("archive", "prune", "--older-than", "6m", "--yes", expect=2).stderr
    assert client.archive_status().sessions == 1
