import pytest

from replaybox.history.subjects import compare, from_change, from_request

PLAN = "Implement the following plan:\n\n"


@pytest.mark.parametrize(
    ("text", "subject"),
    [
        (PLAN + "# Plan: Batch the prompts\n\n## Context", "Batch the prompts"),
        (PLAN + "```sh\n# install\n```\n# Cache Implementation Plan\r\n", "Cache"),
        (PLAN + "# Fix: flooding", "Fix: flooding"),
        (PLAN + "## Context\n\nIt is slow.", ""),
        (PLAN + "# Plan", ""),
        (PLAN + "Add a cache.\nThen test.", "Add a cache"),
        (PLAN + "# Plan: use pw swordfish", ""),
        ("Here is the design:\n\n# Tree view", "Tree view"),
        ("<ide_opened_file>a.py</ide_opened_file>\nok, now add a CLI. Be quick", "Add a CLI"),
        ("It crashes. Handle empty input!", "Handle empty input"),
        ("Add a limit to uploads, because " + "word " * 20, "Add a limit to uploads"),
        ("Teach the parser about comments", "Teach the parser about comments"),
        ("添加导出功能。", "添加导出功能"),
        ("Ajoute un bouton", "Ajoute un bouton"),
    ],
)
def test_a_subject_comes_from_a_title_or_an_order(text, subject):
    assert from_request(text) == subject


def test_talk_is_no_subject():
    talk = """y | ok do it | fix it | Please fix the errors | lg, continue | 继续 | Why is it slow?
    | I still have display issues | Much better | Traceback (most recent call last): | add -2
    | Update the notes to reflect that | Add https://example.com/a | Add a key, the pin is 1234"""
    assert [text for text in talk.split("|") if from_request(text)] == []


def test_a_change_is_named_by_its_code_and_counts_every_file():
    def named(*changes):
        return from_change(compare(*change) for change in changes)

    lock, code = ("uv.lock", b"", b"x\n" * 99), ("a/index.ts", b"1", b"2")
    assert named(lock, code) == "Update a/index.ts and uv.lock"
    assert named(("a/x.py", b"1", None), ("b/x.py", None, b"1")) == "Move a/x.py to b/x.py"
    many = [(f"module_number_{n:02}.py", None, b"1") for n in range(30)]
    assert named(*many, ("z", b"", None)).endswith("01.py and 28 more; remove z")
    assert len(named(("\n" + "x" * 200, None, b""))) <= 72
