import random
import subprocess

from replaybox.core.patches import file_patch

FILE, PROGRAM, LINK = 0o100644, 0o100755, 0o120000


def apply(folder, patch):
    done = subprocess.run(["git", "apply"], cwd=folder, input=patch, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_git_applies_random_patches_to_repetitive_files(tmp_path):
    chance, patch, wanted = random.Random(7), b"", {}
    lines = [b"a\n", b"a\n", b"a\n", b"b\n", b"\n", b"c\r\n", b"\xff\n", b"d"]
    for number in range(600):
        old = chance.choices(lines, k=chance.randrange(40))
        new = list(old)
        for _ in range(chance.randrange(1, 4)):
            at = chance.randrange(len(new) + 1)
            new[at : at + chance.randrange(3)] = chance.choices(lines, k=chance.randrange(3))
        name, before, after = f"f{number}", b"".join(old), b"".join(new)
        if before != after:
            (tmp_path / name).write_bytes(before)
            patch += file_patch(name, (FILE, before), (FILE, after))
            wanted[name] = after
    apply(tmp_path, patch)
    assert len(wanted) > 400
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == wanted


def test_a_file_goes_through_every_kind_under_an_odd_name(tmp_path):
    name, old = 'é "a"\tb', (0, b"")
    long = b"".join(b"%d\n" % n for n in range(30_000))
    sides = [(FILE, b""), (PROGRAM, b""), (FILE, b"\0\1"), (LINK, b"x"), (FILE, long)]
    for new in [*sides, (FILE, long.replace(b"7", b"x"))]:
        apply(tmp_path, file_patch(name, old, new))
        path, old = tmp_path / name, new
        if new[0] == LINK:
            assert str(path.readlink()) == "x"
        else:
            assert (path.stat().st_mode & 0o100, path.read_bytes()) == (new[0] & 0o100, new[1])
    apply(tmp_path, file_patch(name, old, (0, b"")))
    assert not list(tmp_path.iterdir())
