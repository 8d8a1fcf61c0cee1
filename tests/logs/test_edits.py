import hashlib

import pytest

from replaybox.logs.edits import EditMismatch, apply_call, decode, reencode
from replaybox.logs.events import Edit, NotebookEdit, Replacement, Write
from tests.logs.helpers import corpus_case, only

OLD, NEW = (2, 0, 77), (2, 1, 358)
BOM = b"\xef\xbb\xbf"
BASE = {"time": 0, "ended": 0, "session": "", "log": "", "line": 1, "path": "/f"}


def edit(client, *replacement):
    return Edit(**BASE, client=client, replacements=(Replacement(*replacement),))


def write(client, content):
    return Write(**BASE, client=client, content=content)


@pytest.mark.parametrize(
    ("call", "before", "after"),
    [
        (edit(NEW, "a\nb", "a\nx\nb"), b"a\r\nb\r\n", b"a\r\nx\r\nb\r\n"),
        (edit(NEW, "a", "A"), b"a\r\nb\r\nc\nd\r\n", b"A\r\nb\r\nc\nd\r\n"),
        (edit(OLD, "a", "A"), b"a\r\nb\r\nc\nd\r\n", b"A\r\nb\r\nc\r\nd\r\n"),
        (edit(OLD, "a", "b"), BOM + b"a", BOM + b"b"),
        (edit(NEW, "a", "b"), b"\xff\xfea\0", b"\xff\xfeb\0"),
        (edit(OLD, "a", "b"), b"\xe9a", "\ufffdb".encode()),
        (edit(NEW, " # x", ""), b"a # x\nb\n", b"ab\n"),
        (edit(NEW, "x", "", True), b"x\nx\ny\n", b"y\n"),
        (edit(NEW, "x", "$& \\1"), b"x", b"$& \\1"),
        (edit(NEW, "", "new"), None, b"new"),
        (edit(OLD, '"a"', '"b"'), "“a”".encode(), b'"b"'),
        (edit(NEW, '"a"', '"b"'), "“a”".encode(), "“b”".encode()),
        (write(OLD, "n\n"), b"o\r\n", b"n\r\n"),
        (write(NEW, "n\n"), b"o\r\n", b"n\n"),
        (write(OLD, "n"), BOM + b"o", b"n"),
        (write(NEW, "n"), BOM + b"o", BOM + b"n"),
        (write(NEW, "\ufeffn"), BOM + b"o", BOM + b"n"),
    ],
)
def test_a_call_gives_its_clients_bytes(call, before, after):
    assert apply_call(call, before) == after


def test_only_old_clients_copy_the_neighbours_endings():
    assert apply_call(write(OLD, "a\n"), None, crlf_neighbours=True) == b"a\r\n"
    assert apply_call(write(NEW, "a\n"), None, crlf_neighbours=True) == b"a\n"


@pytest.mark.parametrize(
    ("old", "before"), [("a", None), ("a", b"b"), ("a", b"aa"), ("", b"b"), ("a", b"\xe9a")]
)
def test_an_edit_that_the_client_would_refuse_is_a_mismatch(old, before):
    with pytest.raises(EditMismatch):
        apply_call(edit(NEW, old, "x"), before)


@pytest.mark.parametrize("data", [b"", b"a\r\nb\nb\r\nc", BOM + b"a\r\n", b"\xff\xfea\0\r\0\n\0"])
def test_unchanged_text_keeps_its_bytes(data):
    assert reencode(decode(data), data) == data


def test_notebook_edits_match_the_recorded_client_without_its_copy_of_the_result():
    timeline, truth = corpus_case("recorded/text-edges")
    calls = only(NotebookEdit, timeline)
    data = calls[0].before.encode()
    for call in calls:
        fields = {name: getattr(call, name) for name in call.__struct_fields__}
        data = apply_call(NotebookEdit(**fields | {"after": None}), data)
    blob = hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()
    assert blob == truth["files"]["analysis.ipynb"]["blob"]
