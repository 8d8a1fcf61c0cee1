import random
import subprocess

from replaybox.git.diffstat import count_lines


def test_lines_are_counted_as_by_a_minimal_diff(tmp_path):
    chance = random.Random(1)
    for _ in range(30):
        old, new = (bytes(chance.choices(b"ab\n\n", k=chance.randrange(30))) for _ in range(2))
        (tmp_path / "old").write_bytes(old)
        (tmp_path / "new").write_bytes(new)
        words = ["git", "diff", "--no-index", "--minimal", "--numstat", "old", "new"]
        row = subprocess.run(words, cwd=tmp_path, capture_output=True, check=False).stdout.split()
        assert count_lines(old, new) == (tuple(map(int, row[:2])) or (0, 0))
