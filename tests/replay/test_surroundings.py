"""What logged commands take for granted."""

from tests.logbuilder import Log
from tests.recorder import ROOT


def test_rg_runs_and_only_the_order_of_its_files_is_doubted(recover):
    log = Log(ROOT).write("a.py", "old\n").write("b.py", "old\n").write("c.py", "other\n")
    log.bash("rg -l old | xargs sed -i s/old/new/").bash("rg -l new -g '*.py' > found.txt")
    result = recover(log, "--cutoff", "none")
    assert result.flagged == {"found.txt"}
    texts = [(result.folder / name).read_text() for name in ("a.py", "b.py", "found.txt")]
    assert texts == ["new\n", "new\n", "a.py\nb.py\n"]


def test_tmpdir_ends_with_a_slash_as_on_macos(recover):
    log = Log("/Users/ada/app").write("a", "2\n1\n")
    log.bash('sort a > "${TMPDIR}x" && mv "$TMPDIR/x" a')
    result = recover(log, "--strict")
    assert ((result.folder / "a").read_text(), result.flagged) == ("1\n2\n", set())
