import gzip
import os
import random
import subprocess

import pytest

from replaybox.core.errors import BadInputError
from replaybox.core.tree import Entry
from replaybox.jobs.tarball import tarball

CONTENT = {"big": random.Random(1).randbytes(1_500_000), "script": b"#!/bin/sh\r\n"}
LONG = "名" * 80
TREE = {
    "bin/run": Entry("file", 0o755, 1_700_000_000 * 10**9, 11, "script"),
    "bin": Entry("dir", 0o750),
    "empty": Entry("dir", 0o755),
    "caf\udce9": Entry("link", 0o777, target="/no/\udcff"),
    LONG: Entry("file", 0o600, 0, 1_500_000, "big"),
}


def whole(tree=TREE, **options):
    return b"".join(tarball(tree, CONTENT, **options))


def test_tar_itself_unpacks_every_kind_of_entry(tmp_path):
    subprocess.run(["tar", "-xpzf", "-"], input=whole(gzip=True), cwd=tmp_path, check=True)
    for path, entry in TREE.items():
        found = (tmp_path / path).lstat()
        assert (found.st_mode & 0o7777, found.st_mtime_ns) == (entry.mode, entry.mtime_ns)
    assert (tmp_path / LONG).read_bytes() == CONTENT["big"]
    assert os.readlink(tmp_path / "caf\udce9") == "/no/\udcff"
    assert len(list(tmp_path.rglob("*"))) == len(TREE)


def test_bytes_depend_on_the_tree_alone():
    assert gzip.decompress(whole(dict(reversed(TREE.items())), gzip=True)) == whole()


@pytest.mark.parametrize("compress", [False, True])
def test_any_offset_continues_the_same_bytes(compress):
    data = whole(gzip=compress)
    for offset in (1, 512, 600_001, len(data) - 1, len(data)):
        assert whole(gzip=compress, offset=offset) == data[offset:]
    with pytest.raises(BadInputError, match="past the end"):
        whole(gzip=compress, offset=len(data) + 1)
