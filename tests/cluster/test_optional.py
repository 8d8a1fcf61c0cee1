"""What holds with no cluster at hand."""

import subprocess
import sys

import pytest

from tests.crash import rig

CLUSTER = {
    "REPLAYBOX_DATABASE_URL": "postgresql://me@127.0.0.1/db",
    "REPLAYBOX_BLOBS_URL": "s3://bucket",
    "REPLAYBOX_TEMPORAL": "127.0.0.1:1",
}
WITHOUT = """
import sys
sys.modules.update(dict.fromkeys(["temporalio", "psycopg", "obstore"]))
from replaybox.cli import main
main()
"""


def without_extra(*args):
    command = [sys.executable, "-c", WITHOUT, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_recovery_imports_nothing_of_the_extra(tmp_path):
    rig.save_logs(tmp_path / "claude", [rig.bash("echo 1 > a")])
    source = ("--claude-dir", tmp_path / "claude", "--source-root", rig.ROOT)
    assert without_extra("recover", *source, "--target", tmp_path / "out").returncode == 0
    assert rig.files(tmp_path / "out") == {"a": "1\n"}


@pytest.mark.parametrize(
    "command", [["worker"], ["serve", "--listen=127.0.0.1:0"], ["store", "gc"]]
)
def test_a_cluster_without_the_extra_says_how_to_install_it(monkeypatch, command):
    for name, value in CLUSTER.items():
        monkeypatch.setenv(name, value)
    done = without_extra(*command)
    assert (done.returncode, "'.[cluster]'" in done.stderr) == (2, True), done.stderr


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ({"REPLAYBOX_TEMPORAL": ""}, "also needs REPLAYBOX_TEMPORAL"),
        ({"REPLAYBOX_TEMPORAL": "http://127.0.0.1:1"}, "temporal.example.org:7233"),
        ({"REPLAYBOX_BLOBS_URL": "bucket"}, "s3://bucket"),
        ({"REPLAYBOX_DATABASE_URL": "mysql://me:hunter2@127.0.0.1/db"}, "postgresql://"),
        ({"REPLAYBOX_DATABASE_URL": "postgresql://me:a@hunter2@127.0.0.1/db"}, "%40"),
        (dict.fromkeys(CLUSTER, ""), "belongs to a cluster"),
    ],
)
def test_wrong_settings_are_named_without_their_secrets(cli, wrong, advice):
    said = cli("worker", env=CLUSTER | wrong, expect=2).stderr
    assert advice in said
    assert "hunter2" not in said
