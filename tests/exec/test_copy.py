from contextlib import closing

import pytest

from replaybox.core.errors import BadInputError, LimitError
from replaybox.core.tree import Entry
from replaybox.jobs.execution_tree import CopyLimits, Part, Scratch, receive

FILE, LINK = Entry("file", 0o644), Entry("link", 0o777, target="/etc")


@pytest.mark.parametrize(
    ("parts", "error", "told"),
    [
        ([("../x", FILE, b"")], BadInputError, "plain relative"),
        ([("/x", FILE, b"")], BadInputError, "plain relative"),
        ([("x", FILE, b""), ("x", FILE, b"")], BadInputError, "twice"),
        ([("x", LINK, b""), ("x/y", FILE, b"")], BadInputError, "parent folder"),
        ([("x", LINK, b""), ("", None, b"data")], BadInputError, "no file"),
        ([("x", FILE, b"1234"), ("", None, b"567")], LimitError, "6 bytes in one file"),
        ([("x", FILE, b"123456"), ("y", FILE, b"123456")], LimitError, "10 bytes"),
        ([("x" * 17, LINK, b"")], LimitError, "20 bytes of names"),
    ],
)
def test_a_bad_copy_is_refused(tmp_path, parts, error, told):
    with closing(Scratch(tmp_path)) as content, pytest.raises(error, match=told):
        receive([Part(*part) for part in parts], content, CopyLimits(5, 10, 6, 20))
