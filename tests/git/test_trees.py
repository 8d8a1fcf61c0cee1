import subprocess

from replaybox.core.objects import object_id
from replaybox.git.trees import with_files


def test_added_files_give_the_tree_that_git_writes_and_old_entries_win(tmp_path):
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=tmp_path, text=True).strip()

    class Repository:
        def entries(self, tree):
            rows = (row.split() for row in git("ls-tree", tree).splitlines())
            return {name: (int(mode, 8), target) for mode, _, target, name in rows}

    def write_tree(*names):
        for name in names:
            (tmp_path / name).write_text("x")
        git("add", "-A")
        return git("write-tree")

    git("init", "-q")
    (tmp_path / "a").mkdir()
    old, new = write_tree("a/old", "b"), write_tree("a/new", "a.txt", "a0")
    same, other = ((0o100644, object_id(b"blob", data)) for data in (b"x", b"y"))
    files = {"a0": same, "a/new": same, "a.txt": same, "a/old": other, "b/below": other}
    assert with_files(Repository(), old, files, object_id) == new
