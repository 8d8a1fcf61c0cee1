"""Input past a limit is refused before it is gathered."""

import subprocess
import tracemalloc
from contextlib import closing

import pytest

from replaybox.client import BadInputError, Client
from replaybox.client._copy import Copy
from replaybox.core.errors import LimitError
from replaybox.core.tree import Entry
from replaybox.jobs.execution_tree import CopyLimits, Part, Scratch, receive
from tests.conftest import PROGRAMS

MIB = 1 << 20


def test_standard_input_is_read_no_further_than_the_limit(tmp_path):
    with (tmp_path / "input").open("w+b", buffering=0) as file:
        file.truncate(256 * MIB)
        (empty := tmp_path / "empty").mkdir()
        command = [PROGRAMS / "replaybox", "exec", "--dir", empty, "--stdin", "cat"]
        done = subprocess.run(command, stdin=file, capture_output=True, text=True, check=False)
        assert file.tell() < 65 * MIB
    assert done.returncode == 125 and "Standard input is past the limit" in done.stderr


def test_too_large_a_copy_is_refused_unread(tmp_path, monkeypatch):
    (folder := tmp_path / "app").mkdir()
    with (folder / "disk.img").open("wb") as file:
        file.truncate(1025 * MIB)
    monkeypatch.delattr(Copy, "messages")
    with Client() as client, pytest.raises(BadInputError, match=r"one file, 'disk\.img'"):
        client.exec("true", dir=folder)


def test_the_service_holds_no_file_in_memory(tmp_path):
    parts = [Part("big", Entry("file", 0o644), b""), *[Part("", None, bytes(MIB))] * 33]
    tracemalloc.start()
    try:
        with closing(Scratch(tmp_path)) as content, pytest.raises(LimitError, match="one file"):
            receive(parts, content, CopyLimits(5, 99 * MIB, 32 * MIB, 99))
        assert tracemalloc.get_traced_memory()[1] < 4 * MIB
    finally:
        tracemalloc.stop()
