"""What commands and searches show, and what is pieced together from it. No container."""

import base64

import pytest

from replaybox.git import output
from replaybox.logs.events import Bash, Hit, Window
from replaybox.logs.hits import named_hits
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.observe import observe
from replaybox.replay.evidence.searches import may_match
from replaybox.replay.files import piecing
from tests.logbuilder import Log

LONG = "".join(f"this is line {number}\n" for number in range(1, 61))
ROW = "-rw-r--r-- 1 me me 12 May  4 09:01"


def seen(command, printed, kind):
    event = Bash(
        time=0, ended=0, session="", log="", line=0, command=command, cwd="/p", output=printed
    )
    found = observe(event, lambda _: "/p")
    return {one.path.removeprefix("/p/"): one for one in found if isinstance(one, kind)}


@pytest.mark.parametrize(
    ("command", "printed", "names"),
    [
        ("find s -type f | sort && echo -- && npm -v", "s/a\ns/b\n--\n9", ""),
        ("find s -type f | sort | head -2", "s/a\ns/b", "s/a s/b"),
        ("find s -type f | sed s/a/b/", "s/b", ""),
        ("find s", "s\ns/v1.2\ns/v1.2/a.c", "s/v1.2/a.c"),
        ("find s -name '*.c' | xargs wc -l", " 3 s/a.c\n 4 s/b.c\n 7 total", "s/a.c s/b.c"),
        ("ls a b", "a:\nx.c\n\nb:\ny.c", "a/x.c b/y.c"),
        ("ls a b | sort", "a:\nb:\nx.c\ny.c", ""),
        ("ls a b 2>/dev/null", "y.c", ""),
        ("ls -R", ".:\ns\nx.c\n\n./s:\ny.c", "s/y.c x.c"),
        ("ls s/*.c", "s/x.c\ns/y.c", "s/x.c s/y.c"),
        ("ls s || echo no.such", "no.such", ""),
        ("ls -l; date", f"total 1\n{ROW} x\nMon May 4", "x"),
        ("ls -l a; ls -l b", f"{ROW} x\n{ROW} y", ""),
        ("tree s", "s\n├── d.x\n│   └── a.c\n└── b.c\n\n1 directory", "s/b.c s/d.x/a.c"),
        ("git status -s && git commit -qam x", "?? a.c\n D b.c", "a.c"),
    ],
)
def test_names_come_only_from_output_that_keeps_them(command, printed, names):
    assert sorted(seen(command, printed, shows.Exists)) == names.split()


def test_a_cut_listing_does_not_say_that_other_files_are_gone():
    assert seen("ls s", "a.c", shows.Children)
    assert not seen("ls s | head -1", "a.c", shows.Children)
    assert not seen("git status -s | head -1", " M a.c", shows.Unlisted)
    assert seen("(date); git status -s | head", "Mon\nA  a.c", shows.GitStatus)["a.c"].kind == "new"


@pytest.mark.parametrize(
    ("command", "printed", "texts"),
    [
        ("cat a 2>/dev/null || echo none", "x", {"a": "x"}),
        ("cat a 2>/dev/null || echo none", "none", {}),
        ("cat a 2>/dev/null; echo ---; cat b", "---\ny", {"b": "y"}),
        ("cat a >/dev/null && echo ok", "ok", {}),
        ("cat a; echo; echo ---; cat b", "x\n\n---\ny", {"a": "x", "b": "y"}),
        ("cat a; echo ---; cat b", "x---\ny", {"a": "x", "b": "y"}),
        ("cat a; echo ---; cat b", "x\n---\nz\n---\ny", {}),
        ("cat a | head -20", "x\ny", {"a": "x\ny"}),
        ("cat a | head -2", "x\ny", {}),
        ("head -20 a", "x\n// ... 90 more lines", {}),
        ("cat -n a", "     1\tx\n     2\t\n     3\ty", {"a": "x\n\ny"}),
        ("cat a | sort", "x", {}),
        ("for n in 1 2; do cat a; done", "x\nx", {}),
    ],
)
def test_a_file_is_taken_as_whole_only_when_all_of_it_was_printed(command, printed, texts):
    assert {name: one.text for name, one in seen(command, printed, shows.Trimmed).items()} == texts


@pytest.mark.parametrize(
    ("command", "printed", "hits"),
    [
        ("grep -n -A1 x a", "3:x\n4-y", [("a", 3, "x"), ("a", 4, "y")]),
        ("grep -rn x s | head", "s/a:3:x: 1", [("s/a", 3, "x: 1")]),
        ("rg x", "s/a:x", [("s/a", None, "x")]),
        (r"grep 'x\|y' a", "y z", [("a", None, "y z")]),
        ("grep x a", "1 match in 1 file:\nx", []),
        ("grep -no x a", "3:x", []),
        ("grep -n x a | cut -c1-4", "3:xy", []),
    ],
)
def test_hits(command, printed, hits):
    found = seen(command, printed, shows.Hits)
    assert [(name, h.number, h.text) for name, one in found.items() for h in one.hits] == hits


