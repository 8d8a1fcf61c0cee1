import os
import tarfile
from pathlib import Path

import pytest

from replaybox.client import BadInputError, Client
from replaybox.store import uploads

CASE = Path(__file__).parents[1] / "corpus/recorded/basic"
ROOT = "/home/dev/projects/todo-cli"


def test_a_recovery_from_start_to_deletion(tmp_path):
    seen = []
    with Client() as client:
        job = client.start(source_roots=[ROOT], claude_dir=CASE / "claude", on_progress=seen.append)
        job = client.wait(job.id)
        assert (job.state, job.done, job.source_roots) == ("complete", True, (ROOT,))
        assert seen[-1].phase == "uploading"

        client.download(job.id, target=tmp_path / "tree", output=tmp_path / "tree.tar.gz")
        files = client.report(job.id)["files"]
        with tarfile.open(tmp_path / "tree.tar.gz") as archive:
            for name in files:
                assert archive.extractfile(name).read() == (tmp_path / "tree" / name).read_bytes()
        assert files
        assert [each.id for each in client.recoveries()] == [job.id]
        assert len(list(client.checkpoints(job.id))) == job.checkpoints

        client.delete(job.id)
        with pytest.raises(BadInputError) as refusal:
            client.get(job.id)
        assert refusal.value.reason == "RECOVERY_NOT_FOUND"


def test_a_grown_file_sends_only_its_tail(tmp_path, monkeypatch):
    sent, commit = [], uploads.Uploads.commit

    def counting(self, owner, packs, held):
        sent.extend(location.size for location in held.values())
        commit(self, owner, packs, held)

    monkeypatch.setattr(uploads.Uploads, "commit", counting)
    big = tmp_path / "survivor/big"
    big.parent.mkdir()
    big.write_bytes(os.urandom(20 << 20))
    options = {"source_roots": [ROOT], "claude_dir": CASE / "claude", "baseline": big.parent}
    with Client() as client:
        client.start(dry_run=True, **options)
        assert sum(sent) > 20 << 20
        sent.clear()
        with big.open("ab") as file:
            file.write(b"tail")
        client.start(dry_run=True, **options)
    assert 4 in sent
    assert sum(sent) < 16 << 10