def test_a_context_line_is_not_taken_for_a_name():
    hits = named_hits("a-1-b.c-7-at=10:30:00\na-1-b.c:8:x", numbered=True)
    assert hits == [Hit("a-1-b.c", 7, "at=10:30:00"), Hit("a-1-b.c", 8, "x")]


def test_only_a_pattern_that_surely_fails_speaks_against_a_file():
    assert not may_match("(a+)+b", "a" * 5000)
    assert all(may_match(pattern, "é A\nb") for pattern in ("^b", "a.b", r"^\w ", "(?<=x)y"))


def test_a_window_is_put_in_only_between_two_anchors():
    edited = LONG.replace("this is line 30\n", "thirty\nand more\n")
    rows = edited.split("\n")
    assert piecing.graft(LONG, [Window(27, tuple(rows[26:34]))], len(rows)) == edited
    assert piecing.graft(LONG, [Window(27, tuple(rows[26:31]))], len(rows)) is None


def test_an_abridged_diff_gives_its_changes():
    printed = "📄 a\n  @@ -1,2 +1,2 @@\n  -this is line 2\n  +two\n  +1 -1"
    hunks = seen("git diff", printed, shows.Hunks)["a"].hunks
    assert piecing.take_hunks(LONG, hunks) == LONG.replace("this is line 2\n", "two\n")


def test_counts_that_git_can_give():
    old = LONG.encode()
    new = old.replace(b"line 30\n", b"x\ny\n")
    assert [n for n in range(9) if piecing.may_differ_by(old, new, n)] == [3]


def test_renames_in_a_summary():
    found = output.changes(" rename s/{ => d}/a (100%)\n rename b => c (80%)")
    assert [(c.old_name, c.name, c.identical) for c in found] == [
        ("s/a", "s/d/a", True),
        ("b", "c", False),
    ]


def test_evidence_reaches_the_verdicts(recover):
    log = Log("/home/me/p")
    for name in ("counted", "same", "searched", "sized", "spliced", "tidied"):
        log.write(name, LONG + "// a: b\n" * (name == "tidied"))
    edited = LONG.replace("line 30\n", "thirty\n")
    for name in ("sized", "spliced"):
        log.read(name, "\n".join(edited.split("\n")[25:35]), start=26, total=61)
    log.bash("wc -c sized", f"{len(edited)} sized")
    log.bash("wc -l counted same spliced", "61 counted\n60 same\n60 spliced\n181 total")
    log.call("Grep", {"pattern": "gone"}, "", {"filenames": ["searched"]})
    given = {"pattern": "60", "output_mode": "content", "-A": 1}
    log.call("Grep", given, "", {"content": "tidied:60:this is line 60\ntidied-61-/ a: b"})
    for name, size in (("whole.pdf", 3), ("resized.png", 9)):
        file = {"base64": base64.b64encode(b"\0\1\2").decode(), "originalSize": size}
        log.call("Read", {"file_path": f"{log.root}/{name}"}, "", {"type": name[-3:], "file": file})
    log.bash("cat same second", f"{LONG}more")
    got = recover(log, "--no-bash")
    assert got.verdicts == {
        **dict.fromkeys(("counted", "searched", "second", "spliced"), "doubtful"),
        **dict.fromkeys(("same", "sized", "tidied"), "replayed"),
        "whole.pdf": "verified",
        "resized.png": "missing",
    }
    for name, text in (("sized", edited), ("spliced", edited), ("second", "more\n")):
        assert (got.folder / name).read_text() == text


def test_a_status_undoes_only_what_no_commit_by_hand_explains(original, recover):
    original.bash("git init -q").write("a", "a\n").write("b", "b\n").commit("Start")
    original.write("a", "A\n").write("b", "B\n").write("new", "n\n")
    original.hand("git checkout -q a && rm new")
    original.bash("git status -s")
    original.hand("git commit -qam 'By hand'")
    original.bash("git status -s")
    got = recover(original)
    assert [(got.folder / name).read_text() for name in "ab"] == ["a\n", "B\n"]
    assert got.verdicts["new"] == "doubtful"


def test_a_written_text_that_was_redacted_is_in_doubt(recover):
    log = Log("/home/me/p").write("env", "A=1\nREDACTED\n").write("code", 'x = "[REDACTED]"\n')
    assert recover(log, "--no-bash").verdicts == {"env": "doubtful", "code": "replayed"}
